//! Choosing the file that a circuit is proved with: its derived key if there is one, and otherwise
//! the stock key.

use std::path::PathBuf;

use super::{KeyDir, KeyError};
use crate::spec::CircuitSpec;

/// A proving key's file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProvingFile {
    /// Where it is.
    pub path: PathBuf,
    /// Whether it is a derived key, rather than a stock `.params`.
    pub is_derived: bool,
}

impl KeyDir {
    /// The file to prove a circuit with. It need not exist yet.
    pub fn proving_file(&self, circuit: CircuitSpec) -> Result<ProvingFile, KeyError> {
        let derived = circuit.derived_file_name();
        let is_derived = self.uses_derived_keys() && self.has(&derived)?;
        let name = match is_derived {
            true => derived,
            false => circuit.params_file_name(),
        };
        let path = self.path().join(name);
        Ok(ProvingFile { path, is_derived })
    }

    /// The file to prove a circuit with, once it is known to belong to the verifying key. A stock key
    /// is checked as by [`KeyDir::checked_params`].
    pub fn checked_proving_file(&self, circuit: CircuitSpec) -> Result<ProvingFile, KeyError> {
        let file = self.proving_file(circuit)?;
        match file.is_derived {
            true => _ = self.check_start(&file.path, circuit)?,
            false => _ = self.checked_params(circuit)?,
        }
        Ok(file)
    }
}
