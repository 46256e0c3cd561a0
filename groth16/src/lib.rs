//! Groth16 over BLS12-381, one circuit at a time, on the CPU or a GPU.
//!
//! A [`Prover`] joins a key in the stock `.params` layout with a circuit's PCE. For the same key,
//! `r` and `s`, its proofs are bellperson's byte for byte. It knows nothing of Filecoin.

#![forbid(unsafe_code)]

mod backend;
mod compat;
mod cpu;
mod error;
mod gpu;
mod key;
mod key_cache;
mod memory;
mod proof;
mod prover;
mod timings;

pub use backend::{Backend, Device};
#[allow(deprecated)]
pub use compat::{Bytes, Shelf};
pub use error::{Error, KeyFault, Result};
pub use key::{KeySource, ProvingKey, write_test_key};
pub use key_cache::KeyCache;
pub use memory::{Budget, Needs, host_memory, require_host_memory};
pub use proof::{Blinding, PROOF_BYTES};
pub use prover::{Proved, Prover};
pub use tenfold_kernels::{compile, driver_version, gpu_count};
pub use timings::{Span, Stage, Timings};

/// Told how many of a key's bytes are done, and how many there are.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);
