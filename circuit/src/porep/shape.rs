//! The counts that fix the shape of PoRep's circuit at each sector size.

use storage_proofs_core::drgraph::BASE_DEGREE;
use storage_proofs_porep::stacked::EXP_DEGREE;

use crate::sector_size::SectorSize;

/// The number of a node's parents in its own layer, which form a depth-robust graph (DRG).
pub(crate) const DRG_PARENTS: usize = BASE_DEGREE;
/// The number of all its parents. The rest are its expander parents, in the layer before.
pub(crate) const PARENTS: usize = BASE_DEGREE + EXP_DEGREE;

/// The number of challenges in a partition.
pub(crate) fn challenges(size: SectorSize) -> usize {
    if size >= SectorSize::GiB32 { 18 } else { 2 }
}

/// The number of layers of labels.
pub(crate) fn layers(size: SectorSize) -> usize {
    if size >= SectorSize::GiB32 { 11 } else { 2 }
}

/// The number of public inputs: the constant one, the replica id and two commitments, and for each
/// challenge the indices of its parents and four copies of its own.
pub(crate) fn inputs(size: SectorSize) -> usize {
    4 + challenges(size) * (PARENTS + 4)
}
