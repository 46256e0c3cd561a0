//! All that is Filecoin: C1 files and their checks, public inputs, witnesses, keys and samples.
//!
//! A [`C1`] is a seal's commit phase 1 output that has passed every check. It consists of a
//! [`Statement`], which is all that a verifier needs, and a [`Partition`] for each circuit proof.

#![forbid(unsafe_code)]

mod aggregate;
mod c1;
mod hash;
mod keys;
mod partition;
mod proof_type;
mod sample;
mod srs;
mod statement;
pub mod stock;
mod trace;
mod verifier;

pub use c1::{C1, C1Error, Claims, Compact, Fault, Miner};
pub use keys::{KeyDir, KeyError, Published};
pub use partition::{DecodeError, Partition};
pub use proof_type::{ParseError, ProofType, SectorSize};
pub use sample::{SAMPLE_MINER, sample};
pub use srs::{SRS_FILE_NAME, Srs, SrsError, write_test_srs};
pub use statement::Statement;
pub use stock::{load_pce, pce_path};
pub use verifier::{InvalidProof, PROOF_BYTES, Verifier};
