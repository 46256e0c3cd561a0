//! The planner against a simulated provider and coordinator. A seed replays a run.
//!
//! In the first part of a run commands fail and hang, machines never boot or are taken away, the
//! coordinator has outages, and the autoscaler is killed at any step. Then the faults stop, and the
//! fleet must settle at the wanted size.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tenfold_common::ids::{WorkerId, WorkerName};
use tenfold_common::time::Timestamp;

use crate::machine::{Machines, Phase, Prefix, Reason};
use crate::observation::{Observation, State, Worker};
use crate::planner::{Limits, Planner, Verb};

const ROUND: Duration = Duration::from_secs(10);
const ROUNDS_A_MINUTE: u32 = 6;

fn minutes(count: u32) -> Duration {
    ROUND * ROUNDS_A_MINUTE * count
}

fn prefix() -> Prefix {
    "auto".parse().unwrap()
}

fn worker(name: &WorkerName, state: State) -> Worker {
    Worker {
        id: WorkerId::derive(&"fleet".parse().unwrap(), name),
        name: name.clone(),
        state,
        percent: None,
        running: 0,
        has_keys: true,
        price: 0.0,
    }
}

/// A command that is running.
struct Call {
    command: (Verb, WorkerName),
    ends_at: Timestamp,
    /// Whether the autoscaler that started it has been killed.
    is_orphan: bool,
}

struct World {
    random: ChaCha8Rng,
    now: Timestamp,
    limits: Limits,
    /// The chance of each fault.
    faults: f64,
    wanted: usize,
    /// The machines that the provider bills, and when each one's worker appears, if ever.
    billed: BTreeMap<WorkerName, Option<Timestamp>>,
    workers: BTreeMap<WorkerName, Worker>,
    calls: Vec<Call>,
    outage_until: Timestamp,
    ledger: Machines,
    planner: Planner,
    /// How many times `--up` was run.
    ups: usize,
}

impl World {
    fn new(seed: u64, min: usize, max: usize) -> Self {
        let limits = Limits {
            min,
            max,
            hold: minutes(5),
            start_timeout: minutes(10),
            lost_after: minutes(2),
            interval: ROUND,
        };
        Self {
            random: ChaCha8Rng::seed_from_u64(seed),
            now: Timestamp(1 << 40),
            planner: Planner::new(limits.clone(), prefix()),
            limits,
            faults: 0.0,
            wanted: 0,
            billed: BTreeMap::new(),
            workers: BTreeMap::new(),
            calls: Vec::new(),
            outage_until: Timestamp(0),
            ledger: Machines::new(),
            ups: 0,
        }
    }

    fn fault(&mut self, weight: f64) -> bool {
        self.random.gen_bool((self.faults * weight).min(1.0))
    }

    fn restart(&mut self) {
        self.planner = Planner::new(self.limits.clone(), prefix());
        self.calls.iter_mut().for_each(|call| call.is_orphan = true);
    }

    fn run(&mut self, minutes: u32) {
        (0..minutes * ROUNDS_A_MINUTE).for_each(|_| self.round());
    }

