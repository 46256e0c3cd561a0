//! The job record and its transitions: pure functions, with the time passed in.
//!
//! A transition only changes the record. The messages, indexes and counts that follow from the
//! change are derived from it (see `derived`), so no transition can forget one.

mod attempt;
mod claim;
mod derived;
mod end;
mod fault;
mod inputs;
mod partition;
mod terms;
mod view;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenfold_common::api::{JobState, Outcome, Stages, TokenLimits};
use tenfold_common::ids::{Account, CircuitId, JobId, Label, Lane, PartitionId, Priority};
use tenfold_common::objects::ObjectKey;
use tenfold_common::protocol::Lease;
use tenfold_common::queue::QueueId;
use tenfold_common::time::{Moment, Timestamp, millis};

pub(crate) use self::attempt::{Attempt, Bill, Doubled, FailedAttempts};
#[cfg(test)]
pub(crate) use self::claim::claim_id;
pub(crate) use self::claim::{Claimant, OtherWorker, RACERS, Refusal};
use self::end::{End, Reason};
pub(crate) use self::fault::{Fault, FaultKind};
pub(crate) use self::partition::Partition;
use self::partition::Pending;
pub(crate) use self::terms::{Terms, id_scores};
use crate::{Origin, Policy, Submission};

/// One submitted input, from its acceptance to its proof. Its fields' names are a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    pub id: JobId,
    pub submitter: Account,
    pub circuit: CircuitId,
    pub test_key: bool,
    /// The proof type, for display.
    pub kind: String,
    /// What the proofs must show, in the form that [`Circuits::verify`](crate::Circuits::verify) takes.
    /// Of a WindowPoSt it is only the [digest](statement_digest).
    pub statement: String,
    pub priority: Priority,
    /// Only with [`Feature::Labels`](tenfold_common::api::Feature::Labels).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<Label>,
    /// Only with [`Feature::Accounts`](tenfold_common::api::Feature::Accounts).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terms: Option<Terms>,
    /// Where the job's objects are. Each upload has a folder of its own, so that a second upload of
    /// the same input cannot touch them.
    pub folder: String,
    pub intake_ms: u64,
    pub submitted_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub deadline: Timestamp,
    pub partitions: Vec<Partition>,
    pub end: Option<End>,
}

/// Who submits a job, and with what options.
pub(crate) struct JobRequest {
    pub submitter: Account,
    pub priority: Priority,
    pub label: Option<Label>,
    /// How long the check of the input took.
    pub intake: Duration,
    pub origin: Origin,
    pub wanted_by: Option<Moment>,
    /// Those of the submitter's token.
    pub limits: TokenLimits,
}

#[cfg(test)]
impl JobRequest {
    /// A request with no options, from a token with no limits.
    pub fn plain(submitter: &str, priority: Priority) -> Self {
        Self {
            submitter: submitter.parse().unwrap(),
            priority,
            label: None,
            intake: Duration::ZERO,
            origin: Origin::default(),
            wanted_by: None,
            limits: TokenLimits::default(),
        }
    }
}

/// What an accepted proof says about the workers that tried its partition.
pub(crate) struct AcceptedProof {
    pub winner: Attempt,
    pub took: Duration,
    /// Those of the other workers that tried it.
    pub faults: Vec<Fault>,
}

/// The object that holds a partition's input.
pub(crate) fn input_key(folder: &str, index: usize) -> ObjectKey {
    ObjectKey {
        folder: folder.to_owned(),
        name: format!("input-{index}"),
    }
}

/// The object that holds a WindowPoSt's statement.
pub(crate) fn statement_key(folder: &str) -> ObjectKey {
    ObjectKey {
        folder: folder.to_owned(),
        name: "statement".to_owned(),
    }
}

/// What the record holds in place of that statement.
pub(crate) fn statement_digest(statement: &str) -> String {
    blake3::hash(statement.as_bytes()).to_string()
}

impl Job {
    /// A job whose inputs are already in `folder`.
    pub fn new(
        id: JobId,
        request: &JobRequest,
        submission: &Submission,
        folder: String,
        now: Timestamp,
        policy: &Policy,
    ) -> Self {
        let lane = submission.circuit.lane();
        Self {
            id,
            submitter: request.submitter.clone(),
            circuit: submission.circuit.clone(),
            test_key: submission.test_key,
            kind: submission.kind.clone(),
            statement: match lane {
                Lane::WindowPost => statement_digest(&submission.statement),
                _ => submission.statement.clone(),
            },
            priority: request.priority,
            label: request.label.clone(),
            terms: None,
            folder,
            intake_ms: millis(request.intake),
            submitted_at: now,
            started_at: None,
            deadline: now + policy.deadline(submission.circuit.kind()),
            partitions: vec![Partition::new(now, policy.of(lane)); submission.inputs.len()],
            end: None,
        }
    }

