//! The real [`Coordinator`](crate::Coordinator) under seeded faults, in simulated time.
//!
//! Only its environment is replaced: the stores, the queue, the clock, the workers, and proofs,
//! which are three bytes here. The oracle sees every write and checks the invariants on it.
//!
//! `TENFOLD_SEED=N` replays one seed with its history, and `TENFOLD_SEEDS=N` runs more of them.

mod actors;
mod healing;
mod node;
mod oracle;
mod ordering;
mod services;
mod shares;
mod urgency;
mod world;

use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, select_all};
use rayon::prelude::*;
use tokio::time::{sleep, timeout};

use self::actors::{
    Behaviour, Machine, check_usage, operator, outages, reconciler, saboteur, submit, submitter,
    upgrade, waker,
};
use self::world::{COORDINATORS, World};

const SEEDS_IN_CI: u64 = 100;
const SEEDS: u64 = 2000;
const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

/// How long jobs may take to end once faults have stopped. Their deadline is much later.
const LIVENESS_BOUND: Duration = Duration::from_secs(600);

/// Each of these must happen in some seed, or the checks on it would prove nothing.
const SITUATIONS: &[&str] = &[
    "a coordinator crashed between two steps",
    "two writers raced",
    "a job was done",
    "a job failed",
    "a job was cancelled",
    "a next generation began",
    "a priority was raised",
    "a lease was lost",
    "an attempt timed out",
    "a proof was invalid",
    "a late proof won",
    "a stale attempt spoke while a newer one ran",
    "a straggler was hedged",
    "the polling fallback served",
    "a message was exchanged for another job",
    "a message was exchanged for another circuit",
    "a repeated claim found its grant in another job",
    "a long poll was granted after it had waited",
    "a repeated long poll found its grant",
    "a long poll's message was discarded",
    "a retry waited behind more urgent work",
    "a PoSt went before sealing of a higher priority",
    "two workers raced for a WinningPoSt",
    "a WindowPoSt was done",
    "a busy worker got more",
    "a busy worker yielded",
    "a worker was put on probation",
    "a worker passed its probation",
    "a worker on probation had a trial",
    "a service was down for longer than a lease",
    "the queue was purged of stale messages",
    "an idle hour passed with partitions pending",
    "a stray folder was collected",
    "an open job was adopted with some of its proofs",
    "a finished job was adopted",
];

/// Runs `actors` and the reconcilers, which make a pass about every `period`, until `end` returns.
async fn phase<'a>(
    world: &'a Arc<World>,
    period: Duration,
    mut actors: Vec<LocalBoxFuture<'a, ()>>,
    end: impl Future<Output = ()> + 'a,
) {
    actors.extend((0..COORDINATORS).map(|index| reconciler(world, index, period).boxed_local()));
    actors.push(world.deliver_late().boxed_local());
    actors.push(end.boxed_local());
    select_all(actors).await;
}

/// Everything goes wrong at once.
async fn chaos(world: &Arc<World>) {
    let behaviours = [
        Behaviour::Honest,
        Behaviour::Lies,
        Behaviour::Errs,
        Behaviour::Stalls,
        Behaviour::Quits,
    ];
    let mut machines = vec![
        Machine::new("good", Behaviour::Honest),
        Machine::new("rented", world.pick(&behaviours)),
    ];
    for account in ["good", "other"] {
        if world.chance(0.5) {
            let mut machine = Machine::new(account, Behaviour::Honest);
            machine.circuits.truncate(world.pick(&[1, 2, 4]));
            machines.push(machine);
        }
    }
    let mut actors = vec![
        submitter(world).boxed_local(),
        saboteur(world).boxed_local(),
        operator(world).boxed_local(),
        outages(world).boxed_local(),
        waker(world).boxed_local(),
    ];
    actors.extend(
        machines
            .iter()
            .map(|machine| machine.run(world).boxed_local()),
    );
    if world.chance(0.5) {
        world.tables().start_without_features();
        let upgrading = async {
            world.pause(120_000).await;
            upgrade(world).await;
            std::future::pending().await
        };
        actors.push(upgrading.boxed_local());
    }
    world.set_faulty(true);
    phase(world, SECOND, actors, sleep(120 * SECOND)).await;
    world.set_down(None);
    world.set_faulty(false);
    upgrade(world).await;
}

