//! An input, a statement and a partition of any kind of proof.
//!
//! The engine and the commands use these, and so need not know the kinds. A new kind adds a variant
//! to each, and the compiler then lists the methods that need another arm.

use bellperson::SynthesisError;
use bellperson::util_cs::witness_cs::WitnessCS;
use blstrs::Scalar;
use tenfold_pce::Witness;

use crate::intake::{C1Error, Form};
use crate::object::DecodeError;
use crate::porep::stock::StockRefusal;
use crate::porep::{self, Claims, Miner};
use crate::spec::{CircuitSpec, Kind};

/// What a submitter asks to have proved, once it has passed every check.
#[derive(Clone, Debug)]
pub enum AnyInput {
    /// A sealed sector's C1.
    PoRep(porep::C1),
}

impl AnyInput {
    /// Parses an input in any form, and checks it completely, on the current rayon pool.
    pub fn read(bytes: &[u8], claims: &Claims) -> Result<AnyInput, C1Error> {
        porep::C1::read(bytes, claims).map(AnyInput::PoRep)
    }

    /// A valid input for the circuit. The same seed always gives the same one.
    pub fn sample(circuit: CircuitSpec, seed: u64) -> AnyInput {
        match circuit.kind() {
            Kind::PoRep => AnyInput::PoRep(porep::sample(circuit.sector_size(), seed)),
        }
    }

    /// The bytes that a node would send for the sample with this seed.
    pub fn sample_bytes(circuit: CircuitSpec, seed: u64, form: Form) -> Vec<u8> {
        match AnyInput::sample(circuit, seed) {
            AnyInput::PoRep(c1) => porep::forms::write(&c1, form, porep::SAMPLE_MINER, seed),
        }
    }

    /// What the proofs will show.
    pub fn statement(&self) -> AnyStatement {
        match self {
            AnyInput::PoRep(c1) => AnyStatement::PoRep(c1.statement().clone()),
        }
    }

    /// A digest of the content, which is the same whatever form the input came in.
    pub fn digest(&self) -> [u8; 32] {
        match self {
            AnyInput::PoRep(c1) => c1.digest(),
        }
    }

    /// The input as JSON that [`AnyInput::read`] accepts.
    pub fn to_json(&self) -> Vec<u8> {
        match self {
            AnyInput::PoRep(c1) => c1.to_json(),
        }
    }

    /// Asks the stock verifier about a proof. [`crate::stock::verify_seal`] says which key it uses.
    pub fn stock_verify(
        &self,
        miner: Miner,
        sector: u64,
        proof: &[u8],
    ) -> Result<(), StockRefusal> {
        match self {
            AnyInput::PoRep(c1) => porep::stock::verify_seal(c1, miner, sector, proof),
        }
    }

    /// The partitions, in order.
    pub fn into_partitions(self) -> Vec<AnyPartition> {
        match self {
            AnyInput::PoRep(c1) => c1.partitions.into_iter().map(AnyPartition::PoRep).collect(),
        }
    }
}

/// All that is needed to verify an input's proofs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AnyStatement {
    /// A sealed sector's commitments.
    PoRep(porep::Statement),
}

impl AnyStatement {
    /// The statement as a job's record stores it. PoRep's has no tag, so any other kind needs one.
    pub fn to_json(&self) -> String {
        let json = match self {
            AnyStatement::PoRep(statement) => serde_json::to_string(statement),
        };
        json.expect("a statement is plain data")
    }

    /// Reads what [`AnyStatement::to_json`] wrote.
    pub fn from_json(json: &str) -> serde_json::Result<AnyStatement> {
        serde_json::from_str(json).map(AnyStatement::PoRep)
    }

    /// The circuit that proves it.
    pub fn circuit(&self) -> CircuitSpec {
        match self {
            AnyStatement::PoRep(statement) => statement.circuit(),
        }
    }

    /// The stock name of its registered proof type, such as `StackedDrg32GiBV1_1`.
    pub fn proof_type_name(&self) -> String {
        match self {
            AnyStatement::PoRep(statement) => statement.proof_type().to_string(),
        }
    }

    /// The number of Groth16 proofs.
    pub fn partitions(&self) -> usize {
        match self {
            AnyStatement::PoRep(statement) => statement.partitions(),
        }
    }

    /// A partition's public inputs, without the constant one.
    pub fn public_inputs(&self, partition: usize) -> Vec<Scalar> {
        match self {
            AnyStatement::PoRep(statement) => statement.public_inputs(partition),
        }
    }

    /// The PoRep statement, if the chain takes a SnarkPack aggregate of its proofs. For any other
    /// statement the chain takes the partitions' proofs, one after another.
    pub fn aggregated(&self) -> Option<&porep::Statement> {
        match self {
            AnyStatement::PoRep(statement) => {
                statement.proof_type().is_aggregated().then_some(statement)
            }
        }
    }
}

/// All that is needed to make one Groth16 proof.
#[derive(Clone, Debug)]
pub enum AnyPartition {
    /// Some of a sealed sector's challenges.
    PoRep(porep::Partition),
}

impl AnyPartition {
    /// The bytes that are stored for a worker to download.
    pub fn encode(&self) -> Vec<u8> {
        match self {
            AnyPartition::PoRep(partition) => partition.encode(),
        }
    }

    /// Reads what [`AnyPartition::encode`] wrote for a partition of this kind.
    pub fn decode(kind: Kind, bytes: &[u8]) -> Result<AnyPartition, DecodeError> {
        match kind {
            Kind::PoRep => porep::Partition::decode(bytes).map(AnyPartition::PoRep),
        }
    }

    /// The statement of the whole input.
    pub fn statement(&self) -> AnyStatement {
        match self {
            AnyPartition::PoRep(partition) => AnyStatement::PoRep(partition.statement().clone()),
        }
    }

    /// Which of the input's partitions this is, from 0.
    pub fn index(&self) -> usize {
        match self {
            AnyPartition::PoRep(partition) => partition.index(),
        }
    }

    /// Computes the values of all the circuit's variables, on the current rayon pool.
    pub fn witness(&self) -> Witness {
        match self {
            AnyPartition::PoRep(partition) => partition.witness(),
        }
    }

    /// Computes the same values as the stock prover does, for benchmarks.
    pub fn stock_witness(&self) -> Result<WitnessCS<Scalar>, SynthesisError> {
        match self {
            AnyPartition::PoRep(partition) => {
                porep::stock::StockCircuit::of(partition).plain_witness()
            }
        }
    }
}
