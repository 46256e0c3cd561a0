//! One partition of a job: its attempts, who has failed it and, in the end, its proof.
//!
//! Until it is proved or its job ends, it is [`Pending`] whenever it has no running attempt that
//! it relies on. A WinningPoSt stays pending beside its attempts too, since workers race for it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenfold_common::api::{Outcome, Stages};
use tenfold_common::ids::{Account, Lane, WorkerId};
use tenfold_common::secret::Secret;
use tenfold_common::text::plain;
use tenfold_common::time::Timestamp;

use super::{AcceptedProof, Attempt, Bill, Doubled, FailedAttempts};
use crate::Policy;
use crate::fleet::Identity;
use crate::policy::LanePolicy;

/// A worker that fails for ever must not make the record grow, so only the latest of these are kept.
const ATTEMPTS_KEPT: usize = 8;
const WORKERS_KEPT: usize = 16;
const DETAIL_CHARS: usize = 300;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Partition {
    /// Only a verified proof is stored.
    #[serde(with = "optional_hex")]
    pub proof: Option<Vec<u8>>,
    #[serde(rename = "want")]
    pub pending: Option<Pending>,
    /// Oldest first. Except in a WinningPoSt, at most two that are not doubled are running.
    pub attempts: Vec<Attempt>,
    /// The failed attempts of each worker, the one that failed longest ago first.
    pub by_worker: Vec<(WorkerId, FailedAttempts)>,
    /// The failed attempts of all the workers with each token.
    pub by_account: BTreeMap<Account, FailedAttempts>,
}

/// The partition needs a worker, and so a queue message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pending {
    pub since: Timestamp,
    /// Whether its last attempt failed or is overdue. Otherwise it has had none, or has a slow one
    /// running.
    pub retry: bool,
    /// How many messages have been published for it.
    pub publishes: u32,
    /// The earliest time for another.
    pub republish_at: Timestamp,
    /// Whether its input is lost (see `inputs`). A coordinator of release 0.1.0 drops this, which
    /// costs one more attempt.
    #[serde(default, rename = "parked", skip_serializing_if = "std::ops::Not::not")]
    pub is_parked: bool,
}

/// How often a worker has failed one partition. The worker with the lowest count is preferred, and
/// its token's count decides first, since a bad machine can take any number of names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FailureCount {
    pub of_account: u32,
    pub of_worker: u32,
}

impl Partition {
    pub fn new(now: Timestamp, policy: LanePolicy) -> Self {
        let mut partition = Self {
            proof: None,
            pending: None,
            attempts: Vec::new(),
            by_worker: Vec::new(),
            by_account: BTreeMap::new(),
        };
        partition.request_attempt(false, now, policy);
        partition
    }

