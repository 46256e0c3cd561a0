//! Proving on one device of this machine, with no queue and no worker.

use std::ops::Range;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Instant;

use tenfold_circuit::{AnyPartition, CircuitSpec, Verifier};
use tenfold_groth16::{Backend, KeySource, Placement, Proved, Prover, ProvingKey};
use tenfold_pce::Pce;

use crate::error::{Error, Result};
use crate::hardware::Hardware;
use crate::progress::{Progress, step};

/// An open device and a circuit's PCE: all that a prover needs except its key.
pub struct Prepared<'a> {
    /// The first of the hardware's devices.
    pub backend: Backend,
    pub(crate) pce: Arc<Pce>,
    hardware: &'a Hardware,
}

impl<'a> Prepared<'a> {
    /// Opens the first device, and loads the circuit's PCE.
    pub fn new(
        hardware: &'a Hardware,
        circuit: CircuitSpec,
        progress: &dyn Progress,
    ) -> Result<Self> {
        // On a first run both are slow, since they compile kernels and record the circuit.
        let label = format!("preparing the {circuit} circuit");
        let (backend, pce) = step(progress, &label, |_| {
            rayon::join(
                || hardware.open_one(hardware.devices[0]),
                || circuit.load_pce(&hardware.cache_dir),
            )
        });
        Ok(Prepared {
            backend: backend?,
            pce: Arc::new(pce?),
            hardware,
        })
    }

    /// Where [`load`](Self::load) would put a key.
    pub fn placement(&self, source: KeySource<'_>) -> Result<Placement> {
        let key = ProvingKey::new(source, self.pce.clone());
        let budget = self.hardware.budget(&self.backend)?;
        Ok(Placement::of(&key, &self.backend, budget)?)
    }

    /// Loads a key, within the memory that the device has free now.
    pub fn load(&self, source: KeySource<'_>, progress: &dyn Progress) -> Result<Prover> {
        let key = ProvingKey::new(source, self.pce.clone());
        let budget = self.hardware.budget(&self.backend)?;
        Ok(step(progress, "loading the key", |read| {
            Prover::within(&key, &self.backend, budget, read)
        })?)
    }
}

/// A partition's verified proof, and when each of its stages ran.
pub struct Done {
    /// The proof, and the device's own timings.
    pub proved: Proved,
    /// When the witness was made.
    pub witness: Range<Instant>,
    /// When the prover had the witness.
    pub prove: Range<Instant>,
    /// When the proof was verified.
    pub verify: Range<Instant>,
    /// The index of the thread that proved it.
    pub thread: usize,
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Range<Instant>) {
    let start = Instant::now();
    (work(), start..Instant::now())
}

/// Proves and verifies the partitions, and returns their proofs in order. It calls `after_each` when
/// a partition is finished.
///
/// The calling thread makes the next witness while other threads prove the earlier ones.
pub fn prove_all(
    prover: &Prover,
    verifier: &Verifier,
    partitions: &[AnyPartition],
    progress: &dyn Progress,
    after_each: impl Fn() + Sync,
) -> Result<Vec<Done>> {
    let (step, total) = (progress.start("proving"), partitions.len() as u64);
    step.items(0, total);
    let finished = Mutex::new(Vec::new());
    let (sender, receiver) = mpsc::sync_channel(0);
    // The first thread to fail drops the receiver, which stops the others and the witnesses.
    let receiver = Mutex::new(Some(receiver));
    let witnesses = || receiver.lock().expect("no holder panics");
    let next = || witnesses().as_ref()?.recv().ok();

    let prove_some = |thread| {
        let prove_one = |(place, (witness, witness_time)): (usize, _)| -> Result<()> {
            let partition = &partitions[place];
            let (proved, prove) = timed(|| prover.prove(&witness));
            let (proved, statement) = (proved?, partition.statement());
            let (verdict, verify) =
                timed(|| verifier.verify_partition(&statement, partition.index(), &proved.proof));
            verdict.map_err(Error::WrongProof)?;
            after_each();
            let done = Done {
                proved,
                witness: witness_time,
                prove,
                verify,
                thread,
            };
            let mut finished = finished.lock().expect("no holder panics");
            finished.push((place, done));
            step.items(finished.len() as u64, total);
            Ok(())
        };
        let outcome = std::iter::from_fn(next).try_for_each(prove_one);
        outcome.inspect_err(|_| drop(witnesses().take()))
    };

    thread::scope(|scope| {
        let threads: Vec<_> = (0..prover.concurrency())
            .map(|index| scope.spawn(move || prove_some(index)))
            .collect();
        for (place, partition) in partitions.iter().enumerate() {
            if sender.send((place, timed(|| partition.witness()))).is_err() {
                break;
            }
        }
        drop(sender);
        (threads.into_iter()).try_for_each(|thread| thread.join().expect("proving does not panic"))
    })?;

    let mut finished = finished.into_inner().expect("no holder panics");
    finished.sort_by_key(|(place, _)| *place);
    Ok(finished.into_iter().map(|(_, done)| done).collect())
}
