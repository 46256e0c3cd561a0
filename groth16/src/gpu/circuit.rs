//! The PCE on the card.

use blstrs::Scalar;
use tenfold_kernels::rows::{self, Assignment, Copies, Matrix};
use tenfold_kernels::{Buffer, Stream, View};
use tenfold_pce::{Pce, Side, Slot, Tile};

use crate::error::Result;

/// A packed witness on the card: its segments one after another.
pub(super) struct CardWitness {
    pub bits: Buffer<u64>,
    pub wide: Buffer<Scalar>,
}

struct CardTile {
    /// One for each side.
    matrices: Vec<Matrix>,
    copies: Copies,
    /// The rows of all copies.
    rows: usize,
}

pub(super) struct Circuit {
    tiles: [CardTile; 2],
    coefficients: Buffer<Scalar>,
    /// Where the public inputs are among the full-width values.
    inputs: Buffer<u32>,
}

/// Every full-width variable in the witness's order, with its segment.
pub(super) fn wide_variables(pce: &Pce) -> impl Iterator<Item = (usize, Slot)> + '_ {
    (0..pce.segments())
        .flat_map(|segment| pce.tile(segment).wide().map(move |slot| (segment, slot)))
}

impl Circuit {
    pub fn new(stream: &Stream, pce: &Pce) -> Result<Circuit> {
        let (words, wide) = (
            |tile: &Tile| tile.aux().div_ceil(64),
            |tile: &Tile| tile.wide().len(),
        );
        let upload = |segment, count| -> Result<CardTile> {
            let tile = pce.tile(segment);
            let matrices = Side::ALL.map(|side| tile.matrix(side)).into_iter();
            let matrices =
                matrices.map(|m| Matrix::new(stream, m.starts(), m.vars(), m.coefficients()));
            Ok(CardTile {
                matrices: matrices.collect::<tenfold_kernels::Result<_>>()?,
                copies: Copies {
                    count,
                    first_word: pce.offset(segment, words),
                    words: words(tile),
                    first_wide: pce.offset(segment, wide),
                    wide: wide(tile),
                },
                rows: count * tile.rows(),
            })
        };
        let inputs = (0..).zip(wide_variables(pce));
        let inputs = inputs.filter(|(_, (_, slot))| matches!(slot, Slot::Input(_)));
        Ok(Circuit {
            tiles: [upload(0, 1)?, upload(1, pce.copies())?],
            coefficients: stream.upload(pce.coefficients())?,
            inputs: stream.upload(&inputs.map(|(place, _)| place).collect::<Vec<_>>())?,
        })
    }

    /// The words of a witness's bits.
    pub fn words(&self) -> usize {
        self.tiles
            .iter()
            .map(|tile| tile.copies.count * tile.copies.words)
            .sum()
    }

    /// The number of a witness's full-width values.
    pub fn wide_values(&self) -> usize {
        self.tiles
            .iter()
            .map(|tile| tile.copies.count * tile.copies.wide)
            .sum()
    }

    /// Fills the domain with one matrix's rows.
    pub fn evaluate(
        &self,
        stream: &Stream,
        side: Side,
        witness: &CardWitness,
        mut values: View<'_, Scalar>,
    ) -> Result<()> {
        let assignment = Assignment {
            bits: witness.bits.view(),
            wide: witness.wide.view(),
            coefficients: self.coefficients.view(),
        };
        for tile in &self.tiles {
            let matrix = &tile.matrices[side as usize];
            matrix.evaluate(stream, assignment, tile.copies, values.slice(..tile.rows))?;
            values = values.slice(tile.rows..);
        }
        stream.fill(values, 0)?;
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
