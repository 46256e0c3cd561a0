//! The job record and its transitions: pure functions, with the time passed in.
//!
//! A transition only changes the record. The messages, indexes and counts that follow from the
//! change are derived from it (see `derived`), so no transition can forget one.

mod claim;
mod derived;
mod partition;
mod view;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenfold_common::api::{JobState, Outcome, Stages};
use tenfold_common::ids::{Account, CircuitId, JobId, Priority, WorkerId};
use tenfold_common::objects::ObjectKey;
use tenfold_common::protocol::Lease;
use tenfold_common::time::{Timestamp, millis};

pub(crate) use self::claim::{Bid, Decision, Rival};
pub(crate) use self::partition::{Attempt, Partition, Setbacks};
use crate::{Policy, Submission};

/// The reason for a cancellation that nobody meant as a refusal. Records hold this very text.
const ABANDONED: &str = "nobody was waiting for it";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    pub id: JobId,
    pub submitter: Account,
    pub circuit: CircuitId,
    pub test_key: bool,
    pub kind: String,
    pub statement: String,
    pub priority: Priority,
    /// Unique to the upload that made this record, so that no other can touch its objects.
    pub folder: String,
    pub intake_ms: u64,
    pub submitted_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub deadline: Timestamp,
    pub partitions: Vec<Partition>,
    pub end: Option<End>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct End {
    pub state: JobState,
    pub at: Timestamp,
    pub reason: Option<String>,
    /// When to delete the objects, until that is done.
    pub sweep_at: Option<Timestamp>,
    pub forget_at: Timestamp,
}

/// Who asks for a job, and how.
pub(crate) struct Order {
    pub submitter: Account,
    pub priority: Priority,
    pub intake: Duration,
}

/// What a proof that was taken says about the workers that tried its partition.
pub(crate) struct Settlement {
    pub winner: Attempt,
    pub took: Duration,
    /// The others' setbacks, which are now known not to be the partition's fault.
    pub culprits: Vec<(WorkerId, Setbacks)>,
}

/// Where a partition's input lies.
pub(crate) fn input_key(folder: &str, index: usize) -> ObjectKey {
    ObjectKey {
        folder: folder.to_owned(),
        name: format!("input-{index}"),
    }
}

impl Job {
    /// A job whose inputs are already in `folder`.
    pub fn new(
        id: JobId,
        order: &Order,
        submission: &Submission,
        folder: String,
        now: Timestamp,
        policy: &Policy,
    ) -> Self {
        Self {
            id,
            submitter: order.submitter.clone(),
            circuit: submission.circuit.clone(),
            test_key: submission.test_key,
            kind: submission.kind.clone(),
            statement: submission.statement.clone(),
            priority: order.priority,
            folder,
            intake_ms: millis(order.intake),
            submitted_at: now,
            started_at: None,
            deadline: now + policy.job_deadline,
            partitions: vec![Partition::new(now, policy); submission.inputs.len()],
            end: None,
        }
    }

    pub fn state(&self) -> JobState {
        match (&self.end, self.started_at) {
            (Some(end), _) => end.state,
            (None, Some(_)) => JobState::Proving,
            (None, None) => JobState::Queued,
        }
    }

    /// Whether submitting the same input again should start the next generation.
    pub fn is_given_up(&self) -> bool {
        matches!(self.state(), JobState::Failed | JobState::Cancelled)
    }

    /// The partitions' proofs in order, once the job is done.
    pub fn proof(&self) -> Option<Vec<u8>> {
        let proofs = self.partitions.iter().map(|p| p.proof.as_deref());
        Some(proofs.collect::<Option<Vec<_>>>()?.concat())
    }

    /// Where one attempt's proof lies. No other attempt can write there.
    pub fn output_key(&self, index: usize, attempt: &Attempt) -> ObjectKey {
        ObjectKey {
            folder: self.folder.clone(),
            name: format!("proof-{index}-{}", attempt.number),
        }
    }

    /// The attempt that `lease` was granted for, running or not.
    pub fn attempt(&self, lease: &Lease) -> Option<&Attempt> {
        let attempts = &self.partitions.get(lease.partition.index)?.attempts;
        attempts.iter().find(|attempt| attempt.token == lease.token)
    }

    /// Whether a valid proof under `lease` would be taken. One that is merely late still is.
    pub fn awaits_proof(&self, lease: &Lease) -> bool {
        self.attempt(lease).is_some_and(|attempt| {
            use Outcome::{LeaseLost, TimedOut};
            matches!(attempt.outcome(), None | Some(LeaseLost | TimedOut))
                && self.end.is_none()
                && self.partitions[lease.partition.index].proof.is_none()
        })
    }

    pub fn raise_priority(&mut self, priority: Priority) {
        if self.end.is_none() {
            self.priority = self.priority.max(priority);
        }
    }

