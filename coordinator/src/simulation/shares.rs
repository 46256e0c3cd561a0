//! How the real coordinators share a fleet among submitters, when nothing goes wrong.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tenfold_common::api::JobDetails;
use tenfold_common::ids::{JobId, Priority, ProofKind};
use tenfold_common::protocol::{Claim, ClaimRequest, Verdict};
use tenfold_common::time::Moment;
use tokio::time::{Instant, sleep};

use super::ordering::{deliver, heartbeat, submit_as};
use super::world::{COORDINATORS, World};
use super::{MINUTE, SECOND, in_simulated_time};
use crate::fleet::Identity;
use crate::job::JobRequest;
use crate::schedule::Weights;
use crate::service::Scope;
use crate::{Coordinator, Policy};

/// Inputs with five partitions. A PoRep's take three seconds each, and a SnapDeals' one.
const POREP: u8 = 4;
const SNAP: u8 = 9;

/// A partition that was proved.
struct Proof {
    job: JobId,
    submitter: &'static str,
    seconds: u32,
}

struct Cluster {
    world: Arc<World>,
    submitters: RefCell<BTreeMap<JobId, &'static str>>,
}

impl Cluster {
    async fn new(seed: u64, weights: &[(&str, u32)]) -> Self {
        let policy = Policy {
            max_key_wait: 20 * SECOND,
            ..Policy::default()
        };
        let world = World::with_policy(seed, false, |_| policy);
        world.oracle().has_long_backlog = true;
        for index in 0..COORDINATORS {
            let weights = Weights(
                weights
                    .iter()
                    .map(|(name, it)| (name.parse().unwrap(), *it))
                    .collect(),
            );
            let set = async |c: Arc<Coordinator>| {
                c.set_weights(weights);
                Ok(())
            };
            world.on(index, set).await;
        }
        let submitters = RefCell::default();
        Self { world, submitters }
    }

    async fn submit(
        &self,
        submitter: &'static str,
        content: u8,
        wanted_in: Option<Duration>,
    ) -> JobDetails {
        let mut request = JobRequest::plain(submitter, Priority::Normal);
        request.wanted_by = wanted_in.map(Moment::FromNow);
        let details = submit_as(&self.world, request, content).await;
        self.submitters
            .borrow_mut()
            .insert(details.job.id.clone(), submitter);
        sleep(Duration::from_millis(1)).await;
        details
    }

    /// Submits `count` jobs, whose contents take turns.
    async fn backlog(&self, submitter: &'static str, count: usize, contents: &[u8]) {
        for &content in contents.iter().cycle().take(count) {
            self.submit(submitter, content, None).await;
        }
    }

    /// Has one worker prove one partition, by a long poll to any coordinator.
    async fn prove(&self, worker: usize) -> Proof {
        let (world, name) = (&self.world, worker.to_string().parse().unwrap());
        let who = &Identity::new("fleet".parse().unwrap(), name);
        heartbeat(world, who, Vec::new()).await;
        let asked = ClaimRequest::from(Claim {
            worker: who.name.clone(),
            partition: None,
            nonce: world.below(u64::MAX),
        });
        world.oracle().claiming(who, &asked.claim, world.now());
        let poll = async |c: Arc<Coordinator>| c.poll(who, &asked, async {}).await;
        let response = world
            .on(world.below(COORDINATORS as u64) as usize, poll)
            .await;
        let Verdict::Granted(grant) = response.unwrap().verdict else {
            panic!("an idle worker got nothing from a backlog");
        };
        let job = grant.lease.partition.job.clone();
        let seconds = if grant.circuit.kind() == ProofKind::Snap {
            1
        } else {
            3
        };
        sleep(SECOND * seconds).await;
        deliver(world, *grant).await;
        let submitter = self.submitters.borrow()[&job];
        Proof {
            job,
            submitter,
            seconds,
        }
    }

    async fn prove_many(&self, count: usize) -> Vec<Proof> {
        let mut proofs = Vec::new();
        for _ in 0..count {
            proofs.push(self.prove(0).await);
        }
        proofs
    }

    /// Each submitter's fraction of the time of `workers` that prove for `time`.
    async fn shares(&self, workers: usize, time: Duration) -> BTreeMap<&'static str, f64> {
        let (until, seconds) = (Instant::now() + time, RefCell::new(BTreeMap::new()));
        let work = async |worker| {
            while Instant::now() < until {
                let proof = self.prove(worker).await;
                *seconds.borrow_mut().entry(proof.submitter).or_default() +=
                    f64::from(proof.seconds);
            }
        };
        join_all((0..workers).map(work)).await;
        let mut seconds = seconds.take();
        let total: f64 = seconds.values().sum();
        seconds.values_mut().for_each(|it| *it /= total);
        seconds
    }

    /// Asserts that the job ends within a tenth of the time that was estimated for it.
    async fn assert_ends_as_estimated(
        &self,
        JobDetails {
            job,
            estimated_end_ms,
            ..
        }: &JobDetails,
    ) {
        let read = async |c: Arc<Coordinator>| c.job(&job.id, Scope::All, Duration::ZERO).await;
        while !self.world.on(0, read).await.unwrap().job.state.is_final() {
            self.prove(0).await;
        }
        let (took, estimate) = (
            self.world.now().since(job.submitted_at_ms),
            estimated_end_ms.unwrap().since(job.submitted_at_ms),
        );
        assert!(
            took.abs_diff(estimate) <= took / 10 + 6 * SECOND,
            "{took:?} against {estimate:?}"
        );
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.world.end();
        }
    }
}

