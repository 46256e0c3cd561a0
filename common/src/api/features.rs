//! Features that an admin turns on once no older coordinator shares the state.
//!
//! A coordinator of release 0.1.0 drops the fields that it does not know whenever it rewrites a
//! record, and refuses query keys that it does not know. So whatever adds such a field or key is a
//! [`Feature`]. It is on in new state, and off in existing state until an admin turns it on.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Something that an older coordinator on the same state could damage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feature {
    /// A job stores the `label` that it was submitted with.
    Labels,
    /// Jobs store their miner, sector and `wanted_by`. Submitters take turns, usage is counted, and
    /// tokens can be kept in the state.
    Accounts,
}

impl Feature {
    /// Every feature that this release knows.
    pub const ALL: &[Self] = &[Self::Labels, Self::Accounts];

    /// The feature's name in the API and in the state.
    pub fn name(self) -> &'static str {
        match self {
            Self::Labels => "labels",
            Self::Accounts => "accounts",
        }
    }

    /// What the feature does, in one line.
    pub fn description(self) -> &'static str {
        match self {
            Self::Labels => "A job stores the label that it was submitted with",
            Self::Accounts => {
                "Fair shares, usage, wanted_by, finding a sector, and tokens over the API"
            }
        }
    }

    /// The feature called `name`, if this release knows it.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|known| known.name() == name)
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A feature that a coordinator knows.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FeatureView {
    /// Its name. This is text, since a newer coordinator knows features that its client does not.
    pub name: String,
    /// Whether it is on.
    pub enabled: bool,
    /// What it does.
    pub description: String,
}

/// The features that a coordinator knows.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FeatureList {
    /// One entry for each feature, on or off.
    pub features: Vec<FeatureView>,
}

impl FeatureList {
    /// Lists every feature that this release knows.
    #[doc(hidden)]
    pub fn new(is_enabled: impl Fn(Feature) -> bool) -> Self {
        let view = |&feature: &Feature| FeatureView {
            name: feature.name().to_owned(),
            enabled: is_enabled(feature),
            description: feature.description().to_owned(),
        };
        Self {
            features: Feature::ALL.iter().map(view).collect(),
        }
    }

    /// Whether the coordinator knows `feature`, and has it on.
    pub fn is_enabled(&self, feature: Feature) -> bool {
        let mut features = self.features.iter();
        features.any(|view| view.enabled && view.name == feature.name())
    }
}
