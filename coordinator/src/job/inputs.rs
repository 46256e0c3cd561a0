//! Partitions whose inputs the object store has lost or damaged.
//!
//! Such a partition is *parked*: it is pending from a time in the future. Until then it gets no
//! message and no worker. It is then tried again, in case the store has found the input. Submitting
//! the job again restores the input, and ends the wait.

use tenfold_common::time::Timestamp;

use super::{Job, Partition};
use crate::Policy;

impl Partition {
    pub fn is_parked(&self) -> bool {
        self.pending.as_ref().is_some_and(|it| it.is_parked)
    }
}

impl Job {
    pub fn has_lost_inputs(&self) -> bool {
        self.partitions.iter().any(Partition::is_parked)
    }

    /// Parks those of the partitions in `lost` that are pending. They wait for as long as the job has
    /// existed, so the pauses double, up to a limit.
    pub fn park(&mut self, lost: &[usize], now: Timestamp, policy: &Policy) {
        let age = now.since(self.submitted_at);
        let until = now + age.clamp(policy.reserve(), policy.lease * 50);
        for &index in lost {
            let partition = &mut self.partitions[index];
            if let Some(pending) = &mut partition.pending {
                (pending.since, pending.republish_at) = (until, until);
                (pending.retry, pending.is_parked) = (true, true);
                // No worker could have done better.
                partition.by_worker.clear();
                partition.by_account.clear();
            }
        }
    }

    /// Notes that every input has been stored again.
    pub fn resume(&mut self, now: Timestamp, policy: &Policy) {
        let policy = policy.of(self.lane());
        for partition in self.partitions.iter_mut().filter(|it| it.is_parked()) {
            partition.request_attempt(true, now, policy);
        }
    }
}
