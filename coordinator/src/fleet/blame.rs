//! What a worker's proofs and faults do to its standing. `docs/probation.md` explains it for operators.
//!
//! Two things are kept apart:
//!
//! - Its *credit* is how many partitions it may hold on its own account. Each proof adds one, and each
//!   partition that it wastes takes one away. That bounds what a hostile worker can hold, since a new
//!   name has no credit (see `trust`).
//! - Its *penalty points* count events, however many partitions each one touched. Enough of them put
//!   it on *probation*, which stops a broken machine from delaying jobs.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenfold_common::ids::CircuitId;
use tenfold_common::protocol::MAX_HELD;
use tenfold_common::time::Timestamp;

use super::Worker;
use crate::Policy;
use crate::job::{Attempt, Fault, FaultKind};

/// The points for a failed or stalled event. A dropped partition gets one.
const POINTS_PER_FAILURE: u32 = 4;

/// How many events are remembered, to recognise further faults as part of them.
const EVENTS_KEPT: usize = 16;

/// How many valid proofs end a probation.
pub(super) const TRIALS_TO_PASS: u32 = 3;

/// The part of a worker's record that release 0.1.0 lacks. A coordinator of that release drops it. The
/// worker then has credit for all its proofs, and any probation begins again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Conduct {
    /// Its credit, less the number of its accepted proofs.
    credit_offset: i64,
    /// The times of the latest events that it was penalised for.
    events: Vec<RangeInclusive<Timestamp>>,
    /// When the attempt behind its latest late proof began, so that none is credited twice.
    late_proof_of: Timestamp,
    /// None for a worker that release 0.1.0 quarantined, until its first trial.
    pub probation: Option<Probation>,
}

/// A suspect's way back. It gets one trial at a time: a partition that others may take as well.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Probation {
    /// Its valid proofs since its last failure.
    pub passed: u32,
    /// The trials that it has had since its last valid proof.
    unanswered: u32,
    pub next_trial_at: Timestamp,
}

impl Worker {
    /// How many partitions it may hold without drawing on its token's allowance.
    pub fn credit(&self) -> u64 {
        let credit = self
            .proved
            .saturating_add_signed(self.conduct.credit_offset);
        credit.min(MAX_HELD as u64)
    }

    fn set_credit(&mut self, credit: u64) {
        self.conduct.credit_offset = credit as i64 - self.proved as i64;
    }

    /// Notes that one of its proofs was accepted.
    pub fn note_proof(&mut self, circuit: &CircuitId, took: Duration, now: Timestamp) {
        self.proved += 1;
        self.penalty = self.penalty.saturating_sub(1);
        self.note_speed(circuit, took, now);
        self.pass_trial(now);
    }

    /// Notes a valid proof that came after another worker's. So it was slow, and not broken, and it
    /// gets back what being overtaken cost it.
    pub fn note_late_proof(&mut self, attempt: &Attempt, now: Timestamp) {
        if attempt.started_at > self.conduct.late_proof_of {
            self.conduct.late_proof_of = attempt.started_at;
            self.set_credit(self.credit() + 1);
            self.penalty = self.penalty.saturating_sub(POINTS_PER_FAILURE);
            self.pass_trial(now);
        }
    }

    fn pass_trial(&mut self, now: Timestamp) {
        self.known_good = true;
        if self.quarantined {
            let probation = self.conduct.probation.get_or_insert_default();
            probation.passed += 1;
            (probation.unanswered, probation.next_trial_at) = (0, now);
            if probation.passed >= TRIALS_TO_PASS {
                self.end_probation();
            }
        }
    }

    pub(super) fn end_probation(&mut self) {
        (self.quarantined, self.penalty) = (false, 0);
        self.conduct.probation = None;
    }

    pub fn is_due_for_trial(&self, now: Timestamp) -> bool {
        let probation = self.conduct.probation.as_ref();
        probation.is_none_or(|it| it.next_trial_at <= now)
    }

    /// Notes that it was given a trial. The next one waits for a valid proof, or else for a pause that
    /// doubles. So a trial fails by default, and nothing has to notice that it did.
    pub fn begin_trial(&mut self, now: Timestamp, policy: &Policy) {
        if self.quarantined {
            let probation = self.conduct.probation.get_or_insert_default();
            probation.next_trial_at = now + policy.trial_pause(probation.unanswered);
            probation.unanswered = probation.unanswered.saturating_add(1);
        }
    }

