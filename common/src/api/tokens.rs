//! Tokens, their roles and their limits.

use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::{Account, MinerId, Priority};
use crate::secret::Secret;
use crate::time::{Moment, Timestamp};

const WEIGHTS: RangeInclusive<u32> = 1..=1000;
const MAX_OPEN_JOBS: u64 = 1_000_000_000;
const MINERS: RangeInclusive<usize> = 1..=256;

/// What a token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// Submit jobs, and read and cancel its own.
    Submitter,
    /// Claim and prove partitions.
    Worker,
    /// Read every job, the queue and the fleet.
    Viewer,
    /// Everything.
    Admin,
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name: StrDeserializer<'_, Error> = text.into_deserializer();
        Self::deserialize(name).map_err(|_| "expected submitter, worker, viewer or admin")
    }
}

/// What a token is limited to. One with none of these has the coordinator's defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TokenLimits {
    /// Its share of the workers' time, against the weights of the others that wait. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1, maximum = 1000)]
    pub weight: Option<u32>,
    /// The most urgent priority that its sealing may have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_priority: Option<Priority>,
    /// How many unfinished jobs it may have.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>, minimum = 1, maximum = 1_000_000_000)]
    pub max_open_jobs: Option<NonZeroU64>,
    /// The only miners that it may submit for.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(min_items = 1, max_items = 256)]
    pub miners: Option<Vec<MinerId>>,
    /// When it stops working.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Moment>,
}

impl TokenLimits {
    /// Says what is wrong with these limits for a token of `role`, if anything is.
    #[doc(hidden)]
    pub fn check(&self, role: Role) -> Result<(), String> {
        let only_expiry = Self {
            expires: self.expires,
            ..Self::default()
        };
        if !matches!(role, Role::Submitter | Role::Admin) && *self != only_expiry {
            return Err(format!(
                "a {role} submits nothing, so its only limit is expires"
            ));
        }
        if self.weight.is_some_and(|it| !WEIGHTS.contains(&it)) {
            return Err(format!("weight must be from 1 to {}", WEIGHTS.end()));
        }
        if self
            .max_open_jobs
            .is_some_and(|it| it.get() > MAX_OPEN_JOBS)
        {
            return Err(format!("max_open_jobs must be at most {MAX_OPEN_JOBS}"));
        }
        if (self.miners.as_ref()).is_some_and(|it| !MINERS.contains(&it.len())) {
            let most = MINERS.end();
            return Err(format!(
                "miners must have 1 to {most} entries: leave it out to allow any"
            ));
        }
        Ok(())
    }

    /// Whether the token has stopped working.
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|it| it.after(now) <= now)
    }
}

/// The body of `POST /v1/tokens`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewToken {
    /// Its name.
    pub name: Account,
    /// What it may do.
    pub role: Role,
    /// What it is limited to.
    #[serde(default)]
    pub limits: TokenLimits,
}

impl NewToken {
    /// A token with no limits.
    pub fn new(name: Account, role: Role) -> Self {
        let limits = TokenLimits::default();
        Self { name, role, limits }
    }
}

/// Where a token is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TokenSource {
    /// In the tokens file, which the API does not change.
    File,
    /// In the cluster's state.
    State,
}

/// One of the two secrets that a token has during a rotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SecretAge {
    /// The one that it had before.
    Old,
    /// The one that the rotation made.
    New,
}

/// A token, without its secret.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TokenView {
    /// Its name.
    pub name: Account,
    /// What it may do.
    pub role: Role,
    /// What it is limited to.
    pub limits: TokenLimits,
    /// Where it is kept.
    pub source: TokenSource,
    /// Whether it has two secrets.
    pub rotating: bool,
}

impl TokenView {
    /// A token with one secret.
    #[doc(hidden)]
    pub fn new(name: Account, role: Role, limits: TokenLimits, source: TokenSource) -> Self {
        Self {
            name,
            role,
            limits,
            source,
            rotating: false,
        }
    }
}

/// The tokens that a coordinator accepts.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TokenList {
    /// Those of its file, and then those of the state.
    pub tokens: Vec<TokenView>,
}

/// A secret that has just been made. Only its hash is kept, so it is never shown again.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct IssuedToken {
    /// What to send as `Authorization: Bearer SECRET`.
    #[schema(value_type = String)]
    pub secret: Secret,
}

impl From<Secret> for IssuedToken {
    fn from(secret: Secret) -> Self {
        Self { secret }
    }
}
