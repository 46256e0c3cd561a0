//! PoRep behind the coordinator's and the worker's traits.

mod circuits;
mod engine;
mod srs;

use std::collections::BTreeMap;
use std::sync::Arc;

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
    /// Loads the verifying keys of `sizes`.
    pub fn load(keys: &KeyOptions, sizes: &[SectorSize]) -> anyhow::Result<Self> {
        let mut verifiers = BTreeMap::new();
        for &size in sizes {
            let verifier = keys.verifier(size)?;
            let circuit = CircuitId::new(&format!("porep-{size}"), &verifier.digest())?;
            verifiers.insert(circuit, verifier);
        }
        Ok(Self {
            verifiers: Arc::new(verifiers),
            aggregation: Arc::new(LazyAggregationKey::new(keys.key_dir())),
        })
    }
}
