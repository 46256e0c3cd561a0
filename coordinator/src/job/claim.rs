//! Whether a job grants one of its pending partitions to the worker that the scheduler sent to it.

use std::collections::BTreeSet;
use std::time::Duration;

use tenfold_common::api::Via;
use tenfold_common::ids::{Lane, PartitionId, WorkerId};
use tenfold_common::protocol::{Claim, MAX_HELD};
use tenfold_common::secret::Secret;
use tenfold_common::time::Timestamp;

use super::{Attempt, Doubled, Job, Partition};
use crate::Policy;
use crate::fleet::{Identity, Trust};
use crate::policy::LanePolicy;

/// How many workers race for a WinningPoSt.
pub(crate) const RACERS: usize = 2;

/// How many attempts at one partition a token's allowance covers. Further ones are trials, so that
/// new names cannot keep one partition from everybody else.
const ALLOWED_TRIES: u32 = 2;

/// No trial starts beside this many running attempts of the same token, or twice as many in all.
const RUNNING_PER_TOKEN: usize = 2;

/// A worker that asks for a partition of a circuit that it can prove.
pub(crate) struct Claimant<'a> {
    pub worker: &'a Identity,
    pub claim: &'a Claim,
    /// The polling fallback gets only the partitions that are overdue.
    pub via: Via,
    /// How many partitions it holds already.
    pub held: u64,
    pub trust: Trust,
    /// The lease token that a new attempt gets.
    pub token: Secret,
    /// The other active workers that can prove the circuit.
    pub others: &'a [OtherWorker<'a>],
    /// The fleet's usual time, if it is known and the job is a WinningPoSt.
    pub usual: Option<Duration>,
}

pub(crate) struct OtherWorker<'a> {
    pub worker: &'a Identity,
    /// Whether it holds no partition.
    pub is_idle: bool,
}

/// Why a job grants nothing. Of its partitions' reasons, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Refusal {
    /// No such partition is pending any more, because another claim came first.
    NothingPending,
    /// This worker may not have the partition yet. Its message is dropped, and republished later.
    NotYet,
    /// Another worker suits the partition better. The message should go back for that one.
    BetterWorker,
    /// This worker has enough work, and should get none from any job. The message should go back.
    Busy,
}

/// Identifies `claim` in the attempt that it starts at `granted`, so that a repeat finds that attempt.
///
/// A claim is its nonce together with the message that it was made with. When the grant is for that
/// message's own partition this is the bare nonce, which is what release 0.1.0 stores and looks for.
pub(crate) fn claim_id(claim: &Claim, granted: &PartitionId) -> u64 {
    match &claim.partition {
        Some(ticket) if ticket != granted => {
            let hash = blake3::hash(ticket.to_string().as_bytes());
            let first = hash.as_bytes().first_chunk().expect("a hash has 32 bytes");
            claim.nonce ^ u64::from_le_bytes(*first)
        }
        _ => claim.nonce,
    }
}

impl Job {
    /// The running attempt that `claim` has already started here, with its partition's index.
    pub fn granted_before(&self, worker: &WorkerId, claim: &Claim) -> Option<(usize, Attempt)> {
        let mut partitions = self.partitions.iter().enumerate();
        partitions.find_map(|(index, partition)| {
            let own = partition.running().find(|a| a.worker.id == *worker)?;
            (own.nonce == claim_id(claim, &self.partition_id(index))).then(|| (index, own.clone()))
        })
    }

