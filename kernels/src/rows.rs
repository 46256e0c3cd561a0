//! Evaluating constraint rows on a packed witness.

use blstrs::Scalar;

use crate::compile::Module;
use crate::driver::{Buffer, Grid, Plain, Stream, View};
use crate::error::Result;

const THREADS: usize = 256;
/// A row with more terms than this would keep the rest of its warp waiting.
const SHORT_ROW: u32 = 8;
/// A thread evaluates a short row for this many copies, and has to wait for its terms only once.
const SHORT_ROW_COPIES: usize = 18;

/// An index that refers to nothing.
pub const NONE: u32 = u32::MAX;

/// A packed witness on the card, with the coefficients that the matrices refer to.
#[derive(Clone, Copy)]
pub struct Assignment<'a> {
    /// The header's bits and then each block's, each padded to whole words.
    pub bits: View<'a, u64>,
    /// The header's full-width values, and then each block's.
    pub wide: View<'a, Scalar>,
    /// The table of coefficients.
    pub coefficients: View<'a, Scalar>,
}

/// Where the copies of a tile have their own variables in an [`Assignment`]. A tile is a part of
/// the circuit whose matrices are stored once: its header, or its repeated block.
#[derive(Clone, Copy, Debug)]
pub struct Copies {
    /// The number of copies.
    pub count: usize,
    /// The first word of the first copy's bits.
    pub first_word: usize,
    /// The words of each copy.
    pub words: usize,
    /// The first copy's first full-width value.
    pub first_wide: usize,
    /// The full-width values of each copy.
    pub wide: usize,
}

/// What becomes of the rows' values, where `V` is a vector with an element for each row.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store<V> {
    /// They replace the target's elements.
    Replace,
    /// They multiply the target's elements.
    Multiply,
    /// They are multiplied by this vector's elements, and added to the target's.
    AddTimes(V),
}

impl<V> Store<V> {
    /// The same, with another kind of handle for the vector.
    pub fn map<W>(self, convert: impl FnOnce(V) -> W) -> Store<W> {
        match self {
            Store::Replace => Store::Replace,
            Store::Multiply => Store::Multiply,
            Store::AddTimes(factors) => Store::AddTimes(convert(factors)),
        }
    }
}

/// What [`Matrix::evaluate_with`] does beyond [`Matrix::evaluate`].
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// `tenfold_pce::Pce::shifts`, for a tile whose copies each read their own bits of the header.
    pub shifts: Option<View<'a, u32>>,
    /// The bits and the full-width values of a witness to subtract from the assignment's.
    pub reference: Option<(View<'a, u64>, View<'a, Scalar>)>,
    /// What becomes of the rows' values.
    pub store: Store<View<'a, Scalar>>,
}

/// One matrix of one tile, on the card.
pub struct Matrix {
    starts: Buffer<u32>,
    vars: Buffer<u32>,
    coefficients: Buffer<u16>,
    short_rows: Buffer<u32>,
    long_rows: Buffer<u32>,
}

impl Matrix {
    /// Uploads a matrix in compressed sparse rows, encoded as `tenfold_pce::Matrix` holds it.
    pub fn new(
        stream: &Stream,
        starts: &[u32],
        vars: &[u32],
        coefficients: &[u16],
    ) -> Result<Matrix> {
        let is_short = |&row: &u32| starts[row as usize + 1] - starts[row as usize] <= SHORT_ROW;
        let (short, long): (Vec<_>, Vec<_>) = (0..starts.len() as u32 - 1).partition(is_short);
        Ok(Matrix {
            starts: stream.upload(starts)?,
            vars: stream.upload(vars)?,
            coefficients: stream.upload(coefficients)?,
            short_rows: stream.upload(&short)?,
            long_rows: stream.upload(&long)?,
        })
    }

    /// The bytes of a matrix with this many rows and terms.
    pub fn bytes(rows: usize, terms: usize) -> usize {
        4 * (2 * rows + 1) + (4 + 2) * terms
    }

    /// Writes the rows of every copy to `values`, one copy after another.
    pub fn evaluate(
        &self,
        stream: &Stream,
        assignment: Assignment<'_>,
        copies: Copies,
        values: View<'_, Scalar>,
    ) -> Result<()> {
        let options = Options {
            shifts: None,
            reference: None,
            store: Store::Replace,
        };
        self.evaluate_with(stream, assignment, copies, options, values)
    }

    /// Does the same, with options.
    #[doc(hidden)]
    pub fn evaluate_with(
        &self,
        stream: &Stream,
        assignment: Assignment<'_>,
        copies: Copies,
        options: Options<'_>,
        values: View<'_, Scalar>,
    ) -> Result<()> {
        let (rows, shifts) = (self.starts.view().len() - 1, options.shifts);
        let (reference_bits, reference_wide) = options.reference.unzip();
        assert!(reference_bits.is_none_or(|it| it.len() == assignment.bits.len()));
        assert!(reference_wide.is_none_or(|it| it.len() == assignment.wide.len()));
        let (factors, adds) = match options.store {
            Store::Replace => (None, 0u32),
            Store::Multiply => (Some(values), 0),
            Store::AddTimes(factors) => (Some(factors.slice(..values.len())), 1),
        };
        assert!(shifts.is_none_or(|shifts| shifts.len() == copies.count));
        assert_eq!(values.len(), rows * copies.count);
        let short = (self.short_rows.view(), 32, SHORT_ROW_COPIES);
        for (listed, lanes, share) in [short, (self.long_rows.view(), 1, 1)] {
            stream.launch(
                Module::Rows,
                "evaluate",
                Grid::threads(
                    listed.len().next_multiple_of(lanes) * copies.count.div_ceil(share),
                    THREADS,
                ),
                &[
                    &listed,
                    &listed.len(),
                    &lanes,
                    &share,
                    &self.starts,
                    &self.vars,
                    &self.coefficients,
                    &assignment.coefficients,
                    &assignment.bits,
                    &copies.first_word,
                    &copies.words,
                    &assignment.wide,
                    &copies.first_wide,
                    &copies.wide,
                    &shifts,
                    &rows,
                    &copies.count,
                    &reference_bits,
                    &reference_wide,
                    &factors,
                    &adds,
                    &values,
                ],
            )?;
        }
        Ok(())
    }
}

/// Copies the listed scalars or points to `target`. [`NONE`] gives zero, or the identity.
pub fn gather<T: Plain>(
    stream: &Stream,
    source: View<'_, T>,
    listed: View<'_, u32>,
    target: View<'_, T>,
) -> Result<()> {
    const { assert!(size_of::<T>().is_multiple_of(16)) };
    assert_eq!(listed.len(), target.len());
    let quads = size_of::<T>() / 16;
    let grid = Grid::threads(listed.len() * quads, THREADS);
    stream.launch(
        Module::Rows,
        "gather",
        grid,
        &[&source, &listed, &listed.len(), &quads, &target],
    )
}
