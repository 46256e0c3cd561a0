//! A ring of staging buffers, in which chunks of a key arrive from the host while the GPU computes.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use tenfold_kernels::{Allocator, Buffer, Event, Gpu, Result, Stream, View};

use super::host::HostKey;
use crate::gpu::stopwatch::Stopwatch;
use crate::scheme::Query;
use crate::timings::Stage;

struct StagingBuffer {
    points: Buffer<u8>,
    filled: Event,
}

pub(in crate::gpu) struct Ring {
    host: Arc<HostKey>,
    /// The stream that copies chunks from the host.
    copies: Stream,
    /// Tells `copies` that the buffer it is about to fill is no longer being read.
    buffer_free: Event,
    buffers: Vec<StagingBuffer>,
}

impl Ring {
    /// A ring of `count` buffers, each of this many bytes.
    pub fn new(
        gpu: &Gpu,
        host: Arc<HostKey>,
        memory: &impl Allocator,
        count: usize,
        bytes: usize,
    ) -> Result<Ring> {
        let buffer = |_| {
            Ok(StagingBuffer {
                points: memory.buffer(bytes)?,
                filled: Event::new(gpu)?,
            })
        };
        Ok(Ring {
            host,
            copies: Stream::new(gpu)?,
            buffer_free: Event::new(gpu)?,
            buffers: (0..count).map(buffer).collect::<Result<_>>()?,
        })
    }

    /// Starts copying ranges of points in order, once `stream`'s work so far has ended.
    pub fn deliver<'a>(
        &'a self,
        stream: &'a Stream,
        chunks: impl Iterator<Item = (&'a Query, Range<usize>)>,
    ) -> Result<Delivery<'a>> {
        let mut delivery = Delivery {
            ring: self,
            stream,
            waiting: chunks.collect(),
            under_way: VecDeque::new(),
        };
        (self.buffers.iter()).try_for_each(|buffer| delivery.refill(buffer))?;
        Ok(delivery)
    }
}

/// The chunks of one pass over the key that are still to be used.
pub(in crate::gpu) struct Delivery<'a> {
    ring: &'a Ring,
    /// The stream whose kernels read the chunks.
    stream: &'a Stream,
    waiting: VecDeque<(&'a Query, Range<usize>)>,
    /// The buffers that are being filled, each with its chunk's size.
    under_way: VecDeque<(&'a StagingBuffer, usize)>,
}

impl<'a> Delivery<'a> {
    /// The next chunk's points. The stream's later work waits for them, and that wait is timed.
    pub fn next(&self, stopwatch: &mut Stopwatch) -> Result<View<'a, u8>> {
        let (buffer, bytes) = self.under_way[0];
        self.stream.follow(&buffer.filled)?;
        stopwatch.pcie_bytes += bytes;
        stopwatch.end_stage(self.stream, Stage::Link)?;
        Ok(buffer.points.slice(..bytes))
    }

    /// Reuses that chunk's buffer, once the kernels enqueued so far have ended.
    pub fn release(&mut self) -> Result<()> {
        let (buffer, _) = self.under_way.pop_front().expect("a chunk is in use");
        self.refill(buffer)
    }

    fn refill(&mut self, buffer: &'a StagingBuffer) -> Result<()> {
        let Some((query, points)) = self.waiting.pop_front() else {
            return Ok(());
        };
        let (ring, bytes) = (self.ring, query.bytes(points.len()));
        self.stream.record(&ring.buffer_free)?;
        ring.copies.follow(&ring.buffer_free)?;
        (ring.host).send(
            &ring.copies,
            query,
            points.start,
            buffer.points.slice(..bytes),
        )?;
        self.under_way.push_back((buffer, bytes));
        ring.copies.record(&buffer.filled)
    }
}
