//! Who gets a partition.

use tenfold_common::api::Via;
use tenfold_common::protocol::MAX_HELD;
use tenfold_common::secret::Secret;
use tenfold_common::time::Timestamp;

use super::{Attempt, Job, Partition};
use crate::Policy;
use crate::fleet::Identity;

/// An active worker's request for a partition of a circuit that it can prove.
pub(crate) struct Bid<'a> {
    pub worker: &'a Identity,
    /// How many partitions it holds already.
    pub held: u64,
    pub nonce: u64,
    /// The token that the attempt gets.
    pub token: Secret,
    /// The other active workers that could prove it.
    pub rivals: &'a [Rival<'a>],
}

pub(crate) struct Rival<'a> {
    pub worker: &'a Identity,
    /// Since when it has had no work, if it has none.
    pub idle_since: Option<Timestamp>,
}

#[derive(Debug)]
pub(crate) enum Decision {
    /// The attempt at the partition with this index.
    Granted(usize, Box<Attempt>),
    /// Another worker should have it, and so its message.
    Yield,
    /// It is not owed, or not to this worker yet. If it is owed, it will be republished.
    Skip,
}

impl Job {
    /// Decides a claim of partition `index`, made with its message.
    pub fn claim(&mut self, index: usize, bid: &Bid, now: Timestamp, policy: &Policy) -> Decision {
        self.decide(index, bid, Via::Queue, now, policy)
    }

    /// Decides an idle worker's claim of any partition that has waited too long.
    pub fn claim_overdue(&mut self, bid: &Bid, now: Timestamp, policy: &Policy) -> Decision {
        for index in 0..self.partitions.len() {
            let want = self.partitions[index].want.as_ref();
            if bid.held == 0 && want.is_some_and(|w| now.since(w.since) >= policy.safety_net()) {
                let decision = self.decide(index, bid, Via::SafetyNet, now, policy);
                if matches!(decision, Decision::Granted(..)) {
                    return decision;
                }
            }
        }
        Decision::Skip
    }

    fn decide(
        &mut self,
        index: usize,
        bid: &Bid,
        via: Via,
        now: Timestamp,
        policy: &Policy,
    ) -> Decision {
        let Some(partition) = self.partitions.get_mut(index) else {
            return Decision::Skip;
        };
        if let Some(own) = partition.running().find(|a| a.worker.id == bid.worker.id) {
            return match own.nonce == bid.nonce {
                true => Decision::Granted(index, Box::new(own.clone())),
                false => Decision::Skip,
            };
        }
        if let Some(refusal) = objection(partition, bid, now, policy) {
            return refusal;
        }
        let attempt = Attempt {
            number: partition.attempts.last().map_or(1, |last| last.number + 1),
            token: bid.token.clone(),
            nonce: bid.nonce,
            worker: bid.worker.clone(),
            via,
            started_at: now,
            lease_until: now + policy.lease,
            give_up_at: now + policy.attempt_limit,
            end: None,
        };
        partition.begin(attempt.clone());
        self.started_at.get_or_insert(now);
        Decision::Granted(index, Box::new(attempt))
    }
}

/// Why the bidder should not have the partition, if there is a reason.
fn objection(
    partition: &Partition,
    bid: &Bid,
    now: Timestamp,
    policy: &Policy,
) -> Option<Decision> {
    let Some(want) = &partition.want else {
        return Some(Decision::Skip);
    };
    let busy = bid.held > 0;
    let waited = now.since(want.since);
    let blame = partition.blame(bid.worker);

    // A straggler's double is worth only time that would otherwise be wasted.
    if busy && partition.running().next().is_some() {
        return Some(Decision::Skip);
    }
    if bid.held >= MAX_HELD as u64 {
        return Some(Decision::Yield);
    }

    // A worker that leaves work lying while it calls itself idle does not hold up the others.
    let is_ready = |rival: &Rival| {
        let idle_since = rival.idle_since.map(|since| since.max(want.since));
        idle_since.is_some_and(|since| now.since(since) < policy.reserve())
    };
    let is_better =
        |rival: &Rival| waited < policy.reserve() && partition.blame(rival.worker) < blame;
    let is_as_good = |rival: &Rival| partition.blame(rival.worker) <= blame;

    let mut ready = bid.rivals.iter().filter(|rival| is_ready(rival));
    if ready.any(|rival| is_better(rival) || (busy && is_as_good(rival))) {
        return Some(Decision::Yield);
    }
    // A better worker that is busy takes a message as soon as it has a free slot, so the first one
    // stays in the queue for it. Not for long: this bidder gets no further work meanwhile.
    if bid.rivals.iter().any(is_better) {
        return Some(match waited < policy.republish_after(1) {
            true => Decision::Yield,
            false => Decision::Skip,
        });
    }
    (waited < policy.retry_pause(blame.1)).then_some(Decision::Skip)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::job::Setbacks;

    #[test]
    fn a_retry_is_kept_for_a_better_worker_that_is_busy() {
        let (policy, since) = (Policy::default(), Timestamp::now());
        let [failed, other] =
            ["a", "b"].map(|name| Identity::new("fleet".parse().unwrap(), name.parse().unwrap()));
        let mut partition = Partition::new(since, &policy);
        let setbacks = Setbacks {
            failures: 1,
            ..Default::default()
        };
        partition.by_worker.push((failed.id.clone(), setbacks));
        let ask = |worker, rival, seconds| {
            let bid = Bid {
                worker,
                held: 1,
                nonce: 0,
                token: String::new().into(),
                rivals: &[Rival {
                    worker: rival,
                    idle_since: None,
                }],
            };
            let now = since + Duration::from_secs(seconds);
            objection(&partition, &bid, now, &policy)
        };
        assert!(matches!(ask(&failed, &other, 3), Some(Decision::Yield)));
        assert!(matches!(ask(&failed, &other, 4), Some(Decision::Skip)));
        assert!(ask(&failed, &other, 36).is_none());
        assert!(ask(&other, &failed, 0).is_none());
    }
}
