//! Cutting a key into chunks that each fit one staging buffer, and ordering them so that both PCIe
//! and the GPU stay busy.

use std::ops::Range;

use tenfold_kernels::msm::Plan;

use crate::gpu::circuit::bit_masks;
use crate::gpu::results::ResultLayout;
use crate::key::ProvingKey;
use crate::scheme::{Group, Query, Scheme};

/// The chunks of a domain query. Each is an MSM of its own. More chunks would need narrower windows
/// and so more additions. With fewer, the staging buffers would not fit in the scratch vector.
const DOMAIN_CHUNKS: usize = 32;

/// Even for a tiny circuit, a staging buffer must hold the points of one word of bits, in G2.
const MIN_STAGING_POINTS: usize = 256;

/// Consecutive points of one query.
#[derive(Clone, Debug)]
pub(super) struct Chunk {
    pub query: Query,
    /// Its number among the query's chunks.
    pub number: usize,
    pub points: Range<usize>,
    /// The words of the witness's bits that select among those points. Empty for a domain query.
    pub words: Range<usize>,
    /// Whether it stays in GPU memory between proofs.
    pub is_resident: bool,
}

impl Chunk {
    pub fn bytes(&self) -> usize {
        self.query.bytes(self.points.len())
    }

    fn is_of_domain(&self) -> bool {
        self.query.variables().is_none()
    }
}

/// How many G1 points a staging buffer holds.
pub(super) fn staging_points(scheme: &Scheme) -> usize {
    (scheme.domain() / DOMAIN_CHUNKS).max(MIN_STAGING_POINTS)
}

pub(super) fn staging_bytes(scheme: &Scheme) -> usize {
    staging_points(scheme) * Group::G1.point_bytes()
}

/// The number of points in each chunk of a domain query.
pub(super) fn domain_chunk_points(scheme: &Scheme) -> usize {
    staging_points(scheme).min(scheme.domain())
}

/// The chunks of the domain queries, and then those of the witness queries. None is resident yet.
pub(super) fn cut(key: &ProvingKey) -> Vec<Chunk> {
    let (scheme, size) = (key.scheme(), domain_chunk_points(key.scheme()));
    let of_domain = scheme.domain_queries().flat_map(|query| {
        (0..scheme.domain() / size).map(move |number| Chunk {
            query: query.clone(),
            number,
            points: number * size..(number + 1) * size,
            words: 0..0,
            is_resident: false,
        })
    });
    let of_witness = scheme.witness_queries().flat_map(|(query, variables)| {
        let max_points = staging_bytes(scheme) / query.group.point_bytes();
        cut_by_words(query, bit_masks(key.pce(), variables), max_points)
    });
    of_domain.chain(of_witness).collect()
}

/// Cuts a witness query between words of bits, given each word's mask and first point.
fn cut_by_words(
    query: &Query,
    words: impl Iterator<Item = (u64, usize)>,
    max_points: usize,
) -> Vec<Chunk> {
    let mut chunks = Vec::<Chunk>::new();
    for (word, (mask, first)) in words.enumerate() {
        let end = first + mask.count_ones() as usize;
        match chunks.last_mut() {
            Some(chunk) if end - chunk.points.start <= max_points => {
                (chunk.points.end, chunk.words.end) = (end, word + 1);
            }
            _ => chunks.push(Chunk {
                query: query.clone(),
                number: chunks.len(),
                points: first..end,
                words: word..word + 1,
                is_resident: false,
            }),
        }
    }
    chunks
}

/// Where a proof's results go when the key is summed in these chunks.
pub(super) fn result_layout(key: &ProvingKey, chunks: &[Chunk]) -> ResultLayout {
    let count = |query: &Query| {
        chunks
            .iter()
            .filter(|it| it.query.index == query.index)
            .count()
    };
    ResultLayout::new(key, Plan::new(domain_chunk_points(key.scheme())), count)
}

/// Makes as many chunks resident as fit in `room` bytes. Domain chunks come first in the list, and
/// gain most: otherwise each proof of a batch copies them again.
pub(super) fn make_resident(chunks: &mut [Chunk], mut room: usize) {
    for chunk in chunks {
        chunk.is_resident = chunk.bytes() <= room;
        if chunk.is_resident {
            room -= chunk.bytes();
        }
    }
}

/// The indices of the chunks for one proof's turn in a batch, in the order to process them: all the
/// domain chunks, and this turn's share of the witness chunks.
///
/// A domain chunk takes longer to sum than to copy, and a witness chunk takes longer to copy than
/// to sum. So each kind, resident or not, is spread evenly over the turn.
pub(super) fn schedule(chunks: &[Chunk], turn: usize, batch: usize) -> Vec<usize> {
    let mut placed = Vec::new();
    for kind in [(true, true), (true, false), (false, true), (false, false)] {
        let is_of_kind = |chunk: &Chunk| (chunk.is_of_domain(), chunk.is_resident) == kind;
        let indices = (0..chunks.len()).filter(|&index| is_of_kind(&chunks[index]));
        let (is_of_domain, _) = kind;
        let (skipped, step) = if is_of_domain { (0, 1) } else { (turn, batch) };
        let share: Vec<_> = indices.skip(skipped).step_by(step).collect();
        let time = |rank: usize| (rank as f64 + 0.5) / share.len() as f64;
        placed.extend((share.iter().enumerate()).map(|(rank, &index)| (time(rank), index)));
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
            .map(|chunk| (chunk.number, chunk.points, chunk.words))
            .collect();
        assert_eq!(ranges, [(0, 5..77, 0..3), (1, 77..142, 3..5)]);
    }

    #[test]
    fn a_batch_reads_each_witness_chunk_once_and_spreads_them_between_domain_chunks() {
        let chunk = |query| Chunk {
            query,
            number: 0,
            points: 0..1,
            words: 0..0,
            is_resident: false,
        };
        let (domain, witness) = domain_and_witness_query();
        let mut chunks = [vec![chunk(domain); 2], vec![chunk(witness); 8]].concat();
        assert_eq!(schedule(&chunks, 0, 1), [2, 3, 0, 4, 5, 6, 7, 1, 8, 9]);
        assert_eq!(schedule(&chunks, 0, 2), [2, 0, 4, 6, 1, 8]);
        assert_eq!(schedule(&chunks, 1, 2), [3, 0, 5, 7, 1, 9]);

        make_resident(&mut chunks, 6 * 96 + 95);
        assert_eq!(chunks.iter().rposition(|chunk| chunk.is_resident), Some(5));
        assert_eq!(schedule(&chunks, 0, 1), [2, 6, 0, 3, 7, 4, 8, 1, 5, 9]);
    }
}
