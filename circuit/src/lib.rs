//! Everything that is specific to Filecoin: reading and checking proof inputs, deriving public
//! inputs, generating witnesses, finding keys and verifying proofs.
//!
//! A circuit is a [`Kind`] of proof and a [`SectorSize`]. Together they are a [`CircuitSpec`], which
//! names a key, a [`Verifier`] and a PCE (the circuit's precompiled constraints).
//!
//! The input of a proof of replication (PoRep) is a [`C1`], the output of a seal's commit phase 1.
//! It holds a [`Statement`], which is all that a verifier needs, and one [`Partition`] for each
//! Groth16 proof that must be made. "Stock" means the upstream Filecoin crates, which define the
//! circuits and judge our results in tests.
//!
//! ```
//! use tenfold_circuit::{C1, CircuitSpec, Claims, SectorSize, sample};
//!
//! // A node would send these bytes. Reading them checks every hash and index.
//! let bytes = sample(SectorSize::KiB2, 1).to_json();
//! let c1 = C1::read(&bytes, &Claims::default())?;
//!
//! let circuit = c1.statement().circuit();
//! assert_eq!(circuit, CircuitSpec::porep(SectorSize::KiB2));
//! assert!(circuit.params_file_name().starts_with("v28-stacked-proof-of-replication"));
//!
//! // A prover needs the witness. Its public part, after the constant one, is what a verifier
//! // derives from the statement alone.
//! let witness = c1.partition(0).witness();
//! assert!(witness.inputs().skip(1).eq(c1.statement().public_inputs(0)));
//! # Ok::<(), tenfold_circuit::C1Error>(())
//! ```

#![forbid(unsafe_code)]

// Only `spec`, `any`, `unchecked` and `claimed_type` choose between the kinds. Each kind has one
// folder, and shares the rest.
mod any;
mod claimed_type;
mod compat;
mod gadgets;
mod hash;
mod intake;
mod keys;
mod object;
mod parse_error;
mod porep;
mod post;
mod sample;
mod scalar_bytes;
mod sector_size;
mod snap;
mod spec;
pub mod stock;
mod tree;
mod unchecked;
mod verifier;

#[doc(hidden)]
pub use any::{AnyInput, AnyPartition, AnyStatement};
#[doc(hidden)]
pub use claimed_type::ClaimedType;
#[allow(deprecated)]
pub use compat::{load_pce, pce_path};
pub use intake::{C1Error, Fault};
#[doc(hidden)]
pub use intake::{Form, Request, abridged};
pub use keys::{
    KeyDir, KeyError, Pin, ProvingFile, Published, SRS_FILE_NAME, Srs, SrsError, write_test_srs,
};
pub use object::DecodeError;
pub use parse_error::ParseError;
pub use porep::{
    C1, Claims, Compact, Miner, Partition, ProofType, SAMPLE_MINER, Statement, sample,
};
#[doc(hidden)]
pub use sample::SampleData;
pub use sector_size::SectorSize;
pub use spec::{CircuitSpec, Kind};
#[doc(hidden)]
pub use unchecked::UncheckedInput;
pub use verifier::{InvalidProof, PROOF_BYTES, Verifier};
