//! The witness queries' sums over the variables that are bits, which a group of proofs shares.

use std::ops::Range;

use tenfold_kernels::msm::{Selection, Subset};
use tenfold_kernels::{Result, Stream, View};

use super::slot::Slot;
use crate::scheme::{Query, with_group};

/// Enqueues the listing of the points that some `words` of a group's witnesses select.
pub(super) fn enqueue_selection(
    stream: &Stream,
    subset: &Subset,
    selection: &Selection,
    words: Range<usize>,
    group: &[&Slot],
) -> Result<()> {
    let bits = group
        .iter()
        .map(|slot| slot.witness.bits.slice(words.clone()));
    subset.select_shared(stream, &bits.collect::<Vec<_>>(), selection)
}

/// Enqueues the group's sums of the points that were last listed, from one chunk of a witness
/// query.
pub(super) fn enqueue_sum(
    stream: &Stream,
    subset: &Subset,
    points: View<'_, u8>,
    query: &Query,
    chunk: usize,
    group: &[&Slot],
) -> Result<()> {
    with_group!(query.group, G => {
        let totals = group.iter().map(|slot| slot.results.bit_sum::<G>(query, chunk));
        subset.sum_shared::<G>(stream, points.cast(), &totals.collect::<Vec<_>>())
    })
}
