//! One partition of a job: its attempts, its troubles and, in the end, its proof.
//!
//! Until it is proved or its job ends, it always has a running attempt or a [`Want`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tenfold_common::api::{Outcome, Stages, Via};
use tenfold_common::ids::{Account, Priority, WorkerId};
use tenfold_common::secret::Secret;
use tenfold_common::text::plain;
use tenfold_common::time::Timestamp;

use super::Settlement;
use crate::Policy;
use crate::fleet::Identity;

/// A record must not grow with a worker's persistence, so only the latest of these are kept.
const ATTEMPTS_KEPT: usize = 8;
const WORKERS_KEPT: usize = 16;
const DETAIL_CHARS: usize = 300;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Partition {
    /// Verified before it gets here.
    #[serde(with = "optional_hex")]
    pub proof: Option<Vec<u8>>,
    pub want: Option<Want>,
    /// Oldest first. At most two are running.
    pub attempts: Vec<Attempt>,
    /// The least recently troubled first.
    pub by_worker: Vec<(WorkerId, Setbacks)>,
    pub by_account: BTreeMap<Account, Setbacks>,
}

/// The partition is owed another attempt, and so a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Want {
    pub since: Timestamp,
    /// Whether an earlier attempt came to nothing.
    pub retry: bool,
    pub publishes: u32,
    pub republish_at: Timestamp,
}

impl Want {
    /// A retry has been through the backlog once, and does not queue behind it again.
    pub fn priority(&self, of_job: Priority) -> Priority {
        if self.retry {
            Priority::Critical
        } else {
            of_job
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub number: u32,
    pub token: Secret,
    pub nonce: u64,
    pub worker: Identity,
    pub via: Via,
    pub started_at: Timestamp,
    pub lease_until: Timestamp,
    pub give_up_at: Timestamp,
    pub end: Option<AttemptEnd>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct AttemptEnd {
    pub at: Timestamp,
    pub outcome: Outcome,
    pub detail: Option<String>,
    pub stages: Option<Stages>,
}

impl Attempt {
    pub fn is_running(&self) -> bool {
        self.end.is_none()
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.end.as_ref().map(|end| end.outcome)
    }

    pub fn detail(&self) -> Option<&str> {
        self.end.as_ref()?.detail.as_deref()
    }

    /// When it ends unless something happens.
    pub fn expires_at(&self) -> Timestamp {
        self.lease_until.min(self.give_up_at)
    }

    fn conclude(&mut self, outcome: Outcome, at: Timestamp) -> &mut AttemptEnd {
        self.end.insert(AttemptEnd {
            at,
            outcome,
            detail: None,
            stages: None,
        })
    }
}

/// Attempts that came to nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Setbacks {
    /// Errors, bad proofs and attempts without end.
    pub failures: u32,
    /// Lost leases.
    pub losses: u32,
    /// Attempts handed back.
    pub returns: u32,
}

impl Setbacks {
    pub fn total(self) -> u32 {
        self.failures + self.losses + self.returns
    }

    fn add(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Invalid | Outcome::Failed | Outcome::TimedOut => self.failures += 1,
            Outcome::LeaseLost => self.losses += 1,
            Outcome::HandedBack => self.returns += 1,
            Outcome::Proved | Outcome::Superseded => {}
        }
    }
}

impl Partition {
    pub fn new(now: Timestamp, policy: &Policy) -> Self {
        let mut partition = Self {
            proof: None,
            want: None,
            attempts: Vec::new(),
            by_worker: Vec::new(),
            by_account: BTreeMap::new(),
        };
        partition.want_another(false, now, policy);
        partition
    }

    pub fn running(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| attempt.is_running())
    }

    pub(super) fn running_mut(&mut self, token: &Secret) -> Option<&mut Attempt> {
        let mut attempts = self.attempts.iter_mut();
        attempts.find(|attempt| attempt.is_running() && attempt.token == *token)
    }

    /// When its one running attempt began, if it has no second and wants none.
    pub(super) fn alone_since(&self) -> Option<Timestamp> {
        let mut running = self.running();
        let only = running.next()?;
        (running.next().is_none() && self.want.is_none()).then_some(only.started_at)
    }