#[track_caller]
fn assert_shares(shares: &BTreeMap<&str, f64>, weights: &[(&str, u32)]) {
    let total: u32 = weights.iter().map(|(_, weight)| weight).sum();
    for (name, weight) in weights {
        let error = shares[name] * f64::from(total) / f64::from(*weight) - 1.0;
        println!(
            "{name}, with weight {weight}: {:+.1}% off its share",
            100.0 * error
        );
        assert!(error.abs() < 0.05, "{shares:?}");
    }
}

#[test]
fn one_job_behind_another_submitters_thousand_starts_with_the_next_free_slot() {
    in_simulated_time(async {
        let cluster = Cluster::new(0, &[]).await;
        cluster.backlog("large", 1000, &[POREP]).await;
        // At first no coordinator has granted anything.
        for (name, before) in [("small", 0), ("tiny", 27)] {
            cluster.prove_many(before).await;
            let job = cluster.submit(name, POREP, None).await;
            assert_eq!(
                (job.place, cluster.prove(0).await.job),
                (Some(1), job.job.id)
            );
        }
    });
}

/// Three submitters with weights of 1, 2 and 4 each send a backlog of their contents in `mix`.
fn check_weights(mix: [&[u8]; 3], workers: usize) {
    let weights = [("a", 1), ("b", 2), ("c", 4)];
    in_simulated_time(async {
        let cluster = Cluster::new(workers as u64, &weights).await;
        for ((name, weight), contents) in weights.into_iter().zip(mix) {
            cluster.backlog(name, 160 * weight as usize, contents).await;
        }
        assert_shares(
            &cluster.shares(workers, 60 * MINUTE / workers as u32).await,
            &weights,
        );
    });
}

#[test]
fn weights_share_the_time_of_a_fleet_with_two_kinds() {
    check_weights([&[POREP], &[SNAP, POREP], &[SNAP]], 4);
}

#[test]
#[ignore = "slow: simulates six hours of proving"]
fn weights_share_the_time_whatever_kinds_the_submitters_send() {
    let mixes: [[&[u8]; 3]; 3] = [
        [&[POREP, SNAP], &[POREP, SNAP], &[SNAP, POREP]],
        [&[POREP], &[SNAP, POREP], &[SNAP]],
        [&[SNAP], &[SNAP], &[POREP]],
    ];
    for mix in mixes {
        check_weights(mix, 1);
        check_weights(mix, 4);
    }
}

#[test]
fn an_idle_submitters_share_goes_to_the_others_and_is_not_saved_up() {
    in_simulated_time(async {
        let weights = [("busy", 1), ("idle", 3)];
        let cluster = Cluster::new(0, &weights).await;
        cluster.submit("idle", SNAP, None).await;
        cluster.backlog("busy", 130, &[SNAP]).await;
        assert!(cluster.shares(1, 5 * MINUTE).await["busy"] > 0.98);
        cluster.backlog("idle", 100, &[SNAP]).await;
        assert_shares(&cluster.shares(1, 5 * MINUTE).await, &weights);
    });
}

#[test]
fn each_submitter_finishes_a_sector_before_it_starts_its_next() {
    in_simulated_time(async {
        let (cluster, names) = (Cluster::new(0, &[]).await, ["a", "b", "c", "d"]);
        for name in names {
            cluster.backlog(name, 3, &[POREP]).await;
        }
        let proofs = cluster.prove_many(60).await;
        for name in names {
            let own = Vec::from_iter(proofs.iter().filter(|it| it.submitter == name));
            assert_eq!(
                Vec::from_iter(own.chunk_by(|a, b| a.job == b.job).map(<[_]>::len)),
                [5; 3]
            );
        }
    });
}

#[test]
fn only_a_job_that_would_be_late_goes_first_and_only_within_its_submitters_share() {
    in_simulated_time(async {
        let cluster = Cluster::new(0, &[]).await;
        for name in ["hurried", "other"] {
            cluster.backlog(name, 30, &[SNAP]).await;
        }
        cluster.prove_many(4).await;
        let relaxed = cluster.submit("hurried", SNAP, Some(60 * MINUTE)).await;
        let urgent = cluster.submit("hurried", SNAP, Some(MINUTE)).await;
        let hopeless = cluster.submit("hurried", SNAP, Some(Duration::ZERO)).await;
        assert_eq!([relaxed.place, hopeless.place], [Some(31), Some(1)]);

        let proofs = cluster.prove_many(40).await;
        let own = Vec::from_iter(proofs.iter().filter(|it| it.submitter == "hurried"));
        assert!((18..=22).contains(&own.len()));
        let order = Vec::from_iter(own.chunk_by(|a, b| a.job == b.job).map(|it| &it[0].job));
        assert_eq!(order[1..3], [&hopeless.job.id, &urgent.job.id]);
        assert!(!order.contains(&&relaxed.job.id));
    });
}

#[test]
fn a_waiting_job_ends_about_when_it_was_told() {
    in_simulated_time(async {
        let cluster = Cluster::new(0, &[("heavy", 3)]).await;
        for (name, count) in [("heavy", 100), ("short", 4), ("own", 9)] {
            cluster.backlog(name, count, &[POREP]).await;
        }
        cluster.prove_many(10).await;
        let job = cluster.submit("own", POREP, None).await;
        assert_eq!(job.place, Some(10));
        cluster.assert_ends_as_estimated(&job).await;
    });
}
