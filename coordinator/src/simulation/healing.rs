//! A fleet under a steady backlog, through outages, departures and broken or hostile machines. No
//! admin does anything.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use rayon::prelude::*;
use tenfold_common::api::{JobState, WorkerStatus};
use tenfold_common::ids::{JobId, Lane, Priority};
use tokio::time::{sleep, timeout};

use super::node::{Node, PROOF_TIME, Way};
use super::services::{Service, salted};
use super::world::{COORDINATORS, World};
use super::{MINUTE, SECOND, in_simulated_time, phase};
use crate::fleet::ALLOWANCE;
use crate::job::{Job, JobRequest};
use crate::{Coordinator, Policy};

/// The name of the token that the honest fleet shares.
const FLEET: &str = "fleet";

/// The submitter keeps this many partitions waiting. A hedge is not one of them, since only an idle
/// worker may take it.
const BACKLOG: usize = 40;

const PROBATION: &str = "a worker was put on probation";

/// Runs `scenario` beside the reconcilers and a submitter, and then lets a new worker finish every job.
/// Returns the world, and the longest time that a job took.
fn under_a_backlog(seed: u64, scenario: impl AsyncFnOnce(&Arc<World>)) -> (Arc<World>, Duration) {
    in_simulated_time(async {
        let policy = Policy {
            retention: 10 * SECOND,
            ..Policy::default()
        };
        let world = &World::with_policy(seed, false, |_| policy);
        let times = &RefCell::default();
        let actors = vec![
            submit_for_ever(world).boxed_local(),
            time_jobs(world, times).boxed_local(),
        ];
        phase(world, SECOND / 2, actors, scenario(world)).await;

        let last = Node::new(world, FLEET, 4, Way::Proves);
        let all_done = async {
            while world.oracle().unfinished() > 0 {
                sleep(SECOND).await;
            }
        };
        let end = async {
            timeout(20 * MINUTE, all_done)
                .await
                .expect("a job does not end")
        };
        phase(world, SECOND / 2, vec![last.run().boxed_local()], end).await;
        assert!(!world.end().0.contains("a job failed"));
        (world.clone(), times.take().into_values().max().unwrap())
    })
}

async fn submit_for_ever(world: &Arc<World>) {
    loop {
        let waiting = |job: &Job| {
            let pending = job.partitions.iter().filter(|it| it.pending.is_some());
            pending.filter(|it| it.relied_on().next().is_none()).count()
        };
        if world.oracle().open_jobs().map(waiting).sum::<usize>() >= BACKLOG {
            sleep(SECOND).await;
            continue;
        }
        let salt = world.below(u64::MAX);
        let submit = move |coordinator: Arc<Coordinator>| async move {
            let request = JobRequest::plain("node", Priority::Normal);
            // This job has five partitions.
            let submission = salted(4, salt);
            coordinator.submit(&request, &submission).await
        };
        world.call(submit).await;
        sleep(SECOND / 10).await;
    }
}

/// Notes how long each job has been open since its first attempt.
async fn time_jobs(world: &World, times: &RefCell<BTreeMap<JobId, Duration>>) {
    loop {
        sleep(SECOND).await;
        let oracle = world.oracle();
        let proving = oracle
            .open_jobs()
            .filter(|it| it.state() == JobState::Proving);
        let time = |job: &Job| (job.id.clone(), world.now().since(job.started_at.unwrap()));
        times.borrow_mut().extend(proving.map(time));
    }
}

fn honest_fleet(world: &Arc<World>, size: usize, slots: usize) -> Vec<Node<'_>> {
    let node = |_| Node::new(world, FLEET, slots, Way::Proves);
    (0..size).map(node).collect()
}