    pub fn cancel(&mut self, abandoned: bool, now: Timestamp, policy: &Policy) {
        let reason = abandoned.then(|| ABANDONED.to_owned());
        self.finish(JobState::Cancelled, reason, now, policy);
    }

    /// Extends a running attempt's lease. Returns whether there is one.
    pub fn renew(&mut self, lease: &Lease, now: Timestamp, policy: &Policy) -> bool {
        let partition = self.partitions.get_mut(lease.partition.index);
        let Some(attempt) = partition.and_then(|p| p.running_mut(&lease.token)) else {
            return false;
        };
        attempt.lease_until = attempt.lease_until.max(now + policy.lease);
        true
    }

    /// Takes a proof that the caller has verified, unless it comes too late.
    pub fn settle(
        &mut self,
        lease: &Lease,
        proof: &[u8],
        stages: Stages,
        now: Timestamp,
        policy: &Policy,
    ) -> Option<Settlement> {
        if !self.awaits_proof(lease) {
            return None;
        }
        let partition = &mut self.partitions[lease.partition.index];
        let settlement = partition.settle(&lease.token, proof, stages, now);
        if self.partitions.iter().all(|p| p.proof.is_some()) {
            self.finish(JobState::Done, None, now, policy);
        }
        settlement
    }

    /// Ends a running attempt without a proof. Returns whether there was one.
    pub fn abandon(
        &mut self,
        lease: &Lease,
        outcome: Outcome,
        detail: &str,
        now: Timestamp,
        policy: &Policy,
    ) -> bool {
        let running = self.attempt(lease).is_some_and(Attempt::is_running);
        if running {
            let index = lease.partition.index;
            self.partitions[index].abandon(&lease.token, outcome, detail, now, policy);
            self.fail_if_hopeless(index, now, policy);
        }
        running
    }

    /// Applies whatever the passing of time has decided.
    pub fn advance(&mut self, now: Timestamp, policy: &Policy) {
        for index in 0..self.partitions.len() {
            self.partitions[index].expire(now, policy);
            self.fail_if_hopeless(index, now, policy);
        }
        if now >= self.deadline {
            let proved = self.partitions.iter().filter(|p| p.proof.is_some()).count();
            let mut reason = format!(
                "the deadline passed with {proved} of {} partitions proved",
                self.partitions.len()
            );
            if let Some(setback) = self.last_setback() {
                reason = format!("{reason}; {setback}");
            }
            self.finish(JobState::Failed, Some(reason), now, policy);
        }
    }

    /// Asks for a second attempt at each partition whose only one began by `cutoff`.
    pub fn double_stragglers(&mut self, cutoff: Timestamp, now: Timestamp, policy: &Policy) {
        for partition in &mut self.partitions {
            if partition.alone_since().is_some_and(|since| since <= cutoff) {
                partition.want_another(false, now, policy);
            }
        }
    }

    /// Asks for new messages for up to `most` partitions at `priority`. Returns for how many.
    pub fn republish(
        &mut self,
        priority: Priority,
        most: u64,
        now: Timestamp,
        policy: &Policy,
    ) -> u64 {
        let own = self.priority;
        let wants = self.partitions.iter_mut().filter_map(|p| p.want.as_mut());
        let due = wants.filter(|want| want.priority(own) == priority && want.republish_at <= now);
        let mut count = 0;
        for want in due.take(most as usize) {
            want.publishes = want.publishes.saturating_add(1);
            want.republish_at = now + policy.republish_after(want.publishes);
            count += 1;
        }
        count
    }

    /// Ends every lease, because the one process that could hold any has restarted.
    pub fn restart(&mut self, now: Timestamp, policy: &Policy) {
        for attempt in self.partitions.iter_mut().flat_map(|p| &mut p.attempts) {
            attempt.lease_until = attempt.lease_until.min(now);
        }
        self.advance(now, policy);
    }

    fn fail_if_hopeless(&mut self, index: usize, now: Timestamp, policy: &Policy) {
        if let Some(why) = self.partitions[index].hopeless(policy) {
            let last = self.partitions[index].last_setback().unwrap_or_default();
            let reason = format!("partition {index} {why}; last, {last}");
            self.finish(JobState::Failed, Some(reason), now, policy);
        }
    }

    /// The latest trouble of the first unproved partition that has had any.
    fn last_setback(&self) -> Option<String> {
        let mut partitions = self.partitions.iter().enumerate();
        partitions.find_map(|(index, p)| Some(format!("partition {index}: {}", p.last_setback()?)))
    }

    /// The only way into a final state. The first call decides.
    fn finish(&mut self, state: JobState, reason: Option<String>, now: Timestamp, policy: &Policy) {
        if self.end.is_some() {
            return;
        }
        for partition in &mut self.partitions {
            partition.close(now);
        }
        self.end = Some(End {
            state,
            at: now,
            reason,
            sweep_at: Some(now + policy.keep_objects()),
            forget_at: now + policy.retention,
        });
    }
}