    /// The setbacks here of a worker's account, and of the worker itself. Less is better.
    pub(super) fn blame(&self, worker: &Identity) -> (u32, u32) {
        let of_account = self.by_account.get(&worker.account);
        let own = self.by_worker.iter().find(|(id, _)| *id == worker.id);
        (
            of_account.map_or(0, |setbacks| setbacks.total()),
            own.map_or(0, |(_, setbacks)| setbacks.total()),
        )
    }

    pub(super) fn want_another(&mut self, retry: bool, now: Timestamp, policy: &Policy) {
        self.want = Some(Want {
            since: now,
            retry,
            publishes: 1,
            republish_at: now + policy.republish_after(1),
        });
    }

    pub(super) fn begin(&mut self, attempt: Attempt) {
        self.want = None;
        self.attempts.push(attempt);
        if self.attempts.len() > ATTEMPTS_KEPT
            && let Some(oldest) = self.attempts.iter().position(|a| !a.is_running())
        {
            self.attempts.remove(oldest);
        }
    }

    pub(super) fn settle(
        &mut self,
        token: &Secret,
        proof: &[u8],
        stages: Stages,
        now: Timestamp,
    ) -> Option<Settlement> {
        let winner = self.attempts.iter_mut().find(|a| a.token == *token)?;
        winner.conclude(Outcome::Proved, now).stages = Some(stages);
        let winner = winner.clone();
        self.proof = Some(proof.to_vec());
        self.close(now);
        self.by_account.clear();
        let mut culprits = std::mem::take(&mut self.by_worker);
        culprits.retain(|(id, _)| *id != winner.worker.id);
        Some(Settlement {
            took: now.since(winner.started_at),
            winner,
            culprits,
        })
    }

    pub(super) fn abandon(
        &mut self,
        token: &Secret,
        outcome: Outcome,
        detail: &str,
        now: Timestamp,
        policy: &Policy,
    ) {
        let Some(attempt) = self.running_mut(token) else {
            return;
        };
        attempt.conclude(outcome, now).detail = Some(plain(detail, DETAIL_CHARS));
        let Identity { id, account, .. } = attempt.worker.clone();

        self.by_account.entry(account).or_default().add(outcome);
        let known = self.by_worker.iter().position(|(other, _)| *other == id);
        let mut setbacks = known.map_or_else(Setbacks::default, |at| self.by_worker.remove(at).1);
        setbacks.add(outcome);
        self.by_worker.push((id, setbacks));
        if self.by_worker.len() > WORKERS_KEPT {
            self.by_worker.remove(0);
        }

        if self.running().next().is_none() {
            self.want_another(true, now, policy);
        }
    }

    /// Ends the attempts whose time is up.
    pub(super) fn expire(&mut self, now: Timestamp, policy: &Policy) {
        let expired = self.running().filter(|a| a.expires_at() <= now);
        for attempt in expired.cloned().collect::<Vec<_>>() {
            let (outcome, detail) = if attempt.lease_until <= attempt.give_up_at {
                (Outcome::LeaseLost, "its heartbeats stopped")
            } else {
                (Outcome::TimedOut, "it ran past the limit on an attempt")
            };
            self.abandon(&attempt.token, outcome, detail, now, policy);
        }
    }

    /// Stops all work on it.
    pub(super) fn close(&mut self, now: Timestamp) {
        self.want = None;
        for attempt in self.attempts.iter_mut().filter(|a| a.is_running()) {
            attempt.conclude(Outcome::Superseded, now);
        }
    }

    /// Why to give up on it, if it is time to. Each account's say in that is capped.
    pub(super) fn hopeless(&self, policy: &Policy) -> Option<&'static str> {
        let exhausted = |count: fn(&Setbacks) -> u32, cap: u32| {
            let counted = self.by_account.values().map(|s| count(s).min(cap));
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

    /// What last went wrong, while it is unproved.
    pub(super) fn last_setback(&self) -> Option<String> {
        let mut latest_first = self.attempts.iter().rev().filter(|_| self.proof.is_none());
        latest_first.find_map(|a| Some(format!("on worker {}, {}", a.worker.name, a.detail()?)))
    }
}

mod optional_hex {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(bytes: &Option<Vec<u8>>, to: S) -> Result<S::Ok, S::Error> {
        bytes.as_ref().map(hex::encode).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<u8>>, D::Error> {
        let text = Option::<String>::deserialize(from)?;
        text.map(hex::decode).transpose().map_err(D::Error::custom)
    }
}