/// One good worker remains, perhaps beside a bad one, and every job must end.
async fn recovery(world: &Arc<World>) {
    let good = Machine::new("fresh", Behaviour::Honest);
    let bad = Machine::new(
        "rented",
        world.pick(&[Behaviour::Lies, Behaviour::Errs, Behaviour::Quits]),
    );
    let mut actors = vec![good.run(world).boxed_local(), waker(world).boxed_local()];
    if world.chance(0.3) {
        actors.push(bad.run(world).boxed_local());
    }
    let all_ended = async {
        while world.oracle().unfinished() > 0 || world.has_late() {
            sleep(SECOND).await;
        }
    };
    let end = async {
        let ended = timeout(LIVENESS_BOUND, all_ended).await;
        assert!(ended.is_ok(), "invariant 10: a job does not end");
    };
    phase(world, SECOND, actors, end).await;
    actors::fetch_proofs(world).await;
}

/// Jobs arrive under faults, and then no worker comes for an hour.
async fn idle_hour(world: &Arc<World>) {
    world.set_faulty(true);
    let arrivals = async {
        for _ in 0..4 {
            submit(world).await;
        }
    };
    phase(world, SECOND, vec![saboteur(world).boxed_local()], arrivals).await;
    world.set_faulty(false);

    phase(world, MINUTE, Vec::new(), sleep(20 * MINUTE)).await;
    let settled = world.broker().published;
    phase(world, 4 * MINUTE, Vec::new(), sleep(40 * MINUTE)).await;
    let (depth, pending) = (world.broker().depth(), world.oracle().unproved());
    assert!(
        (pending..=2 * pending).contains(&depth),
        "invariant 6: {depth} messages for {pending} partitions"
    );
    assert_eq!(
        world.broker().published,
        settled,
        "invariant 6: republishing goes on"
    );
    if pending > 0 {
        world
            .oracle()
            .reached("an idle hour passed with partitions pending");
    }
}

/// After the retention time, no job, object or message is left.
async fn cleanup(world: &Arc<World>) {
    phase(world, 30 * MINUTE, Vec::new(), sleep(240 * MINUTE)).await;
    assert_eq!(world.oracle().stored(), 0, "invariant 7: jobs remain");
    assert!(world.objects().is_empty(), "invariant 7: objects remain");
    assert_eq!(world.broker().depth(), 0, "invariant 6: messages remain");
}

/// Runs `future` on one thread, with a clock that jumps ahead whenever everything waits.
fn in_simulated_time<T>(future: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(future)
}

/// Returns the situations that the seed reached, and a digest of its history.
fn simulate(seed: u64, verbose: bool) -> (BTreeSet<&'static str>, blake3::Hash) {
    in_simulated_time(async {
        let world = &World::new(seed, verbose);
        chaos(world).await;
        recovery(world).await;
        idle_hour(world).await;
        recovery(world).await;
        cleanup(world).await;
        check_usage(world).await;
        world.end()
    })
}

fn variable(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().expect("a number"))
}

#[test]
fn the_invariants_hold_under_seeded_faults() {
    if let Some(seed) = variable("TENFOLD_SEED") {
        simulate(seed, true);
        return;
    }
    run_seeds(0..variable("TENFOLD_SEEDS").unwrap_or(SEEDS_IN_CI));
}

#[test]
#[ignore = "slow: runs 1,900 more seeds"]
fn the_invariants_hold_on_many_more_seeds() {
    run_seeds(SEEDS_IN_CI..SEEDS);
}

fn run_seeds(seeds: Range<u64>) {
    let run = |seed| catch_unwind(|| simulate(seed, false).0).map_err(|_| seed);
    let reached: Result<Vec<_>, u64> = seeds.into_par_iter().map(run).collect();
    let reached = reached.unwrap_or_else(|seed| panic!("replay this with TENFOLD_SEED={seed}"));
    for situation in SITUATIONS {
        let seeds = reached
            .iter()
            .filter(|seed| seed.contains(situation))
            .count();
        println!("{seeds:>6} seeds: {situation}");
        assert!(seeds > 0, "in no seed {situation}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let runs = || Vec::from_iter((0..6).map(|seed| simulate(seed, false)));
    let first = runs();
    assert_eq!(first, runs());
    assert!(first.windows(2).all(|pair| pair[0].1 != pair[1].1));
}
