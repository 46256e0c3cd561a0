//! The circuit's matrices and a packed witness, in GPU memory.

use blstrs::Scalar;
use tenfold_kernels::rows::{self, Assignment, Copies, Matrix};
use tenfold_kernels::{Buffer, Result, Stream, View};
use tenfold_pce::{Density, Pce, Side, Slot, Tile};

/// A packed witness on the card: its segments one after another.
pub(super) struct GpuWitness {
    pub bits: Buffer<u64>,
    pub wide: Buffer<Scalar>,
}

struct GpuTile {
    /// A, B and C.
    matrices: Vec<Matrix>,
    copies: Copies,
    /// Where each copy's own bits lie in the header, if it has any there.
    shifts: Option<Buffer<u32>>,
    /// The rows of all copies.
    rows: usize,
}

pub(super) struct Circuit {
    tiles: [GpuTile; 2],
    coefficients: Buffer<Scalar>,
    /// Where the public inputs are among the full-width values.
    inputs: Buffer<u32>,
}

/// Every full-width variable in the witness's order, with its segment.
pub(super) fn wide_variables(pce: &Pce) -> impl Iterator<Item = (usize, Slot)> + '_ {
    (0..pce.segments())
        .flat_map(|segment| pce.tile(segment).wide().map(move |slot| (segment, slot)))
}

/// The number of full-width values in a witness.
pub(super) fn wide_count(pce: &Pce) -> usize {
    pce.total(|tile| tile.wide().len())
}

/// The number of words in a witness's bits.
pub(super) fn bit_words(pce: &Pce) -> usize {
    pce.total(|tile| tile.aux().div_ceil(64))
}

/// For each word of a witness's bits: the mask of those among `variables`, and the position of the
/// first one's point in a query.
pub(super) fn bit_masks<'a>(
    pce: &Pce,
    variables: &'a Density,
) -> impl Iterator<Item = (u64, usize)> + use<'a> {
    (0..pce.segments()).flat_map(|segment| variables.words(segment))
}

impl Circuit {
    pub fn new(stream: &Stream, pce: &Pce) -> Result<Circuit> {
        let (words, wide) = (
            |tile: &Tile| tile.aux().div_ceil(64),
            |tile: &Tile| tile.wide().len(),
        );
        let upload = |segment, count, shifts: &[u32]| -> Result<GpuTile> {
            let tile = pce.tile(segment);
            let matrices = Side::ALL.map(|side| tile.matrix(side)).into_iter();
            let matrices =
                matrices.map(|m| Matrix::new(stream, m.starts(), m.vars(), m.coefficients()));
            Ok(GpuTile {
                matrices: matrices.collect::<Result<_>>()?,
                copies: Copies {
                    count,
                    first_word: pce.offset(segment, words),
                    words: words(tile),
                    first_wide: pce.offset(segment, wide),
                    wide: wide(tile),
                },
                shifts: ((!shifts.is_empty()).then(|| stream.upload(shifts))).transpose()?,
                rows: count * tile.rows(),
            })
        };
        let inputs = (0..).zip(wide_variables(pce));
        let inputs = inputs.filter(|(_, (_, slot))| matches!(slot, Slot::Input(_)));
        Ok(Circuit {
            tiles: [upload(0, 1, &[])?, upload(1, pce.copies(), pce.shifts())?],
            coefficients: stream.upload(pce.coefficients())?,
            inputs: stream.upload(&inputs.map(|(place, _)| place).collect::<Vec<_>>())?,
        })
    }

    /// The bytes that [`new`](Self::new) takes.
    pub fn bytes(pce: &Pce) -> usize {
        let matrices = [pce.header(), pce.block()].into_iter().flat_map(|tile| {
            Side::ALL.map(|side| Matrix::bytes(tile.rows(), tile.matrix(side).vars().len()))
        });
        let tables = size_of_val(pce.coefficients()) + size_of_val(pce.shifts());
        matrices.sum::<usize>() + tables + pce.inputs() * size_of::<u32>()
    }

    /// Fills `values` with one matrix times the witness, padded with zeros to the domain's size.
    pub fn evaluate(
        &self,
        stream: &Stream,
        side: Side,
        witness: &GpuWitness,
        mut values: View<'_, Scalar>,
    ) -> Result<()> {
        let assignment = Assignment {
            bits: witness.bits.view(),
            wide: witness.wide.view(),
            coefficients: self.coefficients.view(),
        };
        for tile in &self.tiles {
            let matrix = &tile.matrices[side as usize];
            let shifts = tile.shifts.as_ref().map(Buffer::view);
            let rows = values.slice(..tile.rows);
            matrix.evaluate_shifted(stream, assignment, tile.copies, shifts, rows)?;
            values = values.slice(tile.rows..);
        }
        stream.fill(values, 0)?;
        // After the circuit's rows comes one row `input · 0 = 0` for each public input.
        if side == Side::A {
            let inputs = self.inputs.view();
            rows::gather(
                stream,
                assignment.wide,
                inputs,
                values.slice(..inputs.len()),
            )?;
        }
        Ok(())
    }
}
