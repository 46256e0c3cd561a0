//! PoSt's witness generator: the values that the stock circuit allocates, in its order.

use blstrs::Scalar;
use rayon::prelude::*;
use tenfold_pce::{Segment, Witness};

use super::input::{Input, Opening, PrivateSector};
use crate::gadgets::{merkle, poseidon};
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
    poseidon::hash(&mut out, &[sector.comm_c, sector.comm_r_last]);
    for (&node, Opening { leaf, siblings, .. }) in leaves.iter().zip(openings) {
        out.push_wide(*leaf);
        merkle::inclusion(&mut out, Tree::Poseidon, size, node, *leaf, siblings);
    }
    out
}