    /// Starts an attempt at one of the job's retries, or at one of its other pending partitions.
    /// Returns the attempt with its partition's index.
    pub fn claim(
        &mut self,
        is_retry: bool,
        claimant: &Claimant,
        now: Timestamp,
        policy: &Policy,
    ) -> Result<(usize, Attempt), Refusal> {
        let Claimant { worker, claim, .. } = *claimant;
        if let Some(repeated) = self.granted_before(&worker.id, claim) {
            return Ok(repeated);
        }
        let policy = policy.of(self.lane());
        let index = self.choose_partition(is_retry, claimant, now, policy)?;
        let nonce = claim_id(claim, &self.partition_id(index));
        let partition = &mut self.partitions[index];
        let attempt = Attempt {
            number: partition.attempts.last().map_or(1, |last| last.number + 1),
            token: claimant.token.clone(),
            nonce,
            worker: worker.clone(),
            via: claimant.via,
            started_at: now,
            lease_until: now + policy.lease,
            give_up_at: now + policy.attempt_limit,
            end: None,
            doubled: is_trial(partition, claimant, policy.lane).then_some(Doubled::Trial),
        };
        partition.begin(attempt.clone(), now, policy);
        self.started_at.get_or_insert(now);
        Ok((index, attempt))
    }

    /// The oldest partition that the claimant may have. Among equals it is the one that the message
    /// names, so that messages and partitions stay paired where they can: a coordinator of release
    /// 0.1.0 drops a message whose own partition has been taken.
    fn choose_partition(
        &self,
        is_retry: bool,
        claimant: &Claimant,
        now: Timestamp,
        policy: LanePolicy,
    ) -> Result<usize, Refusal> {
        let ticket = claimant.claim.partition.as_ref();
        let named = ticket.filter(|ticket| ticket.job == self.id);
        let mut pending: Vec<_> = self.available(is_retry, now).collect();
        pending.sort_by_key(|&(index, pending)| {
            (
                pending.since,
                named.is_none_or(|named| named.index != index),
            )
        });
        let mut greatest = Refusal::NothingPending;
        for (index, pending) in pending {
            match refusal(
                &self.partitions[index],
                pending.since,
                claimant,
                now,
                policy,
            ) {
                None => return Ok(index),
                Some(refusal) => greatest = greatest.max(refusal),
            }
        }
        Err(greatest)
    }
}

/// Whether the claimant's attempt at `partition` would be a trial.
fn is_trial(partition: &Partition, claimant: &Claimant, lane: Lane) -> bool {
    match claimant.trust {
        Trust::Earned => false,
        // It stays pending anyway, and `is_race_full` keeps a place for another token.
        Trust::Allowed if lane == Lane::WinningPost => false,
        Trust::Allowed => {
            partition.failures_of(claimant.worker).of_account >= ALLOWED_TRIES
                || (partition.running()).any(|it| it.worker.account == claimant.worker.account)
        }
        Trust::Trial => true,
    }
}

/// Whether enough workers race for a WinningPoSt without the claimant. Stragglers do not count. The
/// workers of another token count as one, so that many names cannot take every place.
fn is_race_full(
    partition: &Partition,
    claimant: &Claimant,
    now: Timestamp,
    policy: LanePolicy,
) -> bool {
    let patience = policy.straggler_after(claimant.usual.unwrap_or_default());
    let racing = (partition.relied_on()).filter(|it| now.since(it.started_at) < patience);
    let (own, others): (Vec<_>, Vec<_>) = racing
        .map(|it| &it.worker.account)
        .partition(|&account| *account == claimant.worker.account);
    own.len() + BTreeSet::from_iter(others).len() >= RACERS
}

