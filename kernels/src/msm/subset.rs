//! The MSM for scalars that are bits: the sum of the points whose bit is set.
//!
//! A few witnesses can share the work. `patterns.cuh` explains how.

use blstrs::{G2Affine, G2Projective};

use super::{ADDER_THREADS, sum_bytes};
use crate::compile::Module;
use crate::curve::Curve;
use crate::driver::{Buffer, Gpu, Grid, Stream, View};
use crate::error::Result;

/// The block size of the kernel that lists points. This must match `select.cuh`.
const SELECT_THREADS: usize = 256;
/// The number of patterns, with zero. This must match `patterns.cuh`.
const PATTERNS: usize = 1 << Subset::MAX_WITNESSES;
/// The threads' sums are added in a tree. So few additions cannot fill the GPU. Their latency
/// counts, so each thread does only a few.
const FOLD_RADIX: usize = 4;
/// How many times over a sum's blocks fill the GPU. With one, the faster multiprocessors would wait for
/// the slowest. Each one more leaves as many more sums to fold.
const WAVES: usize = 3;

/// The map from a witness's bits to an array of points. Some bits have no point.
pub struct Selection {
    masks: Buffer<u64>,
    firsts: Buffer<u32>,
    points: usize,
}

impl Selection {
    /// Takes, for each word of 64 bits, the mask of those that have a point and the index of the
    /// first such point. The word's other points follow that one.
    pub fn new(stream: &Stream, words: impl Iterator<Item = (u64, usize)>) -> Result<Selection> {
        let (masks, firsts): (Vec<_>, Vec<_>) = words.map(|(mask, at)| (mask, at as u32)).unzip();
        Ok(Selection {
            points: masks
                .iter()
                .map(|mask: &u64| mask.count_ones() as usize)
                .sum(),
            masks: stream.upload(&masks)?,
            firsts: stream.upload(&firsts)?,
        })
    }

    /// The GPU memory that a selection of this many words takes.
    pub fn bytes(words: usize) -> usize {
        words * (size_of::<u64>() + size_of::<u32>())
    }
}

/// The working memory of sums over bits, in either group.
pub struct Subset {
    /// The blocks of a sum in G1, and in G2.
    blocks: [usize; 2],
    list: Buffer<u32>,
    /// The number of points with each pattern, and then a cursor for each.
    counts: Buffer<u32>,
    block_patterns: Buffer<u32>,
    /// A sum for each thread.
    sums: Buffer<u8>,
    /// For each witness, the first level of its tree.
    folded: Buffer<u8>,
    totals: Buffer<G2Projective>,
}

impl Subset {
    /// The most witnesses that share a sum. This must match `patterns.cuh`.
    #[doc(hidden)]
    pub const MAX_WITNESSES: usize = 4;

    /// Memory for selections of up to `64 * words` points.
    pub fn new(gpu: &Gpu, words: usize) -> Result<Subset> {
        let [g1, g2] = Subset::blocks(gpu, words);
        let blocks = g1.max(g2);
        let [sums, folded] = Subset::sum_bytes(blocks);
        Ok(Subset {
            blocks: [g1, g2],
            list: Buffer::new(gpu, 64 * words)?,
            counts: Buffer::new(gpu, 2 * PATTERNS)?,
            block_patterns: Buffer::new(gpu, blocks.max(PATTERNS))?,
            sums: Buffer::new(gpu, sums)?,
            folded: Buffer::new(gpu, folded)?,
            totals: Buffer::new(gpu, Subset::MAX_WITNESSES)?,
        })
    }

    /// The bytes that [`new`](Self::new) takes.
    pub fn bytes(gpu: &Gpu, words: usize) -> usize {
        let [g1, g2] = Subset::blocks(gpu, words);
        let blocks = g1.max(g2);
        let [sums, folded] = Subset::sum_bytes(blocks);
        let totals = Subset::MAX_WITNESSES * size_of::<G2Projective>();
        4 * (64 * words + 2 * PATTERNS + blocks.max(PATTERNS)) + sums + folded + totals
    }