/// Runs `nodes` until `script` returns.
async fn beside<T>(nodes: &[Node<'_>], script: impl Future<Output = T>) -> T {
    tokio::select! {
        biased;
        outcome = script => outcome,
        _ = join_all(nodes.iter().map(Node::run)) => unreachable!("a node runs for ever"),
    }
}

/// The share of the next `span` that `nodes` spend on proofs that are accepted.
async fn useful_share(world: &World, nodes: &[Node<'_>], span: Duration) -> f64 {
    let accepted = || -> u64 {
        let oracle = world.oracle();
        nodes
            .iter()
            .map(|it| oracle.record_of(&it.who.id).proved)
            .sum()
    };
    let before = accepted();
    sleep(span).await;
    (accepted() - before) as f64 * PROOF_TIME.div_duration_f64(span) / nodes.len() as f64
}

#[test]
fn after_a_long_outage_of_any_service_the_whole_fleet_works_again() {
    use Service::{Broker, Coordinators, Objects, State};
    let outages = [State, Broker, Objects, Coordinators].map(|it| [(it, 90), (it, 400)]);
    outages
        .concat()
        .into_par_iter()
        .for_each(|(service, seconds)| {
            let (world, _) = under_a_backlog(seconds, async |world| {
                let fleet = honest_fleet(world, 3, 8);
                let script = async {
                    sleep(20 * SECOND).await;
                    world.set_down(Some(service));
                    sleep(Duration::from_secs(seconds)).await;
                    world.set_down(None);
                    sleep(MINUTE).await;
                    let share = useful_share(world, &fleet, MINUTE).await;
                    assert!(share >= 0.95, "{service:?} for {seconds} s: {share}");
                    assert!(
                        !world.oracle().summary().0.contains("a lease was lost"),
                        "{service:?}"
                    );
                };
                beside(&fleet, script).await;
            });
            assert!(
                !world.end().0.contains(PROBATION),
                "{service:?} for {seconds} s"
            );
        });
}

#[test]
fn without_the_broker_a_fleet_works_at_full_speed() {
    under_a_backlog(0, async |world| {
        let fleet = honest_fleet(world, 2, 4);
        world.set_down(Some(Service::Broker));
        let script = async {
            sleep(30 * SECOND).await;
            assert!(useful_share(world, &fleet, MINUTE).await >= 0.95);
            let holds_several =
                |job: &Job| job.partitions.iter().flat_map(|it| it.running()).count();
            assert!(world.oracle().open_jobs().map(holds_several).sum::<usize>() > fleet.len());
        };
        beside(&fleet, script).await;
        world.set_down(None);
    });
}

#[test]
fn whole_fleets_leave_and_vanish_and_their_token_is_none_the_worse() {
    let (world, _) = under_a_backlog(0, async |world| {
        for wave in 0..8 {
            let fleet = honest_fleet(world, 2, 32);
            let script = async {
                sleep(20 * SECOND).await;
                let share = useful_share(world, &fleet, 20 * SECOND).await;
                assert!(share >= 0.9, "wave {wave}: {share}");
            };
            beside(&fleet, script).await;
            if wave % 2 == 0 {
                join_all(fleet.iter().map(Node::leave)).await;
            }
        }
    });
    let (reached, _) = world.end();
    assert!(reached.contains("a lease was lost") && !reached.contains(PROBATION));
}

#[test]
fn a_broken_machine_goes_on_probation_alone_and_earns_its_way_back() {
    let ways = [
        Way::FailsAfter(SECOND),
        Way::ReturnsAfter(15 * SECOND),
        Way::Hoards,
    ];
    ways.into_par_iter().for_each(|way| {
        under_a_backlog(0, async |world| {
            let mut fleet = honest_fleet(world, 1, 4);
            fleet.push(Node::new(world, FLEET, 4, way));
            let (sound, broken) = fleet.split_at(1);
            let is_suspect = || world.oracle().record_of(&broken[0].who.id).quarantined;
            let becomes = async |suspect| {
                while is_suspect() != suspect {
                    sleep(SECOND).await;
                }
            };
            let script = async {
                sleep(SECOND).await;
                let caught = timeout(15 * MINUTE, becomes(true)).await;
                caught.unwrap_or_else(|_| panic!("{way:?} is never caught"));
                assert!(
                    useful_share(world, sound, 2 * MINUTE).await >= 0.95,
                    "{way:?}"
                );
                assert!(is_suspect() && sound[0].status.get() == WorkerStatus::Active);

                broken[0].way.set(Way::Proves);
                let back = timeout(8 * MINUTE, becomes(false)).await;
                back.unwrap_or_else(|_| panic!("after {way:?}, it stays barred"));
                sleep(10 * SECOND).await;
                assert!(useful_share(world, &fleet, MINUTE).await >= 0.95, "{way:?}");
            };
            beside(&fleet, script).await;
        });
    });
}

#[test]
fn names_that_fill_a_tokens_quota_keep_no_newcomer_out() {
    in_simulated_time(async {
        let policy = Policy {
            workers_per_account: 8,
            ..Policy::default()
        };
        let world = &World::with_policy(0, false, |_| policy);
        let idle = |_| Node::new(world, FLEET, 1, Way::Idles).hostile();
        let (names, newcomer): (Vec<_>, _) =
            ((0..8).map(idle).collect(), honest_fleet(world, 1, 4));
        let script = async {
            sleep(10 * SECOND).await;
            beside(&newcomer, sleep(MINUTE)).await;
        };
        let actors = vec![submit_for_ever(world).boxed_local()];
        phase(world, SECOND / 2, actors, beside(&names, script)).await;
        assert!(newcomer[0].proofs.get() >= 20);
        world.end();
    });
}

/// Starts a node under a new name every few seconds, and checks what they hold between them.
async fn hostile_names(world: &Arc<World>, account: &str, way: Way, honest: &[Node<'_>]) {
    const NAMES: usize = 24;
    let node = |_| Node::new(world, account, 64, way).hostile();
    let nodes: Vec<_> = (0..NAMES).map(node).collect();
    let mut running = FuturesUnordered::new();
    for (index, node) in nodes.iter().enumerate() {
        running.push(async move {
            sleep(15 * SECOND * index.saturating_sub(4) as u32).await;
            node.run().await;
        });
    }
    let watch = async {
        loop {
            sleep(SECOND / 2).await;
            let oracle = world.oracle();
            let partitions = oracle.open_jobs().flat_map(|job| &job.partitions);
            let attempts = partitions.flat_map(|partition| partition.relied_on());
            let held = attempts.filter(|it| honest.iter().all(|node| node.who != it.worker));
            let held = held.count();
            let paid: u32 = nodes.iter().map(|it| it.proofs.get()).sum();
            let bound = ALLOWANCE as usize + paid as usize + COORDINATORS - 1;
            assert!(held <= bound, "invariant 11: {way:?} holds {held}");
        }
    };
    tokio::join!(biased; running.next(), watch);
}

/// Checks the bounds that `docs/probation.md` states, for `span` of simulated time.
fn assert_bounded(account: &str, way: Way, span: Duration) {
    let (_, longest) = under_a_backlog(1, async |world| {
        let fleet = honest_fleet(world, 2, 4);
        let measure = async {
            sleep(30 * SECOND).await;
            useful_share(world, &fleet, span).await
        };
        let share = tokio::select! {
            biased;
            () = hostile_names(world, account, way, &fleet) => unreachable!(),
            share = beside(&fleet, measure) => share,
        };
        println!("{way:?} as {account}: honest workers use {share:.3} of their time");
        assert!(share >= 0.95, "{way:?} as {account}: {share}");
    });
    println!("{way:?} as {account}: the slowest job took {longest:.0?}");
    assert!(longest <= 8 * MINUTE, "{way:?} as {account}: {longest:?}");
}

#[test]
fn a_hostile_token_costs_a_bounded_share_under_many_names() {
    for (account, way) in [(FLEET, Way::Hoards), ("rented", Way::Idles)] {
        assert_bounded(account, way, MINUTE);
    }
}

#[test]
#[ignore = "slow: simulates twelve hostile tokens for twelve minutes each"]
fn a_hostile_token_costs_a_bounded_share_whatever_it_does() {
    let almost_overdue = Policy::default()
        .of(Lane::Sealing)
        .overdue_after(Duration::ZERO)
        - 5 * SECOND;
    let ways = [
        Way::Hoards,
        Way::PaysThenHoards(4),
        Way::Idles,
        Way::FailsAfter(10 * SECOND),
        Way::FailsAfter(almost_overdue),
        Way::ReturnsAfter(almost_overdue),
    ];
    let cases = ["rented", FLEET].map(|account| ways.map(|way| (account, way)));
    let cases = cases.concat().into_par_iter();
    cases.for_each(|(account, way)| assert_bounded(account, way, 12 * MINUTE));
}
