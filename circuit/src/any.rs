//! An input, a statement and a partition of any kind of proof.
//!
//! The engine and the commands use these, and so need not know the kinds. A new kind adds a variant
//! to each, and the compiler then lists the methods that need another arm.

use bellperson::SynthesisError;
use bellperson::util_cs::witness_cs::WitnessCS;
use blstrs::Scalar;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tenfold_pce::Witness;

use crate::intake::recognise::Recognised;
use crate::intake::{C1Error, Form, Request};
use crate::object::DecodeError;
use crate::porep::{self, Claims, Miner};
use crate::sample::SampleData;
use crate::spec::{CircuitSpec, Kind};
use crate::stock::{self, SnapCircuit, StockRefusal};
use crate::unchecked::UncheckedInput;
use crate::{post, snap};

/// How much of an input [`AnyInput::kind_of`] looks at. A whole WinningPoSt fits, even in UTF-16.
const TELLING_BYTES: usize = 1 << 20;

/// What a submitter asks to have proved, once it has passed every check.
#[derive(Clone, Debug)]
pub enum AnyInput {
    /// A sealed sector's C1.
    PoRep(porep::C1),
    /// A sector's update.
    Snap(snap::Input),
    /// A WindowPoSt or a WinningPoSt.
    Post(post::Input),
}

impl AnyInput {
    /// Parses an input of any kind in any form, and checks it completely, on the current rayon pool.
    pub fn read(bytes: &[u8], claims: &Claims) -> Result<AnyInput, C1Error> {
        UncheckedInput::parse(bytes, claims)?.check(claims)
    }

    /// The kind that an input says it is, or PoRep if it does not say. It checks nothing, and its
    /// first bytes are enough if they hold `proof_kind`.
    pub fn kind_of(bytes: &[u8]) -> Kind {
        match porep::forms::json_text(&bytes[..bytes.len().min(TELLING_BYTES)]) {
            Ok(Some(text)) => Recognised::of(&text).kind(),
            Ok(None) | Err(_) => Kind::PoRep,
        }
    }

    /// A valid input for the circuit. The same seed always gives the same one. A WindowPoSt has one
    /// full partition.
    pub fn sample(circuit: CircuitSpec, seed: u64) -> AnyInput {
        AnyInput::sample_with(circuit, seed, SampleData::Repeating, None)
    }

    /// Like [`AnyInput::sample`], with this `data` in a PoRep or SnapDeals, and this many `sectors`
    /// in a WindowPoSt. The other kinds ignore each.
    ///
    /// # Panics
    /// If a WindowPoSt is to have no sector, or more than [`CircuitSpec::max_sectors`].
    pub fn sample_with(
        circuit: CircuitSpec,
        seed: u64,
        data: SampleData,
        sectors: Option<usize>,
    ) -> AnyInput {
        let post = |count| AnyInput::Post(post::sample(post::ProofType::of(circuit), seed, count));
        match circuit.kind() {
            Kind::PoRep => AnyInput::PoRep(porep::sample_with(circuit.sector_size(), seed, data)),
            Kind::Snap => AnyInput::Snap(snap::sample(circuit.sector_size(), seed, data)),
            Kind::WindowPost => post(sectors.unwrap_or(circuit.blocks())),
            Kind::WinningPost => post(1),
        }
    }

    /// The bytes that a node would send for a sample whose sector has this number, unless the form
    /// cannot hold the kind.
    pub fn to_form(&self, form: Form, sector: u64) -> Option<Vec<u8>> {
        match self {
            AnyInput::PoRep(c1) => Some(porep::forms::write(c1, form, porep::SAMPLE_MINER, sector)),
            AnyInput::Snap(input) => snap::forms::write(input, form, sector),
            AnyInput::Post(_) => (form == Form::Bare).then(|| self.to_json()),
        }
    }

    /// The request for it, unless it is a C1.
    pub fn to_request(&self) -> Option<Request> {
        match self {
            AnyInput::PoRep(_) => None,
            AnyInput::Snap(input) => Some(input.to_request()),
            AnyInput::Post(input) => Some(input.to_request()),
        }
    }

