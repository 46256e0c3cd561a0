//! Joins Filecoin's circuits to the prover, the coordinator and the worker.
//!
//! The coordinator and the worker know nothing of Filecoin: each calls a trait. This crate implements
//! both, for every kind of proof that `tenfold-circuit` has.
//!
//! - [`Verifiers`] is the coordinator's `Circuits`. It checks inputs and verifies proofs.
//! - [`ProvingEngine`] is the worker's `Engine`. It makes witnesses and proofs on a [`Machine`], which
//!   is some [`Hardware`] that has been found large enough for the keys.
//!
//! Nothing here prints. Slow steps report to a [`Progress`].
//!
//! ```
//! use tenfold_circuit::{CircuitSpec, KeyDir, PROOF_BYTES, SectorSize, sample};
//! use tenfold_coordinator::{Circuits, VerifyError};
//! use tenfold_engine::Verifiers;
//!
//! let circuit = CircuitSpec::porep(SectorSize::KiB2);
//! # use group::prime::PrimeCurveAffine;
//! # let (g1, g2) = (blstrs::G1Affine::generator(), blstrs::G2Affine::generator());
//! # let key = bellperson::groth16::VerifyingKey::<blstrs::Bls12> {
//! #     alpha_g1: g1, beta_g1: g1, delta_g1: g1, beta_g2: g2, gamma_g2: g2, delta_g2: g2,
//! #     ic: vec![g1; circuit.inputs()],
//! # };
//! # let scratch = tempfile::tempdir()?;
//! # let folder = scratch.path().to_owned();
//! # key.write(std::fs::File::create(folder.join(circuit.vk_file_name()))?)?;
//! // A coordinator needs only the verifying key. `folder` holds a test key.
//! let keys = KeyDir::new(folder, true);
//! let verifiers = Verifiers::load(&keys, &[circuit])?;
//!
//! // It checks what a submitter sends, and splits it into one input for each partition.
//! let body = sample(SectorSize::KiB2, 1).to_json();
//! let job = verifiers.read(&body, &Default::default())?;
//! assert!(job.circuit.as_str().starts_with("porep-2KiB-"));
//! assert_eq!(job.inputs.len(), 1);
//!
//! // It can tell whether the object store has damaged one.
//! assert!(!verifiers.is_damaged(&job.circuit, &job.inputs[0]));
//! assert!(verifiers.is_damaged(&job.circuit, &job.inputs[0][..100]));
//!
//! // It verifies what a worker returns, and refuses a false proof.
//! let verdict = verifiers.verify(&job.circuit, &job.statement, 0, &[0; PROOF_BYTES]);
//! assert!(matches!(verdict, Err(VerifyError::Invalid(_))));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod hardware;
mod loading;
mod machine;
mod progress;
mod proving;
mod verifiers;

// These serve the `tenfold` command, and may change in any release.
#[doc(hidden)]
pub mod aggregation;
#[doc(hidden)]
pub mod derive;
#[doc(hidden)]
pub mod downloads;
#[doc(hidden)]
pub mod fetch;
#[doc(hidden)]
pub mod keys;
#[doc(hidden)]
pub mod local;

pub use error::{Error, Result};
pub use hardware::{Hardware, find_devices};
pub use machine::{Machine, PlannedDevice};
pub use progress::{NoProgress, Progress, Step};
pub use proving::ProvingEngine;
pub use verifiers::{Verifiers, circuit_id, proof_kind};
