//! A loaded key and circuit, ready to prove.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use tenfold_pce::{Pce, Witness};

use crate::Progress;
use crate::backend::{Backend, Device};
use crate::cpu::CpuProver;
use crate::error::Result;
use crate::gpu::GpuProver;
use crate::key::{KeySource, Layout, VerifyingKey};
use crate::proof::{Blinding, PROOF_BYTES};
use crate::timings::Timings;

/// A proof, and how long it took.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proved {
    /// The proof, as bellperson writes it.
    pub proof: [u8; PROOF_BYTES],
    /// The device's time in each stage.
    pub timings: Timings,
}

/// Proves one circuit, any number of times. All its memory is allocated when it is made.
pub struct Prover {
    pce: Arc<Pce>,
    key: VerifyingKey,
    engine: Engine,
}

enum Engine {
    Cpu(Box<CpuProver>),
    Gpu(Box<GpuProver>),
}

impl Prover {
    /// Opens a device, and loads a `.params` file into it.
    pub fn load(
        params: &Path,
        pce: Arc<Pce>,
        device: Device,
        cache_dir: &Path,
        progress: Progress<'_>,
    ) -> Result<Prover> {
        let backend = Backend::open(device, cache_dir)?;
        Prover::new(KeySource::File(params), pce, &backend, progress)
    }

    /// Loads a key, checking that it has the circuit's shape and that its points are on the curve.
    pub fn new(
        source: KeySource<'_>,
        pce: Arc<Pce>,
        backend: &Backend,
        progress: Progress<'_>,
    ) -> Result<Prover> {
        let (start, layout) = (Instant::now(), Layout::new(&pce));
        let (key, engine) = match backend {
            Backend::Cpu => {
                let (key, prover) = CpuProver::new(source, &pce, layout, progress)?;
                (key, Engine::Cpu(Box::new(prover)))
            }
            Backend::Gpu(gpu) => {
                let (key, prover) = GpuProver::new(gpu, source, &pce, &layout, progress)?;
                (key, Engine::Gpu(Box::new(prover)))
            }
        };
        tracing::info!(rows = pce.rows(), loaded_in = ?start.elapsed(), "proving on the {backend}");
        Ok(Prover { pce, key, engine })
    }

    /// How many threads should call [`Prover::prove`] at once to keep the device busy. On a GPU,
    /// one proof's upload and last step overlap another's kernels.
    pub fn concurrency(&self) -> usize {
        match self.engine {
            Engine::Cpu(_) => 1,
            Engine::Gpu(_) => GpuProver::SLOTS,
        }
    }

    /// The key's `.vk` file.
    pub fn verifying_key(&self) -> Vec<u8> {
        self.key.to_bytes()
    }

    /// Proves a witness. One that does not satisfy the circuit gives a proof that does not verify.
    pub fn prove(&self, witness: &Witness) -> Result<Proved> {
        self.prove_with(witness, Blinding::random())
    }

    /// Proves with given secrets, for comparing provers. Secrets that are known or used twice let
    /// the proof reveal something of the witness.
    pub fn prove_with(&self, witness: &Witness, blinding: Blinding) -> Result<Proved> {
        witness.check_shape(&self.pce)?;
        let (sums, timings) = match &self.engine {
            Engine::Cpu(prover) => prover.sums(&self.pce, witness)?,
            Engine::Gpu(prover) => prover.sums(witness)?,
        };
        Ok(Proved {
            proof: sums.into_proof(&self.key, blinding),
            timings,
        })
    }
}