    /// What the proofs will show.
    pub fn statement(&self) -> AnyStatement {
        match self {
            AnyInput::PoRep(c1) => AnyStatement::PoRep(c1.statement().clone()),
            AnyInput::Snap(input) => AnyStatement::Snap(input.statement().clone()),
            AnyInput::Post(input) => AnyStatement::Post(input.statement().clone()),
        }
    }

    /// A digest of the content, which is the same whatever form the input came in.
    pub fn digest(&self) -> [u8; 32] {
        match self {
            AnyInput::PoRep(c1) => c1.digest(),
            AnyInput::Snap(input) => input.digest(),
            AnyInput::Post(input) => input.digest(),
        }
    }

    /// The input as JSON that [`AnyInput::read`] accepts.
    pub fn to_json(&self) -> Vec<u8> {
        match self {
            AnyInput::PoRep(c1) => c1.to_json(),
            AnyInput::Snap(input) => input.to_request().to_json(),
            AnyInput::Post(input) => input.to_request().to_json(),
        }
    }

    /// Asks the stock verifier about a proof. [`crate::stock::verify_seal`] says which key it uses.
    /// Only PoRep depends on the miner and the sector.
    pub fn stock_verify(
        &self,
        miner: Miner,
        sector: u64,
        proof: &[u8],
    ) -> Result<(), StockRefusal> {
        match self {
            AnyInput::PoRep(c1) => porep::stock::verify_seal(c1, miner, sector, proof),
            AnyInput::Snap(input) => snap::stock::verify(input.statement(), proof),
            AnyInput::Post(input) => post::stock::verify(input.statement(), proof),
        }
    }

    /// [`AnyInput::digest`], and [`AnyPartition::encode`] of each partition. It encodes each only
    /// once, on the current rayon pool.
    pub fn into_objects(self) -> ([u8; 32], Vec<Vec<u8>>) {
        match self {
            AnyInput::PoRep(c1) => {
                let objects = c1.partitions.par_iter().map(porep::Partition::encode);
                let objects: Vec<_> = objects.collect();
                (c1.digest_of(&objects), objects)
            }
            AnyInput::Snap(input) => {
                let objects = input.partitions.into_par_iter().map(|it| it.encode());
                let objects: Vec<_> = objects.collect();
                (snap::Input::digest_of(&objects), objects)
            }
            AnyInput::Post(input) => {
                let digest = input.digest();
                let partitions: Vec<_> = input.into_partitions().collect();
                (
                    digest,
                    partitions.into_par_iter().map(|it| it.encode()).collect(),
                )
            }
        }
    }

    /// The partitions, in order.
    pub fn into_partitions(self) -> Vec<AnyPartition> {
        match self {
            AnyInput::PoRep(c1) => c1.partitions.into_iter().map(AnyPartition::PoRep).collect(),
            AnyInput::Snap(input) => input
                .partitions
                .into_iter()
                .map(AnyPartition::Snap)
                .collect(),
            AnyInput::Post(input) => input.into_partitions().map(AnyPartition::Post).collect(),
        }
    }
}

/// All that is needed to verify an input's proofs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AnyStatement {
    /// An updated sector's commitments.
    Snap(snap::Statement),
    /// A PoSt's seed and sectors.
    Post(post::Statement),
    /// A sealed sector's commitments. They are stored without a tag, as they always were.
    #[serde(untagged)]
    PoRep(porep::Statement),
}