    fn blocks(gpu: &Gpu, words: usize) -> [usize; 2] {
        [Module::G1, Module::G2].map(|module| {
            // If the driver cannot say, the launch will report its fault.
            let at_once = (gpu.occupancy(module, "sum_listed")).map_or(1, |it| it.blocks.max(1));
            let wave = at_once * gpu.multiprocessors();
            // A thread should have a word or more, and a last wave that is not full would be wasted.
            match words.div_ceil(ADDER_THREADS) {
                few if few < wave => few,
                many => wave * WAVES.min(many / wave),
            }
        })
    }

    /// The sizes of `sums` and `folded`.
    fn sum_bytes(blocks: usize) -> [usize; 2] {
        let sums = blocks.max(PATTERNS) * ADDER_THREADS * sum_bytes::<G2Affine>();
        [sums, sums / FOLD_RADIX * Subset::MAX_WITNESSES]
    }

    /// Lists the points whose bit is set.
    pub fn select(&self, stream: &Stream, bits: View<'_, u64>, from: &Selection) -> Result<()> {
        self.select_shared(stream, &[bits], from)
    }

    /// Sums the points that the last [`select`](Self::select) listed.
    pub fn sum<G: Curve>(
        &self,
        stream: &Stream,
        bases: View<'_, G>,
        total: View<'_, G::Curve>,
    ) -> Result<()> {
        self.sum_shared(stream, bases, &[total])
    }

    /// Lists the points whose bit is set in any of the witnesses, by their patterns.
    #[doc(hidden)]
    pub fn select_shared(
        &self,
        stream: &Stream,
        witnesses: &[View<'_, u64>],
        from: &Selection,
    ) -> Result<()> {
        let words = from.masks.view().len();
        assert!(witnesses.iter().all(|bits| bits.len() == words));
        assert!(from.points <= self.list.view().len());
        let (counts, cursors) = (self.counts.slice(..PATTERNS), self.counts.slice(PATTERNS..));
        let bits = |witness: usize| witnesses.get(witness).copied();
        stream.fill(self.counts.view(), 0)?;
        for (cursors, list) in [(counts, None), (cursors, Some(self.list.view()))] {
            stream.launch(
                Module::Sort,
                "select",
                Grid::threads(words, SELECT_THREADS),
                &[
                    &bits(0),
                    &bits(1),
                    &bits(2),
                    &bits(3),
                    &patterns(witnesses.len()),
                    &from.masks,
                    &from.firsts,
                    &words,
                    &cursors,
                    &counts,
                    &list,
                ],
            )?;
        }
        Ok(())
    }

    /// Sums the points that the last [`select_shared`](Self::select_shared) listed, to one total
    /// for each of its witnesses.
    #[doc(hidden)]
    pub fn sum_shared<G: Curve>(
        &self,
        stream: &Stream,
        bases: View<'_, G>,
        totals: &[View<'_, G::Curve>],
    ) -> Result<()> {
        let patterns = patterns(totals.len());
        let blocks = self.blocks[usize::from(G::MODULE == Module::G2)].max(patterns + 1);
        stream.launch(
            G::MODULE,
            "sum_listed",
            Grid::blocks(blocks, ADDER_THREADS),
            &[
                &bases,
                &self.list,
                &self.counts,
                &patterns,
                &self.sums,
                &self.block_patterns,
            ],
        )?;

        let (mut length, mut filter) = (blocks * ADDER_THREADS, Some(self.block_patterns.view()));
        let row_stride = length / FOLD_RADIX;
        while length > 1 {
            let shorter = length.div_ceil(FOLD_RADIX);
            stream.launch(
                G::MODULE,
                "fold",
                Grid::threads(shorter, ADDER_THREADS).rows(totals.len()),
                &[
                    &self.sums,
                    &filter.take(),
                    &length,
                    &shorter,
                    &self.folded,
                    &row_stride,
                    &self.totals,
                ],
            )?;
            length = shorter;
        }
        let folded = self.totals.view().cast();
        (totals.iter().enumerate())
            .try_for_each(|(witness, &total)| stream.copy(folded.slice(witness..=witness), total))
    }
}

/// The number of patterns that select a point, which are all but zero.
fn patterns(witnesses: usize) -> usize {
    assert!((1..=Subset::MAX_WITNESSES).contains(&witnesses));
    (1 << witnesses) - 1
}
