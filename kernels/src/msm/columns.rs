//! Adding up each column of a table of points.
//!
//! Where many points have the same scalar, an MSM can take their sum in their place. That costs one
//! addition for each point, and the MSM would take one in each window.

use super::ADDER_THREADS;
use crate::curve::Curve;
use crate::driver::{Allocator, Buffer, Grid, Spare, Stream, View};
use crate::error::Result;

/// The rows are shared among this many sets of sums, so that there are threads to fill the GPU.
const SLICES: usize = 8;

/// The working memory of column sums, in either group.
pub struct Columns {
    sums: Buffer<u8>,
    totals: Buffer<u8>,
}

impl Columns {
    /// Memory for tables whose rows have up to `row_bytes`.
    pub fn new(memory: &impl Allocator, row_bytes: usize) -> Result<Columns> {
        let [sums, totals] = Columns::sizes(row_bytes);
        Ok(Columns {
            sums: memory.buffer(sums)?,
            totals: memory.buffer(totals)?,
        })
    }

    /// The bytes that [`new`](Self::new) takes.
    pub fn bytes(row_bytes: usize) -> usize {
        Columns::sizes(row_bytes).iter().sum()
    }

    fn sizes(row_bytes: usize) -> [usize; 2] {
        // A sum in XYZZ coordinates is twice as large as an affine point.
        [2 * SLICES * row_bytes, row_bytes].map(|bytes| bytes.next_multiple_of(Spare::ALIGNMENT))
    }

    /// Starts a table with no rows.
    pub fn clear(&self, stream: &Stream) -> Result<()> {
        stream.fill(self.sums.view(), 0)
    }

    /// Adds some whole rows, of `width` points each.
    pub fn add<G: Curve>(&self, stream: &Stream, rows: View<'_, G>, width: usize) -> Result<()> {
        assert!(rows.len().is_multiple_of(width) && width * G::BYTES <= self.totals.view().len());
        let count = rows.len().checked_div(width).unwrap_or(0);
        let grid = Grid::threads(width, ADDER_THREADS).rows(count.min(SLICES));
        stream.launch(
            G::MODULE,
            "add_rows",
            grid,
            &[&rows, &width, &count, &self.sums],
        )
    }

    /// Gives the array that will hold each column's sum.
    pub fn totals<G: Curve>(&self, stream: &Stream, width: usize) -> Result<View<'_, G>> {
        let totals = self.totals.view().cast().slice(..width);
        stream.launch(
            G::MODULE,
            "total_columns",
            Grid::threads(width, ADDER_THREADS),
            &[&self.sums, &width, &SLICES, &totals],
        )?;
        Ok(totals)
    }
}
