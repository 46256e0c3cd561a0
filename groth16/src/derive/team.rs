//! The devices that derive a key, and how they share out the pieces of a step.

use std::ops::Range;
use std::sync::Mutex;
use std::thread;

use tenfold_kernels::derive::{self, Encoded};

use super::points::Points;
use crate::backend::Backend;
use crate::error::Result;
use crate::memory::Budget;

pub(super) struct Team<'a> {
    pub devices: &'a [(Backend, Budget)],
    /// The points in a piece of a vector: a power of two.
    pub piece: usize,
}

/// Host memory that a thread keeps from one piece to the next.
#[derive(Default)]
pub(super) struct Scratch(Vec<Encoded>);

impl Scratch {
    pub fn take(&mut self, len: usize) -> &mut [Encoded] {
        if self.0.len() < len {
            self.0 = blank(len);
        }
        &mut self.0[..len]
    }
}

/// Room for points. Its pages are mapped only when they are first written, by whichever thread.
pub(super) fn blank(len: usize) -> Vec<Encoded> {
    // `vec!` asks for zeroed pages only if the items are arrays of up to 16.
    bytemuck::cast_vec(vec![0u8; len * size_of::<Encoded>()])
}

impl Team<'_> {
    /// Fails unless every GPU has this much memory for us.
    pub fn require(&self, gpu_bytes: usize) -> Result<()> {
        let is_small = |(backend, budget): &&(Backend, Budget)| {
            matches!(backend, Backend::Gpu(_)) && budget.bytes < gpu_bytes
        };
        match self.devices.iter().find(is_small) {
            Some((backend, budget)) => Err(budget.too_small(backend, gpu_bytes)),
            None => Ok(()),
        }
    }

    /// Cuts a range into pieces.
    pub fn pieces(&self, range: Range<usize>) -> Vec<Range<usize>> {
        let starts = range.clone().step_by(self.piece);
        let piece = |start| start..range.end.min(start + self.piece);
        starts.map(piece).collect()
    }

    /// The most threads that take pieces.
    pub fn threads(&self) -> usize {
        self.backends(0).count()
    }

    /// A backend for each thread, if one takes `gpu_bytes`.
    fn backends(&self, gpu_bytes: usize) -> impl Iterator<Item = &Backend> {
        // A second thread copies its piece while the GPU computes the first one's.
        let second = self.devices.iter().filter(move |(backend, budget)| {
            matches!(backend, Backend::Gpu(_)) && budget.bytes >= 2 * gpu_bytes
        });
        self.devices
            .iter()
            .chain(second)
            .map(|(backend, _)| backend)
    }

    /// Does `work` for each of `pieces`, with an array of `len` points on some device.
    pub fn with_points<P>(
        &self,
        pieces: impl IntoIterator<Item = P, IntoIter: Send>,
        len: usize,
        work: impl Fn(&mut Points, &mut Scratch, P) -> Result<()> + Sync,
    ) -> Result<()> {
        let start = |backend: &Backend| Points::new(backend, len);
        self.share(pieces, derive::Points::bytes(len), start, work)
    }

    /// Does `work` for each of `pieces`, each on the next thread that is free. A thread takes
    /// `gpu_bytes`, and gets its state from `start`. All stop when one fails.
    pub fn share<P, S>(
        &self,
        pieces: impl IntoIterator<Item = P, IntoIter: Send>,
        gpu_bytes: usize,
        start: impl Fn(&Backend) -> Result<S> + Sync,
        work: impl Fn(&mut S, &mut Scratch, P) -> Result<()> + Sync,
    ) -> Result<()> {
        let pieces = Mutex::new(Some(pieces.into_iter()));
        let left = || pieces.lock().expect("no holder panics");
        let run = |backend| {
            let (mut state, mut scratch) = (start(backend)?, Scratch::default());
            std::iter::from_fn(|| left().as_mut()?.next())
                .try_for_each(|piece| work(&mut state, &mut scratch, piece))
        };
        let run_or_stop = &|backend| run(backend).inspect_err(|_| *left() = None);
        thread::scope(|scope| {
            let spawn = |backend| scope.spawn(move || run_or_stop(backend));
            let threads: Vec<_> = self.backends(gpu_bytes).map(spawn).collect();
            threads.into_iter().try_for_each(joined)
        })
    }
}

/// Waits for a thread, and passes on its panic if it had one.
pub(super) fn joined<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    (thread.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Runs two long tasks at once. `rayon::join` would keep the pool's threads waiting for them.
pub(super) fn both(
    first: impl FnOnce() -> Result<()>,
    second: impl FnOnce() -> Result<()> + Send,
) -> Result<()> {
    thread::scope(|scope| {
        let second = scope.spawn(second);
        first().and(joined(second))
    })
}
