//! Released names that have been replaced. In each, a sector size stands for its PoRep circuit.

use std::path::{Path, PathBuf};

use tenfold_pce::{Pce, RecordError};

use crate::{CircuitSpec, KeyDir, KeyError, SectorSize, Verifier};

impl SectorSize {
    /// The stock name of the PoRep proving key's file.
    #[deprecated(note = "use `CircuitSpec::porep(size).params_file_name()`")]
    pub fn params_file_name(self) -> String {
        CircuitSpec::porep(self).params_file_name()
    }

    /// The stock name of the PoRep verifying key's file.
    #[deprecated(note = "use `CircuitSpec::porep(size).vk_file_name()`")]
    pub fn vk_file_name(self) -> String {
        CircuitSpec::porep(self).vk_file_name()
    }

    /// The number of challenges in a PoRep partition.
    #[deprecated(note = "use `CircuitSpec::porep(size).blocks()`")]
    pub fn challenges(self) -> usize {
        CircuitSpec::porep(self).blocks()
    }
}

impl KeyDir {
    /// Loads the PoRep verifying key of a size.
    #[deprecated(note = "use `load_verifier(CircuitSpec::porep(size))`")]
    pub fn verifier(&self, size: SectorSize) -> Result<Verifier, KeyError> {
        self.load_verifier(CircuitSpec::porep(size))
    }

    /// The path of the PoRep proving key of a size, once it has been checked.
    #[deprecated(note = "use `checked_params(CircuitSpec::porep(size))`")]
    pub fn params(&self, size: SectorSize) -> Result<PathBuf, KeyError> {
        self.checked_params(CircuitSpec::porep(size))
    }

    /// Where the `.params` and `.vk` of a new PoRep test key go.
    #[deprecated(note = "use `paths_for_test_key(CircuitSpec::porep(size))`")]
    pub fn test_key_paths(&self, size: SectorSize) -> Result<(PathBuf, PathBuf), KeyError> {
        self.paths_for_test_key(CircuitSpec::porep(size))
    }
}

impl Verifier {
    /// The size of the sectors whose proofs it verifies.
    #[deprecated(note = "use `circuit()`")]
    pub fn sector_size(&self) -> SectorSize {
        self.circuit().sector_size()
    }
}

/// Records the PoRep PCE of a size.
#[deprecated(note = "use `CircuitSpec::porep(size).record_pce()`")]
pub fn record_pce(size: SectorSize) -> Result<Pce, RecordError> {
    CircuitSpec::porep(size).record_pce()
}

/// Where the PoRep PCE of a size is cached.
#[deprecated(note = "use `CircuitSpec::porep(size).pce_path(cache_dir)`")]
pub fn pce_path(size: SectorSize, cache_dir: &Path) -> PathBuf {
    CircuitSpec::porep(size).pce_path(cache_dir)
}

/// Loads or records the PoRep PCE of a size.
#[deprecated(note = "use `CircuitSpec::porep(size).load_pce(cache_dir)`")]
pub fn load_pce(size: SectorSize, cache_dir: &Path) -> Result<Pce, RecordError> {
    CircuitSpec::porep(size).load_pce(cache_dir)
}
