//! SnarkPack's SRS, which is read when a non-interactive sector first needs it.

use std::sync::OnceLock;

use anyhow::Context;
use tenfold_circuit::{KeyDir, SRS_FILE_NAME, Srs};

/// The SRS of a key folder.
pub struct AggregationKey {
    pub srs: Srs,
    /// Whether it is not the published one, so that the chain would reject its aggregates.
    pub is_test_key: bool,
}

impl AggregationKey {
    pub fn load(keys: &KeyDir) -> anyhow::Result<Self> {
        let needed = "a non-interactive sector's aggregate needs SnarkPack's SRS";
        let (path, is_test_key) = keys.published(SRS_FILE_NAME).context(needed)?;
        if is_test_key {
            tracing::warn!("using a test SRS: the chain would reject these aggregates");
        }
        Ok(Self {
            srs: Srs::read(&path).context(needed)?,
            is_test_key,
        })
    }
}

/// Only success is kept, so a file that is fetched later needs no restart.
pub(super) struct LazyAggregationKey {
    keys: KeyDir,
    loaded: OnceLock<AggregationKey>,
}

impl LazyAggregationKey {
    pub fn new(keys: KeyDir) -> Self {
        Self {
            keys,
            loaded: OnceLock::new(),
        }
    }

    pub fn get(&self) -> anyhow::Result<&AggregationKey> {
        if let Some(key) = self.loaded.get() {
            return Ok(key);
        }
        let key = AggregationKey::load(&self.keys)?;
        Ok(self.loaded.get_or_init(|| key))
    }
}
