//! Whether a job grants one of its pending partitions to the worker that the scheduler sent to it.

use tenfold_common::api::Via;
use tenfold_common::ids::{PartitionId, WorkerId};
use tenfold_common::protocol::{Claim, MAX_HELD};
use tenfold_common::secret::Secret;
use tenfold_common::time::Timestamp;

use super::{Attempt, Job, Partition};
use crate::Policy;
use crate::fleet::Identity;

/// An active worker that asks for a partition of a circuit that it can prove.
pub(crate) struct Claimant<'a> {
    pub worker: &'a Identity,
    pub claim: &'a Claim,
    /// How many partitions it holds already.
    pub held: u64,
    /// The lease token that a new attempt gets.
    pub token: Secret,
    /// The other active workers that can prove the circuit.
    pub others: &'a [OtherWorker<'a>],
}

pub(crate) struct OtherWorker<'a> {
    pub worker: &'a Identity,
    /// Since when it has had no work, if it has none.
    pub idle_since: Option<Timestamp>,
}

/// Why a job grants nothing. Of its partitions' reasons, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Refusal {
    /// No such partition is pending any more, because another claim came first.
    NothingPending,
    /// This worker may not have the partition yet. Its message is dropped, and republished later.
    NotYet,
    /// Another worker has failed the partition less often. The message should go back for that one.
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
        let index = self.choose_partition(is_retry, claimant, now, policy)?;
        let nonce = claim_id(claim, &self.partition_id(index));
        let partition = &mut self.partitions[index];
        let attempt = Attempt {
            number: partition.attempts.last().map_or(1, |last| last.number + 1),
            token: claimant.token.clone(),
            nonce,
            worker: worker.clone(),
            via: match claim.partition {
                Some(_) => Via::Queue,
                None => Via::SafetyNet,
            },
            started_at: now,
            lease_until: now + policy.lease,
            give_up_at: now + policy.attempt_limit,
            end: None,
        };
        partition.begin(attempt.clone());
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
        policy: &Policy,
    ) -> Result<usize, Refusal> {
        let ticket = claimant.claim.partition.as_ref();
        let named = ticket.filter(|ticket| ticket.job == self.id);
        let pending = self
            .pending()
            .filter(|(_, pending)| pending.retry == is_retry);
        let mut pending: Vec<_> = pending.collect();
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

/// Why the claimant should not have a partition that is pending since `since`, if there is a reason.
fn refusal(
    partition: &Partition,
    since: Timestamp,
    claimant: &Claimant,
    now: Timestamp,
    policy: &Policy,
) -> Option<Refusal> {
    let is_busy = claimant.held > 0;
    let waited = now.since(since);
    let failures = partition.failures_of(claimant.worker);

    if claimant.claim.partition.is_none() && (is_busy || waited < policy.poll_after()) {
        return Some(Refusal::NotYet);
    }
    // Only an idle worker may start a second attempt at a slow partition. A busy one has better work.
    let mut running = partition.running();
    if running.any(|attempt| is_busy || attempt.worker.id == claimant.worker.id) {
        return Some(Refusal::NotYet);
    }
    if claimant.held >= MAX_HELD as u64 {
        return Some(Refusal::Busy);
    }

    // An idle worker that has left the partition lying for too long no longer holds up the others.
    let is_ready = |other: &&OtherWorker| {
        let idle_since = other.idle_since.map(|idle_since| idle_since.max(since));
        idle_since.is_some_and(|idle_since| now.since(idle_since) < policy.reserve())
    };
    let is_better = |other: &OtherWorker| {
        waited < policy.reserve() && partition.failures_of(other.worker) < failures
    };
    let is_as_good = |other: &OtherWorker| partition.failures_of(other.worker) <= failures;

    let ready = || claimant.others.iter().filter(is_ready);
    if is_busy && ready().any(is_as_good) {
        return Some(Refusal::Busy);
    }
    if ready().any(is_better) {
        return Some(Refusal::BetterWorker);
    }
    // A better worker that is busy takes a message as soon as it has a free slot, so the retry's
    // first message stays in the queue for it. After that, republishing brings a new one.
    if claimant.others.iter().any(is_better) {
        return Some(match waited < policy.republish_after(1) {
            true => Refusal::BetterWorker,
            false => Refusal::NotYet,
        });
    }
    (waited < policy.retry_pause(failures.of_worker)).then_some(Refusal::NotYet)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::job::FailedAttempts;

    #[test]
    fn a_retry_is_kept_for_a_better_worker_that_is_busy() {
        let (policy, since) = (Policy::default(), Timestamp::now());
        let [failed, other] =
            ["a", "b"].map(|name| Identity::new("fleet".parse().unwrap(), name.parse().unwrap()));
        let mut partition = Partition::new(since, &policy);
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
                held: 1,
                token: String::new().into(),
                others: &[OtherWorker {
                    worker: other,
                    idle_since: None,
                }],
            };
            let now = since + Duration::from_secs(seconds);
            refusal(&partition, since, &claimant, now, &policy)
        };
        assert_eq!(ask(&failed, &other, 3), Some(Refusal::BetterWorker));
        assert_eq!(ask(&failed, &other, 4), Some(Refusal::NotYet));
        assert_eq!(ask(&failed, &other, 36), None);
        assert_eq!(ask(&other, &failed, 0), None);
    }
}
