//! The invariants of attempts: only an attempt's own worker, or the clock, can change it.

use tenfold_common::api::{Outcome, Via};
use tenfold_common::ids::Lane;
use tenfold_common::protocol::{Ending, Grant, Lease};
use tenfold_common::time::Timestamp;

use super::Oracle;
use crate::job::{Attempt, Job, Partition};
use crate::simulation::services::target;

/// What the holder of a lease has told a coordinator.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Said {
    Renew,
    Proved,
    Failed,
    HandedBack,
}

impl From<&Ending> for Said {
    fn from(ending: &Ending) -> Self {
        match ending {
            Ending::Proved(_) => Self::Proved,
            Ending::Failed(_) => Self::Failed,
            Ending::HandedBack(_) => Self::HandedBack,
        }
    }
}

impl Oracle {
    pub fn said(&mut self, lease: &Lease, said: Said) {
        *self
            .said
            .entry((lease.token.expose().to_owned(), said))
            .or_default() += 1;
        let job = self.jobs.get(&lease.partition.job);
        let running = job.map(|job| job.partitions[lease.partition.index].running());
        let running: Vec<_> = running.into_iter().flatten().collect();
        if !running.is_empty() && running.iter().all(|attempt| attempt.token != lease.token) {
            self.reached("a stale attempt spoke while a newer one ran");
        }
    }

    /// Whether the attempt's worker has sent a call of this kind that no change accounts for yet.
    fn heard(&mut self, attempt: &Attempt, said: Said) -> bool {
        let count = self
            .said
            .get_mut(&(attempt.token.expose().to_owned(), said));
        count
            .filter(|count| **count > 0)
            .map(|count| *count -= 1)
            .is_some()
    }

    /// A worker has been given `grant`.
    pub fn granted(&mut self, grant: &Grant) {
        let (input, output) = (target(&grant.input), target(&grant.output));
        let (partition, token) = (&grant.lease.partition, grant.lease.token.expose());
        let is_own = input.folder.starts_with(partition.job.as_str())
            && input.name == format!("input-{}", partition.index)
            && output.name.starts_with("proof-");
        assert!(is_own, "invariant 11: a presigned URL leads elsewhere");
        let owner = self
            .outputs
            .entry(output)
            .or_insert_with(|| token.to_owned());
        assert_eq!(owner, token, "invariant 11: two attempts share an object");
    }

    pub(super) fn check_attempts(
        &mut self,
        (job, index): (&Job, usize),
        old: &Partition,
        now: Timestamp,
    ) {
        let (new, ended): (&Partition, _) = (&job.partitions[index], job.end.is_some());
        for was in old.running() {
            assert!(
                new.attempts.iter().any(|a| a.token == was.token),
                "invariant 5: an attempt vanished"
            );
        }
        for attempt in &new.attempts {
            match old.attempts.iter().find(|was| was.token == attempt.token) {
                Some(was) if was == attempt => {}
                Some(was) => self.check_attempt(was, attempt, ended || new.proof.is_some(), now),
                None => {
                    let is_fresh = self.tokens.insert(attempt.token.expose().to_owned());
                    assert!(is_fresh, "invariant 5: a token was used again");
                    let (claim, asked_at) = self.claim_of(job, index, attempt);
                    self.check_grant(job, old, attempt, asked_at, now);
                    self.check_order(job, old, attempt, &claim, asked_at);
                    if attempt.via == Via::SafetyNet {
                        self.reached("the polling fallback served");
                    }
                    if job.lane() == Lane::WinningPost {
                        self.check_race(old, attempt);
                    } else if old.relied_on().next().is_some() {
                        self.reached("a straggler was hedged");
                    }
                }
            }
        }
        if old.proof.is_none() && new.proof.is_some() {
            self.note_failed_workers(old, new);
        }
    }

    /// `attempt` has joined those at a WinningPoSt's `partition`.
    fn check_race(&mut self, partition: &Partition, attempt: &Attempt) {
        let patience = self.policy.lease / 12;
        let is_fresh = |it: &&Attempt| attempt.started_at.since(it.started_at) < patience;
        let racing: Vec<_> = partition.relied_on().filter(is_fresh).collect();
        let is_full = racing.len() > 2
            || (racing.len() == 2
                && racing
                    .iter()
                    .any(|it| it.worker.account == attempt.worker.account));
        assert!(!is_full, "invariant 14: too many workers race");
        if !racing.is_empty() {
            self.reached("two workers raced for a WinningPoSt");
        }
    }

    fn check_attempt(
        &mut self,
        was: &Attempt,
        attempt: &Attempt,
        is_superseded: bool,
        now: Timestamp,
    ) {
        let outcome = attempt.outcome();
        if !was.is_running() {
            assert_eq!(
                outcome,
                Some(Outcome::Proved),
                "invariant 5: an ended attempt changed"
            );
            self.reached("a late proof won");
        }
        let has_cause = match outcome {
            None => self.heard(attempt, Said::Renew),
            Some(Outcome::Proved | Outcome::Invalid) => self.heard(attempt, Said::Proved),
            Some(Outcome::Failed) => self.heard(attempt, Said::Failed),
            Some(Outcome::HandedBack) => self.heard(attempt, Said::HandedBack),
            Some(Outcome::LeaseLost) => now >= was.lease_until,
            Some(Outcome::TimedOut) => now >= was.started_at + self.policy.attempt_limit,
            Some(Outcome::Superseded) => is_superseded,
        };
        assert!(
            has_cause,
            "invariant 5: an attempt became {outcome:?} without a cause"
        );
        match outcome {
            Some(Outcome::LeaseLost) => self.reached("a lease was lost"),
            Some(Outcome::TimedOut) => self.reached("an attempt timed out"),
            Some(Outcome::Invalid) => self.reached("a proof was invalid"),
            _ => {}
        }
    }
}
