//! A real Groth16 circuit that proves in milliseconds: "I know the square root of this number".
//!
//! The partition's index is a public input too, so no proof fits another job or partition.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use bellperson::groth16::{self, Parameters, PreparedVerifyingKey, Proof};
use bellperson::{Circuit, ConstraintSystem, SynthesisError};
use blstrs::{Bls12, Scalar};
use ff::Field;
use rand::SeedableRng;
use rand::rngs::OsRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use tenfold_client::Input;
use tenfold_common::api::SubmitOptions;
use tenfold_common::ids::{CircuitId, ProofKind};
use tenfold_coordinator::{Circuits, ReadError, Submission, VerifyError};
use tenfold_worker::{Device, Engine, EngineError, Proved};

/// The partitions of every job, other than a PoSt.
pub const PARTITIONS: usize = 10;

/// The partitions of every job of `kind`.
pub fn partitions(kind: ProofKind) -> usize {
    match kind {
        ProofKind::WinningPost => 1,
        ProofKind::WindowPost => 3,
        _ => PARTITIONS,
    }
}

const PROOF_BYTES: usize = 192;

static KEY: LazyLock<(Parameters<Bls12>, PreparedVerifyingKey<Bls12>)> = LazyLock::new(|| {
    let mut seeded = ChaCha8Rng::seed_from_u64(10);
    let key = groth16::generate_random_parameters(Task::default(), &mut seeded).unwrap();
    let verifying = groth16::prepare_verifying_key(&key.vk);
    (key, verifying)
});

/// One partition's input.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Task {
    root: u32,
    partition: usize,
}

impl Circuit<Scalar> for Task {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        let value = Scalar::from(u64::from(self.root));
        let root = cs.alloc(|| "root", || Ok(value))?;
        let square = cs.alloc_input(|| "square", || Ok(value.square()))?;
        cs.alloc_input(|| "partition", || Ok(Scalar::from(self.partition as u64)))?;
        cs.enforce(|| "squaring", |a| a + root, |b| b + root, |c| c + square);
        Ok(())
    }
}

fn is_valid(square: u64, partition: usize, proof: &[u8]) -> bool {
    let inputs = [Scalar::from(square), Scalar::from(partition as u64)];
    let verify = |proof| groth16::verify_proof(&KEY.1, &proof, &inputs).unwrap_or(false);
    proof.len() == PROOF_BYTES && Proof::read(proof).is_ok_and(verify)
}

#[derive(Serialize, Deserialize)]
struct Body {
    root: u32,
    /// Which of the served circuits it is for.
    #[serde(default)]
    circuit: usize,
    /// Or else the kind of that circuit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    proof_kind: Option<ProofKind>,
}

/// The body of the job that proves knowledge of `root`.
pub fn input(root: u32) -> Input {
    body(root, None)
}

/// The same, for the served circuit of `kind`.
pub fn input_of(kind: ProofKind, root: u32) -> Input {
    body(root, Some(kind))
}

fn body(root: u32, proof_kind: Option<ProofKind>) -> Input {
    let body = Body {
        root,
        circuit: 0,
        proof_kind,
    };
    serde_json::to_vec(&body).unwrap().into()
}

/// Whether `proof` is the whole proof of that job.
pub fn verifies(root: u32, proof: &[u8]) -> bool {
    verifies_as(ProofKind::PoRep, root, proof)
}

/// The same, for a job of `kind`.
pub fn verifies_as(kind: ProofKind, root: u32, proof: &[u8]) -> bool {
    let mut parts = proof.chunks(PROOF_BYTES).enumerate();
    proof.len() == partitions(kind) * PROOF_BYTES
        && parts.all(|(partition, proof)| is_valid(u64::from(root).pow(2), partition, proof))
}

/// An id for the circuit that no other test uses, and so queues of its own on a shared broker.
pub fn unique_circuit() -> CircuitId {
    CircuitId::new("toy", &rand::random::<[u8; 8]>()).unwrap()
}

/// The same, for a circuit that passes for one of `kind`.
pub fn unique_circuit_of(kind: ProofKind) -> CircuitId {
    CircuitId::new(&format!("{kind}-toy"), &rand::random::<[u8; 8]>()).unwrap()
}

/// The coordinator's side, under each of these ids.
pub struct ToyCircuits(Vec<CircuitId>);

impl ToyCircuits {
    /// Makes the key now. Made on a rayon pool, it could steal a task that waits for it.
    pub fn new(ids: Vec<CircuitId>) -> Self {
        LazyLock::force(&KEY);
        Self(ids)
    }
}

impl Circuits for ToyCircuits {
    fn served(&self) -> Vec<CircuitId> {
        self.0.clone()
    }

    fn is_test_key(&self, _: &CircuitId) -> bool {
        true
    }

    fn kind_of(&self, start: &[u8]) -> ProofKind {
        let body = serde_json::from_slice::<Body>(start).ok();
        body.and_then(|body| body.proof_kind).unwrap_or_default()
    }

