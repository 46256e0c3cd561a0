//! The complete check of a parsed C1.
//!
//! The stock vanilla check is not enough: it panics on some inputs, and accepts others that the
//! circuit rejects. The circuit is not enough either, for it takes its indices from the C1 while a
//! verifier derives them from the seed. So every length, index and value is checked here.

use blstrs::Scalar;
use rayon::prelude::*;

use super::C1;
use super::claims::Claims;
use super::error::{C1Error, Fault, Place};
use super::forms::Parsed;
use super::wire::{self, Bytes};
use crate::hash::{self, Tree};
use crate::partition::{Opening, Parent, Partition};
use crate::proof_type::{ProofType, SectorSize};
use crate::statement::{Challenge, DRG_PARENTS, PARENTS, Statement};

pub(super) fn check(parsed: &Parsed, claims: &Claims) -> Result<C1, C1Error> {
    let (statement, output) = (outline(parsed, claims)?, &parsed.output);
    let (_, partitions) = output.vanilla_proofs.parts();
    let partitions = in_order(partitions, |index, proofs| {
        partition(&statement, index, proofs).map_err(|error| error.in_partition(index))
    })?;
    Ok(C1 {
        ticket: output.ticket,
        partitions,
    })
}

/// Checks all that lies outside the partitions, which takes no time.
pub(super) fn outline(parsed: &Parsed, claims: &Claims) -> Result<Statement, C1Error> {
    let Parsed { output, stated } = parsed;
    let statement = statement(output)?;
    // Where the submitter and the file disagree, one of them is wrong, and this finds which.
    claims.or(stated).check(&statement, &output.ticket)?;
    stated.or(claims).check(&statement, &output.ticket)?;
    let (_, partitions) = output.vanilla_proofs.parts();
    count("partitions", statement.partitions(), partitions.len()).at("vanilla_proofs")?;
    Ok(statement)
}

/// Checks the items in parallel, and reports the same fault whichever thread is first.
fn in_order<T: Sync, U: Send>(
    items: &[T],
    check: impl Fn(usize, &T) -> Result<U, C1Error> + Sync,
) -> Result<Vec<U>, C1Error> {
    let results = items.par_iter().enumerate().map(|(i, item)| check(i, item));
    results.collect::<Vec<_>>().into_iter().collect()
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
    index: usize,
    proofs: &[wire::Proof],
) -> Result<Partition, C1Error> {
    let challenges = statement.challenges(index);
    count("challenges", challenges.len(), proofs.len())?;
    let checker = Checker::new(statement, &proofs[0]).map_err(|error| error.in_challenge(0))?;
    let openings = in_order(proofs, |i, proof| {
        (checker.opening(&challenges[i], proof)).map_err(|error| error.in_challenge(i))
    })?;
    Ok(Partition {
        statement: statement.clone(),
        index,
        comm_c: checker.comm_c,
        comm_r_last: checker.comm_r_last,
        openings,
    })
}

/// Checks challenges against a sector's three roots.
struct Checker<'a> {
    statement: &'a Statement,
    size: SectorSize,
    comm_c: Scalar,
    comm_r_last: Scalar,
}

