//! A prover that knows its key's trapdoor, and so makes a valid proof of any statement at once.
//!
//! This is the simulator from Groth16's proof of zero knowledge. Its proofs go through the real
//! verifiers.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use bellperson::groth16::{Proof, VerifyingKey};
use blstrs::{Bls12, G1Affine, G1Projective, G2Affine, G2Projective, Scalar};
use ff::Field;
use group::Group;
use tempfile::TempDir;
use tenfold_circuit::{
    AnyPartition, AnyStatement, CircuitSpec, KeyDir, Kind, SRS_FILE_NAME, SectorSize, Srs,
    Statement, Verifier,
};
use tenfold_common::ids::CircuitId;
use tenfold_worker::{Device, Engine, EngineError, Proved};

/// The device time that the simulator reports for each partition.
pub const DEVICE_TIME: Duration = Duration::from_millis(7);

pub struct Simulator {
    /// A key folder with new verifying keys. Queues are named after the keys, so no other test shares
    /// this one's queues.
    pub keys: Arc<TempDir>,
    /// The verifier of its first kind.
    pub verifier: Verifier,
    circuits: Vec<CircuitId>,
    secrets: BTreeMap<&'static str, Scalar>,
    input_secrets: Vec<Scalar>,
    /// The JSON of each statement whose proofs must wait.
    held: Mutex<HashSet<String>>,
    released: Condvar,
    /// How long each proof sleeps, and how many may run at once.
    delay: Duration,
    concurrency: usize,
}

fn random() -> Scalar {
    Scalar::random(rand::thread_rng())
}

fn g1(scalar: Scalar) -> G1Affine {
    (G1Projective::generator() * scalar).into()
}

fn g2(scalar: Scalar) -> G2Affine {
    (G2Projective::generator() * scalar).into()
}

impl Simulator {
    pub fn new(size: SectorSize) -> Self {
        Self::of_kinds(size, &[Kind::PoRep])
    }

    pub fn of_kinds(size: SectorSize, kinds: &[Kind]) -> Self {
        let secrets = BTreeMap::from(["alpha", "beta", "gamma", "delta"].map(|n| (n, random())));
        let circuits = kinds.iter().map(|&kind| CircuitSpec::new(kind, size));
        let inputs = circuits.clone().map(CircuitSpec::inputs).max().unwrap();
        let input_secrets: Vec<_> = (0..inputs).map(|_| random()).collect();
        let keys = TempDir::new().unwrap();
        for circuit in circuits {
            let key = VerifyingKey::<Bls12> {
                alpha_g1: g1(secrets["alpha"]),
                beta_g1: g1(secrets["beta"]),
                beta_g2: g2(secrets["beta"]),
                gamma_g2: g2(secrets["gamma"]),
                delta_g1: g1(secrets["delta"]),
                delta_g2: g2(secrets["delta"]),
                ic: (input_secrets[..circuit.inputs()].iter().copied().map(g1)).collect(),
            };
            let file = File::create(keys.path().join(circuit.vk_file_name()));
            key.write(file.unwrap()).unwrap();
        }
        Self::with_trapdoor(size, kinds, Arc::new(keys), secrets, input_secrets)
    }

    /// Another prover for some of the same keys, whose proofs are held apart from this one's.
    pub fn fork(&self, kinds: &[Kind]) -> Arc<Self> {
        let (size, keys) = (self.verifier.circuit().sector_size(), self.keys.clone());
        let (secrets, input_secrets) = (self.secrets.clone(), self.input_secrets.clone());
        Arc::new(Self::with_trapdoor(
            size,
            kinds,
            keys,
            secrets,
            input_secrets,
        ))
    }

    fn with_trapdoor(
        size: SectorSize,
        kinds: &[Kind],
        keys: Arc<TempDir>,
        secrets: BTreeMap<&'static str, Scalar>,
        input_secrets: Vec<Scalar>,
    ) -> Self {
        let folder = KeyDir::new(keys.path().into(), true);
        let load = |&kind| folder.load_verifier(CircuitSpec::new(kind, size)).unwrap();
        let mut verifiers: Vec<_> = kinds.iter().map(load).collect();
        Self {
            circuits: verifiers.iter().map(tenfold_engine::circuit_id).collect(),
            verifier: verifiers.swap_remove(0),
            keys,
            secrets,
            input_secrets,
            held: Mutex::default(),
            released: Condvar::new(),
            delay: Duration::ZERO,
            concurrency: 8,
        }
    }

