//! The MSM for scalars that are bits: the sum of the points whose bit is set.

use blstrs::G2Affine;

use super::{ADDER_THREADS, SORT_THREADS, fold, sum_bytes};
use crate::compile::Module;
use crate::curve::Curve;
use crate::driver::{Buffer, Gpu, Grid, Stream, View};
use crate::error::Result;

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
    threads: usize,
    list: Buffer<u32>,
    count: Buffer<u32>,
    sums: Buffer<u8>,
}

impl Subset {
    /// Memory for selections of up to `64 * words` points.
    pub fn new(gpu: &Gpu, words: usize) -> Result<Subset> {
        let threads = Subset::threads(gpu, words);
        Ok(Subset {
            threads,
            list: Buffer::new(gpu, 64 * words)?,
            count: Buffer::new(gpu, 1)?,
            sums: Buffer::new(gpu, threads * sum_bytes::<G2Affine>())?,
        })
    }

    /// The bytes that [`new`](Self::new) takes.
    pub fn bytes(gpu: &Gpu, words: usize) -> usize {
        4 * (64 * words + 1) + Subset::threads(gpu, words) * sum_bytes::<G2Affine>()
    }

    fn threads(gpu: &Gpu, words: usize) -> usize {
        // A multiprocessor runs four blocks at once in G1 and two in G2, so with four for each,
        // none is left idle in either group.
        let blocks = (4 * gpu.multiprocessors()).min(words.div_ceil(ADDER_THREADS).max(1));
        blocks * ADDER_THREADS
    }

    /// Lists the points whose bit is set.
    pub fn select(&self, stream: &Stream, bits: View<'_, u64>, from: &Selection) -> Result<()> {
        let words = bits.len();
        assert!(words == from.masks.view().len() && from.points <= self.list.view().len());
        stream.fill(self.count.view(), 0)?;
        stream.launch(
            Module::Sort,
            "select",
            Grid::threads(words, SORT_THREADS),
            &[
                &bits,
                &from.masks,
                &from.firsts,
                &words,
                &self.list,
                &self.count,
            ],
        )
    }

    /// Sums the points that the last [`select`](Self::select) listed.
    pub fn sum<G: Curve>(
        &self,
        stream: &Stream,
        bases: View<'_, G>,
        total: View<'_, G::Curve>,
    ) -> Result<()> {
        assert_eq!(total.len(), 1);
        let grid = Grid::threads(self.threads, ADDER_THREADS);
        stream.launch(
            G::MODULE,
            "sum_listed",
            grid,
            &[&bases, &self.list, &self.count, &self.sums],
        )?;
        fold::<G>(stream, self.sums.view(), self.threads, total)
    }
}
