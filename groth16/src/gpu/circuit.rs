//! The circuit's matrices and a packed witness, in GPU memory.

use std::ops::Range;
use std::sync::Arc;

use blstrs::Scalar;
use tenfold_kernels::rows::{Assignment, Copies, Matrix, Options, Store};
use tenfold_kernels::{Allocator, Buffer, Result, Stream, View};
use tenfold_pce::{Density, Pce, Segment, Side, Slot, Tile, Witness};

/// A packed witness on the card, or a part of one: the header, and then consecutive blocks.
pub(super) struct GpuWitness {
    pub bits: Buffer<u64>,
    pub wide: Buffer<Scalar>,
    /// The segments of those blocks.
    pub segments: Range<usize>,
}

impl GpuWitness {
    /// Memory for the header and this many blocks, which are the first ones.
    pub fn new(memory: &impl Allocator, pce: &Pce, blocks: usize) -> Result<GpuWitness> {
        Ok(GpuWitness {
            bits: memory.buffer(pce.offset(1 + blocks, tile_words))?,
            wide: memory.buffer(pce.offset(1 + blocks, tile_wide))?,
            segments: 1..1 + blocks,
        })
    }

    /// A copy of a whole witness.
    fn upload(stream: &Stream, witness: &Witness) -> Result<GpuWitness> {
        let segments = || witness.padded_segments();
        Ok(GpuWitness {
            bits: stream.upload(&Vec::from_iter(segments().map(Segment::bits)).concat())?,
            wide: stream.upload(&Vec::from_iter(segments().map(Segment::wide)).concat())?,
            segments: 1..witness.padded_segments().len(),
        })
    }

    /// The bytes that [`new`](Self::new) takes.
    pub fn bytes(pce: &Pce, blocks: usize) -> usize {
        pce.offset(1 + blocks, tile_words) * size_of::<u64>()
            + pce.offset(1 + blocks, tile_wide) * size_of::<Scalar>()
    }
}

/// The number of words in a segment's bits.
pub(super) fn tile_words(tile: &Tile) -> usize {
    tile.aux().div_ceil(64)
}

/// The number of full-width values in a segment.
pub(super) fn tile_wide(tile: &Tile) -> usize {
    tile.wide().len()
}

/// The number of full-width values in a witness.
pub(super) fn wide_count(pce: &Pce) -> usize {
    pce.total(tile_wide)
}

/// The number of words in a witness's bits.
pub(super) fn bit_words(pce: &Pce) -> usize {
    pce.total(tile_words)
}

/// For each word of a witness's bits: the mask of those among `variables`, and the position of the
/// first one's point in a query.
pub(super) fn bit_masks<'a>(
    pce: &Pce,
    variables: &'a Density,
) -> impl Iterator<Item = (u64, usize)> + use<'a> {
    (0..pce.segments()).flat_map(|segment| variables.words(segment))
}

/// A matrix over the whole circuit, as the header's rows and those of one block.
pub(super) struct TiledMatrix([(Matrix, usize); 2]);

impl TiledMatrix {
    pub fn new(stream: &Stream, tiles: [&tenfold_pce::Matrix; 2]) -> Result<TiledMatrix> {
        let [header, block] = tiles.map(|tile| {
            let matrix = Matrix::new(stream, tile.starts(), tile.vars(), tile.coefficients());
            Ok((matrix?, tile.starts().len() - 1))
        });
        Ok(TiledMatrix([header?, block?]))
    }

    /// The bytes that [`new`](Self::new) takes.
    pub fn bytes(tiles: [&tenfold_pce::Matrix; 2]) -> usize {
        let bytes = tiles.map(|tile| Matrix::bytes(tile.starts().len() - 1, tile.vars().len()));
        bytes.iter().sum()
    }
}

/// Where rows go: a vector from some element on, and how they are stored there.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub values: View<'a, Scalar>,
    pub store: Store<View<'a, Scalar>>,
}

impl<'a> Target<'a> {
    pub fn replacing(values: View<'a, Scalar>) -> Target<'a> {
        let store = Store::Replace;
        Target { values, store }
    }

    fn skip(self, rows: usize) -> Target<'a> {
        Target {
            values: self.values.slice(rows..),
            store: self.store.map(|factors| factors.slice(rows..)),
        }
    }
}

pub(super) struct Circuit {
    pce: Arc<Pce>,
    /// A, B and C.
    matrices: Vec<TiledMatrix>,
    /// After the circuit's rows, A has one for each public input: `input · 0 = 0`.
    input_rows: TiledMatrix,
    coefficients: Buffer<Scalar>,
    /// Where each copy's own bits lie in the header, if it has any there.
    shifts: Option<Buffer<u32>>,
    /// A derived key's reference, which is subtracted from every witness.
    reference: Option<GpuWitness>,
}

