//! Deciding which machines to rent, drain and give back. All of it is pure.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use tenfold_common::ids::{WorkerId, WorkerName};
use tenfold_common::time::Timestamp;

use crate::machine::{Machine, Machines, Phase, Prefix, Reason};
use crate::observation::{Observation, State, Worker};

/// The longest pause before a command that failed is tried again.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// A machine whose download advances may take this many start timeouts. Without a limit, a worker that
/// crashes and begins again would be paid for ever.
const MOST_START_TIMEOUTS: u32 = 4;

/// The numbers and times that the autoscaler keeps to.
#[derive(Clone, Debug)]
pub struct Limits {
    /// The fewest machines to keep.
    pub min: usize,
    /// The most machines that may exist, including those that are starting or leaving.
    pub max: usize,
    /// How long a machine stays after it was last wanted.
    pub hold: Duration,
    /// How long a machine may take until its worker takes work, unless its download is advancing.
    pub start_timeout: Duration,
    /// How long a worker may be gone or failing before its machine is given back.
    pub lost_after: Duration,
    /// The time between rounds.
    pub interval: Duration,
}

impl Limits {
    /// How long a command may run. An `--up` that has outlived its autoscaler must be over well before
    /// the next one gives up on its machine, or it could rent a machine that has no record.
    pub(crate) fn command_timeout(&self) -> Duration {
        self.start_timeout / 2
    }

    fn pause_after(&self, failures: u32) -> Duration {
        let doubled = self.interval.saturating_mul(2_u32.saturating_pow(failures));
        doubled.min(LONGEST_PAUSE)
    }
}

/// One of the provider's two commands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verb {
    Up,
    Down,
}

/// What to do once the machines' records are on the disk.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub commands: Vec<(Verb, WorkerName)>,
    pub drains: Vec<WorkerId>,
    /// How many machines are wanted now.
    pub target: usize,
    /// Live workers with this autoscaler's names, and no record.
    pub strays: usize,
}

/// Renting one machine at a time, ever more rarely, since a failure may be that of every machine.
struct Backoff {
    tries: u32,
    next_at: Timestamp,
}

/// What is decided beyond the machines' records. A restart loses it, which only delays giving back.
pub(crate) struct Planner {
    limits: Limits,
    prefix: Prefix,
    /// Since when the coordinator has answered in every round.
    watching_since: Option<Timestamp>,
    /// The targets within the hold that no later one has reached. So the first is the highest.
    peaks: VecDeque<(Timestamp, usize)>,
    backoff: Option<Backoff>,
    /// Since when each worker that is no machine's has been starting.
    others_starting: BTreeMap<WorkerId, Timestamp>,
    /// Each starting worker's progress, and since when it has been at that.
    progress: BTreeMap<WorkerId, (u8, Timestamp)>,
    /// The machines for which a command is running.
    busy: BTreeSet<WorkerName>,
}

impl Planner {
    pub fn new(limits: Limits, prefix: Prefix) -> Self {
        Self {
            limits,
            prefix,
            watching_since: None,
            peaks: VecDeque::new(),
            backoff: None,
            others_starting: BTreeMap::new(),
            progress: BTreeMap::new(),
            busy: BTreeSet::new(),
        }
    }

    /// Notes a round in which the coordinator did not answer. Its workers will need time to return.
    pub fn note_outage(&mut self) {
        self.watching_since = None;
    }

    /// Notes the end of a command that [`plan`](Self::plan) asked for.
    pub fn note_end(
        &mut self,
        machines: &mut Machines,
        (verb, name): &(Verb, WorkerName),
        succeeded: bool,
        now: Timestamp,
    ) {
        self.busy.remove(name);
        let Some(machine) = machines.get_mut(name) else {
            return;
        };
        match (verb, succeeded, &mut machine.phase) {
            (Verb::Down, true, _) => drop(machines.remove(name)),
            (
                Verb::Down,
                false,
                Phase::Leaving {
                    failures, retry_at, ..
                },
            ) => {
                *failures = failures.saturating_add(1);
                *retry_at = now + self.limits.pause_after(*failures);
            }
            (Verb::Up, true, _) => machine.is_up = true,
            // It may have failed after the provider had made the machine.
            (Verb::Up, false, Phase::Kept { .. }) => self.give_up(machine, Reason::UpFailed, now),
            _ => {}
        }
    }

