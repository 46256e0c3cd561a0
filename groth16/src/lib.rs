//! A Groth16 prover over BLS12-381, for the CPU and for NVIDIA GPUs. It knows nothing of Filecoin.
//!
//! A [`Prover`] joins a proving key with a recorded circuit (a `tenfold_pce::Pce`), and then proves
//! any number of witnesses. It reads keys in bellperson's `.params` format, which this crate calls
//! *stock*. For the same key and blinding, its proofs are bellperson's byte for byte. A *derived* key
//! is the same key in another basis, in which a proof takes less work.
//!
//! A key that does not fit on a GPU streams from host memory, or from its file. A [`KeyCache`]
//! shares one device among several keys.
//!
//! # Example
//!
//! ```
//! use std::sync::Arc;
//!
//! use bellperson::groth16::{Proof, VerifyingKey, prepare_verifying_key, verify_proof};
//! use blstrs::Bls12;
//! use tenfold_groth16::{Backend, KeySource, Prover};
//! use tenfold_pce::toy::Toy;
//!
//! let circuit = Toy { blocks: 1, rounds: 1, secret: 42 };
//! let (pce, witness) = (Arc::new(circuit.pce()), circuit.witness());
//!
//! // A real key comes from `KeySource::File`, and a GPU from `Backend::open`.
//! let prover = Prover::new(KeySource::TestSeed(1), pce, &Backend::Cpu, &|_, _| {})?;
//! let proved = prover.prove(&witness)?;
//!
//! let key = VerifyingKey::<Bls12>::read(&prover.verifying_key()[..])?;
//! let inputs: Vec<_> = witness.inputs().skip(1).collect();
//! let proof = Proof::read(&proved.proof[..])?;
//! assert!(verify_proof(&prepare_verifying_key(&key), &proof, &inputs)?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod backend;
mod compat;
mod cpu;
mod derive;
mod error;
mod forecast;
mod gpu;
mod key;
mod key_cache;
mod memory;
mod placement;
mod proof;
mod prover;
mod scheme;
mod timings;

pub use backend::{Backend, Device};
#[allow(deprecated)]
pub use compat::{Bytes, Shelf};
#[doc(hidden)]
pub use derive::{Derivation, audit_derived_key};
pub use error::{Error, KeyFault, Result};
pub use forecast::{Forecast, GpuSpeed, disk_speed};
pub use key::{Download, KeySource, ProvingKey, write_derived_test_key, write_test_key};
pub use key_cache::KeyCache;
pub use memory::{Budget, Needs, host_memory, require_host_memory};
pub use placement::Placement;
pub use proof::{Blinding, PROOF_BYTES};
pub use prover::{Proved, Prover};
pub use tenfold_kernels::{compile, driver_version, gpu_count};
pub use timings::{Span, Stage, Timings};

/// A callback for a key's progress. It gets the bytes done so far, and the total.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// `target/tmp`, which Cargo names only to integration tests. The emulator is built there already.
#[cfg(test)]
fn test_cache() -> std::path::PathBuf {
    let binary = std::env::current_exe().unwrap();
    binary.ancestors().nth(3).unwrap().join("tmp")
}
