//! The kinds of proof, and which of them goes first.

use std::fmt;
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::CircuitId;

/// What a job proves.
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
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ProofKind {
    /// That a sector was sealed.
    #[default]
    #[serde(rename = "porep")]
    PoRep,
    /// SnapDeals: that a sealed sector was filled with data.
    Snap,
    /// That a deadline's sectors are still stored. It is due within half an hour.
    WindowPost,
    /// That the sector which won a block is still stored. It is due within seconds.
    WinningPost,
}

impl ProofKind {
    /// Every kind that this release knows.
    pub const ALL: &[Self] = &[Self::PoRep, Self::Snap, Self::WindowPost, Self::WinningPost];

    /// The kind's name in the API, and at the start of its circuits' ids.
    pub fn name(self) -> &'static str {
        match self {
            Self::PoRep => "porep",
            Self::Snap => "snap",
            Self::WindowPost => "window-post",
            Self::WinningPost => "winning-post",
        }
    }

    /// Whether it is a proof of spacetime, which the chain takes only for a short time.
    pub fn is_post(self) -> bool {
        self.lane() != Lane::Sealing
    }

    #[doc(hidden)]
    pub fn lane(self) -> Lane {
        match self {
            Self::PoRep | Self::Snap => Lane::Sealing,
            Self::WindowPost => Lane::WindowPost,
            Self::WinningPost => Lane::WinningPost,
        }
    }
}

impl fmt::Display for ProofKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for ProofKind {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(text.into_deserializer())
    }
}

impl CircuitId {
    /// The kind whose name the id starts with. Any other id is a PoRep's, as in release 0.1.0.
    pub fn kind(&self) -> ProofKind {
        let is_named = |kind: &ProofKind| {
            let rest = self.as_str().strip_prefix(kind.name());
            rest.is_some_and(|rest| rest.starts_with('-'))
        };
        let mut kinds = ProofKind::ALL.iter().copied();
        kinds.find(is_named).unwrap_or_default()
    }

    #[doc(hidden)]
    pub fn lane(&self) -> Lane {
        self.kind().lane()
    }
}

/// The kinds that wait in one line, at intake and in a worker. A later lane goes before an earlier
/// one, whatever their jobs' priorities.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Lane {
    /// PoRep and SnapDeals.
    #[default]
    Sealing,
    WindowPost,
    WinningPost,
}

impl Lane {
    /// Every lane, so that `ALL[lane as usize] == lane`.
    pub const ALL: [Self; 3] = [Self::Sealing, Self::WindowPost, Self::WinningPost];
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_has_one_name_in_json_in_text_and_in_a_circuits_id() {
        for &kind in ProofKind::ALL {
            assert_eq!(serde_json::json!(kind), kind.to_string());
            assert_eq!(kind.name().parse(), Ok(kind));
            let circuit = CircuitId::new(&format!("{kind}-32GiB"), &[7; 4]);
            assert_eq!(circuit.unwrap().kind(), kind);
        }
    }

    #[test]
    fn any_other_circuit_is_a_porep() {
        for id in ["toy-07", "snappy-07", "window-07", "my-winning-post-07"] {
            assert_eq!(id.parse::<CircuitId>().unwrap().kind(), ProofKind::PoRep);
        }
    }
}