    /// Brings `machines` up to date with what was `seen`, and returns what to do about it.
    pub fn plan(
        &mut self,
        machines: &mut Machines,
        seen: &Observation,
        now: Timestamp,
        random: impl FnMut() -> u32,
    ) -> Plan {
        let watched = now.since(*self.watching_since.get_or_insert(now));
        // Until then, a worker that looks gone may only be reconnecting after the coordinator's outage.
        let may_judge = watched >= self.limits.lost_after;
        let (own, others) = match_workers(machines, &seen.workers);
        self.note_progress(&seen.workers, now);
        for (name, machine) in machines.iter_mut() {
            let state = own.get(name).map_or(State::Gone, |worker| worker.state);
            self.follow(machine, state, may_judge, now);
        }

        let unmet = seen.wanted.saturating_sub(self.count_useful(&others, now));
        let is_stray = |it: &&&Worker| it.state != State::Gone && self.prefix.has_made(&it.name);
        let mut plan = Plan {
            target: unmet.max(self.limits.min).min(self.limits.max),
            strays: others.iter().filter(is_stray).count(),
            ..Plan::default()
        };
        let held = self.held(plan.target, watched, now);
        retire_beyond(held, machines, &own);
        if self.limits.max == 0 {
            let is_left = |it: &&mut Machine| it.is_kept() && it.is_up;
            for machine in machines.values_mut().filter(is_left) {
                machine.phase = Phase::leaving(Reason::Unwanted);
            }
        }
        for (name, machine) in machines.iter() {
            let worker = own.get(name).copied();
            if may_judge || worker.is_none_or(|it| it.state != State::Gone) {
                self.see_off(name, machine, worker, now, &mut plan);
            }
        }
        self.rent(machines, now, random, &mut plan);
        self.busy
            .extend(plan.commands.iter().map(|(_, name)| name.clone()));
        plan
    }

    /// How many of the workers that are no machine's count towards the wanted ones. One that is starting
    /// has named no keys yet, and may never be ready, so it counts only for as long as a machine would.
    fn count_useful(&mut self, others: &[&Worker], now: Timestamp) -> usize {
        let since = |id| *self.others_starting.get(id).unwrap_or(&now);
        let starting = others.iter().filter(|it| it.state == State::Starting);
        self.others_starting = starting.map(|it| (it.id.clone(), since(&it.id))).collect();
        let starts = self.others_starting.values();
        let in_time = starts.filter(|&&at| now.since(at) < self.limits.start_timeout);
        let ready = others
            .iter()
            .filter(|it| it.state == State::Ready && it.has_keys);
        in_time.count() + ready.count()
    }

    fn note_progress(&mut self, workers: &[Worker], now: Timestamp) {
        let progress = |worker: &Worker| {
            let (percent, earlier) = (worker.percent?, self.progress.get(&worker.id));
            let same = earlier.filter(|(earlier, _)| *earlier == percent);
            Some((worker.id.clone(), *same.unwrap_or(&(percent, now))))
        };
        self.progress = workers.iter().filter_map(progress).collect();
    }

    /// How long a machine may be unready. It is longer if its worker has lately made progress.
    fn start_limit(&self, worker: Option<&WorkerId>, now: Timestamp) -> Duration {
        let timeout = self.limits.start_timeout;
        match worker.and_then(|id| self.progress.get(id)) {
            Some(&(_, since)) if now.since(since) < timeout / 3 => {
                timeout.saturating_mul(MOST_START_TIMEOUTS)
            }
            _ => timeout,
        }
    }

    /// Updates a kept machine from the state of its worker.
    fn follow(&mut self, machine: &mut Machine, state: State, may_judge: bool, now: Timestamp) {
        let start_limit = self.start_limit(machine.worker.as_ref(), now);
        let Phase::Kept {
            unready_since,
            lost_since,
        } = &mut machine.phase
        else {
            return;
        };
        match state {
            State::Ready => {
                if unready_since.is_some() {
                    self.backoff = None;
                }
                machine.phase = Phase::WORKING;
            }
            State::Drained => machine.phase = Phase::leaving(Reason::Drained),
            State::Starting | State::Failing | State::Gone => {
                let is_lost = machine.worker.is_some() && state != State::Starting;
                *lost_since = is_lost.then(|| lost_since.unwrap_or(now));
                let unready_for = now.since(*unready_since.get_or_insert(now));
                let lost_for = now.since(lost_since.unwrap_or(now));
                if may_judge && lost_for >= self.limits.lost_after {
                    self.give_up(machine, Reason::Lost, now);
                } else if may_judge && unready_for >= start_limit {
                    self.give_up(machine, Reason::NeverReady, now);
                }
            }
        }
    }

