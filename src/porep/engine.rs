//! Witnesses and proofs, for the worker.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use tenfold_circuit::{Partition, Statement, load_pce};
use tenfold_common::ids::CircuitId;
use tenfold_common::text::describe;
use tenfold_groth16::{Device, Prover};
use tenfold_pce::Witness;
use tenfold_worker::{Engine, EngineError, Proved};

use super::Porep;
use crate::options::KeyOptions;
use crate::output::progress_bar;

pub struct PorepEngine {
    porep: Porep,
    devices: Vec<tenfold_worker::Device>,
    /// For each circuit, a prover on each device.
    provers: BTreeMap<CircuitId, Vec<Prover>>,
    /// On the global pool, a check would wait behind the next witness or proof.
    checking: rayon::ThreadPool,
}

pub struct Check {
    circuit: CircuitId,
    statement: Statement,
    partition: usize,
}

fn name(device: Device) -> String {
    match device {
        Device::Cpu => "CPU".to_owned(),
        Device::Gpu(index) => format!("GPU {index}"),
    }
}

fn failed(error: impl Error + 'static) -> EngineError {
    EngineError(describe(&error))
}

impl PorepEngine {
    /// Loads each of `porep`'s proving keys on each of `devices`. It blocks for that long.
    pub fn load(
        porep: Porep,
        keys: &KeyOptions,
        devices: &[Device],
        cache_dir: &Path,
    ) -> anyhow::Result<Self> {
        let mut provers = BTreeMap::<_, Vec<Prover>>::new();
        for (circuit, verifier) in porep.verifiers.iter() {
            let size = verifier.sector_size();
            let params = keys.key_dir().params(size)?;
            let pce = Arc::new(load_pce(size, cache_dir)?);
            for &device in devices {
                let (started, name) = (Instant::now(), name(device));
                let bar = progress_bar(format!("loading the {size} key"));
                let progress = |done, total| {
                    bar.set_length(total);
                    bar.set_position(done);
                };
                let prover = Prover::load(&params, pce.clone(), device, cache_dir, &progress);
                bar.finish_and_clear();
                let prover =
                    prover.with_context(|| format!("cannot load the {size} key on {name}"))?;
                provers.entry(circuit.clone()).or_default().push(prover);
                tracing::info!(
                    "loaded the {size} key on {name} in {:.1?}",
                    started.elapsed()
                );
            }
        }
        let first = provers.values().next().context("there is no key to load")?;
        let devices = devices
            .iter()
            .zip(first)
            .map(|(&device, prover)| tenfold_worker::Device {
                name: name(device),
                concurrency: prover.concurrency(),
            });
        Ok(Self {
            devices: devices.collect(),
            porep,
            provers,
            checking: rayon::ThreadPoolBuilder::new().num_threads(2).build()?,
        })
    }
}

impl Engine for PorepEngine {
    type Witness = (CircuitId, Witness);
    type Check = Check;

    fn circuits(&self) -> Vec<CircuitId> {
        self.provers.keys().cloned().collect()
    }

    fn devices(&self) -> Vec<tenfold_worker::Device> {
        self.devices.clone()
    }

    fn prepare(
        &self,
        circuit: &CircuitId,
        input: &[u8],
    ) -> Result<(Self::Witness, Check), EngineError> {
        let partition = Partition::decode(input).map_err(failed)?;
        let statement = partition.statement().clone();
        let verifier = self.porep.verifiers.get(circuit);
        if verifier.is_none_or(|verifier| verifier.sector_size() != statement.sector_size()) {
            return Err(EngineError(format!(
                "this worker cannot prove this input as {circuit}"
            )));
        }
        let check = Check {
            circuit: circuit.clone(),
            statement,
            partition: partition.index(),
        };
        Ok(((circuit.clone(), partition.witness()), check))
    }

    fn prove(
        &self,
        device: usize,
        (circuit, witness): Self::Witness,
    ) -> Result<Proved, EngineError> {
        let proved = self.provers[&circuit][device]
            .prove(&witness)
            .map_err(failed)?;
        Ok(Proved {
            proof: proved.proof.to_vec(),
            device_time: proved.timings.total(),
        })
    }

    fn verify(&self, check: &Check, proof: &[u8]) -> Result<(), EngineError> {
        let verifier = &self.porep.verifiers[&check.circuit];
        let verify = || verifier.verify(&check.statement, check.partition, proof);
        self.checking.install(verify).map_err(failed)
    }
}
