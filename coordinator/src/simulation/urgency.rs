//! What several workers get of a PoSt, and when, while each of them holds sealing work.

use std::sync::Arc;
use std::time::Duration;

use tenfold_common::api::JobState;
use tenfold_common::ids::{JobId, Lane, Priority};
use tenfold_common::protocol::{Claim, ClaimRequest, Ending, Grant, Lease, Verdict};
use tenfold_common::queue::QueueId;
use tokio::time::sleep;

use super::ordering::{deliver, heartbeat, report, submit};
use super::services::{WINDOW_POST, WINNING_POST, circuits_in};
use super::world::World;
use super::{MINUTE, SECOND, in_simulated_time, phase};
use crate::fleet::Identity;
use crate::job::Job;
use crate::{Coordinator, Policy};

struct Fleet {
    world: Arc<World>,
    workers: Vec<Identity>,
}

impl Fleet {
    /// One busy worker for each of these tokens, and more sealing than they can take.
    async fn start(tokens: &[&str]) -> Self {
        let worker = |(name, token): (usize, &&str)| {
            Identity::new(token.parse().unwrap(), name.to_string().parse().unwrap())
        };
        let fleet = Self {
            world: World::with_policy(0, false, |_| Policy::default()),
            workers: tokens.iter().enumerate().map(worker).collect(),
        };
        for (index, who) in fleet.workers.iter().enumerate() {
            submit(&fleet.world, 4, Priority::Critical).await;
            heartbeat(&fleet.world, who, Vec::new()).await;
            fleet.claim(index, Lane::Sealing).await.unwrap();
        }
        fleet
    }

    /// Claims with one of the lane's messages, or by polling if there is none.
    async fn claim(&self, worker: usize, lane: Lane) -> Option<Grant> {
        let (world, who) = (&self.world, &self.workers[worker]);
        let pop = |queue: QueueId| Some((world.broker().queue(&queue).pop_front()?, queue));
        let message = QueueId::all(&circuits_in(lane)).into_iter().find_map(pop);
        let mut asked = ClaimRequest::from(Claim {
            worker: who.name.clone(),
            partition: message.clone().map(|(ticket, _)| ticket),
            nonce: world.below(u64::MAX),
        });
        asked.lane = lane;
        world.oracle().claiming(who, &asked.claim, world.now());
        let send = async |c: Arc<Coordinator>| c.claim(who, &asked).await;
        match (world.on(0, send).await.unwrap().verdict, message) {
            (Verdict::Granted(grant), _) => return Some(*grant),
            (Verdict::Yield, Some((ticket, queue))) => {
                world.broker().queue(&queue).push_front(ticket);
            }
            _ => {}
        }
        None
    }

    /// Lets time pass, in which the reconcilers run and every worker renews all its leases.
    async fn wait(&self, time: Duration) {
        let renew = async {
            loop {
                for who in &self.workers {
                    let jobs = self.world.oracle().jobs();
                    let leases = jobs.iter().flat_map(|job| leases_of(job, who));
                    heartbeat(&self.world, who, leases.collect()).await;
                }
                sleep(self.world.policy.heartbeat()).await;
            }
        };
        phase(&self.world, SECOND / 2, vec![Box::pin(renew)], sleep(time)).await;
    }

    fn job(&self, id: &JobId) -> Job {
        let mut jobs = self.world.oracle().jobs().into_iter();
        jobs.find(|job| job.id == *id).unwrap()
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.world.end();
        }
    }
}

fn leases_of(job: &Job, who: &Identity) -> Vec<Lease> {
    let mut leases = Vec::new();
    for (index, partition) in job.partitions.iter().enumerate() {
        let own = partition.running().filter(|it| it.worker == *who);
        leases.extend(own.map(|attempt| Lease {
            partition: job.partition_id(index),
            token: attempt.token.clone(),
        }));
    }
    leases
}

