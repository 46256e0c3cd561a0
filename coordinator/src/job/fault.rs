//! Whose fault it was that a partition needed several attempts.
//!
//! That is known only once the partition is proved. Until then its input, or a service, may be what
//! is wrong.

use std::ops::RangeInclusive;

use tenfold_common::api::Outcome;
use tenfold_common::ids::{Lane, WorkerId};
use tenfold_common::time::Timestamp;

use super::{Attempt, Doubled, Partition};
use crate::policy::LanePolicy;

/// What one worker did wrong at one partition.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault {
    pub worker: WorkerId,
    pub kind: FaultKind,
    /// The time of its attempt. Faults that overlap in time are one event.
    pub during: RangeInclusive<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FaultKind {
    /// It reported an error, sent a bad proof, or ran past the limit on an attempt.
    Failed,
    /// It still held the partition long after it should have finished.
    Stalled,
    /// It lost the lease, handed the partition back, or was overtaken by a later attempt.
    Dropped,
}

impl Partition {
    /// The faults of the other workers, now that `winner` has proved the partition and their attempts
    /// have ended. Each worker has at most one, so that one hard input cannot condemn it.
    pub(super) fn faults(
        &self,
        winner: &Attempt,
        now: Timestamp,
        policy: LanePolicy,
    ) -> Vec<Fault> {
        let mut faults = Vec::new();
        // The record keeps only the latest attempts, but counts the failures of earlier ones too.
        for (worker, _) in self.by_worker.iter().filter(|(_, it)| it.failures > 0) {
            let last = self.attempts.iter().rfind(|it| it.worker.id == *worker);
            let during = last.map_or(now..=now, |it| it.started_at..=it.ended_at().unwrap_or(now));
            faults.push(Fault {
                worker: worker.clone(),
                kind: FaultKind::Failed,
                during,
            });
        }
        for attempt in self.attempts.iter().rev() {
            if let Some(kind) = lesser_fault(attempt, winner, policy)
                && faults.iter().all(|it| it.worker != attempt.worker.id)
            {
                faults.push(Fault {
                    worker: attempt.worker.id.clone(),
                    kind,
                    during: attempt.started_at..=attempt.ended_at().unwrap_or(now),
                });
            }
        }
        faults.retain(|fault| fault.worker != winner.worker.id);
        faults
    }
}

fn lesser_fault(attempt: &Attempt, winner: &Attempt, policy: LanePolicy) -> Option<FaultKind> {
    let end = attempt.end.as_ref()?;
    match (end.outcome, attempt.doubled) {
        // A trial delays nobody.
        (_, Some(Doubled::Trial)) => None,
        (Outcome::Superseded, Some(Doubled::Overdue)) => Some(FaultKind::Stalled),
        // One of the workers that race for a WinningPoSt has to lose.
        (Outcome::Superseded, None) if policy.lane == Lane::WinningPost => None,
        (Outcome::Superseded, None) => {
            (attempt.number < winner.number).then_some(FaultKind::Dropped)
        }
        // During an outage every worker hands partitions back. So this counts only if the winner shows
        // that the cluster worked at about that time.
        (Outcome::LeaseLost | Outcome::HandedBack, _) => {
            (winner.started_at <= end.at + policy.reserve()).then_some(FaultKind::Dropped)
        }
        _ => None,
    }
}
