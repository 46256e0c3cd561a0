//! Identifiers. Each is validated when parsed, so it is safe in Redis keys, paths and log lines.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[doc(hidden)]
pub use crate::kind::Lane;
pub use crate::kind::ProofKind;
pub use crate::lookup::{MinerId, ShortJobId};
use crate::text::is_printable;

/// Text that could not be parsed as an id.
#[derive(Debug, thiserror::Error)]
#[error("expected {expected}")]
pub struct InvalidId {
    pub(crate) expected: &'static str,
}

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident, $expected:literal, $pattern:tt, $is_valid:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(ToSchema)]
        #[serde(try_from = "String")]
        #[schema(pattern = $pattern)]
        pub struct $name(String);

        impl $name {
            /// The id as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidId;

            fn try_from(text: String) -> Result<Self, InvalidId> {
                if $is_valid(text.as_str()) {
                    Ok(Self(text))
                } else {
                    Err(InvalidId { expected: $expected })
                }
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

text_id!(
    /// A job's id, `HASH-GENERATION`. The hash covers its submitter, circuit and input. The generation
    /// counts from 1, and grows when a failed or cancelled job is submitted again.
    JobId,
    "a job id, such as 5f0c1d9e3b7a42c8a1e6d074-1",
    "^[0-9a-f]{24}-[1-9][0-9]*$",
    |text| split_job_id(text).is_some()
);

text_id!(
    /// A circuit's name and its verifying key's digest. Equal ids mean interchangeable proofs.
    CircuitId,
    "a circuit id of up to 96 letters, digits, '-' or '_'",
    "^[A-Za-z0-9_-]{1,96}$",
    |text| is_word(text, 96)
);

text_id!(
    /// The name of a token. It identifies the submitter of a job, and the owner of a worker.
    Account,
    "a name of up to 64 letters, digits, '-' or '_'",
    "^[A-Za-z0-9_-]{1,64}$",
    |text| is_word(text, 64)
);

text_id!(
    /// A worker's id: a hash of its token's name and its own.
    WorkerId,
    "a worker id of 16 hexadecimal digits",
    "^[0-9a-f]{16}$",
    |text| is_hex(text, 16)
);

text_id!(
    /// The name that a worker gives itself. It is free text from an untrusted machine.
    WorkerName,
    "a worker name of 1 to 64 printable characters",
    "^.{1,64}$",
    |text: &str| (1..=64).contains(&text.chars().count()) && text.chars().all(is_printable)
);

text_id!(
    /// Free text that a submitter stores with a job, to recognise it by.
    Label,
    "a label of 1 to 128 printable characters",
    "^.{1,128}$",
    |text: &str| (1..=128).contains(&text.chars().count()) && text.chars().all(is_printable)
);

pub(crate) const FAMILY_DIGITS: usize = 24;

fn is_word(text: &str, max: usize) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    (1..=max).contains(&text.len()) && text.bytes().all(allowed)
}

pub(crate) fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}

fn split_job_id(text: &str) -> Option<(&str, u32)> {
    let (family, digits) = text.split_once('-')?;
    let canonical = digits.starts_with(|c| matches!(c, '1'..='9'));
    let generation = digits.parse().ok()?;
    (canonical && is_hex(family, FAMILY_DIGITS)).then_some((family, generation))
}

/// Hashes `parts` to `digits` hexadecimal digits. Each part's length is hashed too, so that
/// ("a", "bc") differs from ("ab", "c").
fn digest(context: &str, parts: &[&[u8]], digits: usize) -> String {
    let mut hasher = blake3::Hasher::new_derive_key(context);
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().to_hex()[..digits].to_owned()
}

impl JobId {
    /// The first generation of the job that proves `content` for `submitter`.
    pub fn first(submitter: &Account, circuit: &CircuitId, content: &[u8; 32]) -> Self {
        let parts = [submitter.0.as_bytes(), circuit.0.as_bytes(), content];
        let family = digest("tenfold job id v1", &parts, FAMILY_DIGITS);
        Self(format!("{family}-1"))
    }

    /// The id of the job's next generation.
    pub fn next(&self) -> Self {
        let generation = self.generation().saturating_add(1);
        Self(format!("{}-{generation}", self.family()))
    }

    /// The hash, which all generations of the job share.
    pub fn family(&self) -> &str {
        &self.0[..FAMILY_DIGITS]
    }

    /// The generation, which counts from 1.
    pub fn generation(&self) -> u32 {
        split_job_id(&self.0).expect("checked when made").1
    }
}

impl CircuitId {
    /// The circuit called `name`, under the verifying key with this digest.
    pub fn new(name: &str, key_digest: &[u8]) -> Result<Self, InvalidId> {
        format!("{name}-{}", hex::encode(key_digest)).try_into()
    }
}

impl WorkerId {
    /// The id of the worker called `name` that holds the token of `account`.
    pub fn derive(account: &Account, name: &WorkerName) -> Self {
        let parts = [account.0.as_bytes(), name.0.as_bytes()];
        Self(digest("tenfold worker id v1", &parts, 16))
    }
}

/// One partition of one job. It is also the whole of a queue message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PartitionId {
    /// The job.
    pub job: JobId,
    /// The partition's index in the job's proof, from 0.
    pub index: usize,
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.job, self.index)
    }
}

/// How urgent a job is.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    /// Runs after all other work.
    Low,
    /// The default.
    #[default]
    Normal,
    /// Overtakes normal work.
    High,
    /// Overtakes everything else.
    Critical,
}

impl Priority {
    /// Every priority, the most urgent first.
    pub const ALL: [Self; 4] = [Self::Critical, Self::High, Self::Normal, Self::Low];

    fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Normal => "normal",
            Self::High => "high",
            Self::Critical => "critical",
        }
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Priority {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let found = Self::ALL.into_iter().find(|known| known.name() == text);
        found.ok_or(InvalidId {
            expected: "low, normal, high or critical",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(submitter: &str, circuit: &str, content: u8) -> JobId {
        let (submitter, circuit) = (submitter.parse().unwrap(), circuit.parse().unwrap());
        JobId::first(&submitter, &circuit, &[content; 32])
    }

    #[test]
    fn a_job_id_depends_on_submitter_circuit_and_content() {
        let id = job("a", "bc", 0);
        assert_eq!(id, job("a", "bc", 0));
        for other in [job("b", "bc", 0), job("ab", "c", 0), job("a", "bc", 1)] {
            assert_ne!(id.family(), other.family());
        }
        assert_eq!(id.next().generation(), 2);
        assert_eq!(id.next().family(), id.family());
    }

    #[test]
    fn ids_that_could_escape_a_path_or_a_log_line_are_refused() {
        let family = job("a", "b", 0).family().to_owned();
        for suffix in ["", "-", "-0", "-01", "-+1", "-1/..", "-99999999999"] {
            assert!(format!("{family}{suffix}").parse::<JobId>().is_err());
        }
        assert!("a/b".parse::<Account>().is_err());
        assert!("a.b".parse::<CircuitId>().is_err());
        assert!("a\nb".parse::<WorkerName>().is_err());
        assert!(serde_json::from_str::<WorkerId>("\"../x\"").is_err());
    }
}