    /// Notes its fault at a partition that another worker has proved.
    pub fn blame(&mut self, fault: &Fault, policy: &Policy) {
        self.set_credit(self.credit().saturating_sub(1));
        let has_failed = fault.kind == FaultKind::Failed;
        self.failed += u64::from(has_failed);
        if let Some(probation) = &mut self.conduct.probation {
            probation.passed *= u32::from(!has_failed);
            return;
        }
        let (points, margin) = match fault.kind {
            FaultKind::Failed | FaultKind::Stalled => (POINTS_PER_FAILURE, Duration::ZERO),
            // A service that refuses at once has a worker hand back one partition after another.
            FaultKind::Dropped => (1, policy.lease),
        };
        let (start, end) = (*fault.during.start(), *fault.during.end());
        let events = &mut self.conduct.events;
        let overlaps = |event: &RangeInclusive<Timestamp>| {
            start - margin < *event.end() && *event.start() < end + margin
        };
        if events.iter().any(overlaps) {
            return;
        }
        events.push(fault.during.clone());
        events.drain(..events.len().saturating_sub(EVENTS_KEPT));
        self.penalty = self.penalty.saturating_add(points);
        if self.penalty >= policy.quarantine_after.saturating_mul(POINTS_PER_FAILURE) {
            self.quarantined = true;
            self.conduct.probation = Some(Probation::default());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::Identity;

    const SECOND: Duration = Duration::from_secs(1);

    fn at(second: u64) -> Timestamp {
        Timestamp(1_000_000 + 1000 * second)
    }

    fn worker_with_proofs(proofs: u64) -> Worker {
        let identity = Identity::new("a".parse().unwrap(), "b".parse().unwrap());
        let mut worker = Worker::new(identity, at(0));
        (0..proofs).for_each(|_| prove(&mut worker));
        worker
    }

    fn prove(worker: &mut Worker) {
        worker.note_proof(&"c".parse().unwrap(), SECOND, at(0));
    }

    fn blame(worker: &mut Worker, kind: FaultKind, from: u64, to: u64) {
        let fault = Fault {
            worker: worker.identity.id.clone(),
            kind,
            during: at(from)..=at(to),
        };
        worker.blame(&fault, &Policy::default());
    }

    #[test]
    fn an_event_counts_once_however_many_partitions_it_touched() {
        for (kind, points) in [(FaultKind::Dropped, 1), (FaultKind::Failed, 4)] {
            let mut worker = worker_with_proofs(0);
            (0..64).for_each(|claimed| blame(&mut worker, kind, claimed, 100));
            assert_eq!((worker.penalty, worker.quarantined), (points, false));
        }
    }

    #[test]
    fn five_failures_in_a_row_begin_a_probation_in_whatever_order_they_are_found() {
        let mut worker = worker_with_proofs(1000);
        for start in [8, 0, 4, 2, 6] {
            assert!(!worker.quarantined);
            blame(&mut worker, FaultKind::Failed, start, start + 1);
        }
        assert!(worker.quarantined);
    }

    #[test]
    fn credit_is_earned_by_proofs_up_to_a_limit_and_spent_on_each_wasted_partition() {
        assert_eq!(worker_with_proofs(0).credit(), 0);
        assert_eq!(worker_with_proofs(5).credit(), 5);
        let mut worker = worker_with_proofs(1000);
        assert_eq!(worker.credit(), 64);
        (0..70).for_each(|_| blame(&mut worker, FaultKind::Dropped, 0, 1));
        assert_eq!(worker.credit(), 0);
        prove(&mut worker);
        assert_eq!(worker.credit(), 1);
    }

    #[test]
    fn only_the_longest_pause_between_trials_tells_a_worker_that_it_is_barred() {
        let policy = Policy::default();
        let barred = policy.heartbeat() * tenfold_common::protocol::BARRED_AFTER_HEARTBEATS;
        assert!((policy.trial_pause(4)..policy.trial_pause(5)).contains(&barred));
        assert_eq!(policy.trial_pause(5), policy.trial_pause(u32::MAX));
    }

    #[test]
    fn trials_get_rarer_until_one_passes_and_three_proofs_in_a_row_end_the_probation() {
        let (mut worker, policy) = (worker_with_proofs(0), Policy::default());
        worker.quarantined = true;
        let mut now = at(0);
        for pause in [12, 24, 48, 96, 192, 384, 384] {
            assert!(worker.is_due_for_trial(now));
            worker.begin_trial(now, &policy);
            now = now + pause * SECOND;
            assert!(!worker.is_due_for_trial(now - SECOND));
        }
        prove(&mut worker);
        assert!(worker.is_due_for_trial(at(0)));
        prove(&mut worker);
        blame(&mut worker, FaultKind::Failed, 0, 1);
        for _ in 0..3 {
            assert!(worker.quarantined);
            prove(&mut worker);
        }
        assert_eq!((worker.quarantined, worker.penalty), (false, 0));
    }
}