impl AnyStatement {
    /// The statement as a job's record stores it.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a statement is plain data")
    }

    /// Reads what [`AnyStatement::to_json`] wrote.
    pub fn from_json(json: &str) -> serde_json::Result<AnyStatement> {
        serde_json::from_str(json)
    }

    /// The circuit that proves it.
    pub fn circuit(&self) -> CircuitSpec {
        match self {
            AnyStatement::PoRep(statement) => statement.circuit(),
            AnyStatement::Snap(statement) => statement.circuit(),
            AnyStatement::Post(statement) => statement.circuit(),
        }
    }

    /// The stock name of its registered proof type, such as `StackedDrg32GiBV1_1`.
    pub fn proof_type_name(&self) -> String {
        match self {
            AnyStatement::PoRep(statement) => statement.proof_type().to_string(),
            AnyStatement::Snap(statement) => format!("{:?}", statement.proof_type()),
            AnyStatement::Post(statement) => statement.proof_type().to_string(),
        }
    }

    /// The number of Groth16 proofs.
    pub fn partitions(&self) -> usize {
        match self {
            AnyStatement::PoRep(statement) => statement.partitions(),
            AnyStatement::Snap(statement) => statement.partitions(),
            AnyStatement::Post(statement) => statement.partitions(),
        }
    }

    /// A partition's public inputs, without the constant one.
    pub fn public_inputs(&self, partition: usize) -> Vec<Scalar> {
        match self {
            AnyStatement::PoRep(statement) => statement.public_inputs(partition),
            AnyStatement::Snap(statement) => statement.public_inputs(partition),
            AnyStatement::Post(statement) => statement.public_inputs(partition),
        }
    }

    /// The PoRep statement, if the chain takes a SnarkPack aggregate of its proofs. For any other
    /// statement the chain takes the partitions' proofs, one after another.
    pub fn aggregated(&self) -> Option<&porep::Statement> {
        match self {
            AnyStatement::PoRep(statement) => {
                statement.proof_type().is_aggregated().then_some(statement)
            }
            _ => None,
        }
    }
}

/// All that is needed to make one Groth16 proof.
#[derive(Clone, Debug)]
pub enum AnyPartition {
    /// Some of a sealed sector's challenges.
    PoRep(porep::Partition),
    /// The challenges in one share of an updated sector.
    Snap(snap::Partition),
    /// Some of a PoSt's sectors, as a PoSt of their own.
    Post(post::Input),
}

impl AnyPartition {
    /// The bytes that are stored for a worker to download.
    pub fn encode(&self) -> Vec<u8> {
        match self {
            AnyPartition::PoRep(partition) => partition.encode(),
            AnyPartition::Snap(partition) => partition.encode(),
            AnyPartition::Post(partition) => partition.encode(),
        }
    }

    /// Reads what [`AnyPartition::encode`] wrote for a partition of this kind.
    pub fn decode(kind: Kind, bytes: &[u8]) -> Result<AnyPartition, DecodeError> {
        match kind {
            Kind::PoRep => porep::Partition::decode(bytes).map(AnyPartition::PoRep),
            Kind::Snap => snap::Partition::decode(bytes).map(AnyPartition::Snap),
            Kind::WindowPost | Kind::WinningPost => {
                post::Input::decode(bytes).map(AnyPartition::Post)
            }
        }
    }

    /// The statement of the whole input. For a PoSt, it has only this partition's sectors.
    pub fn statement(&self) -> AnyStatement {
        match self {
            AnyPartition::PoRep(partition) => AnyStatement::PoRep(partition.statement().clone()),
            AnyPartition::Snap(partition) => AnyStatement::Snap(partition.statement().clone()),
            AnyPartition::Post(partition) => AnyStatement::Post(partition.statement().clone()),
        }
    }

    /// Which of the partitions of [`AnyPartition::statement`] this is, from 0.
    pub fn index(&self) -> usize {
        match self {
            AnyPartition::PoRep(partition) => partition.index(),
            AnyPartition::Snap(partition) => partition.index(),
            AnyPartition::Post(_) => 0,
        }
    }

    /// Computes the values of all the circuit's variables, on the current rayon pool.
    pub fn witness(&self) -> Witness {
        match self {
            AnyPartition::PoRep(partition) => partition.witness(),
            AnyPartition::Snap(partition) => partition.witness(),
            AnyPartition::Post(partition) => partition.witness(),
        }
    }

    /// Computes the same values as the stock prover does, for benchmarks.
    pub fn stock_witness(&self) -> Result<WitnessCS<Scalar>, SynthesisError> {
        match self {
            AnyPartition::PoRep(partition) => {
                porep::stock::StockCircuit::of(partition).plain_witness()
            }
            AnyPartition::Snap(partition) => stock::plain_witness(SnapCircuit::of(partition)),
            AnyPartition::Post(partition) => post::stock::plain_witness(partition),
        }
    }
}
