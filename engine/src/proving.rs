//! The worker's side: making witnesses and proofs.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use tenfold_circuit::{AnyInput, AnyPartition, AnyStatement, KeyDir, Kind, SampleData, Verifier};
use tenfold_common::ids::CircuitId;
use tenfold_common::text::describe;
use tenfold_groth16::{Backend, Prover};
use tenfold_pce::Witness;
use tenfold_worker::{Device, Engine, EngineError, Proved};

use crate::error::{Error, Result};
use crate::keys::checked_file;
use crate::machine::{Machine, PlannedDevice};
use crate::progress::{Progress, step};
use crate::verifiers::Verifiers;

/// A machine whose keys have been loaded and tested, ready for a worker.
pub struct ProvingEngine {
    /// In the order of the keys in each device's key cache.
    circuits: Vec<Circuit>,
    devices: Vec<(PlannedDevice, Capacity)>,
    /// Proofs are verified on their own threads. On the global pool, verifying would wait behind the
    /// next witness or proof.
    verifying: rayon::ThreadPool,
    /// A WinningPoSt's work on the CPU has threads of its own too, since the other two pools can be
    /// seconds behind another proof. There are none unless that kind is proved.
    winning_post: Option<rayon::ThreadPool>,
}

struct Circuit {
    id: CircuitId,
    verifier: Arc<Verifier>,
}

/// How much work a device takes at once: the most that any of its keys allows.
#[derive(Default)]
struct Capacity {
    concurrency: usize,
    batch: usize,
}

/// A partition's witness, and the index of the key that proves it.
pub struct KeyedWitness {
    key: usize,
    witness: Witness,
}

/// What is needed to verify a partition's proof before it is sent.
pub struct Check {
    verifier: Arc<Verifier>,
    statement: AnyStatement,
    partition: usize,
}

impl ProvingEngine {
    /// Loads each of the machine's keys on each of its devices, and proves a sample with it on each
    /// GPU. It blocks until that is done.
    pub fn load(
        machine: Machine,
        verifiers: &Verifiers,
        keys: &KeyDir,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let mut circuits = Vec::new();
        for &circuit in &machine.circuits {
            step(progress, &format!("checking the {circuit} key"), |_| {
                checked_file(circuit, keys)
            })?;
            let (id, verifier) = verifiers.find(circuit).ok_or(Error::NoVerifier(circuit))?;
            circuits.push(Circuit {
                id: id.clone(),
                verifier: verifier.clone(),
            });
        }
        let capacities = thread::scope(|scope| {
            let circuits = &circuits;
            let spawn = |device| scope.spawn(move || load_keys(device, circuits, progress));
            let threads: Vec<_> = machine.devices.iter().map(spawn).collect();
            (threads.into_iter())
                .map(|thread| thread.join().expect("loading does not panic"))
                .collect::<Result<Vec<_>>>()
        })?;
        let verifying = rayon::ThreadPoolBuilder::new().num_threads(2).build();
        let has_winning_post = (machine.circuits.iter()).any(|it| it.kind() == Kind::WinningPost);
        let winning_post = has_winning_post.then(|| rayon::ThreadPoolBuilder::new().build());
        Ok(Self {
            circuits,
            winning_post: winning_post.transpose().map_err(Error::Threads)?,
            devices: machine.devices.into_iter().zip(capacities).collect(),
            verifying: verifying.map_err(Error::Threads)?,
        })
    }

    /// The threads that are reserved for a circuit, if any are.
    fn reserved_threads(&self, verifier: &Verifier) -> Option<&rayon::ThreadPool> {
        (self.winning_post.as_ref()).filter(|_| verifier.circuit().kind() == Kind::WinningPost)
    }

    fn prove_with(
        &self,
        device: usize,
        KeyedWitness { key, witness }: KeyedWitness,
        prove: fn(&Prover, &Witness) -> tenfold_groth16::Result<tenfold_groth16::Proved>,
    ) -> Result<Proved, EngineError> {
        let (device, _) = &self.devices[device];
        let proved = (device.keys).with(key, &|_, _| {}, |prover| prove(prover, &witness));
        let proved = proved.map_err(failed)?;
        Ok(Proved {
            proof: proved.proof.to_vec(),
            device_time: proved.timings.total(),
        })
    }
}

