//! How far a job may rely on a worker that asks for one more partition.
//!
//! A worker can take any name, so a name alone earns nothing. Beyond their credit (see `blame`), all
//! the workers of one token share one allowance.

use tenfold_common::protocol::MAX_HELD;
use tenfold_common::time::Timestamp;

use super::Worker;
use crate::Policy;
use crate::records::Counts;

/// How many partitions the workers of one token may hold beyond their credit, between them.
pub(crate) const ALLOWANCE: u64 = MAX_HELD as u64;

/// The grounds on which a worker may have a partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Trust {
    /// It has credit for it.
    Earned,
    /// Its token's allowance covers it.
    Allowed,
    /// It may have only a trial, which leaves the partition to other workers as well.
    Trial,
}

impl Worker {
    /// Whether its next partition draws on its token's allowance.
    pub fn needs_allowance(&self, held: u64) -> bool {
        !self.quarantined && held >= self.credit()
    }

    /// How it may have one more partition than the `held` that it has, if it may. `drawn` is how much
    /// of its token's allowance is in use.
    pub fn trust(&self, held: u64, drawn: u64, now: Timestamp, policy: &Policy) -> Option<Trust> {
        if self.quarantined {
            (held == 0 && self.is_due_for_trial(now)).then_some(Trust::Trial)
        } else if !self.needs_allowance(held) {
            Some(Trust::Earned)
        } else if drawn < ALLOWANCE {
            Some(Trust::Allowed)
        } else {
            // When a large fleet starts, the allowance is free again after a proof's time, and trials
            // would only do work twice. If it stays in use, a newcomer needs another way in.
            let has_waited = now.since(self.last_worked) >= policy.lease;
            (held == 0 && has_waited).then_some(Trust::Trial)
        }
    }
}

/// How much of their token's allowance `workers` use. `held` is [`Tally::Held`](crate::records::Tally).
pub(crate) fn drawn<'a>(workers: impl Iterator<Item = &'a Worker>, held: &Counts) -> u64 {
    let beyond_credit = |it: &Worker| {
        held.get(it.identity.id.as_str())
            .saturating_sub(it.credit())
    };
    workers.map(beyond_credit).sum()
}
