//! The stock SnapDeals circuit, which defines what we prove. It is recorded into the PCE, and is the
//! reference for our witness generator.

use bellperson::{Circuit, ConstraintSystem, SynthesisError};
use blstrs::Scalar;
use filecoin_proofs::{DefaultTreeHasher, MerkleTreeTrait};
use filecoin_proofs_api::update::verify_empty_sector_update_proof;
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_core::parameter_cache::CacheableParameters;
use storage_proofs_update::{EmptySectorUpdateCompound as Compound, PublicInputs, PublicParams};
use tenfold_pce::{Labels, PackError, Pce, RecordError, Witness};

use super::{Partition, Shape, Statement, wire, witness};
use crate::sector_size::SectorSize;
use crate::stock::{StockRefusal, verdict, with_tree_shape};

/// No namespace wraps a block, so it is known by its first gadget.
const LABELS: Labels = Labels {
    starts_block: |name| name.starts_with("get_challenge_high_bits"),
    is_bit: Labels::is_gadget_bit,
};

/// The stock SnapDeals circuit of any sector size.
#[derive(Clone, Copy)]
pub struct SnapCircuit<'a> {
    size: SectorSize,
    /// The source of its values, if it has any.
    partition: Option<&'a Partition>,
}

impl SnapCircuit<'_> {
    /// A partition's whole circuit.
    pub fn of(partition: &Partition) -> SnapCircuit<'_> {
        SnapCircuit {
            size: partition.statement.sector_size,
            partition: Some(partition),
        }
    }

    /// Runs the stock gadgets, and packs the values that they allocate into our witness format.
    pub fn packed_witness(self) -> Result<Witness, PackError> {
        Witness::synthesize(self, LABELS)
    }
}

impl Circuit<Scalar> for SnapCircuit<'_> {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        with_tree_shape!(self.size, synthesize(self, cs))
    }
}

fn synthesize<Tree: MerkleTreeTrait<Hasher = DefaultTreeHasher> + 'static>(
    circuit: SnapCircuit<'_>,
    cs: &mut impl ConstraintSystem<Scalar>,
) -> Result<(), SynthesisError> {
    let params = PublicParams::from_sector_size(circuit.size.bytes());
    let Some(partition) = circuit.partition else {
        return Compound::<Tree>::blank_circuit(&params).synthesize(cs);
    };
    let statement = &partition.statement;
    let inputs = PublicInputs {
        k: partition.index,
        comm_r_old: statement.comm_r_old.into(),
        comm_d_new: statement.comm_d_new.into(),
        comm_r_new: statement.comm_r_new.into(),
        h: statement.shape().h(),
    };
    let proof = bincode::deserialize(&wire::write(partition));
    let proof = proof.expect("the wire types mirror the stock ones");
    let circuit = Compound::<Tree>::circuit(&inputs, (), &proof, &params, None);
    circuit.expect("it only moves values").synthesize(cs)
}

/// Asks the stock verifier, which reads its key from [`crate::KeyDir::default_path`].
pub(crate) fn verify(statement: &Statement, proof: &[u8]) -> Result<(), StockRefusal> {
    let answer = verify_empty_sector_update_proof(
        statement.proof_type(),
        proof,
        statement.comm_r_old.to_bytes_le(),
        statement.comm_r_new.to_bytes_le(),
        statement.comm_d_new.to_bytes_le(),
    );
    verdict("verify_empty_sector_update_proof", answer)
}

/// Records the PCE. Each block reads its own challenge's bits from the header.
pub(crate) fn record_pce(size: SectorSize) -> Result<Pce, RecordError> {
    let (shape, partition) = (Shape(size), None);
    let shifts = (1..shape.challenges()).map(|block| witness::challenge_shift(shape, block));
    Pce::record_shifted(SnapCircuit { size, partition }, LABELS, shifts)
}

/// The identifier from which the stock crates name the circuit's key files.
pub(crate) fn circuit_identifier(size: SectorSize) -> String {
    fn shaped<Tree: MerkleTreeTrait<Hasher = DefaultTreeHasher>>(size: SectorSize) -> String {
        Compound::<Tree>::cache_identifier(&PublicParams::from_sector_size(size.bytes()))
    }
    with_tree_shape!(size, shaped(size))
}
