//! Proving in this process, with no queue: for `prove` and `bench prove`.

use std::ops::Range;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Instant;

use anyhow::Context;
use tenfold_circuit::{Partition, SectorSize, Verifier, load_pce};
use tenfold_groth16::{Backend, KeySource, Proved, Prover, ProvingKey};
use tenfold_pce::Pce;

use crate::options::ProverOptions;
use crate::output;

/// An open device, and the flags that say how much of it to use.
pub struct Opened<'a> {
    pub backend: Backend,
    options: &'a ProverOptions,
}

/// Opens the first of the chosen devices and loads the circuit, side by side: on a first run both
/// have something to compile.
pub fn prepare(
    options: &ProverOptions,
    size: SectorSize,
) -> anyhow::Result<(Opened<'_>, Arc<Pce>)> {
    let (device, cache_dir) = (options.devices()?[0], options.cache_dir()?);
    let (backend, pce) = output::with_spinner(format!("preparing the {size} circuit"), || {
        rayon::join(
            || Backend::open(device, &cache_dir),
            || load_pce(size, &cache_dir),
        )
    });
    let backend = backend?;
    Ok((Opened { backend, options }, Arc::new(pce?)))
}

pub fn load_prover(
    source: KeySource<'_>,
    pce: Arc<Pce>,
    device: &Opened<'_>,
) -> anyhow::Result<Prover> {
    let (key, budget) = (
        ProvingKey::new(source, pce),
        device.options.budget(&device.backend)?,
    );
    Ok(output::with_progress("loading the key", |progress| {
        Prover::within(&key, &device.backend, budget, progress)
    })?)
}

/// A verified proof, and when each step towards it ran.
pub struct Done {
    pub proved: Proved,
    pub witness: Range<Instant>,
    pub prove: Range<Instant>,
    pub verify: Range<Instant>,
    /// Which of the proving threads it was.
    pub lane: usize,
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Range<Instant>) {
    let start = Instant::now();
    (work(), start..Instant::now())
}

/// Proves and verifies the partitions, and gives them back in order. The next witness is made
/// while the device works. `after_each` is called as each partition is finished.
pub fn prove_all(
    prover: &Prover,
    verifier: &Verifier,
    partitions: &[&Partition],
    after_each: impl Fn() + Sync,
) -> anyhow::Result<Vec<Done>> {
    let bar = output::progress_bar("proving");
    bar.set_length(partitions.len() as u64);
    let (sender, receiver) = mpsc::sync_channel(0);
    // The first lane to fail takes the receiver away, which stops all the others.
    let receiver = Mutex::new(Some(receiver));
    let queue = || receiver.lock().expect("no holder panics");
    let next = || queue().as_ref()?.recv().ok();

    let lane = |lane| {
        let finish = |(place, (witness, witness_time)): (usize, _)| {
            let partition: &Partition = partitions[place];
            let (proved, prove) = timed(|| prover.prove(&witness));
            let proved = proved?;
            let check = || verifier.verify(partition.statement(), partition.index(), &proved.proof);
            let (verdict, verify) = timed(check);
            verdict.context("the device or the proving key is faulty")?;
            bar.inc(1);
            after_each();
            let done = Done {
                proved,
                witness: witness_time,
                prove,
                verify,
                lane,
            };
            Ok((place, done))
        };
        let done: anyhow::Result<Vec<_>> = std::iter::from_fn(next).map(finish).collect();
        done.inspect_err(|_| drop(queue().take()))
    };

    let lanes: Vec<_> = thread::scope(|scope| {
        let lanes: Vec<_> = (0..prover.concurrency())
            .map(|i| scope.spawn(move || lane(i)))
            .collect();
        let witnesses = partitions
            .iter()
            .map(|partition| timed(|| partition.witness()));
        for witness in witnesses.enumerate() {
            if sender.send(witness).is_err() {
                break;
            }
        }
        drop(sender);
        lanes
            .into_iter()
            .map(|lane| lane.join().expect("proving does not panic"))
            .collect()
    });
    bar.finish_and_clear();

    let lanes = lanes.into_iter().collect::<anyhow::Result<Vec<_>>>()?;
    let mut done: Vec<_> = lanes.into_iter().flatten().collect();
    done.sort_by_key(|(place, _)| *place);
    Ok(done.into_iter().map(|(_, done)| done).collect())
}