    fn read(&self, body: &[u8], _: &SubmitOptions) -> Result<Submission, ReadError> {
        let Body {
            root,
            circuit,
            proof_kind,
        } = serde_json::from_slice(body).map_err(|error| ReadError::Invalid(error.to_string()))?;
        let unserved = || ReadError::Unserved(format!("there is no circuit {circuit}"));
        let circuit = match proof_kind {
            Some(kind) => self.0.iter().find(|it| it.kind() == kind),
            None => self.0.get(circuit),
        };
        let circuit = circuit.ok_or_else(unserved)?;
        let input = |partition| {
            serde_json::to_vec(&Task { root, partition })
                .unwrap()
                .into()
        };
        Ok(Submission {
            circuit: circuit.clone(),
            test_key: true,
            kind: "toy".to_owned(),
            digest: blake3::hash(&root.to_le_bytes()).into(),
            statement: u64::from(root).pow(2).to_string(),
            inputs: (0..partitions(circuit.kind())).map(input).collect(),
        })
    }

    fn verify(
        &self,
        _: &CircuitId,
        statement: &str,
        partition: usize,
        proof: &[u8],
    ) -> Result<(), VerifyError> {
        match is_valid(statement.parse().unwrap(), partition, proof) {
            true => Ok(()),
            false => Err(VerifyError::Invalid("it does not verify".to_owned())),
        }
    }

    fn is_damaged(&self, _: &CircuitId, input: &[u8]) -> bool {
        serde_json::from_slice::<Task>(input).is_err()
    }
}

/// What a worker sends instead of a proof.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Conduct {
    /// The proof.
    #[default]
    Honest,
    /// The right number of wrong bytes.
    Junk,
    /// The proof without its last byte.
    Truncated,
    /// A valid proof of the next partition.
    OtherPartition,
    /// Junk the first time, and the proof ever after.
    JunkOnce,
    /// An error with this text, from making the witness.
    NoWitness(String),
    /// An error from the device.
    DeadDevice,
}

/// The worker's side.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToyEngine {
    /// The circuit's id.
    pub circuit: CircuitId,
    /// What it sends.
    pub conduct: Conduct,
    /// How many proofs its device runs at once.
    pub concurrency: usize,
    /// Proving does not begin while this file exists.
    pub brake: Option<PathBuf>,
    /// How many witnesses it has made.
    #[serde(skip)]
    pub witnesses: Arc<AtomicUsize>,
    /// How many proofs it has begun.
    #[serde(skip)]
    pub proofs: Arc<AtomicUsize>,
}

impl ToyEngine {
    /// An honest one.
    pub fn new(circuit: &CircuitId) -> Self {
        Self {
            circuit: circuit.clone(),
            conduct: Conduct::Honest,
            concurrency: 1,
            brake: None,
            witnesses: Arc::default(),
            proofs: Arc::default(),
        }
    }
}

impl Engine for ToyEngine {
    type Witness = Task;
    type Check = Task;

    fn circuits(&self) -> Vec<CircuitId> {
        vec![self.circuit.clone()]
    }

    fn devices(&self) -> Vec<Device> {
        vec![Device {
            name: "toy".to_owned(),
            concurrency: self.concurrency,
        }]
    }

    fn sample(&self, _: &CircuitId) -> Option<Vec<u8>> {
        Some(serde_json::to_vec(&Task::default()).unwrap())
    }

    fn prepare(&self, _: &CircuitId, input: &[u8]) -> Result<(Task, Task), EngineError> {
        if let Conduct::NoWitness(text) = &self.conduct {
            return Err(EngineError(text.clone()));
        }
        let task = serde_json::from_slice(input).map_err(|e| EngineError(e.to_string()))?;
        self.witnesses.fetch_add(1, Ordering::SeqCst);
        Ok((task, task))
    }

    fn prove(&self, _: usize, mut task: Task) -> Result<Proved, EngineError> {
        let is_first = self.proofs.fetch_add(1, Ordering::SeqCst) == 0;
        while self.brake.as_ref().is_some_and(|brake| brake.exists()) {
            std::thread::sleep(Duration::from_millis(10));
        }
        if self.conduct == Conduct::OtherPartition {
            task.partition = (task.partition + 1) % PARTITIONS;
        }
        let (started, mut proof) = (Instant::now(), Vec::new());
        let made = groth16::create_random_proof(task, &KEY.0, &mut OsRng);
        made.unwrap().write(&mut proof).unwrap();
        match self.conduct {
            Conduct::Junk => proof.fill(0x5a),
            Conduct::JunkOnce if is_first => proof.fill(0x5a),
            Conduct::Truncated => proof.truncate(PROOF_BYTES - 1),
            Conduct::DeadDevice => return Err(EngineError("illegal address".to_owned())),
            _ => {}
        }
        Ok(Proved {
            proof,
            device_time: started.elapsed(),
        })
    }

    /// A liar does not check itself.
    fn verify(&self, task: &Task, proof: &[u8]) -> Result<(), EngineError> {
        let square = u64::from(task.root).pow(2);
        match self.conduct != Conduct::Honest || is_valid(square, task.partition, proof) {
            true => Ok(()),
            false => Err(EngineError("it does not verify".to_owned())),
        }
    }
}
