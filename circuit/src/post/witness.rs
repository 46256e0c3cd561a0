//! PoSt's witness generator: the values that the stock circuit allocates, in its order.
//!
//! Nearly all of them belong to Poseidon hashes, which are deferred: a full WindowPoSt partition is
//! then 80 MB on the host, and becomes 4 GB only on the device that proves it.

use blstrs::Scalar;
use rayon::prelude::*;
use tenfold_pce::{Segment, Witness};

use super::input::{Input, Opening, PrivateSector};
use crate::gadgets::deferred;
use crate::sector_size::SectorSize;
use crate::tree::Tree;

impl Input {
    /// Computes the witness of a partition, on the current rayon pool.
    pub(crate) fn witness(&self) -> Witness {
        let seed = self.statement.seed;
        let (size, per_block) = (
            seed.proof_type.sector_size(),
            seed.proof_type.challenges_per_block(),
        );
        let sectors = self.statement.sectors.par_iter().zip(&self.sectors);
        let blocks = sectors.enumerate().flat_map(|(index, (public, private))| {
            let leaves = seed.leaves(index, public.number).into_par_iter();
            (leaves.chunks(per_block))
                .zip(private.openings.par_chunks(per_block))
                .map(move |(leaves, openings)| {
                    block(size, public.comm_r, private, &leaves, openings)
                })
        });
        Witness::padded(
            Segment::header(),
            blocks.collect(),
            seed.proof_type.blocks(),
        )
    }
}

/// The hash that ties a sector's `comm_r` to its tree R, and some paths in that tree.
fn block(
    size: SectorSize,
    comm_r: Scalar,
    sector: &PrivateSector,
    leaves: &[u32],
    openings: &[Opening],
) -> Segment {
    let mut out = Segment::default();
    for commitment in [sector.comm_r_last, sector.comm_c, comm_r] {
        out.push_wide(commitment);
    }
    out.push_input(comm_r);
    deferred::hash_pair(&mut out, [sector.comm_c, sector.comm_r_last]);
    for (&node, opening) in leaves.iter().zip(openings) {
        out.push_wide(opening.leaf);
        let path = std::iter::once(&opening.leaf).chain(&opening.ancestors);
        for (level, &own) in Tree::Poseidon
            .levels(size, node, &opening.siblings)
            .zip(path)
        {
            deferred::whole_level(&mut out, &level, own);
        }
        out.push_input(Scalar::from(u64::from(node)));
    }
    out
}
