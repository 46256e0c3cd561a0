//! A ring of staging buffers, in which chunks of a key arrive while the GPU computes.

use std::cell::RefCell;
use std::collections::VecDeque;

use tenfold_kernels::points::{Target, decode};
use tenfold_kernels::{Allocator, Buffer, Event, Gpu, Result, Stream, View};

use super::Chunk;
use super::load::{Place, TieredKey};
use super::read_ahead::ReadAhead;
use crate::gpu::stopwatch::Stopwatch;
use crate::scheme::with_group;
use crate::timings::Stage;

struct StagingBuffer {
    points: Buffer<u8>,
    /// The end of the kernels that read the previous chunk.
    free: Event,
    filled: Event,
}

pub(in crate::gpu) struct Ring {
    chunks: Vec<(Chunk, Place)>,
    read_ahead: Option<RefCell<ReadAhead>>,
    /// The stream that copies chunks from the host.
    copies: Stream,
    buffers: Vec<StagingBuffer>,
    /// Where decoding reports a bad point. Nothing looks: loading has checked them all, and if the
    /// file has been damaged since, the proof does not verify.
    first_bad: Buffer<u32>,
}

impl Ring {
    /// The GPU memory that [`new`](Self::new) takes, besides `memory`.
    pub const BYTES: usize = size_of::<u32>();

    /// A ring of `count` buffers, each of this many bytes.
    pub fn new(
        gpu: &Gpu,
        key: TieredKey,
        memory: &impl Allocator,
        count: usize,
        bytes: usize,
    ) -> Result<Ring> {
        let buffer = |_| {
            Ok(StagingBuffer {
                points: memory.buffer(bytes)?,
                free: Event::new(gpu)?,
                filled: Event::new(gpu)?,
            })
        };
        let copies = Stream::new(gpu)?;
        Ok(Ring {
            chunks: key.chunks,
            read_ahead: key.read_ahead.map(RefCell::new),
            buffers: (0..count).map(buffer).collect::<Result<_>>()?,
            first_bad: copies.upload(&[0])?,
            copies,
        })
    }

    /// Starts bringing the chunks at these indices in order, once `stream`'s work so far has ended.
    /// `afterwards` is a guess at the next call's, which the disk may start on.
    pub fn deliver<'a>(
        &'a self,
        stream: &'a Stream,
        order: &[usize],
        afterwards: &[usize],
    ) -> Result<Delivery<'a>> {
        let chunk = |&index: &usize| &self.chunks[index];
        if let Some(read_ahead) = &self.read_ahead {
            let in_file = |(_, place): &(Chunk, Place)| match place {
                Place::File(bytes) => Some(bytes.clone()),
                _ => None,
            };
            let chunks = order.iter().chain(afterwards).map(chunk);
            (read_ahead.borrow_mut()).expect(chunks.filter_map(in_file).collect());
        }
        (self.buffers.iter()).try_for_each(|buffer| stream.record(&buffer.free))?;
        let off_card = |(_, place): &&(Chunk, Place)| !matches!(place, Place::Card(_));
        let mut delivery = Delivery {
            ring: self,
            stream,
            unused: order.iter().map(chunk).collect(),
            unsent: order.iter().map(chunk).filter(off_card).collect(),
            free: self.buffers.iter().collect(),
            under_way: VecDeque::new(),
        };
        delivery.send_ready()?;
        Ok(delivery)
    }

    fn read_ahead(&self) -> &RefCell<ReadAhead> {
        self.read_ahead.as_ref().expect("a chunk is in the file")
    }
}

/// One pass over some of the key's chunks.
pub(in crate::gpu) struct Delivery<'a> {
    ring: &'a Ring,
    /// The stream whose kernels read the chunks.
    stream: &'a Stream,
    unused: VecDeque<&'a (Chunk, Place)>,
    /// Those that are not on the card, and have no staging buffer yet.
    unsent: VecDeque<&'a (Chunk, Place)>,
    free: VecDeque<&'a StagingBuffer>,
    under_way: VecDeque<&'a StagingBuffer>,
}

impl<'a> Delivery<'a> {
    /// The next chunk's points. The stream's later work waits for them, and that wait is timed.
    pub fn next(&mut self, stopwatch: &mut Stopwatch) -> Result<View<'a, u8>> {
        let (chunk, place) = self.unused[0];
        if let Place::Card(points) = place {
            return Ok(points.view());
        }
        if self.under_way.is_empty() {
            self.send_next()?;
            self.send_ready()?;
        }
        let buffer = self.under_way[0];
        let points = buffer.points.slice(..chunk.bytes());
        self.stream.follow(&buffer.filled)?;
        if let Place::File(_) = place {
            self.decode(chunk, points)?;
        }
        stopwatch.pcie_bytes += points.len();
        stopwatch.end_stage(self.stream, Stage::Link)?;
        Ok(points)
    }

    /// Reuses that chunk's buffer, once the kernels enqueued so far have ended.
    pub fn release(&mut self) -> Result<()> {
        let (_, place) = self.unused.pop_front().expect("a chunk is in use");
        if !matches!(place, Place::Card(_)) {
            let buffer = self.under_way.pop_front().expect("it has a buffer");
            self.stream.record(&buffer.free)?;
            self.free.push_back(buffer);
        }
        self.send_ready()
    }

    /// Converts a chunk from the file's form to the kernels', in place.
    fn decode(&self, chunk: &Chunk, points: View<'_, u8>) -> Result<()> {
        let read = points.slice(..chunk.query.bytes(chunk.in_file().len()));
        self.stream.fill(points.slice(read.len()..), 0)?;
        let first_bad = self.ring.first_bad.view();
        with_group!(chunk.query.group, G => {
            decode::<G>(self.stream, read, Target::start_of(read.cast()), first_bad)
        })
    }

    /// Fills the free buffers, as far as that needs no wait for the disk.
    fn send_ready(&mut self) -> Result<()> {
        while let (Some((_, place)), false) = (self.unsent.front(), self.free.is_empty()) {
            if matches!(place, Place::File(_)) && !self.ring.read_ahead().borrow_mut().is_ready() {
                break;
            }
            self.send_next()?;
        }
        Ok(())
    }

    fn send_next(&mut self) -> Result<()> {
        let (chunk, place) = self.unsent.pop_front().expect("a chunk is left");
        let buffer = self.free.pop_front().expect("a buffer is free");
        let (copies, target) = (&self.ring.copies, buffer.points.slice(..chunk.bytes()));
        copies.follow(&buffer.free)?;
        match place {
            Place::Card(_) => unreachable!("it needs no buffer"),
            Place::Host(points) => copies.send_shared(points, 0, target)?,
            Place::File(bytes) => {
                let target = target.slice(..(bytes.end - bytes.start) as usize);
                self.ring.read_ahead().borrow_mut().send(copies, target)?;
            }
        }
        self.under_way.push_back(buffer);
        copies.record(&buffer.filled)
    }
}

impl Drop for Delivery<'_> {
    /// After an error, copies may be under way into memory that the stream's later work uses.
    fn drop(&mut self) {
        if let Some(last) = self.under_way.back() {
            // If this fails the context is dead, and copies nothing any more.
            let _ = self.stream.follow(&last.filled);
        }
    }
}
