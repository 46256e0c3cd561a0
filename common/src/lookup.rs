//! What people look a job up by: its miner, and the start of its id.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::{FAMILY_DIGITS, InvalidId, JobId, is_hex};

/// A storage provider's address on the chain, such as `f01000`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, pattern = "^([ft]0)?[0-9]{1,19}$")]
pub struct MinerId(pub u64);

impl FromStr for MinerId {
    type Err = InvalidId;

    /// Takes `1000`, `f01000` or `t01000`.
    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let text = text.trim().to_ascii_lowercase();
        let number = text.strip_prefix("f0").or(text.strip_prefix("t0"));
        (number.unwrap_or(&text).parse().map(Self)).map_err(|_| InvalidId {
            expected: "a miner, such as f01000",
        })
    }
}

impl fmt::Display for MinerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "f0{}", self.0)
    }
}

/// A job's id, or at least eight digits from its start, as the dashboard shows it. The generation
/// may be left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ShortJobId {
    digits: String,
    generation: Option<u32>,
}

impl ShortJobId {
    /// The digits before the dash.
    pub fn digits(&self) -> &str {
        &self.digits
    }

    /// The id, if all of it is given.
    pub fn whole(&self) -> Option<JobId> {
        self.to_string().parse().ok()
    }

    /// Whether `id` starts with these digits, and has this generation if one is given.
    pub fn matches(&self, id: &JobId) -> bool {
        id.family().starts_with(&self.digits)
            && self.generation.is_none_or(|it| it == id.generation())
    }
}

impl FromStr for ShortJobId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let (digits, generation) = match text.split_once('-') {
            Some((digits, generation)) => (digits, generation.parse().ok().filter(|&it| it > 0)),
            None => (text, None),
        };
        let id = Self {
            digits: digits.to_owned(),
            generation,
        };
        let has_digits = is_hex(digits, digits.len().clamp(8, FAMILY_DIGITS));
        (has_digits && id.to_string() == text).then_some(id).ok_or(InvalidId {
            expected: "a job id, such as 5f0c1d9e3b7a42c8a1e6d074-1, or its first 8 or more digits",
        })
    }
}

impl fmt::Display for ShortJobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.digits)?;
        (self.generation).map_or(Ok(()), |generation| write!(f, "-{generation}"))
    }
}

crate::text::stored_as_text!(MinerId, ShortJobId);
crate::text::text_schema!(
    ShortJobId,
    "^[0-9a-f]{8,24}(-[1-9][0-9]{0,8})?$",
    "A job's id, or its start"
);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_miner_is_read_as_any_node_writes_it() {
        for text in ["1001", "f01001", "t01001", " F01001 "] {
            assert_eq!(text.parse::<MinerId>().unwrap().to_string(), "f01001");
        }
        for text in ["", "f0", "f1001", "f0-1", "f01,001"] {
            assert!(text.parse::<MinerId>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_short_id_matches_the_jobs_that_it_was_cut_from(
            family in "[0-9a-f]{24}",
            length in 0..=24_usize,
            generation in 1..100_u32,
        ) {
            let id: JobId = format!("{family}-{generation}").parse().unwrap();
            let Ok(bare) = family[..length].parse::<ShortJobId>() else {
                prop_assert!(length < 8);
                return Ok(());
            };
            let exact: ShortJobId = format!("{bare}-{generation}").parse().unwrap();
            prop_assert!(bare.matches(&id) && bare.matches(&id.next()) && bare.whole().is_none());
            prop_assert!(exact.matches(&id) && !exact.matches(&id.next()));
            prop_assert_eq!(exact.whole(), (length == 24).then_some(id));
            for end in ["-", "-0", "-01", "-+1", "/..", "g"] {
                let text = format!("{bare}{end}");
                prop_assert!(text.parse::<ShortJobId>().is_err());
            }
        }
    }
}