    pub fn running(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| attempt.is_running())
    }

    /// The running attempts that are not doubled.
    pub fn relied_on(&self) -> impl Iterator<Item = &Attempt> {
        self.running().filter(|attempt| attempt.doubled.is_none())
    }

    /// The attempt whose proof was accepted.
    pub fn winner(&self) -> Option<&Attempt> {
        (self.attempts.iter()).find(|attempt| attempt.outcome() == Some(Outcome::Proved))
    }

    fn running_mut(&mut self, token: &Secret) -> Option<&mut Attempt> {
        let mut attempts = self.attempts.iter_mut();
        attempts.find(|attempt| attempt.is_running() && attempt.token == *token)
    }

    /// When its only running attempt began, unless a second one is running or has been asked for.
    pub(super) fn unhedged_since(&self) -> Option<Timestamp> {
        let mut running = self.running();
        let only = running.next()?;
        (running.next().is_none() && self.pending.is_none()).then_some(only.started_at)
    }

    pub(super) fn failures_of(&self, worker: &Identity) -> FailureCount {
        let of_account = self.by_account.get(&worker.account);
        let own = self.by_worker.iter().find(|(id, _)| *id == worker.id);
        FailureCount {
            of_account: of_account.map_or(0, |failed| failed.total()),
            of_worker: own.map_or(0, |(_, failed)| failed.total()),
        }
    }

    pub(super) fn request_attempt(&mut self, retry: bool, now: Timestamp, policy: LanePolicy) {
        self.pending = Some(Pending {
            since: now,
            retry,
            publishes: 1,
            republish_at: now + policy.republish_after(1),
            is_parked: false,
        });
    }

    pub(super) fn mark_republished(&mut self, now: Timestamp, policy: LanePolicy) {
        if let Some(pending) = &mut self.pending {
            pending.publishes = pending.publishes.saturating_add(1);
            pending.republish_at = now + policy.republish_after(pending.publishes);
        }
    }

    pub(super) fn begin(&mut self, attempt: Attempt, now: Timestamp, policy: LanePolicy) {
        match attempt.doubled {
            None if policy.lane == Lane::WinningPost => {}
            None => self.pending = None,
            // It keeps its place in the backlog, and needs a message in place of the one just spent.
            Some(_) => self.mark_republished(now, policy),
        }
        self.attempts.push(attempt);
        if self.attempts.len() > ATTEMPTS_KEPT
            && let Some(oldest) = self.attempts.iter().position(|a| !a.is_running())
        {
            self.attempts.remove(oldest);
        }
    }

    pub(super) fn renew(
        &mut self,
        token: &Secret,
        usual: Option<Duration>,
        now: Timestamp,
        policy: LanePolicy,
    ) {
        // A partition waits out the long limit only once, however many workers sit on it in turn.
        let is_late = (self.attempts.iter()).any(|it| it.doubled == Some(Doubled::Overdue));
        let limit = usual.map(|usual| match is_late {
            true => policy.straggler_after(usual),
            false => policy.overdue_after(usual),
        });
        let Some(attempt) = self.running_mut(token) else {
            return;
        };
        // An attempt outlives its lease only if that time did not count: the coordinators were away,
        // or the clock has stepped forward. So it does not make the attempt older either.
        let uncounted = now.since(attempt.lease_until);
        attempt.started_at = attempt.started_at + uncounted;
        attempt.give_up_at = attempt.give_up_at + uncounted;
        attempt.lease_until = attempt.lease_until.max(now + policy.lease);
        if attempt.doubled.is_none() && limit.is_some_and(|it| now.since(attempt.started_at) >= it)
        {
            attempt.doubled = Some(Doubled::Overdue);
            self.retry_unless_relied_on(now, policy);
        }
    }

    fn retry_unless_relied_on(&mut self, now: Timestamp, policy: LanePolicy) {
        if self.relied_on().next().is_none() {
            self.request_attempt(true, now, policy);
        }
    }

    pub(super) fn accept_proof(
        &mut self,
        token: &Secret,
        proof: &[u8],
        (stages, bill): (Stages, Option<Bill>),
        now: Timestamp,
        policy: LanePolicy,
    ) -> Option<AcceptedProof> {
        let winner = self.attempts.iter_mut().find(|a| a.token == *token)?;
        let end = winner.conclude(Outcome::Proved, now);
        (end.stages, end.bill) = (Some(stages), bill);
        let winner = winner.clone();
        self.proof = Some(proof.to_vec());
        self.close(now);
        let faults = self.faults(&winner, now, policy);
        self.by_account.clear();
        self.by_worker.clear();
        Some(AcceptedProof {
            took: now.since(winner.started_at),
            winner,
            faults,
        })
    }

    pub(super) fn end_attempt(
        &mut self,
        token: &Secret,
        outcome: Outcome,
        detail: &str,
        now: Timestamp,
        policy: LanePolicy,
    ) {
        let Some(attempt) = self.running_mut(token) else {
            return;
        };
        attempt.conclude(outcome, now).detail = Some(plain(detail, DETAIL_CHARS));
        let Identity { id, account, .. } = attempt.worker.clone();
        let was_relied_on = attempt.doubled.is_none();

        self.by_account.entry(account).or_default().add(outcome);
        let known = self.by_worker.iter().position(|(other, _)| *other == id);
        let mut failed =
            known.map_or_else(FailedAttempts::default, |at| self.by_worker.remove(at).1);
        failed.add(outcome);
        self.by_worker.push((id, failed));
        if self.by_worker.len() > WORKERS_KEPT {
            self.by_worker.remove(0);
        }

        // The end of a doubled attempt must not send a pending partition to the back of its queue.
        if was_relied_on || self.pending.is_none() {
            self.retry_unless_relied_on(now, policy);
        }
    }

    /// Ends the running attempts that are `is_over`, for the earlier of their two limits.
    pub(super) fn expire(
        &mut self,
        is_over: impl Fn(&Attempt) -> bool,
        now: Timestamp,
        policy: LanePolicy,
    ) {
        let expired = self.running().filter(|attempt| is_over(attempt));
        for attempt in expired.cloned().collect::<Vec<_>>() {
            let (outcome, detail) = if attempt.lease_until <= attempt.give_up_at {
                (Outcome::LeaseLost, "its heartbeats stopped")
            } else {
                (Outcome::TimedOut, "it ran past the limit on an attempt")
            };
            self.end_attempt(&attempt.token, outcome, detail, now, policy);
        }
    }

    /// Stops all work on it.
    pub(super) fn close(&mut self, now: Timestamp) {
        self.pending = None;
        for attempt in self.attempts.iter_mut().filter(|a| a.is_running()) {
            attempt.conclude(Outcome::Superseded, now);
        }
    }

    /// Why to give up on the partition, if it has failed too often. Only so many failures count from
    /// each token, so that one bad worker cannot fail a job.
    pub(super) fn exhausted(&self, policy: &Policy) -> Option<&'static str> {
        let exhausted = |count: fn(&FailedAttempts) -> u32, cap: u32| {
            let counted = self.by_account.iter().map(|(account, failed)| {
                let is_own = policy.own_account.as_ref() == Some(account);
                count(failed).min(cap) * if is_own { policy.accounts_to_fail } else { 1 }
            });
            counted.sum::<u32>() >= cap * policy.accounts_to_fail
        };
        if self.running().next().is_some() {
            None
        } else if exhausted(|s| s.failures, Policy::FAILURES_PER_ACCOUNT) {
            Some("failed too often")
        } else if exhausted(|s| s.losses, Policy::LOSSES_PER_ACCOUNT) {
            Some("lost its worker too often")
        } else {
            None
        }
    }

    /// Describes the last failed attempt, unless the partition has been proved since.
    pub(super) fn last_failure(&self) -> Option<String> {
        let mut latest_first = self.attempts.iter().rev().filter(|_| self.proof.is_none());
        latest_first.find_map(|a| Some(format!("on worker {}, {}", a.worker.name, a.detail()?)))
    }
}

/// Stores optional bytes as hexadecimal text.
mod optional_hex {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(bytes: &Option<Vec<u8>>, to: S) -> Result<S::Ok, S::Error> {
        bytes.as_ref().map(hex::encode).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<u8>>, D::Error> {
        let text = Option::<String>::deserialize(from)?;
        let decode = |text: String| {
            let mut bytes = vec![0; text.len() / 2];
            hex::decode_to_slice(text, &mut bytes).map(|()| bytes)
        };
        text.map(decode).transpose().map_err(D::Error::custom)
    }
}
