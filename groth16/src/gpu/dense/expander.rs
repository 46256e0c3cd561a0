//! Making a witness's full-width values on the GPU, from segments that defer their Poseidon hashes.
//! Only the preimages cross PCIe, in batches that fit some small buffers.

use blstrs::Scalar;
use tenfold_kernels::witness::{self, Gadget, Piece};
use tenfold_kernels::{Buffer, Gpu, Plain, Result, Stream, View};
use tenfold_pce::{HashGadget, Pce, Poseidon, Segment};

use crate::gpu::circuit::wide_count;

/// The bounds on the scalars of a batch. The upper one has enough hashes to fill a large GPU, and the
/// lower one holds the constants of any hash.
const FEWEST_SCALARS: usize = 4 << 10;
const MOST_SCALARS: usize = 512 << 10;
/// A batch has room for a piece for this many scalars. Most pieces are a preimage of eight.
const SCALARS_PER_PIECE: usize = 8;
const GADGETS: usize = 32;
/// One thread copies at most this many stored values.
const LONGEST_COPY: usize = 64;

pub(super) struct Expander {
    pieces: Buffer<Piece>,
    gadgets: Buffer<Gadget>,
    stored: Buffer<Scalar>,
}

impl Expander {
    pub fn new(gpu: &Gpu, pce: &Pce) -> Result<Expander> {
        Expander::with_room(gpu, batch_scalars(pce))
    }

    fn with_room(gpu: &Gpu, scalars: usize) -> Result<Expander> {
        Ok(Expander {
            pieces: Buffer::new(gpu, scalars / SCALARS_PER_PIECE)?,
            gadgets: Buffer::new(gpu, GADGETS)?,
            stored: Buffer::new(gpu, scalars)?,
        })
    }

    /// The GPU memory that [`new`](Self::new) takes.
    pub fn bytes(pce: &Pce) -> usize {
        let scalars = batch_scalars(pce);
        scalars / SCALARS_PER_PIECE * size_of::<Piece>()
            + GADGETS * size_of::<Gadget>()
            + scalars * size_of::<Scalar>()
    }

    /// Fills the start of `target` with what [`Segment::wide`] would give for each segment. Returns
    /// the number of bytes that it sent.
    pub fn expand<'a>(
        &self,
        stream: &Stream,
        segments: impl IntoIterator<Item = &'a Segment>,
        target: View<'_, Scalar>,
    ) -> Result<usize> {
        let (mut batch, mut to, mut sent) = (Batch::default(), 0, 0);
        for piece in segments.into_iter().flat_map(Segment::pieces) {
            let leading = piece.values.chunks_exact(LONGEST_COPY);
            let last = (leading.remainder(), piece.hash);
            for (values, hash) in leading.map(|values| (values, None)).chain([last]) {
                if !self.has_room(&batch, hash.map(|(gadget, _)| gadget.poseidon())) {
                    sent += self.run(stream, &batch, target.slice(..to))?;
                    batch.clear();
                }
                to += batch.push(to, values, hash);
            }
        }
        Ok(sent + self.run(stream, &batch, target.slice(..to))?)
    }

    /// Whether the batch can take another piece, even if it needs a new gadget and new constants.
    fn has_room(&self, batch: &Batch, hash: Option<&Poseidon>) -> bool {
        let scalars = LONGEST_COPY + hash.map_or(0, |it| it.arity() + constant_count(it));
        batch.pieces.len() < self.pieces.view().len()
            && batch.gadgets.len() < GADGETS
            && batch.stored.len() + scalars <= self.stored.view().len()
    }

    fn run(&self, stream: &Stream, batch: &Batch, target: View<'_, Scalar>) -> Result<usize> {
        fn send<T: Plain>(stream: &Stream, items: &[T], buffer: &Buffer<T>) -> Result<usize> {
            stream.write(items, buffer.slice(..items.len()))?;
            Ok(size_of_val(items))
        }
        let sent = send(stream, &batch.pieces, &self.pieces)?
            + send(stream, &batch.gadgets, &self.gadgets)?
            + send(stream, &batch.stored, &self.stored)?;
        let pieces = self.pieces.slice(..batch.pieces.len());
        witness::expand(
            stream,
            pieces,
            self.gadgets.view(),
            self.stored.view(),
            target,
        )?;
        Ok(sent)
    }
}

/// A witness of hashes stores a sixtieth of its values, so all of a small one goes in one batch.
fn batch_scalars(pce: &Pce) -> usize {
    (FEWEST_SCALARS + wide_count(pce) / 32).min(MOST_SCALARS)
}

