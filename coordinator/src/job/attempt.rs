//! One worker's try at a partition.

use serde::{Deserialize, Serialize};
use tenfold_common::api::{Outcome, Stages, Via};
use tenfold_common::secret::Secret;
use tenfold_common::time::Timestamp;

use crate::fleet::Identity;

/// An attempt's part of a job's record. Its fields' names are a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub number: u32,
    /// The secret of its lease.
    pub token: Secret,
    /// Identifies the claim that started it. See `claim::claim_id`.
    pub nonce: u64,
    pub worker: Identity,
    pub via: Via,
    pub started_at: Timestamp,
    pub lease_until: Timestamp,
    /// When it ends even if its lease is still renewed.
    pub give_up_at: Timestamp,
    pub end: Option<AttemptEnd>,
    /// Why the partition stays pending beside this attempt, if it does. A coordinator of release
    /// 0.1.0 drops this, and then only an idle worker joins the attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubled: Option<Doubled>,
}

/// Why a job does not rely on an attempt. Its proof is still accepted if it is the first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Doubled {
    /// Its worker is not trusted with the partition, and can earn trust by proving it.
    Trial,
    /// It has run for far longer than the fleet needs.
    Overdue,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct AttemptEnd {
    pub at: Timestamp,
    pub outcome: Outcome,
    pub detail: Option<String>,
    pub stages: Option<Stages>,
    /// For an accepted proof. A coordinator of release 0.1.0 drops this, and the proof then counts in
    /// the usage with no time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bill: Option<Bill>,
}

/// What a proof took of its worker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bill {
    pub time_ms: u64,
    /// In billionths of the fleet's currency. It is zero if the worker has no price.
    pub nanos: u64,
}

impl Attempt {
    pub fn is_running(&self) -> bool {
        self.end.is_none()
    }

    pub fn is_trial(&self) -> bool {
        self.doubled == Some(Doubled::Trial)
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.end.as_ref().map(|end| end.outcome)
    }

    pub fn ended_at(&self) -> Option<Timestamp> {
        self.end.as_ref().map(|end| end.at)
    }

    pub fn bill(&self) -> Option<Bill> {
        self.end.as_ref()?.bill
    }

    pub fn detail(&self) -> Option<&str> {
        self.end.as_ref()?.detail.as_deref()
    }

    /// When it ends, unless its lease is renewed or its worker reports first.
    pub fn expires_at(&self) -> Timestamp {
        self.lease_until.min(self.give_up_at)
    }

    pub(super) fn conclude(&mut self, outcome: Outcome, at: Timestamp) -> &mut AttemptEnd {
        self.end.insert(AttemptEnd {
            at,
            outcome,
            detail: None,
            stages: None,
            bill: None,
        })
    }
}

/// Counts of the attempts that ended without a proof.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FailedAttempts {
    /// Errors, bad proofs and attempts that ran past the time limit.
    pub failures: u32,
    /// Lost leases.
    pub losses: u32,
    /// Attempts handed back.
    pub returns: u32,
}

impl FailedAttempts {
    pub fn total(self) -> u32 {
        self.failures + self.losses + self.returns
    }

    pub(super) fn add(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Invalid | Outcome::Failed | Outcome::TimedOut => self.failures += 1,
            Outcome::LeaseLost => self.losses += 1,
            Outcome::HandedBack => self.returns += 1,
            Outcome::Proved | Outcome::Superseded => {}
        }
    }
}
