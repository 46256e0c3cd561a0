//! The stock circuit, which defines what we prove: recorded into the PCE, and run as the reference
//! for the compiled witness.

use std::ops::Range;
use std::path::{Path, PathBuf};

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

use crate::c1::{C1, Miner, write};
use crate::partition::Partition;
use crate::proof_type::{ProofType, SectorSize};

const LABELS: Labels = Labels {
    starts_block: |name| name.starts_with("challenge_"),
    is_bit: Labels::is_gadget_bit,
};

type Compound<Tree> = StackedCompound<Tree, DefaultPieceHasher>;

/// The stock circuit of any sector size.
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

    /// The header, and the blocks of some of a partition's challenges.
    pub fn of_challenges(partition: &Partition, challenges: Range<usize>) -> StockCircuit {
        shaped!(
            partition.statement.sector_size(),
            filled(partition, challenges)
        )
    }

    /// Runs the gadgets, and packs what they allocate.
    pub fn packed_witness(self) -> Result<Witness, PackError> {
        Witness::synthesize(self, LABELS)
    }

    /// Runs the gadgets as the stock prover does when it wants only a witness.
    pub fn plain_witness(self) -> Result<WitnessCS<Scalar>, SynthesisError> {
        let mut witness = WitnessCS::new();
        self.synthesize(&mut witness)?;
        Ok(witness)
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

/// A partition's witness as the stock gadgets make it, a challenge to a thread.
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

/// The stock `verify_seal` refused a proof.
#[derive(Debug, thiserror::Error)]
#[error("the stock verify_seal refuses the proof: {0}")]
pub struct StockRefusal(String);

/// Asks the stock verifier, which reads its key from [`crate::KeyDir::default_path`].
///
/// Load that key first. If it is missing, the stock code sets about making one.
pub fn verify_seal(c1: &C1, miner: Miner, sector: u64, proof: &[u8]) -> Result<(), StockRefusal> {
    let statement = c1.statement();
    let verdict = filecoin_proofs_api::seal::verify_seal(
        statement.proof_type.stock(),
        statement.comm_r(),
        statement.comm_d(),
        miner.prover_id(),
        sector.into(),
        c1.ticket(),
        statement.seed(),
        proof,
    );
    match verdict {
        Ok(true) => Ok(()),
        Ok(false) => Err(StockRefusal("it is not valid".to_owned())),
        Err(error) => Err(StockRefusal(format!("{error:#}"))),
    }
}

/// Records the PCE of a sector size from the stock circuit.
pub fn record_pce(size: SectorSize) -> Result<Pce, RecordError> {
    Pce::record(StockCircuit::blank(size, 2), LABELS, size.challenges())
}

/// Where the PCE of a sector size is kept.
pub fn pce_path(size: SectorSize, cache_dir: &Path) -> PathBuf {
    cache_dir.join(format!("porep-{size}.pce"))
}

/// The PCE of a sector size, from `cache_dir` if it is there and sound.
pub fn load_pce(size: SectorSize, cache_dir: &Path) -> Result<Pce, RecordError> {
    let path = pce_path(size, cache_dir);
    // The key's name changes whenever the stock circuit does.
    Pce::cached(&path, &size.params_file_name(), || record_pce(size))
}
