//! The worker's side: making witnesses and proofs.

use std::sync::Arc;

use tenfold_circuit::{AnyPartition, AnyStatement, KeyDir, Kind, Verifier};
use tenfold_common::ids::CircuitId;
use tenfold_common::text::describe;
use tenfold_groth16::{Backend, Prover};
use tenfold_pce::Witness;
use tenfold_worker::{Device, Engine, EngineError, Proved};

use crate::downloads::Downloads;
use crate::error::{Error, Result};
use crate::keys::checked_file;
use crate::loading::{Capacity, load_as_it_arrives, load_key, on_each, sample};
use crate::machine::{Machine, PlannedDevice};
use crate::progress::{Progress, step};
use crate::verifiers::Verifiers;

/// A machine whose keys have been loaded and tested, ready for a worker.
pub struct ProvingEngine {
    /// In the order of the keys in each device's key cache.
    circuits: Vec<Circuit>,
    /// Each with the most that any of its keys allows.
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
        Self::load_during(machine, verifiers, keys, &Downloads::default(), progress)
    }

    /// The same, while some of the proving keys are still being downloaded. Each is loaded as it arrives.
    #[doc(hidden)]
    pub fn load_during(
        machine: Machine,
        verifiers: &Verifiers,
        keys: &KeyDir,
        downloads: &Downloads,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let mut circuits = Vec::new();
        let mut capacities: Vec<_> = machine
            .devices
            .iter()
            .map(|_| Capacity::default())
            .collect();
        // If the keys do not all fit on a device, the last ones stay loaded.
        for (index, &circuit) in machine.circuits.iter().enumerate() {
            let (id, verifier) = verifiers.find(circuit).ok_or(Error::NoVerifier(circuit))?;
            load_as_it_arrives(&machine, index, downloads)?;
            step(progress, &format!("checking the {circuit} key"), |_| {
                checked_file(circuit, keys)
            })?;
            let loaded = on_each(&machine.devices, |it| {
                load_key(it, index, verifier, progress)
            });
            for (capacity, loaded) in capacities.iter_mut().zip(loaded) {
                let Capacity { concurrency, batch } = loaded?;
                capacity.concurrency = capacity.concurrency.max(concurrency);
                capacity.batch = capacity.batch.max(batch);
            }
            circuits.push(Circuit {
                id: id.clone(),
                verifier: verifier.clone(),
            });
        }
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
