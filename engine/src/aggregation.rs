//! The key with which SnarkPack aggregates proofs: its structured reference string (SRS).

use std::sync::OnceLock;

use tenfold_circuit::{KeyDir, SRS_FILE_NAME, Srs};

use crate::error::{Error, Result};

/// The SRS in a key folder.
pub struct AggregationKey {
    /// The part of it that one sector needs.
    pub srs: Srs,
    /// Whether it is not the published one, so that the chain would reject its aggregates.
    pub is_test_key: bool,
}

impl AggregationKey {
    /// Checks and reads the SRS, and logs a warning if it is a test file.
    pub fn load(keys: &KeyDir) -> Result<Self> {
        let (path, is_test_key) = keys.published(SRS_FILE_NAME).map_err(Error::NoSrs)?;
        if is_test_key {
            tracing::warn!("using a test SRS: the chain would reject these aggregates");
        }
        Ok(Self {
            srs: Srs::read(&path).map_err(Error::BadSrs)?,
            is_test_key,
        })
    }
}

/// An SRS that is loaded when a sector first needs it. A failure is not remembered, so the file can
/// be fetched later without a restart.
pub(crate) struct LazyAggregationKey {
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

    pub fn get(&self) -> Result<&AggregationKey> {
        if let Some(key) = self.loaded.get() {
            return Ok(key);
        }
        let key = AggregationKey::load(&self.keys)?;
        Ok(self.loaded.get_or_init(|| key))
    }
}
