//! How a job ended.

use std::fmt;

use serde::{Deserialize, Serialize};
use tenfold_common::api::JobState;
use tenfold_common::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct End {
    pub state: JobState,
    pub at: Timestamp,
    pub reason: Option<Reason>,
    /// When to delete the job's objects. None once that is done.
    #[serde(rename = "sweep_at")]
    pub delete_objects_at: Option<Timestamp>,
    /// When to delete the job's record.
    pub forget_at: Timestamp,
}

/// Why a job failed or was cancelled. It is stored as one string.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Reason {
    /// A bridge cancelled the job because its caller had left. Whoever still wants the proof should
    /// submit it again. The stored name is part of the record's format, whatever is shown to users.
    #[serde(rename = "nobody was waiting for it")]
    Abandoned,
    /// What went wrong, for a person to read.
    #[serde(untagged)]
    Failure(String),
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Abandoned => "nobody was waiting for it",
            Self::Failure(text) => text,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasons_are_stored_as_plain_strings() {
        for (reason, stored) in [
            (Reason::Abandoned, r#""nobody was waiting for it""#),
            (Reason::Failure("too late".to_owned()), r#""too late""#),
        ] {
            assert_eq!(serde_json::to_string(&reason).unwrap(), stored);
            assert_eq!(serde_json::from_str::<Reason>(stored).unwrap(), reason);
        }
    }
}
