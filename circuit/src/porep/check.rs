//! The complete check of a parsed C1.
//!
//! The stock crates' check of a C1 is not enough: it panics on some inputs, and accepts others that
//! the circuit rejects. Satisfying the circuit is not enough either, because the circuit takes its
//! indices from the C1 while a verifier derives them from the seed. So every length, index and value
//! is checked here, and a C1 that passes is sure to give a proof that verifies.

use blstrs::Scalar;

use super::forms::Parsed;
use super::partition::{Opening, Parent, Trees};
use super::shape::{self, DRG_PARENTS, PARENTS};
use super::statement::Challenge;
use super::{C1, Claims, Partition, ProofType, Statement, labels, wire};
use crate::hash;
use crate::intake::checks::{agree, count, in_order, index, scalar, scalars};
use crate::intake::{C1Error, Fault, KnownHashes, Place};
use crate::sector_size::SectorSize;

pub(super) fn check(parsed: &Parsed, claims: &Claims) -> Result<C1, C1Error> {
    let (statement, output) = (header(parsed, claims)?, &parsed.output);
    let (_, partitions) = output.vanilla_proofs.parts();
    let known = KnownHashes::default();
    let partitions = in_order(partitions, |index, proofs| {
        partition(&statement, &known, index, proofs).map_err(|error| error.in_partition(index))
    })?;
    Ok(C1 {
        ticket: output.ticket,
        partitions,
    })
}

/// Checks everything outside the partitions, which is quick.
pub(super) fn header(parsed: &Parsed, claims: &Claims) -> Result<Statement, C1Error> {
    let Parsed { output, stated } = parsed;
    let statement = statement(output)?;
    // Check the submitter's claims and the wrapper's, each completed by the other. Where the two
    // disagree, the error then quotes the one that is wrong.
    claims.or(stated).check(&statement, &output.ticket)?;
    stated.or(claims).check(&statement, &output.ticket)?;
    let (_, partitions) = output.vanilla_proofs.parts();
    count("partitions", statement.partitions(), partitions.len()).at("vanilla_proofs")?;
    Ok(statement)
}

fn statement(output: &wire::Output) -> Result<Statement, C1Error> {
    let proof_type = ProofType::from(output.registered_proof);
    let (size, _) = output.vanilla_proofs.parts();
    agree(size == proof_type.sector_size(), || {
        format!("registered_proof is {proof_type}, but vanilla_proofs is for a {size} sector")
    })?;
    let required = [
        ("comm_r", &output.comm_r),
        ("comm_d", &output.comm_d),
        ("seed", &output.seed),
    ];
    if let Some((name, _)) = required.iter().find(|(_, bytes)| **bytes == [0; 32]) {
        return Err(Fault::Zero).at(name);
    }
    Ok(Statement {
        proof_type,
        comm_r: scalar(&output.comm_r).at("comm_r")?,
        comm_d: scalar(&output.comm_d).at("comm_d")?,
        replica_id: scalar(&output.replica_id).at("replica_id")?,
        seed: output.seed,
    })
}

fn partition(
    statement: &Statement,
    known: &KnownHashes,
    index: usize,
    proofs: &[wire::Proof],
) -> Result<Partition, C1Error> {
    let challenges = statement.challenges(index);
    count("challenges", challenges.len(), proofs.len())?;
    let checker =
        Checker::new(statement, known, &proofs[0]).map_err(|error| error.in_challenge(0))?;
    let openings = in_order(proofs, |i, proof| {
        (checker.opening(&challenges[i], proof)).map_err(|error| error.in_challenge(i))
    })?;
    Ok(Partition {
        statement: statement.clone(),
        index,
        comm_c: checker.trees.columns.root,
        comm_r_last: checker.trees.replica.root,
        openings,
    })
}

/// Checks the answers to challenges against the roots of a sector's three trees.
struct Checker<'a> {
    statement: &'a Statement,
    known: &'a KnownHashes,
    size: SectorSize,
    trees: Trees,
}

