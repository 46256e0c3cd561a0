//! Verifying a sector's PoRep proofs, and aggregating them with SnarkPack. For a non-interactive
//! sector, the chain takes that aggregate in place of the partitions' proofs.

use bellperson::groth16::Proof;
use bellperson::groth16::aggregate::{
    AggregateProof, AggregateVersion, aggregate_proofs, verify_aggregate_proof,
};
use rand::rngs::OsRng;
use sha2::{Digest, Sha256};

use super::Statement;
use crate::any::AnyStatement;
use crate::keys::Srs;
use crate::verifier::{InvalidProof, PROOF_BYTES, Verifier, expect_length};

const VERSION: AggregateVersion = AggregateVersion::V2;

/// An aggregate has a fixed part, and a part for each halving of the proofs.
const FIXED_BYTES: usize = 2260;
const ROUND_BYTES: usize = 2976;
/// The offset of an aggregate's count of proofs: after five elements of the target group and one of G1.
const COUNT_OFFSET: usize = 5 * 288 + 48;

impl Verifier {
    /// Verifies one partition's proof against public inputs derived from the statement.
    pub fn verify(
        &self,
        statement: &Statement,
        partition: usize,
        proof: &[u8],
    ) -> Result<(), InvalidProof> {
        self.verify_partition(&AnyStatement::PoRep(statement.clone()), partition, proof)
    }

    /// Verifies a sector's proof: all its partitions' proofs, in order.
    pub fn verify_sector(&self, statement: &Statement, proof: &[u8]) -> Result<(), InvalidProof> {
        self.verify_all(&AnyStatement::PoRep(statement.clone()), proof)
    }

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
        let proofs = to_power_of_two(proofs.collect::<Result<_, _>>()?);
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
        let key = self.prepared().ok_or(InvalidProof::Aggregate)?;
        let inputs = (0..statement.partitions()).map(|i| key.padded(statement.public_inputs(i)));
        let inputs = to_power_of_two(inputs.collect());
        let count = inputs.len();
        let rounds = count.ilog2() as usize;
        expect_length(FIXED_BYTES + ROUND_BYTES * rounds, aggregate)?;
        if !aggregate[COUNT_OFFSET..].starts_with(&(count as u32).to_le_bytes()) {
            return Err(InvalidProof::Aggregate);
        }
        let aggregate = AggregateProof::read(aggregate).map_err(|_| InvalidProof::Aggregate)?;
        match verify_aggregate_proof(
            &srs.verifier(count),
            &key.key,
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

/// Repeats the last item until the length is a power of two and at least 2, as SnarkPack needs.
fn to_power_of_two<T: Clone>(mut items: Vec<T>) -> Vec<T> {
    let last = items.last().expect("a sector has a partition").clone();
    items.resize(items.len().next_power_of_two().max(2), last);
    items
}

/// The hash that binds an aggregate to its sector. Non-interactive challenges come from `comm_r`
/// alone, so the seed is left out for them.
fn transcript(statement: &Statement) -> [u8; 32] {
    let mut hasher = Sha256::new();
    if !statement.proof_type().is_aggregated() {
        hasher.update(statement.seed());
    }
    hasher.chain_update(statement.comm_r()).finalize().into()
}
