//! Running a short, urgent job ahead of the kernels that a GPU has been given already.
//!
//! A stream's priority decides only which block starts next: a running block is never stopped. And
//! between two of the urgent job's kernels none of its blocks is waiting, so the GPU starts the
//! other job's again. Those take up to 20 ms each, and the urgent job has hundreds of kernels.
//!
//! So a third stream, whose priority lies between the two, *holds* the other job back. Its kernel
//! has very many blocks that only sleep for a moment, and while any of them has yet to start, no
//! block of a lower priority does. It ends by itself, so no fault can leave the GPU stopped.

use std::time::Duration;

use crate::compile::Module;
use crate::driver::{Buffer, Event, Gpu, Grid, Priority, Stream};
use crate::error::Result;

/// The block size of the kernel, which must match `hold.cu`.
const THREADS: usize = 1024;
/// How long a block sleeps. An urgent kernel may have to wait that long for its place.
const SLEEP: Duration = Duration::from_micros(20);
/// How many times over the blocks fill the card. They last for about 0.1 s, not counting the time in
/// which urgent kernels leave them no room.
const WAVES: usize = 5_000;

/// The streams of urgent jobs on one GPU.
pub struct Overtaking {
    urgent: Stream,
    holder: Stream,
    is_released: Buffer<u32>,
    started: Event,
    grid: Grid,
}

impl Overtaking {
    /// The GPU memory that [`new`](Self::new) takes.
    pub const BYTES: usize = size_of::<u32>();

    /// Makes the streams.
    pub fn new(gpu: &Gpu) -> Result<Overtaking> {
        let wave = gpu.occupancy(Module::Hold, "back")?.blocks * gpu.multiprocessors();
        let overtaking = Overtaking {
            grid: Grid::blocks(WAVES * wave, THREADS),
            urgent: Stream::with_priority(gpu, Priority::Urgent)?,
            holder: Stream::with_priority(gpu, Priority::Hold)?,
            is_released: Buffer::new(gpu, 1)?,
            started: Event::new(gpu)?,
        };
        // The driver loads a kernel at its first launch, and may wait for all other work to do so.
        overtaking.run(|_| Ok(()))?;
        Ok(overtaking)
    }

    /// Gives `enqueue` a stream whose work goes ahead of all other streams'. Their kernels pause
    /// until that work has ended.
    pub fn run<T>(&self, enqueue: impl FnOnce(&Stream) -> Result<T>) -> Result<T> {
        let (urgent, flag) = (&self.urgent, self.is_released.view());
        urgent.fill(flag, 0)?;
        urgent.record(&self.started)?;
        self.holder.follow(&self.started)?;
        (self.holder).launch(
            Module::Hold,
            "back",
            self.grid,
            &[&flag, &SLEEP.subsec_nanos()],
        )?;
        let outcome = enqueue(urgent);
        urgent.fill(flag, 1).and(outcome)
    }
}