impl Checker<'_> {
    /// Takes the two private roots from a partition's first proof, as the circuit does.
    fn new<'a>(
        statement: &'a Statement,
        known: &'a KnownHashes,
        first: &wire::Proof,
    ) -> Result<Checker<'a>, C1Error> {
        let comm_c = (first.replica_column_proofs.c_x.inclusion_proof.root()).at("c_x")?;
        let comm_r_last = first.comm_r_last_proof.root().at("comm_r_last_proof")?;
        agree(
            hash::poseidon(&[comm_c, comm_r_last]) == statement.comm_r,
            || "comm_r is not the hash of the roots of c_x and comm_r_last_proof".to_owned(),
        )?;
        Ok(Checker {
            statement,
            known,
            size: statement.sector_size(),
            trees: Trees::new(statement, comm_c, comm_r_last),
        })
    }

    fn opening(&self, challenge: &Challenge, proof: &wire::Proof) -> Result<Opening, C1Error> {
        let (node, columns) = (challenge.node, &proof.replica_column_proofs);
        // Check the column first: it states its node's index, so a wrong seed gives a clear error.
        let own = self
            .column(&columns.c_x, node, "challenged node")
            .at("c_x")?;
        let Trees { data, replica, .. } = &self.trees;
        let (data, data_path) =
            (data.check(&proof.comm_d_proofs, node, self.known)).at("comm_d_proofs")?;
        let (replica, replica_path) =
            (replica.check(&proof.comm_r_last_proof, node, self.known)).at("comm_r_last_proof")?;

        let (drg, expander) = challenge.parents.split_at(DRG_PARENTS);
        let mut parents = Vec::with_capacity(PARENTS);
        for (name, nodes, proofs) in [
            ("drg_parents", drg, &columns.drg_parents),
            ("exp_parents", expander, &columns.exp_parents),
        ] {
            count("parents", nodes.len(), proofs.len()).at(name)?;
            for (i, (&node, proof)) in nodes.iter().zip(proofs).enumerate() {
                let parent = self.column(proof, node, "parent node");
                parents.push(parent.at(format_args!("{name}[{i}]"))?);
            }
        }
        let opening = Opening {
            data,
            data_path,
            replica_path,
            column_path: own.path,
            parents,
        };

        let layers = shape::layers(self.size);
        count("labeling proofs", layers, proof.labeling_proofs.len())?;
        for (i, labeling) in proof.labeling_proofs.iter().enumerate() {
            self.label(&opening, labeling, i + 1, node, own.column[i])
                .at(format_args!("labeling_proofs[{i}]"))?;
        }
        let key = own.column[layers - 1];
        (self.label(&opening, &proof.encoding_proof, layers, node, key)).at("encoding_proof")?;
        agree(replica == data + key, || {
            "the replica's node is not the data plus the last label".to_owned()
        })
        .at("encoding_proof")?;
        Ok(opening)
    }

    fn label(
        &self,
        opening: &Opening,
        proof: &wire::LabelProof,
        layer: usize,
        node: u32,
        label: Scalar,
    ) -> Result<(), Fault> {
        index("layer", layer as u64, proof.layer_index.into())?;
        index("node", node.into(), proof.node)?;
        let parents = opening.label_parents(layer);
        count("parents", parents.len(), proof.parents.len())?;
        for (i, (opened, given)) in parents.iter().zip(&proof.parents).enumerate() {
            agree(opened.to_bytes_le() == *given, || {
                format!("parent {i} is not the label in that parent's column")
            })?;
        }
        let expected = labels::label(self.statement.replica_id, layer, node, &parents);
        agree(label == expected, || {
            "the label in c_x is not the hash of the replica id and its parents".to_owned()
        })
    }

    fn column(
        &self,
        proof: &wire::ColumnProof,
        node: u32,
        role: &'static str,
    ) -> Result<Parent, C1Error> {
        index(role, node.into(), proof.column.index.into())?;
        count("rows", shape::layers(self.size), proof.column.rows.len())?;
        let column = scalars("row", &proof.column.rows)?;
        let (leaf, path) = (self.trees.columns).check(&proof.inclusion_proof, node, self.known)?;
        agree(leaf == hash::poseidon(&column), || {
            "the leaf is not the hash of the column's rows".to_owned()
        })?;
        Ok(Parent { column, path })
    }
}