#[test]
fn two_busy_workers_race_for_a_winning_post_and_a_third_joins_only_stragglers() {
    in_simulated_time(async {
        let fleet = Fleet::start(&["fleet"; 3]).await;
        let job = submit(&fleet.world, WINNING_POST, Priority::Low).await;
        let first = fleet.claim(0, Lane::WinningPost).await.unwrap();
        // Its second message is for another worker.
        assert!(fleet.claim(0, Lane::WinningPost).await.is_none());
        fleet.claim(1, Lane::WinningPost).await.unwrap();
        let sealing = fleet.claim(2, Lane::Sealing).await.unwrap();
        assert_ne!(sealing.lease.partition.job, job);

        sleep(SECOND).await;
        let third = fleet.claim(2, Lane::WinningPost).await.unwrap();
        deliver(&fleet.world, third).await;
        assert_eq!(fleet.job(&job).state(), JobState::Done);
        let penalty = |who: &Identity| fleet.world.oracle().record_of(&who.id).penalty;
        assert!(fleet.workers.iter().all(|who| penalty(who) == 0));

        let won = fleet.job(&job);
        deliver(&fleet.world, first).await;
        assert_eq!(fleet.job(&job), won);
    });
}

#[test]
fn the_names_of_one_token_cannot_keep_another_out_of_a_race() {
    in_simulated_time(async {
        let fleet = Fleet::start(&["rented", "rented", "rented", "own"]).await;
        let job = submit(&fleet.world, WINNING_POST, Priority::Normal).await;
        let mut has_joined = Vec::new();
        for worker in 0..4 {
            let grant = fleet.claim(worker, Lane::Sealing).await.unwrap();
            has_joined.push(grant.lease.partition.job == job);
        }
        assert_eq!(has_joined, [true, true, false, true]);
    });
}

#[test]
fn a_worker_that_fails_a_winning_post_leaves_it_to_another_for_one_second() {
    in_simulated_time(async {
        let fleet = Fleet::start(&["fleet"; 2]).await;
        submit(&fleet.world, WINNING_POST, Priority::Normal).await;
        let grant = fleet.claim(0, Lane::WinningPost).await.unwrap();
        report(&fleet.world, grant, Ending::Failed("error".into())).await;
        assert!(fleet.claim(0, Lane::WinningPost).await.is_none());
        sleep(SECOND).await;
        assert!(fleet.claim(0, Lane::WinningPost).await.is_some());
    });
}

#[test]
fn a_busy_worker_starts_a_second_attempt_at_a_slow_window_post() {
    in_simulated_time(async {
        let fleet = Fleet::start(&["fleet"; 2]).await;
        for worker in 0..2 {
            // Each earns the credit for two partitions, and the fleet's usual time is next to none.
            for content in 0..2 {
                submit(&fleet.world, WINDOW_POST + 5 * content, Priority::Low).await;
                let grant = fleet.claim(worker, Lane::WindowPost).await.unwrap();
                deliver(&fleet.world, grant).await;
            }
        }
        let job = submit(&fleet.world, WINDOW_POST, Priority::Low).await;
        fleet.claim(0, Lane::WindowPost).await.unwrap();
        fleet.wait(23 * SECOND).await;
        assert!(fleet.claim(1, Lane::WindowPost).await.is_none());
        fleet.wait(3 * SECOND).await;
        let second = fleet.claim(1, Lane::WindowPost).await.unwrap();
        deliver(&fleet.world, second).await;
        assert_eq!(fleet.job(&job).state(), JobState::Done);
    });
}

#[test]
fn each_kind_fails_at_its_own_deadline() {
    in_simulated_time(async {
        let policy = Policy {
            job_deadline: 4 * MINUTE,
            snap_deadline: Some(3 * MINUTE),
            window_post_deadline: 2 * MINUTE,
            ..Policy::default()
        };
        let world = World::with_policy(0, false, |_| policy);
        for content in [0, 1, WINDOW_POST, WINNING_POST] {
            submit(&world, content, Priority::Normal).await;
        }
        sleep(10 * SECOND).await;
        for open in [
            &["even", "snap-odd", "window-post-0"][..],
            &["even", "snap-odd"],
            &["even"],
            &[],
        ] {
            phase(&world, 4 * SECOND, Vec::new(), sleep(MINUTE)).await;
            let mut left =
                Vec::from_iter(world.oracle().open_jobs().map(|it| it.circuit.to_string()));
            left.sort();
            assert_eq!(left, open);
        }
        world.end();
    });
}
