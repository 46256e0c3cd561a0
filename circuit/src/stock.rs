//! The stock (upstream Filecoin) circuits and verifiers, which are the references for ours.

use std::fmt::Display;

use bellperson::util_cs::witness_cs::WitnessCS;
use bellperson::{Circuit, ConstraintSystem, SynthesisError};
use blstrs::Scalar;

#[allow(deprecated)]
pub use crate::compat::{load_pce, pce_path, record_pce};
pub use crate::porep::stock::{StockCircuit, reference_witness, verify_seal};
#[doc(hidden)]
pub use crate::snap::stock::SnapCircuit;

/// A stock verifier refused a proof.
#[derive(Debug, thiserror::Error)]
#[error("the stock {verifier} refuses the proof: {reason}")]
pub struct StockRefusal {
    verifier: &'static str,
    reason: String,
}

/// Interprets the answer of the stock function that is called `verifier`.
pub(crate) fn verdict(
    verifier: &'static str,
    answer: Result<bool, impl Display>,
) -> Result<(), StockRefusal> {
    let reason = match answer {
        Ok(true) => return Ok(()),
        Ok(false) => "it is not valid".to_owned(),
        Err(error) => format!("{error:#}"),
    };
    Err(StockRefusal { verifier, reason })
}

/// Runs a circuit's gadgets as the stock prover does when it wants only a witness.
pub(crate) fn plain_witness(
    circuit: impl Circuit<Scalar>,
) -> Result<WitnessCS<Scalar>, SynthesisError> {
    let mut witness = WitnessCS::new();
    circuit.synthesize(&mut witness)?;
    Ok(witness)
}

/// Calls a function whose one type parameter is the stock shape of a sector's Poseidon trees.
macro_rules! with_tree_shape {
    ($size:expr, $function:ident($($argument:expr),*)) => {
        match $size {
            $crate::SectorSize::GiB32 => $function::<filecoin_proofs::SectorShapeSub8>($($argument),*),
            $crate::SectorSize::GiB64 => $function::<filecoin_proofs::SectorShapeTop2>($($argument),*),
            _ => $function::<filecoin_proofs::SectorShapeBase>($($argument),*),
        }
    };
}
pub(crate) use with_tree_shape;
