//! The stock PoRep circuit, which defines what we prove. It is recorded into the PCE, and is the
//! reference for our witness generator.

use std::ops::Range;

use bellperson::util_cs::witness_cs::WitnessCS;
use bellperson::{Circuit, ConstraintSystem, SynthesisError};
use blstrs::Scalar;
use filecoin_proofs::{
    DefaultPieceHasher, DefaultTreeHasher, MerkleTreeTrait, SectorShapeBase, SectorShapeSub8,
    SectorShapeTop2, parameters::public_params,
};
use rayon::prelude::*;
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_porep::stacked::{Challenges, PublicParams, StackedCircuit, StackedCompound};
use tenfold_pce::{Labels, PackError, Pce, RecordError, Witness};

use super::{C1, Miner, Partition, ProofType, shape, write};
use crate::sector_size::SectorSize;
use crate::stock::{self, StockRefusal};

const LABELS: Labels = Labels {
    starts_block: |name| name.starts_with("challenge_"),
    is_bit: Labels::is_gadget_bit,
};

type Compound<Tree> = StackedCompound<Tree, DefaultPieceHasher>;

/// The stock PoRep circuit of any sector size.
#[derive(Clone)]
pub struct StockCircuit(Shaped);

#[derive(Clone)]
enum Shaped {
    Base(StackedCircuit<SectorShapeBase, DefaultPieceHasher>),
    Sub(StackedCircuit<SectorShapeSub8, DefaultPieceHasher>),
    Top(StackedCircuit<SectorShapeTop2, DefaultPieceHasher>),
}

/// Calls a function that is generic in the shape of the Poseidon trees.
macro_rules! shaped {
    ($size:expr, $make:ident($($argument:expr),*)) => {
        StockCircuit(match $size {
            SectorSize::GiB32 => Shaped::Sub($make($($argument),*)),
            SectorSize::GiB64 => Shaped::Top($make($($argument),*)),
            _ => Shaped::Base($make($($argument),*)),
        })
    };
}

impl StockCircuit {
    /// The circuit with no values, for some number of challenges.
    pub fn blank(size: SectorSize, challenges: usize) -> StockCircuit {
        shaped!(size, blank(size.proof_type(), challenges))
    }

    /// A partition's whole circuit.
    pub fn of(partition: &Partition) -> StockCircuit {
        StockCircuit::of_challenges(partition, 0..partition.openings.len())
    }

    /// A partition's circuit, cut down to its shared header and some of its challenges.
    pub fn of_challenges(partition: &Partition, challenges: Range<usize>) -> StockCircuit {
        shaped!(
            partition.statement.sector_size(),
            filled(partition, challenges)
        )
    }

    /// Runs the stock gadgets, and packs the values that they allocate into our witness format.
    pub fn packed_witness(self) -> Result<Witness, PackError> {
        Witness::synthesize(self, LABELS)
    }

    /// Runs the gadgets as the stock prover does when it wants only a witness.
    pub fn plain_witness(self) -> Result<WitnessCS<Scalar>, SynthesisError> {
        stock::plain_witness(self)
    }
}

impl Circuit<Scalar> for StockCircuit {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        match self.0 {
            Shaped::Base(circuit) => circuit.synthesize(cs),
            Shaped::Sub(circuit) => circuit.synthesize(cs),
            Shaped::Top(circuit) => circuit.synthesize(cs),
        }
    }
}

fn params<Tree: MerkleTreeTrait + 'static>(proof_type: ProofType) -> PublicParams<Tree> {
    public_params(&proof_type.config()).expect("a registered proof type has parameters")
}

fn blank<Tree: MerkleTreeTrait + 'static>(
    proof_type: ProofType,
    challenges: usize,
) -> StackedCircuit<Tree, DefaultPieceHasher> {
    let mut params = params(proof_type);
    params.challenges = Challenges::new_interactive(challenges);
    Compound::<Tree>::blank_circuit(&params)
}

fn filled<Tree: MerkleTreeTrait<Hasher = DefaultTreeHasher> + 'static>(
    partition: &Partition,
    challenges: Range<usize>,
) -> StackedCircuit<Tree, DefaultPieceHasher> {
    // The stock proofs' fields are private, so serde is the only way to make them.
    let proofs = bincode::serialize(&write::proofs(partition)[challenges])
        .and_then(|bytes| bincode::deserialize(&bytes))
        .expect("the wire types mirror the stock ones");
    let statement = &partition.statement;
    let (inputs, params) = (statement.to_stock(), params(statement.proof_type));
    Compound::<Tree>::circuit(&inputs, (), &proofs, &params, Some(partition.index))
        .expect("a checked partition has consistent roots")
}

/// A partition's witness as the stock gadgets make it. The challenges run in parallel.
pub fn reference_witness(partition: &Partition) -> Result<Witness, PackError> {
    let one_challenge = |index| {
        let circuit = StockCircuit::of_challenges(partition, index..index + 1);
        Ok(circuit.packed_witness()?.into_segments())
    };
    let challenges = (0..partition.openings.len()).into_par_iter();
    let pairs = challenges
        .map(one_challenge)
        .collect::<Result<Vec<_>, PackError>>()?;
    let header = pairs[0][0].clone();
    let blocks = pairs.into_iter().flat_map(|pair| pair.into_iter().skip(1));
    Ok(Witness::new(header, blocks))
}

/// Asks the stock verifier, which reads its key from [`crate::KeyDir::default_path`].
///
/// Make sure that the key is there. If it is missing, the stock code starts to generate one.
pub fn verify_seal(c1: &C1, miner: Miner, sector: u64, proof: &[u8]) -> Result<(), StockRefusal> {
    let statement = c1.statement();
    let answer = filecoin_proofs_api::seal::verify_seal(
        statement.proof_type.stock(),
        statement.comm_r(),
        statement.comm_d(),
        miner.prover_id(),
        sector.into(),
        c1.ticket(),
        statement.seed(),
        proof,
    );
    stock::verdict("verify_seal", answer)
}

/// Records the PCE. Every challenge has the same constraints, so recording two of them is enough.
pub(crate) fn record_pce(size: SectorSize) -> Result<Pce, RecordError> {
    Pce::record(
        StockCircuit::blank(size, 2),
        LABELS,
        shape::challenges(size),
    )
}

/// The identifier from which the stock crates name the circuit's key files.
pub(crate) fn circuit_identifier(size: SectorSize) -> String {
    let id = size.proof_type().stock().circuit_identifier();
    id.expect("a registered proof type has a circuit")
}
