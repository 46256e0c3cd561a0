//! Which features are on in this state. `docs/upgrades.md` has the rules for mixing versions.

use std::collections::BTreeSet;
use std::sync::MutexGuard;

use serde::{Deserialize, Serialize};
use tenfold_common::api::{Feature, FeatureList};
use tenfold_common::time::Timestamp;

use super::Coordinator;
use crate::Error;
use crate::records::{Entries, Index, Record};

/// The id of the one [`Enabled`] record.
const ID: &str = "enabled";

/// The names of the features that are on. None is ever turned off, since records then depend on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Enabled {
    names: BTreeSet<String>,
    /// When [`Feature::Accounts`] was turned on, until the jobs from before that have been adopted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    adopting_since: Option<Timestamp>,
}

impl Record for Enabled {
    const KIND: &'static str = "features";

    fn entries(&self) -> Entries {
        Entries::default()
    }
}

impl Enabled {
    fn has(&self, feature: Feature) -> bool {
        self.names.contains(feature.name())
    }

    fn list(&self) -> FeatureList {
        FeatureList::new(|feature| self.has(feature))
    }
}

impl Coordinator {
    fn features_seen(&self) -> MutexGuard<'_, Option<Enabled>> {
        self.features_seen.lock().expect("no holder panics")
    }

    /// Reads the features that are on, and decides them if no coordinator has yet.
    ///
    /// It fails if one is on that this release does not know, whose records it could damage.
    async fn read_features(&self) -> Result<Enabled, Error> {
        let enabled = match self.records.get::<Enabled>(&ID).await? {
            Some(enabled) => enabled,
            None => self.decide_features().await?,
        };
        match enabled
            .names
            .iter()
            .find(|name| Feature::named(name).is_none())
        {
            None => Ok(self.features_seen().insert(enabled).clone()),
            Some(name) => Err(Error::Unable(format!(
                "the feature {name:?} is on, and this coordinator is too old for it: upgrade it"
            ))),
        }
    }

    /// Turns every feature on in a state that is new, and none in one that has been used. If the state
    /// has lost their record, those that this coordinator saw on are turned on again.
    ///
    /// A coordinator of release 0.1.0 stores a sample of the history as soon as it starts. Later ones
    /// store nothing before this record, so none can make a new state look used to another.
    async fn decide_features(&self) -> Result<Enabled, Error> {
        let mut is_new = true;
        for index in [Index::Samples, Index::Jobs, Index::Workers] {
            is_new &= self.records.earliest(index).await?.is_none();
        }
        let features = Feature::ALL.iter().filter(|_| is_new);
        let mut initial = self.features_seen().clone().unwrap_or_default();
        initial.names.extend(features.map(Feature::to_string));
        let insert = |slot: &mut Option<Enabled>| slot.get_or_insert(initial.clone()).clone();
        let enabled = self.records.update(&ID, None, insert).await?.value;
        for feature in Feature::ALL.iter().filter(|&&it| !enabled.has(it)) {
            tracing::info!(
                "the feature {feature} is off, since an older coordinator may share this state; \
                 once none does, run `tenfold features enable {feature}`"
            );
        }
        Ok(enabled)
    }

    /// Succeeds if this coordinator may write to the state. It looks at most once a tick.
    pub(super) async fn check_features(&self) -> Result<(), Error> {
        let now = self.now();
        let checked_at = || self.features_checked_at.lock().expect("no holder panics");
        if !checked_at().is_some_and(|at| (at..at + self.policy.tick()).contains(&now)) {
            self.read_features().await?;
            *checked_at() = Some(now);
        }
        Ok(())
    }

    /// Whether a feature was on at the last [check](Self::check_features).
    pub(super) fn was_on(&self, feature: Feature) -> bool {
        self.features_seen()
            .as_ref()
            .is_some_and(|it| it.has(feature))
    }

    /// Whether a feature is on, or was a tick ago.
    pub(super) async fn is_on(&self, feature: Feature) -> Result<bool, Error> {
        self.check_features().await?;
        Ok(self.was_on(feature))
    }

    /// Since when jobs wait to be adopted, if any may.
    pub(super) async fn adopting_since(&self) -> Result<Option<Timestamp>, Error> {
        self.check_features().await?;
        Ok(self
            .features_seen()
            .as_ref()
            .and_then(|it| it.adopting_since))
    }

    pub(super) async fn end_adoption(&self) -> Result<(), Error> {
        let end =
            |slot: &mut Option<Enabled>| slot.iter_mut().for_each(|it| it.adopting_since = None);
        self.update(&ID, None, end).await?;
        self.read_features().await.map(drop)
    }

    /// Refuses a request that needs a feature which is off.
    pub(crate) async fn require(&self, features: &[Feature]) -> Result<(), Error> {
        for &feature in features {
            if !self.was_on(feature) && !self.read_features().await?.has(feature) {
                return Err(Error::Conflict(format!(
                    "the feature {feature} is off; once every coordinator is upgraded, an admin \
                     turns it on with `tenfold features enable {feature}`"
                )));
            }
        }
        Ok(())
    }

    pub(crate) async fn features(&self) -> Result<FeatureList, Error> {
        Ok(self.read_features().await?.list())
    }

    pub(crate) async fn enable(&self, feature: Feature) -> Result<FeatureList, Error> {
        let enable = |slot: &mut Option<Enabled>| {
            let enabled = slot.get_or_insert_default();
            if enabled.names.insert(feature.to_string()) && feature == Feature::Accounts {
                enabled.adopting_since = Some(self.now());
            }
            enabled.list()
        };
        let updated = self.update(&ID, None, enable).await?;
        *self.features_seen() = updated.after;
        Ok(updated.value)
    }
}