/// Why the claimant should not have a partition that is pending since `since`, if there is a reason.
fn refusal(
    partition: &Partition,
    since: Timestamp,
    claimant: &Claimant,
    now: Timestamp,
    policy: LanePolicy,
) -> Option<Refusal> {
    let (worker, lane, waited) = (claimant.worker, policy.lane, now.since(since));
    // A WinningPoSt overtakes whatever its worker holds.
    let is_busy = claimant.held > 0 && lane != Lane::WinningPost;

    if claimant.via == Via::SafetyNet && waited < policy.poll_after() {
        return Some(Refusal::NotYet);
    }
    if lane == Lane::WinningPost && is_race_full(partition, claimant, now, policy) {
        return Some(Refusal::NotYet);
    }
    // Only an idle worker may start a second attempt at slow sealing. A busy one has better work.
    let is_hedge = partition.relied_on().next().is_some();
    let has_it = |worker: &Identity| partition.running().any(|it| it.worker.id == worker.id);
    if lane == Lane::Sealing && is_hedge && (is_busy || has_it(worker)) {
        return Some(Refusal::NotYet);
    }
    if has_it(worker) {
        let has_no_taker = is_hedge && claimant.others.iter().all(|it| has_it(it.worker));
        return Some(match has_no_taker {
            true => Refusal::NotYet,
            false => Refusal::BetterWorker,
        });
    }
    let most_held = MAX_HELD * if lane == Lane::Sealing { 1 } else { 2 };
    if claimant.held >= most_held as u64 {
        return Some(Refusal::Busy);
    }
    let is_trial = is_trial(partition, claimant, lane);
    let of_token = || {
        partition
            .attempts
            .iter()
            .filter(|it| it.worker.account == worker.account)
    };
    let is_crowded = || {
        of_token().filter(|it| it.is_running()).count() >= RUNNING_PER_TOKEN
            || partition.running().count() >= 2 * RUNNING_PER_TOKEN
    };
    if is_trial && (is_busy || is_crowded()) {
        return Some(Refusal::BetterWorker);
    }

    // An idle worker takes a message within moments. If it has not, it may never mean to.
    let is_fresh = waited < policy.republish_after(1);
    let failures = partition.failures_of(worker);
    let is_ready = |it: &OtherWorker| it.is_idle && partition.failures_of(it.worker) <= failures;
    if is_busy && is_fresh && claimant.others.iter().any(is_ready) {
        return Some(Refusal::Busy);
    }

    // A failed trial leaves `since` as it was, so the wait after one counts from its own end.
    let last_end = of_token().filter_map(Attempt::ended_at).max();
    let rested = now.since(last_end.filter(|_| is_trial).unwrap_or(since));
    let is_better = |other: &&OtherWorker| {
        partition.failures_of(other.worker) < failures
            && (lane == Lane::Sealing || !has_it(other.worker))
    };
    let mut better = claimant.others.iter().filter(is_better).peekable();
    if rested < policy.kept_for_better() && better.peek().is_some() {
        // A better worker that is busy takes a message as soon as it has a free slot, so the retry's
        // first message stays in the queue for it. After that, republishing brings a new one.
        return Some(match is_fresh || better.any(|it| it.is_idle) {
            true => Refusal::BetterWorker,
            false => Refusal::NotYet,
        });
    }
    (rested < policy.retry_pause(failures.of_worker)).then_some(Refusal::NotYet)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::FailedAttempts;

    #[test]
    fn a_retry_is_kept_for_a_better_worker_that_is_busy() {
        let (policy, since) = (Policy::default(), Timestamp::now());
        let policy = policy.of(Lane::Sealing);
        let [failed, other] =
            ["a", "b"].map(|name| Identity::new("fleet".parse().unwrap(), name.parse().unwrap()));
        let mut partition = Partition::new(since, policy);
        let once = FailedAttempts {
            failures: 1,
            ..Default::default()
        };
        partition.by_worker.push((failed.id.clone(), once));
        let ask = |worker: &Identity, other, seconds| {
            let job = format!("{}-1", "0".repeat(24)).parse().unwrap();
            let claimant = Claimant {
                worker,
                claim: &Claim {
                    worker: worker.name.clone(),
                    partition: Some(PartitionId { job, index: 0 }),
                    nonce: 0,
                },
                via: Via::Queue,
                held: 1,
                trust: Trust::Earned,
                token: String::new().into(),
                others: &[OtherWorker {
                    worker: other,
                    is_idle: false,
                }],
                usual: None,
            };
            let now = since + Duration::from_secs(seconds);
            refusal(&partition, since, &claimant, now, policy)
        };
        assert_eq!(ask(&failed, &other, 3), Some(Refusal::BetterWorker));
        assert_eq!(ask(&failed, &other, 4), Some(Refusal::NotYet));
        assert_eq!(ask(&failed, &other, 36), None);
        assert_eq!(ask(&other, &failed, 0), None);
    }
}
