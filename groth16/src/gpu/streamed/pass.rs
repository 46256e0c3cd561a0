//! The card's work for a batch of proofs, while pieces of the key arrive over the link.
//!
//! Each proof has a turn: its quotient, its H MSM and its full-width sums. The pieces of L, A and B
//! are divided among the turns, and each is summed for the whole batch while it is on the card.
//!
//! Pieces land in a ring of berths. The berths and the H MSM's buckets take no memory of their own:
//! they lie in the vector that the quotient no longer needs.

use std::sync::Arc;

use blstrs::{G1Affine, G2Affine, Scalar};
use tenfold_kernels::msm::{Buckets, Plan, Selection, Subset};
use tenfold_kernels::{Allocator, Buffer, Event, Gpu, Result, Spare, Stream, View, rows};

use super::host::HostKey;
use super::pieces::{Piece, berth_points, order};
use crate::gpu::shape::{Shape, words};
use crate::gpu::slot::{Runs, Slot};
use crate::gpu::workspace::Workspace;
use crate::key::{ProvingKey, Query};
use crate::timings::Stage;

/// While the card works on a piece of H, the link brings about four.
const BERTHS: usize = 8;

struct Berth {
    points: Buffer<u8>,
    filled: Event,
}

/// What the card has of a piece.
struct Part {
    kept: Option<Buffer<u8>>,
    selection: Option<Selection>,
}

pub(super) struct Pass {
    workspace: Workspace,
    copies: Stream,
    /// Tells `copies` that the memory it is about to write is free.
    vacated: Event,
    /// The ends of the last two turns.
    turn_ends: [Event; 2],
    berths: Vec<Berth>,
    pieces: Vec<Piece>,
    parts: Vec<Part>,
    h: Buckets,
    h_scalars: Buffer<Scalar>,
    /// Where the coefficients of the first piece of H lie in the bit-reversed quotient.
    h_places: Buffer<u32>,
    subset: Subset,
    /// Last, so that freeing the rest has waited for the copies from it.
    host: Arc<HostKey>,
}

/// The low bits of `index` in the opposite order, as many as `count` indices need.
fn reversed(index: usize, count: usize) -> usize {
    let unused = usize::BITS - count.ilog2();
    index.reverse_bits().checked_shr(unused).unwrap_or(0)
}

/// How many results the pieces give.
pub(super) fn runs(pieces: &[Piece]) -> Runs {
    let count = |query| pieces.iter().filter(|piece| piece.query == query).count();
    Runs {
        h_plan: Plan::new(pieces[0].points.len()),
        counts: Query::ALL.map(count),
    }
}

fn berth_bytes(shape: &Shape) -> usize {
    berth_points(shape.domain) * Query::H.point_bytes()
}

impl Pass {
    pub fn new(
        gpu: &Gpu,
        key: &ProvingKey,
        host: Arc<HostKey>,
        pieces: Vec<Piece>,
    ) -> Result<Pass> {
        let (shape, copies) = (key.shape(), Stream::new(gpu)?);
        let wide_points = |query| copies.upload(&host.gather(query, shape.wide(query)));
        let workspace = Workspace::new(Stream::new(gpu)?, key.pce(), shape, wide_points)?;
        let part = |piece: &Piece| {
            let keep = || -> Result<_> {
                let points = Buffer::new(gpu, piece.bytes())?;
                host.fetch(&copies, piece.query, piece.points.start, points.view())?;
                Ok(points)
            };
            let select = || {
                let all = words(key.pce(), key.layout().density(piece.query));
                let own = all.skip(piece.words.start).take(piece.words.len());
                Selection::new(
                    &copies,
                    own.map(|(mask, first)| (mask, first - piece.points.start)),
                )
            };
            Ok(Part {
                kept: piece.is_kept.then(keep).transpose()?,
                selection: (piece.query != Query::H).then(select).transpose()?,
            })
        };
        let parts = pieces.iter().map(part).collect::<Result<_>>()?;

        let (spare, run) = (workspace.spare(), pieces[0].points.len());
        let berth = |_| {
            Ok(Berth {
                points: spare.buffer(berth_bytes(shape))?,
                filled: Event::new(gpu)?,
            })
        };
        let places: Vec<_> = (0..run)
            .map(|index| reversed(index, shape.domain) as u32)
            .collect();
        let pass = Pass {
            vacated: Event::new(gpu)?,
            turn_ends: [Event::new(gpu)?, Event::new(gpu)?],
            berths: (0..BERTHS).map(berth).collect::<Result<_>>()?,
            h_scalars: spare.buffer(run)?,
            h: Buckets::new::<G1Affine>(&spare, runs(&pieces).h_plan)?,
            h_places: copies.upload(&places)?,
            subset: Subset::new(gpu, berth_points(shape.domain) / 64)?,
            workspace,
            copies,
            pieces,
            parts,
            host,
        };
        pass.copies.wait()?;
        Ok(pass)
    }

