//! Choosing the file that a circuit is proved with: its derived key if there is one, and otherwise
//! the stock key.

use std::path::PathBuf;

use super::published::{Published, hash};
use super::{KeyDir, KeyError, Pin};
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
    /// The same folder, in which these circuits are proved only with derived keys of these digests.
    /// Of two pins for one circuit, the later holds.
    pub fn with_pins(mut self, pins: Vec<Pin>) -> KeyDir {
        self.pins = pins;
        self
    }

    /// The digests that derived keys must have, the latest first. There are none if a prover takes
    /// no derived key.
    pub fn pins(&self) -> impl Iterator<Item = &Pin> {
        self.pins.iter().rev().filter(|_| self.uses_derived_keys())
    }

    /// The digest that a circuit's derived key must have.
    pub fn pin(&self, circuit: CircuitSpec) -> Option<&Pin> {
        self.pins().find(|pin| pin.circuit() == circuit)
    }

    /// The file to prove a circuit with. It need not exist yet.
    pub fn proving_file(&self, circuit: CircuitSpec) -> Result<ProvingFile, KeyError> {
        let derived = circuit.derived_file_name();
        let is_derived =
            self.pin(circuit).is_some() || self.uses_derived_keys() && self.has(&derived)?;
        let name = match is_derived {
            true => derived,
            false => circuit.params_file_name(),
        };
        let path = self.path().join(name);
        Ok(ProvingFile { path, is_derived })
    }

    /// The file to prove a circuit with, once it is known to belong to the verifying key. A stock key
    /// is checked as by [`KeyDir::checked_params`], and a derived key likewise against its pin.
    pub fn checked_proving_file(&self, circuit: CircuitSpec) -> Result<ProvingFile, KeyError> {
        let file = self.proving_file(circuit)?;
        match file.is_derived {
            true => _ = self.check_start(&file.path, circuit)?,
            false => _ = self.checked_params(circuit)?,
        }
        if let Some(pin) = self.pin(circuit) {
            pin.published().check(&file.path)?;
        }
        if file.is_derived {
            self.warn_if_left_unpinned(circuit);
        }
        Ok(file)
    }

    /// Reads all of a circuit's derived key, and returns its digest. The key must belong to the
    /// verifying key. It must have the digest of its pin, or else that with which it was derived or
    /// fetched, if that is known.
    #[doc(hidden)]
    pub fn audit_derived(&self, circuit: CircuitSpec) -> Result<Pin, KeyError> {
        let path = self.path().join(circuit.derived_file_name());
        self.check_start(&path, circuit)?;
        self.warn_if_left_unpinned(circuit);
        let recorded = || Some(Pin::new(circuit, Published::recorded_digest(&path)?));
        match self.pin(circuit).cloned().or_else(recorded) {
            Some(pin) => pin.published().check_afresh(&path).map(|()| pin),
            None => Ok(Pin::new(circuit, hash(&path)?.0)),
        }
    }

    /// Someone who pins only other keys may have mistyped the circuit, and believe this one pinned.
    fn warn_if_left_unpinned(&self, circuit: CircuitSpec) {
        if self.pins().next().is_some() && self.pin(circuit).is_none() {
            tracing::warn!(
                "the derived {circuit} key is not pinned: every pin names another circuit"
            );
        }
    }
}
