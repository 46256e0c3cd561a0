//! A loaded key and circuit, ready to prove.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use blstrs::Scalar;
use ff::Field;
use tenfold_pce::{Pce, Witness};

use crate::Progress;
use crate::backend::{Backend, Device};
use crate::cpu::CpuProver;
use crate::error::{Error, Result};
use crate::gpu::dense::DenseProver;
use crate::gpu::{Server, resident, streamed};
use crate::key::{KeySource, ProvingKey, VerifyingKey};
use crate::memory::{Budget, Needs};
use crate::proof::{Blinding, PROOF_BYTES, Proof};
use crate::scheme::{Form, Scheme};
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
    scheme: Arc<Scheme>,
    key: VerifyingKey,
    engine: Engine,
}

enum Engine {
    Cpu(Box<CpuProver>),
    Sparse(Box<Server>),
    Dense(Box<DenseProver>),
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

    /// Loads a key into whatever memory the device has free.
    pub fn new(
        source: KeySource<'_>,
        pce: Arc<Pce>,
        backend: &Backend,
        progress: Progress<'_>,
    ) -> Result<Prover> {
        let budget = Budget::free_on(backend, None)?;
        Prover::within(&ProvingKey::new(source, pce), backend, budget, progress)
    }

    /// Loads a key, checking that it has the circuit's shape and that its points are on the curve.
    /// What does not fit in a card's budget streams from the host's memory, and what does not fit there
    /// either from the file. The proofs are the same.
    pub fn within(
        key: &ProvingKey,
        backend: &Backend,
        budget: Budget,
        progress: Progress<'_>,
    ) -> Result<Prover> {
        let (start, pce, scheme) = (Instant::now(), key.pce().clone(), key.scheme().clone());
        let reference = key.checked_reference()?;
        let needs = Needs::within(key, backend, budget)?;
        tracing::debug!(?needs, budget = budget.bytes, "the key's memory, in bytes");
        let (key, engine) = match backend {
            Backend::Cpu => {
                let (key, prover) = CpuProver::new(key, reference, progress)?;
                (key, Engine::Cpu(Box::new(prover)))
            }
            Backend::Gpu(gpu) if scheme.is_dense => {
                let (key, prover) = DenseProver::load(gpu, key, budget, progress)?;
                (key, Engine::Dense(Box::new(prover)))
            }
            Backend::Gpu(gpu) if needs.whole <= budget.bytes => {
                let wide = match needs.fastest <= budget.bytes {
                    true => &key.wide_layout().precomputed(),
                    false => key.wide_layout(),
                };
                let (key, server) =
                    resident::start(gpu, key, wide, reference.as_ref(), budget.batch, progress)?;
                (key, Engine::Sparse(Box::new(server)))
            }
            Backend::Gpu(gpu) => {
                let (key, server) =
                    streamed::start(gpu, key, reference.as_ref(), budget, progress)?;
                (key, Engine::Sparse(Box::new(server)))
            }
        };
        tracing::info!(rows = pce.rows(), loaded_in = ?start.elapsed(), "proving on the {backend}");
        Ok(Prover {
            pce,
            scheme,
            key,
            engine,
        })
    }

    /// How many threads should call [`Prover::prove`] at once to keep the device busy. On a GPU,
    /// one batch's upload and last step overlap another's kernels.
    pub fn concurrency(&self) -> usize {
        match &self.engine {
            Engine::Cpu(_) => 1,
            Engine::Sparse(server) => server.capacity.concurrency,
            Engine::Dense(_) => DenseProver::CONCURRENCY,
        }
    }

    /// How many proofs may share one pass over the key's L, A and B queries. If the key streams,
    /// they end together.
    pub fn batch(&self) -> usize {
        match &self.engine {
            Engine::Cpu(_) | Engine::Dense(_) => 1,
            Engine::Sparse(server) => server.capacity.batch,
        }
    }

    /// The verifying key, as the bytes of a `.vk` file.
    pub fn verifying_key(&self) -> Vec<u8> {
        self.key.to_bytes()
    }

    /// Proves a witness. One that does not satisfy the circuit gives a proof that does not verify.
    pub fn prove(&self, witness: &Witness) -> Result<Proved> {
        self.prove_rescaled(witness, false)
    }

    /// Proves with given secrets, for comparing provers. Secrets that are known or used twice let
    /// the proof reveal something of the witness. With a derived key, `r` must be zero.
    pub fn prove_with(&self, witness: &Witness, blinding: Blinding) -> Result<Proved> {
        self.run(witness, blinding, false, |proof| proof)
    }

    /// Proves a witness without joining a batch. If a batch is running, this goes ahead of its
    /// remaining proofs. A prover that batches has room for one such call beyond its
    /// [`concurrency`](Prover::concurrency).
    ///
    /// On a GPU, a small circuit that is mostly full-width also overtakes the kernels of other
    /// provers there, which pause until it has ended.
    pub fn prove_urgently(&self, witness: &Witness) -> Result<Proved> {
        self.prove_rescaled(witness, true)
    }

    /// Blinds A after the proof is made, and not by `r`, which needs an MSM of its own.
    fn prove_rescaled(&self, witness: &Witness, is_urgent: bool) -> Result<Proved> {
        let blinding = Blinding {
            r: Scalar::ZERO,
            ..Blinding::random()
        };
        self.run(witness, blinding, is_urgent, Proof::rescaled)
    }

    fn run(
        &self,
        witness: &Witness,
        blinding: Blinding,
        is_urgent: bool,
        finish: fn(Proof) -> Proof,
    ) -> Result<Proved> {
        witness.check_shape(&self.pce)?;
        let blinds_a = blinding.r != Scalar::ZERO;
        if blinds_a && self.scheme.form == Form::Derived {
            return Err(Error::BlindingNeedsStockKey);
        }
        let (sums, timings) = match &self.engine {
            Engine::Cpu(prover) => prover.sums(&self.pce, witness, blinds_a)?,
            Engine::Sparse(server) => server.sums(witness, is_urgent)?,
            Engine::Dense(prover) => prover.sums(witness, blinds_a, is_urgent)?,
        };
        Ok(Proved {
            proof: finish(self.scheme.assemble(&sums, &self.key, blinding)).to_bytes(),
            timings,
        })
    }
}