    /// The most bytes that [`new`](Self::new) takes, apart from the pieces that it keeps.
    pub fn bytes(gpu: &Gpu, key: &ProvingKey, pieces: &[Piece]) -> usize {
        let (shape, run) = (key.shape(), pieces[0].points.len());
        let borrowed = BERTHS * berth_bytes(shape)
            + run * size_of::<Scalar>()
            + Buckets::bytes::<G1Affine>(runs(pieces).h_plan);
        // Only a small circuit's vector is too short. Fewer than 32 arrays are cut from it.
        let fits = borrowed + 32 * Spare::ALIGNMENT <= shape.domain * size_of::<Scalar>();
        Workspace::bytes(key.pce(), shape)
            + if fits { 0 } else { borrowed }
            + run * size_of::<u32>()
            + Query::WITNESS.len() * Selection::bytes(shape.words)
            + Subset::bytes(gpu, berth_points(shape.domain) / 64)
    }

    /// Enqueues the turn of `batch[turn]`, and after the last one the download of all results.
    ///
    /// It returns once the turn before has ended, so that the card has work while the next is
    /// chosen, but no more than it needs.
    pub fn enqueue_turn(&mut self, batch: &mut [Slot], turn: usize) -> Result<()> {
        let stream = &self.workspace.stream;
        for slot in batch.iter() {
            slot.arrive(stream)?;
        }
        batch[turn].begin(stream)?;
        let quotient = self.workspace.enqueue_quotient(&mut batch[turn])?;
        self.enqueue_pieces(quotient, batch, turn)?;
        self.workspace.enqueue_wide(&mut batch[turn])?;
        if turn + 1 == batch.len() {
            batch
                .iter_mut()
                .try_for_each(|slot| slot.download(stream))?;
        }
        self.turn_ends.swap(0, 1);
        stream.record(&self.turn_ends[1])?;
        self.turn_ends[0].wait()
    }

    fn enqueue_pieces(
        &self,
        quotient: View<'_, Scalar>,
        batch: &mut [Slot],
        turn: usize,
    ) -> Result<()> {
        let stream = &self.workspace.stream;
        let order = order(&self.pieces, turn, batch.len());
        let pieces = order.iter().map(|&index| &self.pieces[index]);
        let mut coming = pieces.filter(|piece| !piece.is_kept);
        for (berth, piece) in self.berths.iter().zip(&mut coming) {
            self.fill(berth, piece)?;
        }
        let mut berths = self.berths.iter().cycle();
        for &index in &order {
            if let Some(points) = &self.parts[index].kept {
                self.enqueue_piece(index, points.view(), quotient, batch, turn)?;
                continue;
            }
            let (berth, bytes) = (berths.next().expect("a cycle"), self.pieces[index].bytes());
            stream.follow(&berth.filled)?;
            batch[turn].end_wait_for_link(stream, bytes)?;
            self.enqueue_piece(index, berth.points.slice(..bytes), quotient, batch, turn)?;
            if let Some(next) = coming.next() {
                self.fill(berth, next)?;
            }
        }
        Ok(())
    }

    /// Copies a piece to a berth, once the work enqueued so far is done.
    fn fill(&self, berth: &Berth, piece: &Piece) -> Result<()> {
        self.workspace.stream.record(&self.vacated)?;
        self.copies.follow(&self.vacated)?;
        let target = berth.points.slice(..piece.bytes());
        self.host
            .fetch(&self.copies, piece.query, piece.points.start, target)?;
        self.copies.record(&berth.filled)
    }

    fn enqueue_piece(
        &self,
        index: usize,
        points: View<'_, u8>,
        quotient: View<'_, Scalar>,
        batch: &mut [Slot],
        turn: usize,
    ) -> Result<()> {
        let (stream, subset) = (&self.workspace.stream, &self.subset);
        let piece @ &Piece { number, .. } = &self.pieces[index];
        let Some(selection) = &self.parts[index].selection else {
            // An index's high bits, which number the piece, become the low bits of its place.
            let own = quotient.slice(reversed(piece.points.start, quotient.len())..);
            let scalars = self.h_scalars.view();
            rows::gather(stream, own, self.h_places.view(), scalars)?;
            let terms = (points.cast(), scalars);
            return self
                .workspace
                .enqueue_h(&self.h, terms, number, &mut batch[turn]);
        };
        for slot in batch.iter() {
            subset.select(
                stream,
                slot.witness.bits.slice(piece.words.clone()),
                selection,
            )?;
            match piece.query {
                Query::B2 => {
                    subset.sum::<G2Affine>(stream, points.cast(), slot.b_g2.bits(number))?
                }
                query => {
                    subset.sum::<G1Affine>(stream, points.cast(), slot.g1(query).bits(number))?
                }
            }
        }
        batch[turn].end_stage(stream, Stage::BitSums)
    }
}