    pub fn lane(&self) -> Lane {
        self.circuit.lane()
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

    pub fn partition_id(&self, index: usize) -> PartitionId {
        PartitionId {
            job: self.id.clone(),
            index,
        }
    }

    /// The object for one attempt's proof. No other attempt can write there.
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

    /// Whether a valid proof under `lease` would be accepted. It still is after the lease has
    /// expired, as long as no other attempt has delivered one.
    pub fn awaits_proof(&self, lease: &Lease) -> bool {
        self.attempt(lease).is_some_and(|attempt| {
            use Outcome::{LeaseLost, TimedOut};
            matches!(attempt.outcome(), None | Some(LeaseLost | TimedOut))
                && self.end.is_none()
                && self.partitions[lease.partition.index].proof.is_none()
        })
    }

    /// The attempt under `lease`, if it was still running when another one proved its partition.
    /// The job has no use for its proof, but that proof would show that its worker is sound.
    pub fn overtaken(&self, lease: &Lease) -> Option<&Attempt> {
        let attempt = self.attempt(lease)?;
        let is_proved = self.partitions[lease.partition.index].proof.is_some();
        (is_proved && attempt.outcome() == Some(Outcome::Superseded)).then_some(attempt)
    }

    /// Whether the worker should go on with the attempt under `lease`. A trial is worth finishing
    /// even after it has been overtaken.
    pub fn wants(&self, lease: &Lease) -> bool {
        self.attempt(lease).is_some_and(Attempt::is_running)
            || self.overtaken(lease).is_some_and(Attempt::is_trial)
    }

    pub fn raise_priority(&mut self, priority: Priority) {
        if self.end.is_none() {
            self.priority = self.priority.max(priority);
        }
    }

    pub fn cancel(&mut self, abandoned: bool, now: Timestamp, policy: &Policy) {
        let reason = abandoned.then_some(Reason::Abandoned);
        self.finish(JobState::Cancelled, reason, now, policy);
    }

    /// Extends a running attempt's lease, and stops relying on it if it is overdue. `usual` is the
    /// fleet's usual time, if that is known.
    pub fn renew(
        &mut self,
        lease: &Lease,
        usual: Option<Duration>,
        now: Timestamp,
        policy: &Policy,
    ) {
        let policy = policy.of(self.lane());
        if let Some(partition) = self.partitions.get_mut(lease.partition.index) {
            partition.renew(&lease.token, usual, now, policy);
        }
    }

    /// Accepts a proof that the caller has verified, unless it comes too late.
    pub fn accept_proof(
        &mut self,
        lease: &Lease,
        proof: &[u8],
        (stages, bill): (Stages, Option<Bill>),
        now: Timestamp,
        policy: &Policy,
    ) -> Option<AcceptedProof> {
        if !self.awaits_proof(lease) {
            return None;
        }
        let of_lane = policy.of(self.lane());
        let partition = &mut self.partitions[lease.partition.index];
        let accepted = partition.accept_proof(&lease.token, proof, (stages, bill), now, of_lane);
        if self.partitions.iter().all(|p| p.proof.is_some()) {
            self.finish(JobState::Done, None, now, policy);
        }
        accepted
    }

    /// Ends a running attempt without a proof. Returns whether there was one.
    pub fn end_attempt(
        &mut self,
        lease: &Lease,
        outcome: Outcome,
        detail: &str,
        now: Timestamp,
        policy: &Policy,
    ) -> bool {
        let running = self.attempt(lease).is_some_and(Attempt::is_running);
        if running {
            let (index, of_lane) = (lease.partition.index, policy.of(self.lane()));
            self.partitions[index].end_attempt(&lease.token, outcome, detail, now, of_lane);
            self.fail_if_exhausted(index, now, policy);
        }
        running
    }

    /// Ends the attempts whose time was up by `cutoff`.
    pub fn expire_attempts(&mut self, cutoff: Timestamp, now: Timestamp, policy: &Policy) {
        self.expire(|attempt| attempt.expires_at() <= cutoff, now, policy);
    }

    fn expire(&mut self, is_over: impl Fn(&Attempt) -> bool, now: Timestamp, policy: &Policy) {
        let of_lane = policy.of(self.lane());
        for index in 0..self.partitions.len() {
            self.partitions[index].expire(&is_over, now, of_lane);
            self.fail_if_exhausted(index, now, policy);
        }
    }

    /// Fails the job if its deadline had passed by `cutoff`.
    pub fn enforce_deadline(&mut self, cutoff: Timestamp, now: Timestamp, policy: &Policy) {
        if cutoff >= self.deadline {
            let proved = self.partitions.iter().filter(|p| p.proof.is_some()).count();
            let mut reason = format!(
                "the deadline passed with {proved} of {} partitions proved",
                self.partitions.len()
            );
            if let Some(failure) = self.last_failure() {
                reason = format!("{reason}; {failure}");
            }
            self.finish(JobState::Failed, Some(Reason::Failure(reason)), now, policy);
        }
    }

    /// Asks for a second attempt at each partition whose only running attempt began by `cutoff`.
    pub fn hedge_stragglers(&mut self, cutoff: Timestamp, now: Timestamp, policy: &Policy) {
        let policy = policy.of(self.lane());
        for partition in &mut self.partitions {
            if partition
                .unhedged_since()
                .is_some_and(|since| since <= cutoff)
            {
                partition.request_attempt(false, now, policy);
            }
        }
    }

    /// Marks up to `most` of the partitions that are listed under `queue` for a new message, if their
    /// last one is old enough. Returns how many.
    pub fn republish(
        &mut self,
        queue: &QueueId,
        most: u64,
        now: Timestamp,
        policy: &Policy,
    ) -> u64 {
        let is_due = |(_, pending): &(usize, &Pending)| {
            self.listed_under(pending) == *queue && pending.republish_at <= now
        };
        let due = self.pending().filter(is_due).take(most as usize);
        let due: Vec<_> = due.map(|(index, _)| index).collect();
        let policy = policy.of(self.lane());
        for &index in &due {
            self.partitions[index].mark_republished(now, policy);
        }
        due.len() as u64
    }

    /// Brings back the times that lie too far ahead, because the clock has stepped back.
    pub fn rewind(&mut self, now: Timestamp, policy: &Policy) {
        let policy = policy.of(self.lane());
        for partition in &mut self.partitions {
            if partition.pending.as_ref().is_some_and(|it| it.since > now) {
                let retry =
                    !partition.attempts.is_empty() && partition.relied_on().next().is_none();
                partition.request_attempt(retry, now, policy);
            }
            for attempt in partition.attempts.iter_mut().filter(|it| it.is_running()) {
                attempt.started_at = attempt.started_at.min(now);
                attempt.lease_until = attempt.lease_until.min(now + policy.lease);
                attempt.give_up_at = attempt.give_up_at.min(now + policy.attempt_limit);
            }
        }
    }

    /// Ends the leases of the coordinator's own worker, because their process has restarted. Without
    /// [`Policy::own_account`], every worker is taken to have been in that process.
    pub fn restart(&mut self, now: Timestamp, policy: &Policy) {
        let own = policy.own_account.as_ref();
        let is_own = |attempt: &Attempt| own.is_none_or(|own| attempt.worker.account == *own);
        for attempt in self.partitions.iter_mut().flat_map(|p| &mut p.attempts) {
            if is_own(attempt) {
                attempt.lease_until = attempt.lease_until.min(now);
            }
        }
        self.expire(is_own, now, policy);
        self.enforce_deadline(now, now, policy);
    }

    fn fail_if_exhausted(&mut self, index: usize, now: Timestamp, policy: &Policy) {
        if let Some(why) = self.partitions[index].exhausted(policy) {
            let last = self.partitions[index].last_failure().unwrap_or_default();
            let reason = format!("partition {index} {why}; last, {last}");
            self.finish(JobState::Failed, Some(Reason::Failure(reason)), now, policy);
        }
    }

    /// Describes the last failed attempt of the first unproved partition that has had one.
    fn last_failure(&self) -> Option<String> {
        let mut partitions = self.partitions.iter().enumerate();
        partitions.find_map(|(index, p)| Some(format!("partition {index}: {}", p.last_failure()?)))
    }

    /// The only way into a final state. The first call decides.
    fn finish(&mut self, state: JobState, reason: Option<Reason>, now: Timestamp, policy: &Policy) {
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
            delete_objects_at: Some(now + policy.keep_objects()),
            forget_at: now + policy.retention,
        });
    }
}