fn tiles(pce: &Pce, side: Side) -> [&tenfold_pce::Matrix; 2] {
    [pce.header().matrix(side), pce.block().matrix(side)]
}

fn input_rows(pce: &Pce) -> [tenfold_pce::Matrix; 2] {
    [0, 1].map(|segment| pce.selection(segment, (0..pce.tile(segment).inputs()).map(Slot::Input)))
}

impl Circuit {
    pub fn new(stream: &Stream, pce: &Arc<Pce>, reference: Option<&Witness>) -> Result<Circuit> {
        let matrices = Side::ALL.map(|side| TiledMatrix::new(stream, tiles(pce, side)));
        let shifts = Some(pce.shifts()).filter(|shifts| !shifts.is_empty());
        Ok(Circuit {
            pce: pce.clone(),
            matrices: matrices.into_iter().collect::<Result<_>>()?,
            input_rows: TiledMatrix::new(stream, input_rows(pce).each_ref())?,
            coefficients: stream.upload(pce.coefficients())?,
            shifts: shifts.map(|shifts| stream.upload(shifts)).transpose()?,
            reference: reference
                .map(|it| GpuWitness::upload(stream, it))
                .transpose()?,
        })
    }

    /// The bytes that [`new`](Self::new) takes, besides the reference.
    pub fn bytes(pce: &Pce) -> usize {
        let matrices = Side::ALL.map(|side| TiledMatrix::bytes(tiles(pce, side)));
        matrices.iter().sum::<usize>()
            + TiledMatrix::bytes(input_rows(pce).each_ref())
            + size_of_val(pce.coefficients())
            + size_of_val(pce.shifts())
    }

    /// Stores some segments' rows of each matrix times the witness, at their places in that matrix's
    /// target. The header comes with the rows of zeros that pad a matrix to the domain's size.
    pub fn evaluate(
        &self,
        stream: &Stream,
        targets: &[(Side, Target<'_>)],
        witness: &GpuWitness,
        segments: Range<usize>,
    ) -> Result<()> {
        let (pce, first) = (&self.pce, segments.start);
        let multiply =
            |matrix, target| self.multiply(stream, matrix, witness, segments.clone(), target);
        for &(side, target) in targets {
            let rows = target.skip(pce.offset(first, Tile::rows));
            multiply(&self.matrices[side as usize], rows)?;
            let mut rest = target.skip(pce.total(Tile::rows));
            if side == Side::A {
                multiply(&self.input_rows, rest.skip(pce.offset(first, Tile::inputs)))?;
                rest = rest.skip(pce.inputs());
            }
            if first == 0 && !matches!(target.store, Store::AddTimes(_)) {
                stream.fill(rest.values, 0)?;
            }
        }
        Ok(())
    }

    /// Stores some segments' rows of a matrix times the witness at the start of `target`, and gives
    /// the rest of it. A block past the witness's last has the values of that last one.
    pub fn multiply<'a>(
        &self,
        stream: &Stream,
        TiledMatrix(tiles): &TiledMatrix,
        witness: &GpuWitness,
        segments: Range<usize>,
        mut target: Target<'a>,
    ) -> Result<Target<'a>> {
        let assignment = Assignment {
            bits: witness.bits.view(),
            wide: witness.wide.view(),
            coefficients: self.coefficients.view(),
        };
        let held = &witness.segments;
        // Each run of segments, and how far apart their values are: one block, or not at all.
        for (run, stride) in [(0..1, 0), (1..held.end, 1), (held.end..usize::MAX, 0)] {
            let run = run.start.max(segments.start)..run.end.min(segments.end);
            if run.is_empty() {
                continue;
            }
            let place = match run.start {
                0 => 0,
                first => 1 + first.min(held.end - 1) - held.start,
            };
            let copies = Copies {
                count: run.len(),
                first_word: self.pce.offset(place, tile_words),
                words: stride * tile_words(self.pce.block()),
                first_wide: self.pce.offset(place, tile_wide),
                wide: stride * tile_wide(self.pce.block()),
            };
            let shifts = self.shifts.as_ref().filter(|_| run.start > 0);
            let options = Options {
                shifts: shifts.map(|shifts| shifts.slice(run.start - 1..run.end - 1)),
                reference: (self.reference.as_ref()).map(|it| (it.bits.view(), it.wide.view())),
                store: target.store,
            };
            let (matrix, rows) = &tiles[place.min(1)];
            let written = target.values.slice(..run.len() * rows);
            matrix.evaluate_with(stream, assignment, copies, options, written)?;
            target = target.skip(written.len());
        }
        Ok(target)
    }
}