/// Loads and tests each key on a device, in order. If they do not all fit, the last ones stay loaded.
fn load_keys(
    device: &PlannedDevice,
    circuits: &[Circuit],
    progress: &dyn Progress,
) -> Result<Capacity> {
    let (name, mut capacity) = (&device.name, Capacity::default());
    for (index, Circuit { verifier, .. }) in circuits.iter().enumerate() {
        let (started, circuit) = (Instant::now(), verifier.circuit());
        let loaded = step(progress, &format!("loading the {circuit} key"), |read| {
            device.keys.with(index, read, |prover| {
                capacity.concurrency = capacity.concurrency.max(prover.concurrency());
                capacity.batch = capacity.batch.max(prover.batch());
                Ok(match device.keys.backend() {
                    Backend::Gpu(_) => self_test(prover, verifier),
                    // On the CPU, a test proof would take from half a minute to hours.
                    Backend::Cpu => Ok(()),
                })
            })
        });
        let tested = loaded.map_err(|error| Error::Load {
            circuit,
            device: name.clone(),
            source: Box::new(error),
        })?;
        tested.map_err(|error| Error::SelfTest {
            device: name.clone(),
            source: Box::new(error),
        })?;
        let time = started.elapsed();
        tracing::info!("loaded the {circuit} key on {name} in {time:.1?}");
    }
    Ok(capacity)
}

/// The sectors of a WindowPoSt sample. Making a full partition would delay the start by seconds.
const SAMPLE_SECTORS: usize = 10;

/// The first partition of a made-up input.
fn sample(verifier: &Verifier) -> AnyPartition {
    let circuit = verifier.circuit();
    let sectors = SAMPLE_SECTORS.min(circuit.blocks());
    let sample = AnyInput::sample_with(circuit, 0, SampleData::Repeating, Some(sectors));
    sample.into_partitions().swap_remove(0)
}

/// Proves and verifies a sample, which exercises every kernel and the GPU's copy of the key.
fn self_test(prover: &Prover, verifier: &Verifier) -> Result<()> {
    let partition = sample(verifier);
    let proved = prover.prove(&partition.witness())?;
    let verdict = verifier.verify_partition(&partition.statement(), 0, &proved.proof);
    verdict.map_err(Error::WrongProof)
}

fn failed(error: impl std::error::Error + 'static) -> EngineError {
    EngineError(describe(&error))
}

impl Engine for ProvingEngine {
    type Witness = KeyedWitness;
    type Check = Check;

    fn circuits(&self) -> Vec<CircuitId> {
        self.circuits.iter().map(|it| it.id.clone()).collect()
    }

    fn devices(&self) -> Vec<Device> {
        let describe = |(device, capacity): &(PlannedDevice, Capacity)| Device {
            name: device.name.clone(),
            concurrency: capacity.concurrency,
        };
        self.devices.iter().map(describe).collect()
    }

    fn loaded(&self, device: usize) -> Vec<CircuitId> {
        let (device, _) = &self.devices[device];
        let keys = device.keys.loaded().into_iter();
        keys.map(|key| self.circuits[key].id.clone()).collect()
    }

    fn batches(&self, device: usize) -> bool {
        let (_, capacity) = &self.devices[device];
        capacity.batch > 1
    }

    fn sample(&self, circuit: &CircuitId) -> Option<Vec<u8>> {
        let known = self.circuits.iter().find(|it| it.id == *circuit)?;
        Some(sample(&known.verifier).encode())
    }

    fn prepare(
        &self,
        circuit: &CircuitId,
        input: &[u8],
    ) -> Result<(KeyedWitness, Check), EngineError> {
        let mismatch = || EngineError(format!("this worker cannot prove this input as {circuit}"));
        let key = self.circuits.iter().position(|it| it.id == *circuit);
        let key = key.ok_or_else(mismatch)?;
        let verifier = self.circuits[key].verifier.clone();
        let partition = AnyPartition::decode(verifier.circuit().kind(), input).map_err(failed)?;
        let statement = partition.statement();
        if statement.circuit() != verifier.circuit() {
            return Err(mismatch());
        }
        let check = Check {
            verifier,
            statement,
            partition: partition.index(),
        };
        let witness = match self.reserved_threads(&check.verifier) {
            Some(threads) => threads.install(|| partition.witness()),
            None => partition.witness(),
        };
        Ok((KeyedWitness { key, witness }, check))
    }

    fn prove(&self, device: usize, witness: KeyedWitness) -> Result<Proved, EngineError> {
        self.prove_with(device, witness, Prover::prove)
    }

    fn prove_urgently(&self, device: usize, witness: KeyedWitness) -> Result<Proved, EngineError> {
        let threads = self.reserved_threads(&self.circuits[witness.key].verifier);
        let prove = || self.prove_with(device, witness, Prover::prove_urgently);
        match (self.devices[device].0.keys.backend(), threads) {
            (Backend::Cpu, Some(threads)) => threads.install(prove),
            _ => prove(),
        }
    }

    fn verify(&self, check: &Check, proof: &[u8]) -> Result<(), EngineError> {
        let verify = || (check.verifier).verify_partition(&check.statement, check.partition, proof);
        let threads = self.reserved_threads(&check.verifier);
        (threads.unwrap_or(&self.verifying).install(verify)).map_err(failed)
    }
}
