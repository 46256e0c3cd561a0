//! Cutting a key into pieces that fit one berth, and putting them in an order that keeps both the
//! link and the card busy.

use std::ops::Range;

use crate::gpu::shape::words;
use crate::key::{ProvingKey, Query};

/// Each piece of H is an MSM of its own. More of them would need narrower windows and so more
/// additions, and with fewer the berths would not fit in one of the quotient's vectors.
const H_PIECES: usize = 32;

/// Keeps the pieces of a tiny circuit longer than a word of bits.
const FEWEST_POINTS: usize = 256;

/// Consecutive points of one query.
#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub query: Query,
    /// Its place among the query's pieces.
    pub number: usize,
    pub points: Range<usize>,
    /// The words of the witness whose bits choose among those points. H has none.
    pub words: Range<usize>,
    /// Whether it stays on the card.
    pub is_kept: bool,
}

impl Piece {
    pub fn bytes(&self) -> usize {
        self.points.len() * self.query.point_bytes()
    }
}

/// The G1 points that a berth holds.
pub(super) fn berth_points(domain: usize) -> usize {
    (domain / H_PIECES).max(FEWEST_POINTS)
}

/// The pieces of H and then those of the other queries, none of them kept.
pub(super) fn cut(key: &ProvingKey) -> Vec<Piece> {
    let domain = key.shape().domain;
    let run = berth_points(domain).min(domain);
    let h = (0..domain / run).map(|number| Piece {
        query: Query::H,
        number,
        points: number * run..(number + 1) * run,
        words: 0..0,
        is_kept: false,
    });
    let others = Query::WITNESS.into_iter().flat_map(|query| {
        let most = berth_points(domain) * Query::H.point_bytes() / query.point_bytes();
        cut_query(query, words(key.pce(), key.layout().density(query)), most)
    });
    h.chain(others).collect()
}

fn cut_query(query: Query, words: impl Iterator<Item = (u64, usize)>, most: usize) -> Vec<Piece> {
    let mut pieces = Vec::<Piece>::new();
    for (word, (mask, first)) in words.enumerate() {
        let end = first + mask.count_ones() as usize;
        match pieces.last_mut() {
            Some(piece) if end - piece.points.start <= most => {
                (piece.points.end, piece.words.end) = (end, word + 1);
            }
            _ => pieces.push(Piece {
                query,
                number: pieces.len(),
                points: first..end,
                words: word..word + 1,
                is_kept: false,
            }),
        }
    }
    pieces
}

/// Keeps as many pieces as fit in `room` bytes. H comes first, since a batch cannot share it.
pub(super) fn keep(pieces: &mut [Piece], mut room: usize) {
    for piece in pieces {
        piece.is_kept = piece.bytes() <= room;
        if piece.is_kept {
            room -= piece.bytes();
        }
    }
}

/// The pieces for the turn of one proof in a batch: all of H, and its share of the others.
///
/// A piece of H takes the card longer than the link, and the others the reverse. So each kind, kept
/// or not, is spread evenly over the turn.
pub(super) fn order(pieces: &[Piece], turn: usize, batch: usize) -> Vec<usize> {
    let mut placed = Vec::new();
    for (is_h, is_kept) in [(true, true), (true, false), (false, true), (false, false)] {
        let is_of_kind =
            |piece: &Piece| (piece.query == Query::H, piece.is_kept) == (is_h, is_kept);
        let kind = (0..pieces.len()).filter(|&index| is_of_kind(&pieces[index]));
        let (skipped, step) = if is_h { (0, 1) } else { (turn, batch) };
        let share: Vec<_> = kind.skip(skipped).step_by(step).collect();
        let place = |rank: usize| (rank as f64 + 0.5) / share.len() as f64;
        placed.extend(
            share
                .iter()
                .enumerate()
                .map(|(rank, &index)| (place(rank), index)),
        );
    }
    placed.sort_by(|(one, _), (other, _)| one.total_cmp(other));
    placed.into_iter().map(|(_, index)| index).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_end_between_words_and_cover_every_point() {
        let words = [(u64::MAX, 5), (0, 69), (0xff, 69), (u64::MAX, 77), (1, 141)];
        let pieces = cut_query(Query::A, words.into_iter(), 72);
        let ranges: Vec<_> = pieces
            .into_iter()
            .map(|p| (p.number, p.points, p.words))
            .collect();
        assert_eq!(ranges, [(0, 5..77, 0..3), (1, 77..142, 3..5)]);
    }

    #[test]
    fn a_batch_passes_once_over_the_witness_queries_and_spreads_them_between_h() {
        let piece = |query| Piece {
            query,
            number: 0,
            points: 0..1,
            words: 0..0,
            is_kept: false,
        };
        let mut pieces = [vec![piece(Query::H); 2], vec![piece(Query::L); 8]].concat();
        assert_eq!(order(&pieces, 0, 1), [2, 3, 0, 4, 5, 6, 7, 1, 8, 9]);
        assert_eq!(order(&pieces, 0, 2), [2, 0, 4, 6, 1, 8]);
        assert_eq!(order(&pieces, 1, 2), [3, 0, 5, 7, 1, 9]);

        keep(&mut pieces, 6 * 96 + 95);
        assert_eq!(pieces.iter().rposition(|piece| piece.is_kept), Some(5));
        assert_eq!(order(&pieces, 0, 1), [2, 6, 0, 3, 7, 4, 8, 1, 5, 9]);
    }
}
