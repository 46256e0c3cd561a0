//! Reading chunks from a key's file before the GPU needs them.
//!
//! A thread fills a few page-locked buffers, in the order in which the prover expects to need the
//! chunks. That order reaches into the next proof, so the disk also works during the transforms.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use tenfold_kernels::{Error, Gpu, Pinned, Result, Stream, View};

use super::{Chunk, Tiers};
use crate::key::{DirectFile, ProvingKey};

/// One buffer is being filled, one is being copied, and one evens out the pace.
const MOST_BUFFERS: usize = 3;
const ALIVE: &str = "the thread lives as long as the prover";

/// Some bytes of the file, and the buffer to read them into.
type Read = (Range<u64>, Pinned<u8>);

/// A buffer whose read has ended, and the index in it of the chunk's first byte.
type Filled = (Pinned<u8>, Result<usize>);

pub(super) struct ReadAhead {
    /// The thread and its inbox. Dropping the inbox ends the thread.
    thread: Option<(Sender<Read>, JoinHandle<()>)>,
    filled: Receiver<Filled>,
    /// The first of `started`, if it has been received.
    first: Option<Filled>,
    idle: Vec<Pinned<u8>>,
    /// The chunks that have a buffer, and then those that wait for one.
    started: VecDeque<Range<u64>>,
    waiting: VecDeque<Range<u64>>,
}

/// The number of buffers, and the size of each.
fn buffers(chunks: &[Chunk], staging_buffers: usize) -> (usize, usize) {
    let longest = chunks.iter().map(Chunk::bytes).max().unwrap_or(0);
    (
        staging_buffers.min(MOST_BUFFERS),
        longest + DirectFile::SLACK,
    )
}

impl ReadAhead {
    /// The host memory that [`new`](Self::new) takes.
    pub fn bytes(chunks: &[Chunk], staging_buffers: usize) -> usize {
        let (count, bytes) = buffers(chunks, staging_buffers);
        count * bytes
    }

    /// Opens the key's file, and keeps it open. Nothing is read until it is expected.
    pub fn new(gpu: &Gpu, key: &ProvingKey, tiers: &Tiers) -> crate::Result<ReadAhead> {
        let path = key.path().expect("only a file's chunks can stay in it");
        let (count, bytes) = buffers(&tiers.chunks, tiers.staging_buffers);
        let idle = (0..count).map(|_| Pinned::for_direct_reads(gpu, bytes));
        let mut idle = idle.collect::<Result<Vec<_>>>()?;
        let file = key.open(path, &|_, _| {})?.1.into_direct(idle[0].wait()?)?;

        let ((inbox, reads), (outbox, filled)) = (mpsc::channel(), mpsc::channel());
        let path = path.to_owned();
        let thread = thread::spawn(move || serve(&file, path, reads, outbox));
        Ok(ReadAhead {
            thread: Some((inbox, thread)),
            filled,
            first: None,
            idle,
            started: VecDeque::new(),
            waiting: VecDeque::new(),
        })
    }

    /// Says which chunks will be sent next, in order. Reads that were started for an earlier such
    /// list are kept as far as they suit this one.
    pub fn expect(&mut self, chunks: Vec<Range<u64>>) {
        while !chunks.starts_with(self.started.make_contiguous()) {
            let (buffer, _) = self.take_first();
            self.idle.push(buffer);
        }
        self.waiting = chunks.into_iter().skip(self.started.len()).collect();
        self.start_reads();
    }

    /// Whether the next chunk has been read.
    pub fn is_ready(&mut self) -> bool {
        self.first = self.first.take().or_else(|| self.filled.try_recv().ok());
        self.first.is_some()
    }

    /// Waits until the next chunk has been read, and enqueues a copy of it to `target`.
    pub fn send(&mut self, stream: &Stream, target: View<'_, u8>) -> Result<()> {
        let (mut buffer, first) = self.take_first();
        let sent = first.and_then(|first| stream.send_from(&mut buffer, first, target));
        self.idle.push(buffer);
        self.start_reads();
        sent
    }

    fn take_first(&mut self) -> Filled {
        self.started.pop_front().expect("the chunk was expected");
        (self.first.take()).unwrap_or_else(|| self.filled.recv().expect(ALIVE))
    }

    fn start_reads(&mut self) {
        let (inbox, _) = self.thread.as_ref().expect(ALIVE);
        let count = self.idle.len().min(self.waiting.len());
        for (chunk, buffer) in self.waiting.drain(..count).zip(self.idle.drain(..count)) {
            self.started.push_back(chunk.clone());
            inbox.send((chunk, buffer)).expect(ALIVE);
        }
    }
}

fn serve(file: &DirectFile, path: PathBuf, reads: Receiver<Read>, filled: Sender<Filled>) {
    for (chunk, mut buffer) in reads {
        let first = buffer.wait().and_then(|bytes| {
            file.read(&chunk, bytes).map_err(|error| Error::Read {
                path: path.clone(),
                cause: error.to_string(),
            })
        });
        filled
            .send((buffer, first))
            .expect("the receiver outlives the thread");
    }
}

impl Drop for ReadAhead {
    /// Waits for the thread, so that the host's memory is free afterwards.
    fn drop(&mut self) {
        if let Some((inbox, thread)) = self.thread.take() {
            drop(inbox);
            // If the thread panicked, the prover that was waiting for it has panicked too.
            let _ = thread.join();
        }
    }
}
