//! The complete check of a SnapDeals request.
//!
//! The stock prover checks nothing. The stock crates' separate check panics on some inputs, and
//! accepts apex leaves in an order that the circuit rejects. So every length, index and value is
//! checked here, and a request that passes is sure to give a proof that verifies.

use blstrs::Scalar;

use super::partition::{Opening, Trees};
use super::statement::Encoding;
use super::wire::{ChallengeProof, PartitionProof};
use super::{Partition, Statement};
use crate::hash;
use crate::intake::checks::{agree, count, in_order, required, scalar, scalars};
use crate::intake::{C1Error, KnownHashes, Place, Request, binary};
use crate::tree::Tree;

pub(super) fn check(request: &Request) -> Result<Vec<Partition>, C1Error> {
    let statement = Statement {
        sector_size: request.circuit()?.sector_size(),
        comm_r_old: required("comm_r_old", request.comm_r_old)?,
        comm_d_new: required("comm_d_new", request.comm_d_new)?,
        comm_r_new: required("comm_r_new", request.comm_r_new)?,
    };
    let proofs = &request.vanilla_proofs;
    count("partitions", statement.partitions(), proofs.len()).at("vanilla_proofs")?;
    in_order(proofs, |index, bytes| {
        let checked = binary::parse(bytes).and_then(|proof| partition(&statement, index, &proof));
        checked.map_err(|error| error.in_partition(index))
    })
}

fn partition(
    statement: &Statement,
    index: usize,
    proof: &PartitionProof,
) -> Result<Partition, C1Error> {
    let (shape, proofs) = (statement.shape(), &proof.challenge_proofs);
    let comm_c = scalar(&proof.comm_c).at("comm_c")?;
    count("apex leaves", shape.apex_leaves(), proof.apex_leafs.len())?;
    let apex_leaves = scalars("apex leaf", &proof.apex_leafs)?;
    count("challenges", shape.challenges(), proofs.len())?;

    let trees = trees(statement, comm_c, &proofs[0]).map_err(|error| error.in_challenge(0))?;
    let (encoding, nodes) = (statement.encoding(), statement.challenges(index));
    // Each partition has its own share of the sector, so its paths meet few of the others'.
    let known = KnownHashes::default();
    let openings = in_order(proofs, |i, proof| {
        opening(&trees, &encoding, &known, nodes[i], proof).map_err(|error| error.in_challenge(i))
    })?;

    let partition = Partition {
        statement: statement.clone(),
        index,
        comm_c,
        root_r_old: trees.old.root,
        root_r_new: trees.new.root,
        apex_leaves,
        openings,
    };
    // Once both lead to comm_d_new, the apex leaves are also the ones that the challenges' paths meet.
    agree(data_root(&partition) == statement.comm_d_new, || {
        "the apex leaves do not lead to comm_d_new".to_owned()
    })?;
    Ok(partition)
}

/// Takes the two private roots from a partition's first challenge, as the circuit does.
fn trees(statement: &Statement, comm_c: Scalar, first: &ChallengeProof) -> Result<Trees, C1Error> {
    let [old, new] = [
        (
            "proof_r_old",
            &first.proof_r_old,
            "comm_r_old",
            statement.comm_r_old,
        ),
        (
            "proof_r_new",
            &first.proof_r_new,
            "comm_r_new",
            statement.comm_r_new,
        ),
    ]
    .map(|(field, proof, name, comm_r)| -> Result<Scalar, C1Error> {
        let root = proof.root().at(field)?;
        agree(hash::poseidon(&[comm_c, root]) == comm_r, || {
            format!("{name} is not the hash of comm_c and the root of {field}")
        })?;
        Ok(root)
    });
    Ok(Trees::new(statement, old?, new?))
}

fn opening(
    trees: &Trees,
    encoding: &Encoding,
    known: &KnownHashes,
    node: u32,
    proof: &ChallengeProof,
) -> Result<Opening, C1Error> {
    let (old, old_path) = (trees.old.check(&proof.proof_r_old, node, known)).at("proof_r_old")?;
    let (data, data_path) =
        (trees.data.check(&proof.proof_d_new, node, known)).at("proof_d_new")?;
    let (new, new_path) = (trees.new.check(&proof.proof_r_new, node, known)).at("proof_r_new")?;
    agree(new == encoding.encode(node, old, data), || {
        "the leaf does not encode the leaves of proof_r_old and proof_d_new".to_owned()
    })
    .at("proof_r_new")?;
    Ok(Opening {
        old,
        data,
        old_path,
        data_path,
        new_path,
    })
}

/// The root of the data tree that the apex leaves lead to.
fn data_root(partition: &Partition) -> Scalar {
    let mut row = partition.apex_leaves.clone();
    while row.len() > 1 {
        row = row.chunks(2).map(hash::sha256).collect();
    }
    let size = partition.statement.sector_size;
    let levels = Tree::Data.levels(size, partition.index as u32, partition.apex_path());
    levels.fold(row[0], |own, level| hash::sha256(&level.children(own)))
}
