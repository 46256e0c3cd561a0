//! Witnesses and proofs, for the worker.

use std::error::Error;
use std::thread;
use std::time::Instant;

use anyhow::Context;
use tenfold_circuit::{Partition, Statement, Verifier, sample};
use tenfold_common::ids::CircuitId;
use tenfold_common::text::describe;
use tenfold_groth16::{Backend, Prover};
use tenfold_pce::Witness;
use tenfold_worker::{Device, Engine, EngineError, Proved};

use super::Porep;
use crate::machine::{Card, Machine};
use crate::options::KeyOptions;
use crate::output;

pub struct PorepEngine {
    porep: Porep,
    /// In the order of the machine's keys.
    circuits: Vec<CircuitId>,
    cards: Vec<Card>,
    /// For each card.
    capacities: Vec<Capacity>,
    /// On the global pool, a check would wait behind the next witness or proof.
    checking: rayon::ThreadPool,
}

/// The most that any of a card's provers takes on.
#[derive(Default)]
struct Capacity {
    concurrency: usize,
    batch: usize,
}

pub struct Check {
    circuit: CircuitId,
    statement: Statement,
    partition: usize,
}

fn failed(error: impl Error + 'static) -> EngineError {
    EngineError(describe(&error))
}

impl PorepEngine {
    /// Loads and tests each of the machine's keys on each of its cards. It blocks for that long.
    pub fn load(porep: Porep, machine: Machine, keys: &KeyOptions) -> anyhow::Result<Self> {
        let circuits = machine.sizes.iter().map(|&size| {
            keys.key_dir().params(size)?;
            let mut verifiers = porep.verifiers.iter();
            let found = verifiers.find(|(_, verifier)| verifier.sector_size() == size);
            found.with_context(|| format!("the {size} verifying key is not loaded"))
        });
        let (circuits, verifiers): (Vec<&CircuitId>, Vec<&Verifier>) =
            circuits.collect::<anyhow::Result<_>>()?;
        let capacities = thread::scope(|scope| {
            let verifiers = &verifiers;
            let start = |card| scope.spawn(move || start(card, verifiers));
            let threads: Vec<_> = machine.cards.iter().map(start).collect();
            let outcomes = threads
                .into_iter()
                .map(|thread| thread.join().expect("loading does not panic"));
            outcomes.collect::<anyhow::Result<_>>()
        })?;
        Ok(Self {
            circuits: circuits.into_iter().cloned().collect(),
            porep,
            cards: machine.cards,
            capacities,
            checking: rayon::ThreadPoolBuilder::new().num_threads(2).build()?,
        })
    }

    fn prove_by(
        &self,
        device: usize,
        (key, witness): (usize, Witness),
        prove: fn(&Prover, &Witness) -> tenfold_groth16::Result<tenfold_groth16::Proved>,
    ) -> Result<Proved, EngineError> {
        let shelf = &self.cards[device].shelf;
        let proved = shelf.with(key, &|_, _| {}, |prover| prove(prover, &witness));
        let proved = proved.map_err(failed)?;
        Ok(Proved {
            proof: proved.proof.to_vec(),
            device_time: proved.timings.total(),
        })
    }
}

/// Loads each key on a card, the largest last so that it stays.
fn start(card: &Card, verifiers: &[&Verifier]) -> anyhow::Result<Capacity> {
    let (name, mut capacity) = (&card.name, Capacity::default());
    for (index, verifier) in verifiers.iter().enumerate() {
        let (started, size) = (Instant::now(), verifier.sector_size());
        let tested = output::with_progress(format!("loading the {size} key"), |progress| {
            card.shelf.with(index, progress, |prover| {
                capacity.concurrency = capacity.concurrency.max(prover.concurrency());
                capacity.batch = capacity.batch.max(prover.batch());
                Ok(match card.shelf.backend() {
                    Backend::Gpu(_) => self_test(prover, verifier),
                    // A proof would take from half a minute to hours.
                    Backend::Cpu => Ok(()),
                })
            })
        });
        let tested = tested.with_context(|| format!("cannot load the {size} key on {name}"))?;
        tested.with_context(|| format!("{name} fails its self-test; leave it out with --gpus"))?;
        tracing::info!(
            "loaded the {size} key on {name} in {:.1?}",
            started.elapsed()
        );
    }
    Ok(capacity)
}

/// One real proof, which depends on every kernel and on the key as the card has it.
fn self_test(prover: &Prover, verifier: &Verifier) -> anyhow::Result<()> {
    let c1 = sample(verifier.sector_size(), 0);
    let proved = prover.prove(&c1.partitions()[0].witness())?;
    Ok(verifier.verify(c1.statement(), 0, &proved.proof)?)
}

impl Engine for PorepEngine {
    /// With the index of its key.
    type Witness = (usize, Witness);
    type Check = Check;

    fn circuits(&self) -> Vec<CircuitId> {
        self.circuits.clone()
    }

    fn devices(&self) -> Vec<Device> {
        let device = |(card, capacity): (&Card, &Capacity)| Device {
            name: card.name.clone(),
            concurrency: capacity.concurrency,
        };
        self.cards
            .iter()
            .zip(&self.capacities)
            .map(device)
            .collect()
    }

    fn batches(&self, device: usize) -> bool {
        self.capacities[device].batch > 1
    }

    fn prepare(
        &self,
        circuit: &CircuitId,
        input: &[u8],
    ) -> Result<(Self::Witness, Check), EngineError> {
        let partition = Partition::decode(input).map_err(failed)?;
        let statement = partition.statement().clone();
        let key = self.circuits.iter().position(|own| own == circuit);
        let key =
            key.filter(|_| self.porep.verifiers[circuit].sector_size() == statement.sector_size());
        let key = key.ok_or_else(|| {
            EngineError(format!("this worker cannot prove this input as {circuit}"))
        })?;
        let check = Check {
            circuit: circuit.clone(),
            statement,
            partition: partition.index(),
        };
        Ok(((key, partition.witness()), check))
    }

    fn prove(&self, device: usize, witness: Self::Witness) -> Result<Proved, EngineError> {
        self.prove_by(device, witness, Prover::prove)
    }

    fn prove_urgently(&self, device: usize, witness: Self::Witness) -> Result<Proved, EngineError> {
        self.prove_by(device, witness, Prover::prove_urgently)
    }

    fn verify(&self, check: &Check, proof: &[u8]) -> Result<(), EngineError> {
        let verifier = &self.porep.verifiers[&check.circuit];
        let verify = || verifier.verify(&check.statement, check.partition, proof);
        self.checking.install(verify).map_err(failed)
    }
}
