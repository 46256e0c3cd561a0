//! PoRep behind the coordinator's and the worker's traits.

mod circuits;
mod engine;
mod srs;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::ensure;
use tenfold_circuit::{SectorSize, Verifier};
use tenfold_common::ids::CircuitId;

pub use self::engine::PorepEngine;
pub use self::srs::AggregationKey;
use self::srs::LazyAggregationKey;
use crate::options::KeyOptions;

/// The sector sizes that this process works on, by their verifying keys.
#[derive(Clone)]
pub struct Porep {
    verifiers: Arc<BTreeMap<CircuitId, Verifier>>,
    aggregation: Arc<LazyAggregationKey>,
}

impl Porep {
    /// Loads the verifying keys of `sizes`. If none are named, it takes every size that has a file
    /// in the folder under the name that `needed` gives.
    pub fn load(
        keys: &KeyOptions,
        sizes: &[SectorSize],
        needed: fn(SectorSize) -> String,
    ) -> anyhow::Result<Self> {
        let folder = keys.folder();
        let is_wanted = |size: &SectorSize| match sizes {
            [] => folder.join(needed(*size)).exists(),
            sizes => sizes.contains(size),
        };
        let mut verifiers = BTreeMap::new();
        for size in SectorSize::ALL.into_iter().filter(is_wanted) {
            let verifier = keys.verifier(size)?;
            let circuit = CircuitId::new(&format!("porep-{size}"), &verifier.digest())?;
            verifiers.insert(circuit, verifier);
        }
        ensure!(
            !verifiers.is_empty(),
            "there is no PoRep key in {}: name the right folder with --keys",
            folder.display()
        );
        Ok(Self {
            verifiers: Arc::new(verifiers),
            aggregation: Arc::new(LazyAggregationKey::new(keys.key_dir())),
        })
    }
}
