//! Cutting a key into chunks that each fit one staging buffer, and ordering them so that both PCIe
//! and the GPU stay busy.

use std::ops::Range;

use tenfold_kernels::msm::Plan;

use crate::gpu::circuit::bit_masks;
use crate::gpu::results::ResultLayout;
use crate::gpu::tiers::{Chunk, Needed, Tier};
use crate::key::ProvingKey;
use crate::scheme::{Group, Query, Scheme};

/// The chunks of a domain query. Each is an MSM of its own. More chunks would need narrower windows
/// and so more additions. With fewer, the staging buffers would not fit in the scratch vector.
const DOMAIN_CHUNKS: usize = 32;

/// Even for a tiny circuit, a staging buffer must hold the points of one word of bits, in G2.
const MIN_STAGING_POINTS: usize = 256;

/// A chunk's part in a proof.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub chunk: Chunk,
    /// Its number among the query's chunks.
    pub number: usize,
    /// The words of the witness's bits that select among its points. Empty for a domain query.
    pub words: Range<usize>,
}

/// How many G1 points a staging buffer holds.
pub(super) fn staging_points(scheme: &Scheme) -> usize {
    (scheme.domain() / DOMAIN_CHUNKS).max(MIN_STAGING_POINTS)
}

pub(super) fn staging_bytes(scheme: &Scheme) -> usize {
    staging_points(scheme) * Group::G1.point_bytes()
}

/// The number of points in each chunk of a domain query.
pub(crate) fn domain_chunk_points(scheme: &Scheme) -> usize {
    staging_points(scheme).min(scheme.domain())
}

/// The chunks of the domain queries, and then those of the witness queries. None has a tier yet.
pub(super) fn cut(key: &ProvingKey) -> Vec<Part> {
    let (scheme, size) = (key.scheme(), domain_chunk_points(key.scheme()));
    let of_domain = scheme.domain_queries().flat_map(|query| {
        (0..scheme.domain() / size).map(move |number| Part {
            chunk: Chunk::new(query, number * size..(number + 1) * size, Needed::EachProof),
            number,
            words: 0..0,
        })
    });
    let of_witness = scheme.witness_queries().flat_map(|(query, variables)| {
        let max_points = staging_bytes(scheme) / query.group.point_bytes();
        cut_by_words(query, bit_masks(key.pce(), variables), max_points)
    });
    of_domain.chain(of_witness).collect()
}

/// Cuts a witness query between words of bits, given each word's mask and first point. The inputs'
/// points come before those, and are in no chunk: they count as full-width.
fn cut_by_words(
    query: &Query,
    words: impl Iterator<Item = (u64, usize)>,
    max_points: usize,
) -> Vec<Part> {
    let mut parts = Vec::<Part>::new();
    for (word, (mask, first)) in words.enumerate() {
        let end = first + mask.count_ones() as usize;
        match parts.last_mut() {
            Some(part) if end - part.chunk.points.start <= max_points => {
                (part.chunk.points.end, part.words.end) = (end, word + 1);
            }
            _ => parts.push(Part {
                chunk: Chunk::new(query, first..end, Needed::EachBatch),
                number: parts.len(),
                words: word..word + 1,
            }),
        }
    }
    parts
}

/// Where a proof's results go when the key is summed in these parts.
pub(super) fn result_layout(key: &ProvingKey, parts: &[Part]) -> ResultLayout {
    let count = |query: &Query| {
        let own = parts
            .iter()
            .filter(|it| it.chunk.query.index == query.index);
        own.count()
    };
    ResultLayout::new(
        key.scheme(),
        key.wide_layout(),
        Plan::new(domain_chunk_points(key.scheme())),
        count,
    )
}

/// The indices of the parts for one proof's turn in a batch, in the order to process them: all the
/// domain chunks, and this turn's share of the witness chunks.
///
/// A domain chunk takes longer to sum than to copy, a witness chunk takes longer to copy than to
/// sum, and reading either from the disk takes longest. So each kind in each tier is spread evenly
/// over the turn.
pub(super) fn schedule(parts: &[Part], turn: usize, batch: usize) -> Vec<usize> {
    let mut placed = Vec::new();
    for (needed, skipped, step) in [(Needed::EachProof, 0, 1), (Needed::EachBatch, turn, batch)] {
        for tier in [Tier::Card, Tier::Host, Tier::File] {
            let is_of_kind = |chunk: &Chunk| (chunk.needed, chunk.tier) == (needed, tier);
            let indices = (0..parts.len()).filter(|&index| is_of_kind(&parts[index].chunk));
            let share: Vec<_> = indices.skip(skipped).step_by(step).collect();
            let time = |rank: usize| (rank as f64 + 0.5) / share.len() as f64;
            placed.extend((share.iter().enumerate()).map(|(rank, &index)| (time(rank), index)));
        }
    }
    placed.sort_by(|(one, _), (other, _)| one.total_cmp(other));
    placed.into_iter().map(|(_, index)| index).collect()
}

#[cfg(test)]
mod tests {
    use tenfold_pce::toy::Toy;

    use super::*;

    fn domain_and_witness_query() -> (Query, Query) {
        let toy = Toy {
            blocks: 1,
            rounds: 1,
            secret: 0,
        };
        let queries = Scheme::stock(&toy.pce()).queries;
        (queries[0].clone(), queries[1].clone())
    }

    #[test]
    fn chunks_end_between_words_and_cover_every_point() {
        let words = [(u64::MAX, 5), (0, 69), (0xff, 69), (u64::MAX, 77), (1, 141)];
        let chunks = cut_by_words(&domain_and_witness_query().1, words.into_iter(), 72);
        let ranges: Vec<_> = chunks
            .into_iter()
            .map(|part| (part.number, part.chunk.points, part.words))
            .collect();
        assert_eq!(ranges, [(0, 5..77, 0..3), (1, 77..142, 3..5)]);
    }

    #[test]
    fn a_batch_reads_each_witness_chunk_once_and_spreads_them_between_domain_chunks() {
        let part = |query, needed| Part {
            chunk: Chunk::new(query, 0..1, needed),
            number: 0,
            words: 0..0,
        };
        let (domain, witness) = domain_and_witness_query();
        let mut parts = vec![part(&domain, Needed::EachProof); 2];
        parts.extend(vec![part(&witness, Needed::EachBatch); 8]);
        assert_eq!(schedule(&parts, 0, 1), [2, 3, 0, 4, 5, 6, 7, 1, 8, 9]);
        assert_eq!(schedule(&parts, 0, 2), [2, 0, 4, 6, 1, 8]);
        assert_eq!(schedule(&parts, 1, 2), [3, 0, 5, 7, 1, 9]);

        (parts[..6].iter_mut()).for_each(|part| part.chunk.tier = Tier::Card);
        assert_eq!(schedule(&parts, 0, 1), [2, 6, 0, 3, 7, 4, 8, 1, 5, 9]);
    }
}
