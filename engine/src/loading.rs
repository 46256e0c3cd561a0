//! Loading a key onto a machine's devices, and testing it there.

use std::thread;
use std::time::Instant;

use tenfold_circuit::{AnyInput, AnyPartition, CircuitSpec, SampleData, Verifier};
use tenfold_groth16::{Backend, Error as ProverError, Prover};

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

/// Waits for the download of the key at `index`, if it has one, and loads the key meanwhile. A fault
/// of the file is no error here, since the download may yet bring a better one.
pub(crate) fn load_as_it_arrives(
    machine: &Machine,
    index: usize,
    downloads: &Downloads,
) -> Result<()> {
    let (circuit, key) = (machine.circuits[index], &machine.keys()[index]);
    while let Some(download) = key.path().and_then(|path| downloads.follow(path)) {
        let load = |PlannedDevice { name, keys, .. }: &PlannedDevice| {
            match keys.load_during(index, download.clone()) {
                Ok(()) => tracing::info!("read the {circuit} key into {name} during its download"),
                Err(error @ ProverError::Key { .. }) => {
                    tracing::info!("dropping what was read during the download: {error}");
                }
                Err(error) => return Err(cannot_load(circuit, name, error)),
            }
            Ok(())
        };
        on_each(&machine.devices, load)
            .into_iter()
            .collect::<Result<()>>()?;
        // Whatever its outcome, only the next attempt is worth following.
        let _ = download.wait_for_check();
    }
    Ok(())
}

fn cannot_load(circuit: CircuitSpec, device: &str, error: ProverError) -> Error {
    Error::Load {
        circuit,
        device: device.to_owned(),
        source: Box::new(error),
    }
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
    let tested = loaded.map_err(|error| cannot_load(circuit, name, error))?;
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