/// The work of one launch. It holds its own gadgets and constants.
#[derive(Default)]
struct Batch {
    pieces: Vec<Piece>,
    gadgets: Vec<Gadget>,
    stored: Vec<Scalar>,
    /// What each of `gadgets` was encoded from, and where its hash's constants are.
    sources: Vec<(&'static HashGadget, witness::Poseidon)>,
}

impl Batch {
    /// Adds a piece whose values go to index `to` and on, and returns their number.
    fn push(
        &mut self,
        to: usize,
        values: &[Scalar],
        hash: Option<(&'static HashGadget, &[Scalar])>,
    ) -> usize {
        let gadget = hash.map(|(gadget, _)| self.index_of(gadget));
        let piece = witness::piece(self.stored.len(), to, values.len(), gadget);
        self.pieces.push(piece);
        self.stored.extend(values);
        let Some((gadget, preimage)) = hash else {
            return values.len();
        };
        self.stored.extend(preimage);
        values.len() + gadget.wide_count()
    }

    /// Finds the gadget among this batch's, or adds it.
    fn index_of(&mut self, gadget: &'static HashGadget) -> usize {
        let mut known = self.sources.iter().map(|(known, _)| *known);
        if let Some(index) = known.position(|known| std::ptr::eq(known, gadget)) {
            return index;
        }
        let hash = gadget.poseidon();
        let same_hash =
            (self.sources.iter()).find(|(known, _)| std::ptr::eq(known.poseidon(), hash));
        let poseidon = match same_hash {
            Some(&(_, poseidon)) => poseidon,
            None => self.push_constants(hash),
        };
        self.sources.push((gadget, poseidon));
        self.gadgets
            .push(witness::gadget(poseidon, gadget.copies()));
        self.gadgets.len() - 1
    }

    fn push_constants(&mut self, hash: &Poseidon) -> witness::Poseidon {
        let first_constant = self.stored.len();
        let sparse = (hash.partial_rounds.iter())
            .flat_map(|matrix| [&matrix.first_column, &matrix.rest_of_first_row]);
        let vectors = (hash.mds.iter().chain(&hash.before_partial_rounds)).chain(sparse);
        self.stored.push(hash.tag);
        self.stored.extend(vectors.chain([&hash.keys]).flatten());
        witness::Poseidon {
            arity: hash.arity(),
            half_full_rounds: hash.half_full_rounds,
            partial_rounds: hash.partial_rounds.len(),
            first_constant,
        }
    }

    fn clear(&mut self) {
        self.pieces.clear();
        self.gadgets.clear();
        self.stored.clear();
        self.sources.clear();
    }
}

fn constant_count(hash: &Poseidon) -> usize {
    let width = hash.arity() + 1;
    1 + 2 * width * width + hash.partial_rounds.len() * (2 * width - 1) + hash.keys.len()
}

#[cfg(test)]
mod tests {
    use ff::Field;
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};
    use tenfold_kernels::emulator;
    use tenfold_pce::SparseMatrix;

    use super::*;

    fn scalars(rng: &mut StdRng, count: usize) -> Vec<Scalar> {
        (0..count).map(|_| Scalar::random(&mut *rng)).collect()
    }

    /// Twenty gadgets around a Poseidon with random constants.
    fn gadgets(rng: &mut StdRng, arity: usize, partial: usize) -> Vec<&'static HashGadget> {
        let (width, half_full_rounds) = (arity + 1, 4);
        let sparse = |rng: &mut StdRng| SparseMatrix {
            first_column: scalars(rng, width),
            rest_of_first_row: scalars(rng, arity),
        };
        let poseidon: &Poseidon = Box::leak(Box::new(Poseidon {
            tag: Scalar::random(&mut *rng),
            keys: scalars(rng, 2 * half_full_rounds * width + partial),
            half_full_rounds,
            mds: (0..width).map(|_| scalars(rng, width)).collect(),
            before_partial_rounds: (0..width).map(|_| scalars(rng, width)).collect(),
            partial_rounds: (0..partial).map(|_| sparse(rng)).collect(),
        }));
        let record = |copies| {
            let gadget = HashGadget::record(poseidon, |out, preimage| {
                (0..copies).for_each(|_| out.push_wide(preimage[rng.gen_range(0..arity)]));
                poseidon.hash(preimage, |value| out.push_wide(value));
            });
            &*Box::leak(Box::new(gadget))
        };
        (0..1).chain(9..28).map(record).collect()
    }

    fn assert_the_hosts_values(gpu: &Gpu, hashes: usize) {
        let rng = &mut StdRng::seed_from_u64(1);
        let gadgets =
            [(2, 55), (8, 57), (11, 3)].map(|(arity, partial)| gadgets(rng, arity, partial));
        let gadgets = gadgets.concat();
        let mut segments = vec![Segment::default(); 4];
        for _ in 0..hashes {
            // The last segment stays empty.
            let segment = &mut segments[rng.gen_range(0..3)];
            let gadget = gadgets[rng.gen_range(0..gadgets.len())];
            segment.defer(gadget, &scalars(rng, gadget.poseidon().arity()));
            let stored = [0, 0, 1, LONGEST_COPY, 200][rng.gen_range(0..5)];
            (scalars(rng, stored).into_iter()).for_each(|value| segment.push_wide(value));
        }
        let expected: Vec<_> = segments.iter().flat_map(Segment::wide).copied().collect();
        let stream = Stream::new(gpu).unwrap();
        for room in [FEWEST_SCALARS, MOST_SCALARS] {
            let target = Buffer::new(gpu, expected.len()).unwrap();
            stream.fill(target.view(), 0xee).unwrap();
            let expander = Expander::with_room(gpu, room).unwrap();
            expander.expand(&stream, &segments, target.view()).unwrap();
            assert!(stream.read(target.view()).unwrap() == expected);
        }
    }

    #[test]
    fn the_kernel_expands_hashes_as_the_host_does() {
        assert_the_hosts_values(&emulator::open(&crate::test_cache()), 200);
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn on_a_gpu_the_kernel_expands_hashes_as_the_host_does() {
        assert_the_hosts_values(&Gpu::open(0, &crate::test_cache()).unwrap(), 5000);
    }
}