    fn give_up(&mut self, machine: &mut Machine, reason: Reason, now: Timestamp) {
        machine.phase = Phase::leaving(reason);
        let next_at = now + self.limits.pause_after(1);
        self.backoff.get_or_insert(Backoff { tries: 1, next_at });
    }

    /// The highest target within the hold. For any time that was not watched, that is the maximum.
    fn held(&mut self, target: usize, watched: Duration, now: Timestamp) -> usize {
        let hold = self.limits.hold;
        (self.peaks).retain(|&(at, peak)| peak > target && now.since(at) < hold);
        self.peaks.push_back((now, target));
        match watched < hold {
            true => self.limits.max,
            false => self.peaks[0].1,
        }
    }

    /// Drains a leaving machine's worker, and gives the machine back once that can take no work and
    /// holds none.
    fn see_off(
        &self,
        name: &WorkerName,
        machine: &Machine,
        worker: Option<&Worker>,
        now: Timestamp,
        plan: &mut Plan,
    ) {
        let Phase::Leaving { retry_at, .. } = machine.phase else {
            return;
        };
        let undrained = worker.filter(|it| !matches!(it.state, State::Gone | State::Drained));
        plan.drains.extend(undrained.map(|it| it.id.clone()));
        // No job relies on a failing worker, and release 0.1.0 never shows one as drained.
        let is_clear = worker.is_none_or(|it| it.running == 0 && it.state <= State::Failing);
        if is_clear && retry_at <= now && !self.busy.contains(name) {
            plan.commands.push((Verb::Down, name.clone()));
        }
    }

    /// Adds the machines that are missing, as far as the maximum and the backoff allow.
    fn rent(
        &mut self,
        machines: &mut Machines,
        now: Timestamp,
        mut random: impl FnMut() -> u32,
        plan: &mut Plan,
    ) {
        let kept = machines.values().filter(|it| it.is_kept()).count();
        let missing = plan.target.saturating_sub(kept);
        if missing == 0 && machines.values().all(|it| it.phase == Phase::WORKING) {
            self.backoff = None;
        }
        let room = (self.limits.max).saturating_sub(machines.len() + plan.strays);
        let mut count = missing.min(room);
        if let Some(backoff) = &mut self.backoff {
            count = count.min((backoff.next_at <= now).into());
            if count > 0 {
                backoff.tries = backoff.tries.saturating_add(1);
                backoff.next_at = now + self.limits.pause_after(backoff.tries);
            }
        }
        for _ in 0..count {
            let name = self.prefix.name(random());
            if !machines.contains_key(&name) {
                machines.insert(name.clone(), Machine::new(now));
                plan.commands.push((Verb::Up, name));
            }
        }
    }
}

/// Returns each machine's worker, and the workers that are no machine's.
fn match_workers<'a>(
    machines: &mut Machines,
    workers: &'a [Worker],
) -> (BTreeMap<&'a WorkerName, &'a Worker>, Vec<&'a Worker>) {
    let (mut own, mut others) = (BTreeMap::new(), Vec::new());
    for worker in workers {
        let machine = machines.get_mut(&worker.name);
        match machine.map(|it| it.worker.get_or_insert_with(|| worker.id.clone())) {
            Some(id) if *id == worker.id => drop(own.insert(&worker.name, worker)),
            _ => others.push(worker),
        }
    }
    (own, others)
}

/// Lets all but `count` machines leave: first those that do not work, then the dearest, then the least
/// busy. One whose worker has yet to appear is left out, since it may never replace any of the others.
fn retire_beyond(count: usize, machines: &mut Machines, own: &BTreeMap<&WorkerName, &Worker>) {
    let is_kept = |worker: &&Worker| machines[&worker.name].is_kept();
    let mut kept: Vec<_> = own.values().copied().filter(is_kept).collect();
    kept.sort_by(|a, b| {
        let by_price = b.price.total_cmp(&a.price);
        (a.state.cmp(&b.state).then(by_price)).then(a.running.cmp(&b.running))
    });
    for worker in &kept[..kept.len().saturating_sub(count)] {
        let machine = machines.get_mut(&worker.name).expect("it was just found");
        machine.phase = Phase::leaving(Reason::Unwanted);
    }
}
