//! The stock (upstream Filecoin) circuit and verifier, which are the references for ours.

#[allow(deprecated)]
pub use crate::compat::{load_pce, pce_path, record_pce};
pub use crate::porep::stock::{StockCircuit, StockRefusal, reference_witness, verify_seal};
