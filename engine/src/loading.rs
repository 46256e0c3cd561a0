//! Loading a key onto a machine's devices, and testing it there.

use std::thread;
use std::time::Instant;

use tenfold_circuit::{AnyInput, AnyPartition, SampleData, Verifier};
use tenfold_groth16::{Backend, Prover};

use crate::downloads::Downloads;
use crate::error::{Error, Result};
use crate::machine::{Machine, PlannedDevice};
use crate::progress::{Progress, step};

/// The sectors of a WindowPoSt sample. Making a full partition would delay the start by seconds.
const SAMPLE_SECTORS: usize = 10;

/// How much work a device takes at once.
#[derive(Default)]
pub(crate) struct Capacity {
    pub concurrency: usize,
    pub batch: usize,
}

/// Calls `work` for all the devices at once.
pub(crate) fn on_each<T: Send>(
    devices: &[PlannedDevice],
    work: impl Fn(&PlannedDevice) -> T + Sync,
) -> Vec<T> {
    thread::scope(|scope| {
        let threads: Vec<_> = devices.iter().map(|it| scope.spawn(|| work(it))).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results
            .map(|it| it.expect("loading does not panic"))
            .collect()
    })
}

/// Waits for the download of the key at `index`, if it has one, and loads the key meanwhile. If that
/// fails, [`load_key`] starts afresh, and reports any fault that lasts.
pub(crate) fn load_as_it_arrives(machine: &Machine, index: usize, downloads: &Downloads) {
    let (circuit, key) = (machine.circuits[index], &machine.keys()[index]);
    let Some(path) = key.path() else { return };
    if let Some(download) = downloads.follow(path) {
        on_each(
            &machine.devices,
            |PlannedDevice { name, keys, .. }| match keys.load_during(index, download.clone()) {
                Ok(()) => tracing::info!("read the {circuit} key into {name} during its download"),
                Err(error) => {
                    tracing::info!("the {circuit} key is left until its download ends: {error}")
                }
            },
        );
    }
    downloads.wait_for(path);
}

/// Loads the key at `index` unless it is loaded already, and tests it.
pub(crate) fn load_key(
    PlannedDevice { name, keys, .. }: &PlannedDevice,
    index: usize,
    verifier: &Verifier,
    progress: &dyn Progress,
) -> Result<Capacity> {
    let (started, circuit) = (Instant::now(), verifier.circuit());
    let loaded = step(progress, &format!("loading the {circuit} key"), |read| {
        keys.with(index, read, |prover| {
            let tested = match keys.backend() {
                Backend::Gpu(_) => self_test(prover, verifier),
                // On the CPU, a test proof would take from half a minute to hours.
                Backend::Cpu => Ok(()),
            };
            Ok(tested.map(|()| Capacity {
                concurrency: prover.concurrency(),
                batch: prover.batch(),
            }))
        })
    });
    let tested = loaded.map_err(|error| Error::Load {
        circuit,
        device: name.clone(),
        source: Box::new(error),
    })?;
    let capacity = tested.map_err(|error| Error::SelfTest {
        device: name.clone(),
        source: Box::new(error),
    })?;
    let time = started.elapsed();
    tracing::info!("loaded the {circuit} key on {name} in {time:.1?}");
    Ok(capacity)
}

/// The first partition of a made-up input.
pub(crate) fn sample(verifier: &Verifier) -> AnyPartition {
    let circuit = verifier.circuit();
    let sectors = SAMPLE_SECTORS.min(circuit.blocks());
    let sample = AnyInput::sample_with(circuit, 0, SampleData::Repeating, Some(sectors));
    sample.into_partitions().swap_remove(0)
}

/// Proves and verifies a sample, which exercises every kernel and the GPU's copy of the key.
fn self_test(prover: &Prover, verifier: &Verifier) -> Result<()> {
    let partition = sample(verifier);
    // An urgent proof does not wait for others to share its pass over the key.
    let proved = prover.prove_urgently(&partition.witness())?;
    let verdict = verifier.verify_partition(&partition.statement(), 0, &proved.proof);
    verdict.map_err(Error::WrongProof)
}
