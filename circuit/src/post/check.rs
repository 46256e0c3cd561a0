//! The complete check of a PoSt request.
//!
//! The stock check is not enough. It looks at only the first of a WinningPoSt's paths, ignores
//! `comm_r_last`, and accepts sectors in an order that the verifier would change. So every length,
//! index and value is checked here, and a request that passes is sure to give a proof that verifies.

use super::ProofType;
use super::input::{Input, Opening, PrivateSector, tree_r};
use super::statement::{PublicSector, Seed, Statement};
use super::wire::VanillaProof;
use crate::hash;
use crate::intake::checks::{agree, count, in_order, required, scalar};
use crate::intake::merkle::{Commitment, MerkleProof};
use crate::intake::{C1Error, Fault, KnownHashes, Place, Request, binary};

impl Input {
    /// Checks a request completely, on the current rayon pool.
    pub(crate) fn check(request: &Request) -> Result<Input, C1Error> {
        let seed = seed(request)?;
        let proofs = &request.vanilla_proofs;
        sector_count(seed.proof_type, proofs.len()).at("vanilla_proofs")?;
        ascending(proofs)?;
        let sectors = in_order(proofs, |index, bytes| {
            let checked = binary::parse(bytes).and_then(|proof: VanillaProof| {
                sector(seed, index, &proof).at(format_args!("sector {}", proof.sector_number))
            });
            checked.at(format_args!("vanilla proof {index}"))
        })?;
        let (public, private) = sectors.into_iter().unzip();
        Ok(Input {
            statement: Statement {
                seed,
                sectors: public,
            },
            sectors: private,
        })
    }
}

fn seed(request: &Request) -> Result<Seed, C1Error> {
    request.circuit()?;
    let proof_type = ProofType::from_id(request.registered_proof).expect("it has a circuit");
    if (request.randomness).is_some_and(|bytes| scalar(&bytes).is_err()) {
        let unmasked = "the value is not a field element: clear the top two bits of its last byte";
        return Err(Fault::Form(unmasked.to_owned())).at("randomness");
    }
    let partition = u32::try_from(request.partition_index.unwrap_or(0));
    let partition = partition.map_err(|_| Fault::Form("the value is too large".to_owned()));
    let seed = Seed {
        proof_type,
        randomness: required("randomness", request.randomness)?,
        first_position: 0,
    };
    Ok(seed.skip(partition.at("partition_index")?.into()))
}

fn sector_count(proof_type: ProofType, sectors: usize) -> Result<(), Fault> {
    let most = proof_type.max_sectors();
    match sectors {
        _ if proof_type.is_winning() => count("sectors", 1, sectors),
        0 => Err(Fault::Form("there is no sector to prove".to_owned())),
        _ => agree(sectors <= most, || {
            format!("there are {sectors} sectors, and one request may have {most}")
        }),
    }
}

/// The verifier sorts the sectors and drops repeats, so any other list would prove the wrong inputs.
/// A vanilla proof starts with its sector's number, so this comes before any hashing.
fn ascending(proofs: &[Vec<u8>]) -> Result<(), C1Error> {
    let number = |proof: &Vec<u8>| proof.first_chunk().copied().map(u64::from_le_bytes);
    for (index, pair) in proofs.windows(2).enumerate() {
        if let (Some(before), Some(this)) = (number(&pair[0]), number(&pair[1])) {
            let rule = "sectors must be in ascending order, without repeats";
            agree(before < this, || {
                format!("sector {this} follows sector {before}, but {rule}")
            })
            .at(format_args!("vanilla proof {}", index + 1))?;
        }
    }
    Ok(())
}

fn sector(
    seed: Seed,
    index: usize,
    proof: &VanillaProof,
) -> Result<(PublicSector, PrivateSector), C1Error> {
    count("sector proofs", 1, proof.sectors.len())?;
    let (proof_type, answers) = (seed.proof_type, &proof.sectors[0]);
    let paths = &answers.inclusion_proofs;
    count("challenges", proof_type.challenges(), paths.len())?;
    let comm_r = scalar(&proof.comm_r).at("comm_r")?;
    let comm_c = scalar(&answers.comm_c).at("comm_c")?;
    let comm_r_last = scalar(&answers.comm_r_last).at("comm_r_last")?;
    agree(hash::poseidon(&[comm_c, comm_r_last]) == comm_r, || {
        "comm_r is not the hash of comm_c and comm_r_last".to_owned()
    })?;

    let tree = tree_r(proof_type.sector_size(), comm_r_last);
    let leaves = seed.leaves(index, proof.sector_number);
    let challenges: Vec<_> = leaves.into_iter().zip(paths).enumerate().collect();
    let blocks: Vec<_> = (challenges.chunks(proof_type.challenges_per_block())).collect();
    let known = KnownHashes::default();
    let openings = in_order(&blocks, |_, block| {
        let check = |&(challenge, (node, path))| {
            let explain = |error| match tree.opened_leaf(path, &known) {
                Some(opened) => other_challenge(proof_type, opened, node).into(),
                None => error,
            };
            let opening = opening(&tree, node, path, &known).map_err(explain);
            opening.at(format_args!("challenge {challenge}"))
        };
        block.iter().map(check).collect::<Result<Vec<_>, _>>()
    })?;
    let public = PublicSector {
        number: proof.sector_number,
        comm_r,
    };
    let private = PrivateSector {
        comm_c,
        comm_r_last,
        openings: openings.into_iter().flatten().collect(),
    };
    Ok((public, private))
}

/// The fault of a sound path to the wrong leaf. It names what the challenges are drawn from.
fn other_challenge(proof_type: ProofType, opened: u32, challenged: u32) -> Fault {
    let sources = match proof_type {
        _ if proof_type.is_winning() => "",
        _ if proof_type.counts_position() => {
            ", another version of the proof type, or another partition_index or list of sectors"
        }
        _ => ", or another version of the proof type",
    };
    Fault::Mismatch(format!(
        "the path is sound, but opens leaf {opened} and not {challenged}: the vanilla proof may have \
         been made for other randomness{sources}"
    ))
}

fn opening(
    tree: &Commitment,
    node: u32,
    path: &MerkleProof,
    known: &KnownHashes,
) -> Result<Opening, C1Error> {
    let mut ancestors = Vec::with_capacity(tree.size.arities().count());
    let (leaf, siblings) = tree.check_with(path, node, |children| {
        let parent = known.of(tree.tree, children);
        ancestors.push(parent);
        parent
    })?;
    Ok(Opening {
        leaf,
        siblings,
        ancestors,
    })
}