    /// A simulator that makes one proof at a time and takes `delay` for each, so that one worker
    /// cannot finish a sector before the others have claimed a part of it.
    pub fn slow(size: SectorSize, delay: Duration) -> Self {
        Self {
            delay,
            concurrency: 1,
            ..Self::new(size)
        }
    }

    /// Adds a test SRS, which aggregating needs, to the key folder.
    pub fn add_srs(&self) -> Srs {
        let path = self.keys.path().join(SRS_FILE_NAME);
        tenfold_circuit::write_test_srs(&path, 1).unwrap();
        Srs::read(&path).unwrap()
    }

    pub fn proof(&self, statement: &Statement, partition: usize) -> Vec<u8> {
        self.proof_of_any(&AnyStatement::PoRep(statement.clone()), partition)
    }

    fn proof_of_any(&self, statement: &AnyStatement, partition: usize) -> Vec<u8> {
        let inputs = std::iter::once(Scalar::ONE).chain(statement.public_inputs(partition));
        let public: Scalar = inputs.zip(&self.input_secrets).map(|(x, k)| x * k).sum();
        let (a, b, secrets) = (random(), random(), &self.secrets);
        let rest = a * b - secrets["alpha"] * secrets["beta"] - public * secrets["gamma"];
        let proof = Proof::<Bls12> {
            a: g1(a),
            b: g2(b),
            c: g1(rest * secrets["delta"].invert().unwrap()),
        };
        let mut bytes = Vec::new();
        proof.write(&mut bytes).unwrap();
        bytes
    }

    /// Makes [`Engine::prove`] block on this sector until [`Simulator::release`].
    pub fn hold(&self, statement: &Statement) {
        self.hold_any(&AnyStatement::PoRep(statement.clone()));
    }

    pub fn hold_any(&self, statement: &AnyStatement) {
        self.held.lock().unwrap().insert(statement.to_json());
    }

    pub fn release(&self) {
        self.held.lock().unwrap().clear();
        self.released.notify_all();
    }

    /// A guard that releases held proofs, because a runtime cannot shut down while they block its threads.
    pub fn release_on_drop(self: &Arc<Self>) -> ReleaseOnDrop {
        ReleaseOnDrop(self.clone())
    }
}

pub struct ReleaseOnDrop(Arc<Simulator>);

impl Drop for ReleaseOnDrop {
    fn drop(&mut self) {
        self.0.release();
    }
}

impl Engine for Simulator {
    type Witness = AnyPartition;
    type Check = ();

    fn circuits(&self) -> Vec<CircuitId> {
        self.circuits.clone()
    }

    fn devices(&self) -> Vec<Device> {
        vec![Device {
            name: "simulator".to_owned(),
            concurrency: self.concurrency,
        }]
    }

    fn prepare(
        &self,
        circuit: &CircuitId,
        input: &[u8],
    ) -> Result<(AnyPartition, ()), EngineError> {
        let kind = circuit.kind().to_string().parse().unwrap();
        Ok((AnyPartition::decode(kind, input).unwrap(), ()))
    }

    fn prove(&self, _: usize, partition: AnyPartition) -> Result<Proved, EngineError> {
        let (statement, held) = (partition.statement(), self.held.lock().unwrap());
        let is_held = |held: &mut HashSet<_>| held.contains(&statement.to_json());
        drop(self.released.wait_while(held, is_held).unwrap());
        std::thread::sleep(self.delay);
        Ok(Proved {
            proof: self.proof_of_any(&statement, partition.index()),
            device_time: DEVICE_TIME,
        })
    }

    /// Accepts every proof, and leaves the check to the coordinator.
    fn verify(&self, (): &(), _: &[u8]) -> Result<(), EngineError> {
        Ok(())
    }
}