    fn round(&mut self) {
        self.now = self.now + ROUND;
        let mut machines = self.ledger.clone();
        self.end_calls(&mut machines);
        self.move_workers();
        assert!(self.billed.len() <= self.limits.max);
        assert!(self.billed.keys().all(|it| self.ledger.contains_key(it)));

        if self.fault(0.05) {
            self.outage_until = self.now + minutes(self.random.gen_range(1..15));
        }
        if self.now < self.outage_until {
            self.planner.note_outage();
            self.ledger = machines;
            return;
        }
        let seen = self.observe();
        let plan = (self.planner).plan(&mut machines, &seen, self.now, || self.random.r#gen());
        if self.fault(0.05) {
            return self.restart();
        }
        self.ledger = machines;
        for command in plan.commands {
            if self.fault(0.3) {
                return self.restart();
            }
            self.call(command);
        }
        for worker in self.workers.values_mut() {
            if plan.drains.contains(&worker.id) {
                worker.state = State::Drained;
            }
        }
    }

    /// Just after an outage, every worker looks gone.
    fn observe(&self) -> Observation {
        let mut workers: Vec<_> = self.workers.values().cloned().collect();
        if self.now < self.outage_until + ROUND {
            workers.iter_mut().for_each(|it| it.state = State::Gone);
        }
        let wanted = self.wanted;
        Observation { wanted, workers }
    }

    fn call(&mut self, command: (Verb, WorkerName)) {
        let (verb, name) = &command;
        let is_own_call = |it: &Call| !it.is_orphan && it.command.1 == *name;
        assert!(!self.calls.iter().any(is_own_call));
        self.ups += usize::from(*verb == Verb::Up);
        if let (Verb::Down, Some(worker)) = (verb, self.workers.get(name)) {
            assert_eq!(worker.running, 0, "{name} is stopped with work");
            assert_ne!(
                worker.state,
                State::Ready,
                "{name} is stopped without a drain"
            );
        }
        let takes = match self.fault(1.0) {
            true => self.limits.command_timeout(),
            false => ROUND,
        };
        self.calls.push(Call {
            command,
            ends_at: self.now + takes,
            is_orphan: false,
        });
    }

    /// A command takes effect at its very end, and may do so although it fails.
    fn end_calls(&mut self, machines: &mut Machines) {
        let now = self.now;
        let ended: Vec<_> = self.calls.extract_if(.., |it| it.ends_at <= now).collect();
        for Call {
            command, is_orphan, ..
        } in ended
        {
            let succeeded = !self.fault(1.0);
            if succeeded || self.fault(1.0) {
                let name = command.1.clone();
                let boots_at =
                    (!self.fault(1.0)).then(|| now + minutes(self.random.gen_range(0..3)));
                match command.0 {
                    Verb::Up => self.billed.insert(name, boots_at),
                    Verb::Down => self.billed.remove(&name),
                };
            }
            if !is_orphan {
                self.planner.note_end(machines, &command, succeeded, now);
            }
        }
    }

    fn move_workers(&mut self) {
        for (name, boots_at) in &self.billed {
            if boots_at.is_some_and(|at| at <= self.now) && !self.workers.contains_key(name) {
                self.workers
                    .insert(name.clone(), worker(name, State::Starting));
            }
        }
        let mut workers = std::mem::take(&mut self.workers);
        for worker in workers.values_mut() {
            let is_given_back =
                prefix().has_made(&worker.name) && !self.billed.contains_key(&worker.name);
            worker.state = match worker.state {
                _ if is_given_back || self.fault(0.02) => State::Gone,
                State::Starting if self.random.gen_bool(0.4) => State::Ready,
                State::Ready if self.fault(0.02) => State::Failing,
                state => state,
            };
            worker.running = match worker.state {
                State::Ready => self.random.gen_range(0..4),
                _ => worker.running.saturating_sub(1),
            };
        }
        self.workers = workers;
    }

    fn ready(&self) -> usize {
        let workers = self.workers.values();
        workers.filter(|it| it.state == State::Ready).count()
    }

    /// A world with no faults, in which `count` machines work.
    fn settled(count: usize) -> Self {
        let mut world = Self::new(0, 0, 8);
        world.wanted = count;
        world.run(10);
        assert_eq!((world.ready(), world.ups), (count, count));
        world
    }
}

#[test]
fn no_fault_exceeds_the_maximum_loses_a_machine_or_stops_one_at_work() {
    for seed in 0..100 {
        println!("seed {seed}");
        let (min, max) = (seed as usize % 3, 2 + seed as usize % 7);
        let mut world = World::new(seed, min, max);
        world.faults = 0.2;
        for _ in 0..12 {
            world.wanted = world.random.gen_range(0..10);
            world.run(8);
        }
        world.faults = 0.0;
        world.run(60);
        let expected = world.wanted.clamp(min, max);
        let found = [world.ready(), world.billed.len(), world.ledger.len()];
        assert_eq!(found, [expected; 3]);
    }
}

#[test]
fn a_machine_stays_for_the_hold_which_a_restart_begins_again() {
    let mut world = World::settled(3);
    world.wanted = 1;
    world.run(4);
    assert_eq!(world.ready(), 3);
    world.restart();
    world.run(4);
    assert_eq!(world.ready(), 3);
    world.run(3);
    assert_eq!((world.ready(), world.billed.len(), world.ups), (1, 1, 3));
}

#[test]
fn the_dearest_machine_leaves_first() {
    let mut world = World::settled(3);
    for (worker, price) in world.workers.values_mut().zip([0.5, 0.2, 0.9]) {
        worker.price = price;
    }
    world.wanted = 1;
    world.run(7);
    let left: Vec<_> = world
        .billed
        .keys()
        .map(|it| world.workers[it].price)
        .collect();
    assert_eq!(left, [0.2]);
}

#[test]
fn other_workers_count_if_they_can_prove_the_backlog() {
    let mut world = World::new(0, 0, 8);
    let others = [
        ("own", State::Ready, true),
        ("new", State::Starting, true),
        ("post", State::Ready, false),
        ("resting", State::Drained, true),
    ];
    for (name, state, has_keys) in others {
        let name = name.parse().unwrap();
        let other = Worker {
            has_keys,
            ..worker(&name, state)
        };
        world.workers.insert(name, other);
    }
    world.wanted = 5;
    world.run(20);
    assert_eq!((world.billed.len(), world.ups), (3, 3));
}

#[test]
fn another_worker_that_never_finishes_starting_stops_counting() {
    let mut world = World::new(0, 0, 8);
    let seen = Observation {
        wanted: 1,
        workers: vec![worker(&"stuck".parse().unwrap(), State::Starting)],
    };
    let targets = [0, 9, 10].map(|minute| {
        let now = world.now + minutes(minute);
        world
            .planner
            .plan(&mut world.ledger, &seen, now, || 0)
            .target
    });
    assert_eq!(targets, [0, 0, 1]);
}

#[test]
fn workers_whose_records_were_lost_count_towards_the_maximum() {
    let mut world = World::settled(6);
    world.wanted = 20;
    let mut planner = Planner::new(world.limits.clone(), prefix());
    let (seen, random) = (world.observe(), || world.random.r#gen());
    let plan = planner.plan(&mut Machines::new(), &seen, world.now, random);
    assert_eq!((plan.strays, plan.commands.len()), (6, 2));
}

#[test]
fn an_outage_of_the_coordinator_replaces_no_machine() {
    let mut world = World::settled(3);
    world.outage_until = world.now + minutes(30);
    world.run(45);
    assert_eq!((world.ready(), world.ups), (3, 3));
}

#[test]
fn a_worker_on_another_token_cannot_keep_a_lost_machine_rented() {
    let mut world = World::settled(1);
    let own = world.workers.values_mut().next().unwrap();
    let mut impostor = own.clone();
    impostor.id = WorkerId::derive(&"other".parse().unwrap(), &own.name);
    own.state = State::Gone;
    let mut seen = world.observe();
    seen.workers.insert(0, impostor);
    for now in [world.now, world.now + minutes(2)] {
        world.planner.plan(&mut world.ledger, &seen, now, || 0);
    }
    let machine = world.ledger.values().next().unwrap();
    assert_eq!(machine.phase, Phase::leaving(Reason::Lost));
}

#[test]
fn a_provider_that_keeps_refusing_is_asked_ever_more_rarely() {
    let World {
        mut planner,
        mut ledger,
        mut now,
        mut random,
        ..
    } = World::new(0, 4, 4);
    let seen = Observation {
        wanted: 0,
        workers: Vec::new(),
    };
    let mut ups = 0;
    for _ in 0..60 * ROUNDS_A_MINUTE {
        now = now + ROUND;
        for command in planner
            .plan(&mut ledger, &seen, now, || random.r#gen())
            .commands
        {
            ups += usize::from(command.0 == Verb::Up);
            planner.note_end(&mut ledger, &command, command.0 == Verb::Down, now);
        }
    }
    // Four at once, then one after 20, 40, 80 and 160 s, and one every five minutes.
    assert_eq!(ups, 4 + 4 + 10);
}

/// For how many minutes a machine is kept whose worker shows this percentage in each minute.
fn minutes_kept(percent: impl Fn(u32) -> u32) -> u32 {
    let (mut world, mut machines) = (World::new(0, 1, 1), Machines::new());
    let mut seen = Observation {
        wanted: 0,
        workers: Vec::new(),
    };
    let mut is_kept = |minute| {
        (world.planner).plan(&mut machines, &seen, world.now + minutes(minute), || 7);
        let (name, machine) = machines.first_key_value().unwrap();
        seen.workers = vec![worker(name, State::Starting)];
        seen.workers[0].percent = Some(percent(minute) as u8);
        machine.is_kept()
    };
    (0..100).find(|&minute| !is_kept(minute)).unwrap()
}

#[test]
fn a_download_that_advances_gets_more_time_but_not_for_ever() {
    assert_eq!(minutes_kept(|_| 5), 10);
    assert_eq!(minutes_kept(|minute| minute.min(20)), 25);
    assert_eq!(minutes_kept(|minute| minute % 3), 40);
}

#[test]
fn a_maximum_of_zero_gives_back_a_machine_whose_worker_has_not_appeared() {
    let mut world = World::new(0, 1, 1);
    world.round();
    // The first machine is billed, and never boots.
    let call = world.calls.pop().unwrap();
    world.billed.insert(call.command.1.clone(), None);
    (world.planner).note_end(&mut world.ledger, &call.command, true, world.now);

    world.planner = World::new(0, 0, 0).planner;
    world.run(1);
    assert!(world.billed.is_empty() && world.ledger.is_empty());
}