impl Checker<'_> {
    /// Takes the two private roots from a partition's first proof, as the circuit does.
    fn new<'a>(statement: &'a Statement, first: &wire::Proof) -> Result<Checker<'a>, C1Error> {
        let root = |proof: &wire::MerkleProof| scalar(proof.parts().0).at("root");
        let comm_c = root(&first.replica_column_proofs.c_x.inclusion_proof).at("c_x")?;
        let comm_r_last = root(&first.comm_r_last_proof).at("comm_r_last_proof")?;
        agree(
            hash::poseidon(&[comm_c, comm_r_last]) == statement.comm_r,
            || "comm_r is not the hash of the roots of c_x and comm_r_last_proof".to_owned(),
        )?;
        Ok(Checker {
            statement,
            size: statement.sector_size(),
            comm_c,
            comm_r_last,
        })
    }

    fn opening(&self, challenge: &Challenge, proof: &wire::Proof) -> Result<Opening, C1Error> {
        let (node, columns) = (challenge.node, &proof.replica_column_proofs);
        // The column comes first, since its index shows a wrong seed most plainly.
        let own = self
            .column(&columns.c_x, node, "challenged node")
            .at("c_x")?;
        let comm_d = ("comm_d", self.statement.comm_d);
        let (data, data_path) =
            (self.path(Tree::Data, &proof.comm_d_proofs, node, comm_d)).at("comm_d_proofs")?;
        let comm_r_last = ("comm_r_last", self.comm_r_last);
        let (replica, replica_path) = self
            .path(Tree::Poseidon, &proof.comm_r_last_proof, node, comm_r_last)
            .at("comm_r_last_proof")?;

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

        let layers = self.size.layers();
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
        let expected = hash::label(self.statement.replica_id, layer, node, &parents);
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
        count("rows", self.size.layers(), proof.column.rows.len())?;
        let column = scalars("row", &proof.column.rows)?;
        let comm_c = ("comm_c", self.comm_c);
        let (leaf, path) = self.path(Tree::Poseidon, &proof.inclusion_proof, node, comm_c)?;
        agree(leaf == hash::poseidon(&column), || {
            "the leaf is not the hash of the column's rows".to_owned()
        })?;
        Ok(Parent { column, path })
    }

    /// Checks that the proof leads from leaf `node` to the root, and gives its leaf and hashes.
    fn path(
        &self,
        tree: Tree,
        proof: &wire::MerkleProof,
        node: u32,
        (root_name, root): (&str, Scalar),
    ) -> Result<(Scalar, Vec<Scalar>), C1Error> {
        let (given_root, leaf, tiers) = proof.parts();
        let arities = tree.arities(self.size);
        let upper = wire::MerkleProof::upper_tiers(tree, self.size);
        count("tiers in the path", 1 + upper, tiers.len())?;
        for (i, tier) in tiers.iter().enumerate() {
            let expected = if i == 0 { arities.len() - upper } else { 1 };
            count("levels in the path", expected, tier.path.len())?;
        }

        let leaf = scalar(leaf).at("leaf")?;
        let (mut hash, mut rest, mut path) = (leaf, node as usize, Vec::new());
        let elements = tiers.iter().flat_map(|tier| &tier.path);
        for (height, (element, arity)) in elements.zip(arities).enumerate() {
            let position = rest % arity;
            let siblings = level(element, arity, position).at(format_args!("level {height}"))?;
            let level = hash::Level {
                position,
                siblings: &siblings,
            };
            hash = tree.hash(&level.children(hash));
            path.extend(siblings);
            rest /= arity;
        }
        agree(*given_root == root.to_bytes_le(), || {
            format!("the root is not {root_name}")
        })?;
        agree(hash == root, || {
            format!("the path does not lead from the leaf to {root_name}")
        })?;
        Ok((leaf, path))
    }
}

fn level(
    element: &wire::PathElement,
    arity: usize,
    position: usize,
) -> Result<Vec<Scalar>, C1Error> {
    count("siblings", arity - 1, element.hashes.len())?;
    index("position", position as u64, element.index)?;
    scalars("sibling", &element.hashes)
}

fn scalar(bytes: &Bytes) -> Result<Scalar, Fault> {
    Option::from(Scalar::from_bytes_le(bytes)).ok_or(Fault::NotInField)
}

fn scalars(name: &str, values: &[Bytes]) -> Result<Vec<Scalar>, C1Error> {
    let values = values.iter().enumerate();
    values
        .map(|(i, bytes)| scalar(bytes).at(format_args!("{name} {i}")))
        .collect()
}

fn count(what: &'static str, expected: usize, actual: usize) -> Result<(), Fault> {
    (expected == actual).then_some(()).ok_or(Fault::Count {
        what,
        expected,
        actual,
    })
}

fn index(what: &'static str, expected: u64, actual: u64) -> Result<(), Fault> {
    (expected == actual).then_some(()).ok_or(Fault::Index {
        what,
        expected,
        actual,
    })
}

fn agree(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), Fault> {
    holds
        .then_some(())
        .ok_or_else(|| Fault::Mismatch(otherwise()))
}
