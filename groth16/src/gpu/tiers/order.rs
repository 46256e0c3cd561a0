//! Finding a domain chunk's scalars. A key that streams has its points in the file's order, and the
//! steps may leave their scalars in bit-reversed order.

use std::ops::Range;

use blstrs::Scalar;
use tenfold_kernels::ntt::Order;
use tenfold_kernels::{Buffer, Result, Stream, View, rows};

use crate::scheme::{Query, Scheme};

/// Where the first chunk's scalars are in a vector in bit-reversed order.
pub(in crate::gpu) struct ChunkOrder(Buffer<u32>);

impl ChunkOrder {
    /// For chunks of this many points, which is a power of two.
    pub fn new(stream: &Stream, scheme: &Scheme, points: usize) -> Result<ChunkOrder> {
        let reversed = |index| Order::BitReversed.index(index, scheme.log_domain) as u32;
        let indices: Vec<_> = (0..points).map(reversed).collect();
        stream.upload(&indices).map(ChunkOrder)
    }

    /// The GPU memory that [`new`](Self::new) takes.
    pub fn bytes(points: usize) -> usize {
        points * size_of::<u32>()
    }

    /// A chunk's scalars in the order of its points: a part of `all`, or a copy in `room`.
    pub fn scalars<'a>(
        &self,
        stream: &Stream,
        query: &Query,
        points: Range<usize>,
        all: View<'a, Scalar>,
        room: View<'a, Scalar>,
    ) -> Result<View<'a, Scalar>> {
        if query.order() == Order::Natural {
            return Ok(all.slice(points));
        }
        // The high bits of an index number the chunk. Reversed, they are the low bits, so each
        // chunk's indices are the first chunk's plus a constant.
        let offset = Order::BitReversed.index(points.start, all.len().ilog2());
        let gathered = room.slice(..points.len());
        rows::gather(stream, all.slice(offset..), self.0.view(), gathered)?;
        Ok(gathered)
    }
}
