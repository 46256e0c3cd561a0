//! What the autoscaler knows of one machine, and what machines are called.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tenfold_common::ids::{Account, WorkerId, WorkerName};
use tenfold_common::time::Timestamp;

/// Every machine that may exist, by the name that its worker takes.
pub(crate) type Machines = BTreeMap<WorkerName, Machine>;

/// A machine's record. Its fields' names are a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Machine {
    /// The first worker that appeared under its name. No other token's worker can stand in for it then.
    pub worker: Option<WorkerId>,
    /// Whether its `--up` is known to have succeeded, and so cannot still be running.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_up: bool,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    /// It counts towards the wanted workers.
    Kept {
        /// Since when it has not been able to work. That includes its start.
        unready_since: Option<Timestamp>,
        /// Since when its worker, having appeared, has been gone or failing.
        lost_since: Option<Timestamp>,
    },
    /// It is being drained, and then given back. It still counts towards the maximum.
    Leaving {
        reason: Reason,
        /// How often giving it back has failed.
        failures: u32,
        retry_at: Timestamp,
    },
}

/// Why a machine is given back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reason {
    Unwanted,
    Drained,
    UpFailed,
    NeverReady,
    Lost,
}

impl Phase {
    pub const WORKING: Self = Self::Kept {
        unready_since: None,
        lost_since: None,
    };

    pub fn leaving(reason: Reason) -> Self {
        Self::Leaving {
            reason,
            failures: 0,
            retry_at: Timestamp::default(),
        }
    }
}

impl Machine {
    pub fn new(now: Timestamp) -> Self {
        Self {
            worker: None,
            is_up: false,
            phase: Phase::Kept {
                unready_since: Some(now),
                lost_since: None,
            },
        }
    }

    pub fn is_kept(&self) -> bool {
        matches!(self.phase, Phase::Kept { .. })
    }

    /// Its state in words, for the log.
    pub fn describe(&self) -> &'static str {
        match self.phase {
            Phase::WORKING => "working",
            Phase::Kept {
                lost_since: Some(_),
                ..
            } => "its worker is gone or failing",
            Phase::Kept { .. } if self.worker.is_some() => "its worker is starting",
            Phase::Kept { .. } => "being rented",
            Phase::Leaving { reason, .. } => match reason {
                Reason::Unwanted => "leaving, since it is no longer wanted",
                Reason::Drained => "leaving, since an admin drained its worker",
                Reason::UpFailed => "leaving, since --up failed",
                Reason::NeverReady => {
                    "leaving, since no worker of its name was ready within --start-timeout"
                }
                Reason::Lost => "leaving, since its worker was gone or failing for --lost-after",
            },
        }
    }
}

/// How the names of one autoscaler's machines begin. A dash and eight random hexadecimal digits follow.
#[derive(Clone, Debug)]
pub struct Prefix(Account);

/// Text that cannot begin a machine's name.
#[derive(Debug, thiserror::Error)]
#[error("expected up to 48 letters, digits, '-' or '_', of which the first is a letter")]
pub struct InvalidPrefix;

impl Prefix {
    pub(crate) fn name(&self, random: u32) -> WorkerName {
        let name = format!("{self}-{random:08x}").parse();
        name.expect("a prefix is short and printable")
    }

    /// Whether `name` is one that [`name`](Self::name) could return.
    pub(crate) fn has_made(&self, name: &WorkerName) -> bool {
        let (_, digits) = name.as_str().rsplit_once('-').unwrap_or_default();
        u32::from_str_radix(digits, 16).is_ok_and(|random| self.name(random) == *name)
    }
}

impl FromStr for Prefix {
    type Err = InvalidPrefix;

    fn from_str(text: &str) -> Result<Self, InvalidPrefix> {
        // A name that began with a dash would be a flag to the provider's commands.
        let is_valid = text.len() <= 48 && text.starts_with(|c: char| c.is_ascii_alphabetic());
        let word = text.parse().ok().filter(|_| is_valid);
        word.map(Self).ok_or(InvalidPrefix)
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_a_plain_word_and_knows_only_its_own_names() {
        for text in ["", "-x", "a/b", "a b", "a.b", "$(id)", &"a".repeat(49)] {
            assert!(text.parse::<Prefix>().is_err(), "{text}");
        }
        let prefix: Prefix = "gpu".parse().unwrap();
        assert!(prefix.has_made(&prefix.name(7)));
        for name in [
            "gpu",
            "gpu-7",
            "gpu-eu-00000007",
            "gpu-+0000007",
            "00000007",
        ] {
            assert!(!prefix.has_made(&name.parse().unwrap()), "{name}");
        }
    }
}
