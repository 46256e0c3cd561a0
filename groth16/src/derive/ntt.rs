//! The NTT of a vector of points that stays in host memory.
//!
//! The vector is taken as a matrix. Bailey's four-step method transforms its columns, multiplies by
//! twiddle factors, and transforms its rows. A piece is some neighbouring columns or rows, called
//! *lines*, which a device transforms side by side. So the threads of a warp share their scalar.
//!
//! Multiplying a point costs as much as a hundred additions, and only the multiplications count.
//! The split-radix method needs a third fewer than radix 2. In their place it multiplies by a fourth
//! root of unity. That is the cube of BLS12-381's parameter `z`, where `z²` is as good as free and
//! `z` has 64 bits of which six are set. So it costs a third as much as another scalar.

use std::ops::Range;
use std::sync::RwLock;

use blstrs::Scalar;
use ff::Field;
use rayon::prelude::*;
use tenfold_kernels::derive::{Encoded, Recoding};
use tenfold_kernels::ntt::{Order, powers, root_of_unity};

use super::points::{Multiples, Points};
use super::team::Team;
use crate::error::Result;

/// One level of butterflies, and the multiplications that follow it.
struct Level {
    distance: usize,
    quarter_turns: Multiples,
    twiddles: Multiples,
}

/// The split-radix transform of one line.
struct SplitRadix(Vec<Level>);

impl SplitRadix {
    /// For `2^log_len` points, with a root of that order.
    fn new(log_len: u32, root: Scalar) -> SplitRadix {
        let len = 1usize << log_len;
        let roots: Vec<_> = powers(Scalar::ONE, root).take(len).collect();
        let level = |depth: u32| {
            let (size, half) = (len >> depth, len >> depth >> 1);
            let (mut quarter_turns, mut twiddles) = (Multiples::default(), Multiples::default());
            for block in 0..1usize << depth {
                let first = block * size;
                if block.trailing_ones().is_multiple_of(2) {
                    // The block is a whole transform. Its upper half leads to the odd frequencies.
                    let last_quarter = first + size - size / 4..first + size;
                    quarter_turns.extend(last_quarter.map(|row| (row, roots[len / 4])));
                } else {
                    // It is such an upper half. Its halves lead to the frequencies 4k + 1 and 4k + 3.
                    for (first, residue) in [(first, 1), (first + half, 3)] {
                        let twiddle = |j: usize| (first + j, roots[(residue * j) << (depth - 1)]);
                        twiddles.extend((1..half).map(twiddle));
                    }
                }
            }
            Level {
                distance: half,
                quarter_turns,
                twiddles,
            }
        };
        SplitRadix((0..log_len).map(level).collect())
    }

    /// Decimation in frequency, from natural to bit-reversed order, of `lanes` interleaved lines.
    fn dif(&self, points: &mut Points, lanes: usize) -> Result<()> {
        self.0.iter().try_for_each(|level| {
            points.butterflies(lanes << self.0.len(), lanes * level.distance)?;
            level.multiply(points, lanes)
        })
    }

    /// Decimation in time, from bit-reversed to natural order. It is the same steps in reverse.
    fn dit(&self, points: &mut Points, lanes: usize) -> Result<()> {
        self.0.iter().rev().try_for_each(|level| {
            level.multiply(points, lanes)?;
            points.butterflies(lanes << self.0.len(), lanes * level.distance)
        })
    }
}

impl Level {
    fn multiply(&self, points: &mut Points, lanes: usize) -> Result<()> {
        points.multiply(&self.quarter_turns, lanes, Recoding::Sparse)?;
        points.multiply(&self.twiddles, lanes, Recoding::Sliding)
    }
}

#[derive(Clone, Copy)]
enum Lines {
    Columns,
    Rows,
}

/// Transforms of one size.
pub(super) struct GroupNtt<'a> {
    pub team: &'a Team<'a>,
    pub log_size: u32,
    /// Gets each piece's number of points, once for each transform of its lines. So a whole
    /// transform reports twice its size.
    pub advance: &'a (dyn Fn(usize) + Sync),
}

