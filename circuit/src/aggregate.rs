//! The SnarkPack aggregate, which is a non-interactive sector's proof on the chain.

use bellperson::groth16::Proof;
use bellperson::groth16::aggregate::{
    AggregateProof, AggregateVersion, aggregate_proofs, verify_aggregate_proof,
};
use rand::rngs::OsRng;
use sha2::{Digest, Sha256};

use crate::srs::Srs;
use crate::statement::Statement;
use crate::verifier::{InvalidProof, PROOF_BYTES, Verifier, expect_length};

const VERSION: AggregateVersion = AggregateVersion::V2;

/// An aggregate has a fixed part, and a part for each halving of the proofs.
const FIXED_BYTES: usize = 2260;
const ROUND_BYTES: usize = 2976;
/// Where it says how many proofs it holds: after five elements of the target group and one of G1.
const COUNT_OFFSET: usize = 5 * 288 + 48;

impl Verifier {
    /// Aggregates a sector's partition proofs as the stock `seal_commit_phase2` does, and verifies
    /// the result. The same proofs always give the same bytes.
    pub fn aggregate(
        &self,
        srs: &Srs,
        statement: &Statement,
        partition_proofs: &[u8],
    ) -> Result<Vec<u8>, InvalidProof> {
        expect_length(PROOF_BYTES * statement.partitions(), partition_proofs)?;
        let proofs = (partition_proofs.chunks(PROOF_BYTES).enumerate())
            .map(|(index, proof)| Proof::read(proof).map_err(|_| InvalidProof::Encoding(index)));
        let proofs = padded(proofs.collect::<Result<_, _>>()?);
        let (key, transcript) = (srs.prover(proofs.len()), transcript(statement));
        let aggregate = aggregate_proofs(key, &transcript, &proofs, VERSION);
        let mut bytes = Vec::new();
        (aggregate.map_err(|_| InvalidProof::Aggregate)?)
            .write(&mut bytes)
            .expect("memory takes every write");
        self.verify_aggregate(srs, statement, &bytes)?;
        Ok(bytes)
    }

    /// Verifies an aggregate against public inputs derived from the statement.
    pub fn verify_aggregate(
        &self,
        srs: &Srs,
        statement: &Statement,
        aggregate: &[u8],
    ) -> Result<(), InvalidProof> {
        let partitions = 0..statement.partitions();
        let inputs = padded(partitions.map(|i| self.inputs(statement, i)).collect());
        let count = inputs.len();
        let rounds = count.ilog2() as usize;
        expect_length(FIXED_BYTES + ROUND_BYTES * rounds, aggregate)?;
        if !aggregate[COUNT_OFFSET..].starts_with(&(count as u32).to_le_bytes()) {
            return Err(InvalidProof::Aggregate);
        }
        let aggregate = AggregateProof::read(aggregate).map_err(|_| InvalidProof::Aggregate)?;
        match verify_aggregate_proof(
            &srs.verifier(count),
            self.key(),
            OsRng,
            &inputs,
            &aggregate,
            &transcript(statement),
            VERSION,
        ) {
            Ok(true) => Ok(()),
            Ok(false) | Err(_) => Err(InvalidProof::Aggregate),
        }
    }
}

/// Repeats the last item up to a power of two, of which one is too few for SnarkPack.
fn padded<T: Clone>(mut items: Vec<T>) -> Vec<T> {
    let last = items.last().expect("a sector has a partition").clone();
    items.resize(items.len().next_power_of_two().max(2), last);
    items
}

/// What binds the aggregate to its sector. Non-interactive challenges come from `comm_r` alone, so
/// the seed is left out.
fn transcript(statement: &Statement) -> [u8; 32] {
    let mut hasher = Sha256::new();
    if !statement.proof_type().is_aggregated() {
        hasher.update(statement.seed());
    }
    hasher.chain_update(statement.comm_r()).finalize().into()
}
