//! The invariant of the scheduler's order, under faults: no grant passes over more urgent work.

use tenfold_common::api::Via;
use tenfold_common::ids::PartitionId;
use tenfold_common::protocol::{Claim, Grant};
use tenfold_common::time::Timestamp;

use super::Oracle;
use crate::job::{Attempt, Job, Partition, claim_id};
use crate::schedule::MAX_PASSED_OVER;

impl Oracle {
    /// The claim that started a new attempt, and when that claim was first sent.
    pub(super) fn claim_of(
        &self,
        job: &Job,
        index: usize,
        attempt: &Attempt,
    ) -> (Claim, Timestamp) {
        let mut claims = self.claims[&attempt.worker.id].iter().rev();
        let partition = job.partition_id(index);
        let found = claims.find(|(claim, _)| claim_id(claim, &partition) == attempt.nonce);
        found.expect("an attempt has its claim").clone()
    }

    /// A claim that was sent again at `repeated_at` has been answered with `grant`.
    pub fn repeated(&mut self, ticket: Option<PartitionId>, grant: &Grant, repeated_at: Timestamp) {
        let job = self.jobs.get(&grant.lease.partition.job);
        let attempt = job.and_then(|job| job.attempt(&grant.lease));
        let attempt = attempt.filter(|attempt| attempt.started_at < repeated_at);
        match (attempt.map(|attempt| attempt.via), ticket) {
            (Some(Via::Queue), None) => self.reached("a repeated long poll found its grant"),
            (Some(_), Some(ticket)) if ticket.job != grant.lease.partition.job => {
                self.reached("a repeated claim found its grant in another job");
            }
            _ => {}
        }
    }

    /// `job` has granted `partition`. `self.jobs` holds all the other jobs.
    pub(super) fn check_order(
        &mut self,
        job: &Job,
        partition: &Partition,
        attempt: &Attempt,
        claim: &Claim,
        asked_at: Timestamp,
    ) {
        self.grants += 1;
        // The polling fallback sees only the work that is overdue.
        if attempt.via == Via::SafetyNet {
            return;
        }
        if claim.partition.is_none() && job.submitted_at > asked_at {
            self.reached("a long poll was granted after it had waited");
        }
        if let Some(named) = (claim.partition.as_ref()).and_then(|it| self.jobs.get(&it.job)) {
            self.reached(match named.circuit == job.circuit {
                true => "a message was exchanged for another job",
                false => "a message was exchanged for another circuit",
            });
        }

        let circuits = &self.record_of(&attempt.worker.id).circuits;
        let others = self
            .jobs
            .values()
            .filter(|it| circuits.contains(&it.circuit));
        // Only first attempts count, since a job may keep a retry for another worker.
        let has_waited = |other: &Job| {
            let mut partitions = other.partitions.iter().filter(|it| it.attempts.is_empty());
            self.ranked_at[&other.id] < asked_at && partitions.any(|it| it.pending.is_some())
        };
        let mut waiting = others.clone().filter(|it| has_waited(it));
        assert!(
            waiting.clone().all(|it| it.lane() <= job.lane()),
            "invariant 13: job {} was served before a more urgent kind",
            job.id
        );
        let has_overtaken =
            (waiting.clone()).any(|it| it.lane() < job.lane() && it.priority > job.priority);
        let passed_over = waiting.find(|it| it.lane() == job.lane() && it.priority > job.priority);
        // Ageing takes the turn of a more urgent job, but cannot before this many grants.
        assert!(
            passed_over.is_none() || self.grants > MAX_PASSED_OVER,
            "invariant 13: job {} was served before a more urgent one",
            job.id
        );

        let is_first_attempt = partition.attempts.is_empty();
        let mut less_urgent = others.filter(|other| other.priority < job.priority);
        if is_first_attempt && less_urgent.any(|it| it.pending().any(|(_, pending)| pending.retry))
        {
            self.reached("a retry waited behind more urgent work");
        }
        if has_overtaken {
            self.reached("a PoSt went before sealing of a higher priority");
        }
    }
}