impl GroupNtt<'_> {
    /// `INTT(v) / n`, from natural to bit-reversed order.
    pub fn interpolate(&self, vector: &mut [Encoded]) -> Result<()> {
        let (root, factor) = (inverse(self.root()), inverse(self.size().square()));
        self.first_half(vector, root, factor)?;
        let along_row = self.line(Lines::Rows, root);
        self.pass(vector, Lines::Rows, 1, |points, rows| {
            along_row.dif(points, rows.len())
        })
    }

    /// `Dᵀ(v) = INTT(ramp(NTT(v)))`, in natural order. The two transforms meet in one pass.
    pub fn transposed_derivative(&self, vector: &mut [Encoded]) -> Result<()> {
        let (root, inverse_root) = (self.root(), inverse(self.root()));
        self.first_half(vector, root, Scalar::ONE)?;

        let [forward, backward] = [root, inverse_root].map(|root| self.line(Lines::Rows, root));
        let log_width = self.log_len(Lines::Rows);
        self.pass(vector, Lines::Rows, 2, |points, rows| {
            let frequency = |i: usize| {
                let place = (rows.start + i % rows.len()) << log_width | (i / rows.len());
                Scalar::from(Order::BitReversed.index(place, self.log_size) as u64)
            };
            forward.dif(points, rows.len())?;
            let places = (0..rows.len() << log_width).into_par_iter();
            points.multiply_each(&places.map(frequency).collect::<Vec<_>>())?;
            backward.dit(points, rows.len())
        })?;

        let (along_column, factor) = (self.line(Lines::Columns, inverse_root), self.size());
        self.pass(vector, Lines::Columns, 1, |points, columns| {
            points.multiply_each(&self.twiddles(columns, inverse_root, inverse(factor)))?;
            along_column.dit(points, columns.len())
        })
    }

    /// Transforms the columns, and multiplies by the twiddles and by `factor`.
    fn first_half(&self, vector: &mut [Encoded], root: Scalar, factor: Scalar) -> Result<()> {
        let along_column = self.line(Lines::Columns, root);
        self.pass(vector, Lines::Columns, 1, |points, columns| {
            along_column.dif(points, columns.len())?;
            points.multiply_each(&self.twiddles(columns, root, factor))
        })
    }

    /// `factor · root^(frequency · column)` for each point of some transformed columns.
    fn twiddles(&self, columns: &Range<usize>, root: Scalar, factor: Scalar) -> Vec<Scalar> {
        let log_height = self.log_len(Lines::Columns);
        let ratios = |root| powers(Scalar::ONE, root).take(1 << log_height);
        let starts = ratios(root.pow_vartime([columns.start as u64]));
        let by_frequency: Vec<_> = starts.zip(ratios(root)).collect();
        let mut twiddles = vec![Scalar::ZERO; columns.len() << log_height];
        let rows = twiddles.par_chunks_mut(columns.len()).enumerate();
        rows.for_each(|(row, twiddles)| {
            let (start, ratio) = by_frequency[Order::BitReversed.index(row, log_height)];
            let values = powers(factor * start, ratio);
            (twiddles.iter_mut().zip(values)).for_each(|(twiddle, value)| *twiddle = value);
        });
        twiddles
    }

    /// Gives `work` each piece, with its lines interleaved, and puts the result in its place.
    fn pass(
        &self,
        vector: &mut [Encoded],
        lines: Lines,
        transforms: usize,
        work: impl Fn(&mut Points, &Range<usize>) -> Result<()> + Sync,
    ) -> Result<()> {
        let (len, width) = (1 << self.log_len(lines), 1 << self.log_len(Lines::Rows));
        let count = vector.len() / len;
        let lanes = (self.team.piece / len).clamp(1, count);
        let pieces = (0..count).step_by(lanes).map(|it| it..it + lanes);
        tracing::debug!("transforming {count} lines of {len} points");
        let vector = RwLock::new(vector);
        (self.team).with_points(pieces, lanes * len, |points, scratch, range| {
            let range = &range;
            let piece = scratch.take(lanes * len);
            let source = vector.read().expect("no holder panics");
            gather(&source, width, lines, range, piece);
            drop(source);
            points.load(0, piece)?;
            work(points, range)?;
            points.store(0, piece)?;
            let mut target = vector.write().expect("no holder panics");
            scatter(piece, &mut target, width, lines, range);
            drop(target);
            (self.advance)(transforms * piece.len());
            Ok(())
        })
    }

    /// The transform of one line, given a root of the whole vector's order.
    fn line(&self, lines: Lines, root: Scalar) -> SplitRadix {
        let log_len = self.log_len(lines);
        SplitRadix::new(log_len, root.pow_vartime([1 << (self.log_size - log_len)]))
    }

    fn log_len(&self, lines: Lines) -> u32 {
        match lines {
            Lines::Columns => self.log_size / 2,
            Lines::Rows => self.log_size.div_ceil(2),
        }
    }

    fn root(&self) -> Scalar {
        root_of_unity(self.log_size)
    }

    fn size(&self) -> Scalar {
        Scalar::from(1 << self.log_size)
    }
}

/// Copies some lines of a matrix to a piece, where they are interleaved.
fn gather(
    matrix: &[Encoded],
    width: usize,
    lines: Lines,
    range: &Range<usize>,
    piece: &mut [Encoded],
) {
    let runs = piece.par_chunks_mut(range.len()).enumerate();
    runs.for_each(|(i, run)| match lines {
        Lines::Columns => run.copy_from_slice(&matrix[i * width..][range.clone()]),
        Lines::Rows => (run.iter_mut().zip(range.clone()))
            .for_each(|(point, row)| *point = matrix[row * width + i]),
    });
}

/// The reverse of [`gather`].
fn scatter(
    piece: &[Encoded],
    matrix: &mut [Encoded],
    width: usize,
    lines: Lines,
    range: &Range<usize>,
) {
    let (rows, lanes) = (matrix.par_chunks_mut(width), range.len());
    match lines {
        Lines::Columns => (rows.zip(piece.par_chunks(lanes)))
            .for_each(|(row, run)| row[range.clone()].copy_from_slice(run)),
        Lines::Rows => (rows.skip(range.start).zip(0..lanes)).for_each(|(row, lane)| {
            let line = piece[lane..].iter().step_by(lanes);
            (row.iter_mut().zip(line)).for_each(|(point, new)| *point = *new);
        }),
    }
}

/// Copies a range of a vector, which is in `order`, to `points` in natural order.
pub(super) fn copy_out(vector: &[Encoded], order: Order, first: usize, points: &mut [Encoded]) {
    let log_size = vector.len().ilog2();
    let points = points.par_iter_mut().enumerate();
    points.for_each(|(i, point)| *point = vector[order.index(first + i, log_size)]);
}

pub(super) fn inverse(value: Scalar) -> Scalar {
    value.invert().expect("no constant of a domain is zero")
}
