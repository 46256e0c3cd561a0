//! Queues of work for the card, and the events that order and time it.

use std::ffi::c_void;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use cudarc::driver::result::{self, stream::StreamKind};
use cudarc::driver::sys::{self, CUevent, CUevent_flags, CUevent_wait_flags, CUstream};

use super::host::pieces;
use super::{Buffer, Gpu, Locked, Pinned, Plain, View};
use crate::compile::Module;
use crate::error::{During, Result};

/// No kernel has more parameters than this.
const MAX_PARAMETERS: usize = 24;

/// A host array of any item type, held only to keep it alive.
type Source = Arc<dyn Send + Sync>;

/// A queue of work that the GPU does in order.
pub struct Stream {
    gpu: Gpu,
    handle: CUstream,
    /// The host arrays that enqueued copies may still be reading.
    sources: Mutex<Vec<Source>>,
}

// SAFETY: The driver lets any thread use a stream, also several at once.
unsafe impl Send for Stream {}
// SAFETY: As above.
unsafe impl Sync for Stream {}

/// Whose blocks go first. The driver's lower numbers do, and an ordinary stream has zero.
#[derive(Clone, Copy)]
pub(crate) enum Priority {
    /// A sort that runs beside additions.
    Sort = -1,
    /// The kernel that keeps all of the above waiting.
    Hold = -2,
    /// An urgent proof.
    Urgent = -3,
}

/// The shape of a launch: `blocks` in the grid's x dimension, and `rows` in its y dimension.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    blocks: usize,
    rows: usize,
    block_threads: usize,
}

impl Grid {
    pub fn blocks(blocks: usize, block_threads: usize) -> Grid {
        Grid {
            blocks,
            rows: 1,
            block_threads,
        }
    }

    /// Enough blocks for this many threads.
    pub fn threads(threads: usize, block_threads: usize) -> Grid {
        Grid::blocks(threads.div_ceil(block_threads), block_threads)
    }

    pub fn rows(self, rows: usize) -> Grid {
        Grid { rows, ..self }
    }
}

/// A kernel's argument: an address, or a 32-bit integer.
pub(crate) trait Argument {
    fn word(&self) -> u64;
}

impl Argument for usize {
    fn word(&self) -> u64 {
        u32::try_from(*self)
            .expect("kernels count in 32 bits")
            .into()
    }
}

impl Argument for u32 {
    fn word(&self) -> u64 {
        (*self).into()
    }
}

impl<T> Argument for View<'_, T> {
    fn word(&self) -> u64 {
        self.address
    }
}

impl<T: Plain> Argument for Buffer<T> {
    fn word(&self) -> u64 {
        self.view().word()
    }
}

impl<T> Argument for Option<View<'_, T>> {
    fn word(&self) -> u64 {
        self.as_ref().map_or(0, View::word)
    }
}

impl Stream {
    /// A stream that does not wait for any other.
    pub fn new(gpu: &Gpu) -> Result<Stream> {
        gpu.bind()?;
        Ok(Stream {
            gpu: gpu.clone(),
            handle: result::stream::create(StreamKind::NonBlocking).during("cuStreamCreate")?,
            sources: Mutex::default(),
        })
    }

    /// A stream whose blocks start ahead of lower streams' as multiprocessors become free.
    pub(crate) fn with_priority(gpu: &Gpu, priority: Priority) -> Result<Stream> {
        gpu.bind()?;
        let (mut handle, flags) = (
            std::ptr::null_mut(),
            sys::CUstream_flags::CU_STREAM_NON_BLOCKING,
        );
        // SAFETY: The pointer is to a live handle.
        let made =
            unsafe { sys::cuStreamCreateWithPriority(&mut handle, flags as u32, priority as i32) };
        made.result().during("cuStreamCreateWithPriority")?;
        Ok(Stream {
            gpu: gpu.clone(),
            handle,
            sources: Mutex::default(),
        })
    }

    /// The stream's card.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// Waits for all the work so far.
    pub fn wait(&self) -> Result<()> {
        self.gpu.bind()?;
        // These are dropped after the wait, when the copies from them have ended.
        let _sources = std::mem::take(&mut *self.sources());
        // SAFETY: The stream is live.
        unsafe { result::stream::synchronize(self.handle) }.during("cuStreamSynchronize")
    }

    /// Records an event, which happens when the work enqueued so far has ended.
    pub fn record(&self, event: &Event) -> Result<()> {
        self.gpu.bind()?;
        // SAFETY: Both are live.
        unsafe { result::event::record(event.handle, self.handle) }.during("cuEventRecord")
    }

    /// Makes this stream's later work wait until the event has happened.
    pub fn follow(&self, event: &Event) -> Result<()> {
        self.gpu.bind()?;
        let flags = CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
        // SAFETY: Both are live.
        unsafe { result::stream::wait_event(self.handle, event.handle, flags) }
            .during("cuStreamWaitEvent")
    }

    /// Sets every byte of `target`.
    pub fn fill<T: Plain>(&self, target: View<'_, T>, byte: u8) -> Result<()> {
        self.gpu.bind()?;
        let bytes = target.cast::<u8>().len();
        // SAFETY: The view lies inside an allocation.
        unsafe { result::memset_d8_async(target.address, byte, bytes, self.handle) }
            .during("cuMemsetD8Async")
    }

    /// Copies from one place on the card to another.
    pub fn copy<T: Plain>(&self, source: View<'_, T>, target: View<'_, T>) -> Result<()> {
        assert_eq!(source.len(), target.len());
        self.gpu.bind()?;
        let bytes = source.cast::<u8>().len();
        // SAFETY: Both views lie inside allocations, and their lengths agree.
        unsafe { result::memcpy_dtod_async(target.address, source.address, bytes, self.handle) }
            .during("cuMemcpyDtoDAsync")
    }

    /// Copies `items` to a new buffer, and waits.
    pub fn upload<T: Plain>(&self, items: &[T]) -> Result<Buffer<T>> {
        let buffer = Buffer::new(&self.gpu, items.len())?;
        self.write(items, buffer.view())?;
        Ok(buffer)
    }

    /// Copies `items` to the card, and waits.
    pub fn write<T: Plain>(&self, items: &[T], target: View<'_, T>) -> Result<()> {
        assert_eq!(items.len(), target.len());
        // SAFETY: The lengths agree, and the copy ends before `items` is given back.
        let sent = unsafe { self.copy_to_card(items, target) };
        sent.and(self.wait())
    }

    /// # Safety
    /// The lengths must agree, and `items` must stay as they are until the stream has been waited
    /// for, even after an error.
    unsafe fn copy_to_card<T: Plain>(&self, items: &[T], target: View<'_, T>) -> Result<()> {
        self.gpu.bind()?;
        pieces(items).try_for_each(|piece| {
            let to = target.address + piece.start as u64;
            // SAFETY: The piece lies inside both arrays.
            let copied = unsafe {
                let from = items.as_ptr().byte_add(piece.start).cast();
                sys::cuMemcpyHtoDAsync_v2(to, from, piece.len(), self.handle)
            };
            copied.result().during("cuMemcpyHtoDAsync")
        })
    }

    /// Copies `source` to a new vector, and waits.
    pub fn read<T: Plain>(&self, source: View<'_, T>) -> Result<Vec<T>> {
        // SAFETY: Zeros are a value of any `Plain` type.
        let mut items = vec![unsafe { std::mem::zeroed() }; source.len()];
        self.read_into(source, &mut items)?;
        Ok(items)
    }

    /// Copies `source` to `items`, and waits.
    pub fn read_into<T: Plain>(&self, source: View<'_, T>, items: &mut [T]) -> Result<()> {
        assert_eq!(items.len(), source.len());
        self.gpu.bind()?;
        let copied = pieces(items).try_for_each(|piece| {
            let from = source.address + piece.start as u64;
            // SAFETY: The piece lies inside both arrays, and the copy ends before `items` is used.
            let copied = unsafe {
                let to = items.as_mut_ptr().byte_add(piece.start).cast();
                sys::cuMemcpyDtoHAsync_v2(to, from, piece.len(), self.handle)
            };
            copied.result().during("cuMemcpyDtoHAsync")
        });
        copied.and(self.wait())
    }

    /// Fills `target` from `source`, starting at item `first`, without waiting.
    ///
    /// The stream keeps a clone of `source` until it is waited for or dropped. So the array can be
    /// neither changed nor freed during the copy.
    pub fn send_shared<T: Plain>(
        &self,
        source: &Arc<Locked<T>>,
        first: usize,
        target: View<'_, T>,
    ) -> Result<()> {
        let items = &source.items()[first..][..target.len()];
        // SAFETY: The lengths agree. `source` is borrowed until it is in `self.sources`, which is
        // emptied only by a wait that began after this call.
        let sent = unsafe { self.copy_to_card(items, target) };
        let (source, mut sources): (Source, _) = (source.clone(), self.sources());
        if !sources.iter().any(|other| Arc::ptr_eq(other, &source)) {
            sources.push(source);
        }
        sent
    }

    fn sources(&self) -> MutexGuard<'_, Vec<Source>> {
        self.sources.lock().expect("no holder panics")
    }

    /// Fills `target` from the start of `source`, without waiting.
    pub fn send<T: Plain>(&self, source: &mut Pinned<T>, target: View<'_, T>) -> Result<()> {
        self.send_from(source, 0, target)
    }

    /// The same, starting at item `first` of `source`.
    pub fn send_from<T: Plain>(
        &self,
        source: &mut Pinned<T>,
        first: usize,
        target: View<'_, T>,
    ) -> Result<()> {
        let items = &source.wait()?[first..][..target.len()];
        // SAFETY: The lengths agree, and the host waits for the event before it touches `source`.
        let sent = unsafe { self.copy_to_card(items, target) };
        sent.and(self.record(&source.copied))
    }

    /// Copies `source` to the start of `target`, without waiting.
    pub fn receive<T: Plain>(&self, source: View<'_, T>, target: &mut Pinned<T>) -> Result<()> {
        let items = &mut target.wait()?[..source.len()];
        // SAFETY: The lengths agree, and the host waits for the event before it touches `target`.
        unsafe { result::memcpy_dtoh_async(items, source.address, self.handle) }
            .during("cuMemcpyDtoHAsync")?;
        self.record(&target.copied)
    }

    /// Launches the kernel `{module}_{kernel}`, unless the grid is empty.
    pub(crate) fn launch(
        &self,
        module: Module,
        kernel: &str,
        grid: Grid,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        if grid.blocks * grid.rows == 0 {
            return Ok(());
        }
        self.gpu.bind()?;
        let name = format!("{}_{kernel}", module.name());
        let function = self.gpu.function(module, &name)?;
        let mut words = [0; MAX_PARAMETERS];
        for (index, argument) in arguments.iter().enumerate() {
            words[index] = argument.word();
        }
        let mut pointers = words
            .each_mut()
            .map(|word| std::ptr::from_mut(word).cast::<c_void>());
        let blocks = (grid.blocks as u32, grid.rows as u32, 1);
        let threads = (grid.block_threads as u32, 1, 1);
        // SAFETY: The driver reads the low bytes of one word for each parameter, and there are
        // enough words for any of our kernels. They are given only addresses on the card.
        unsafe { result::launch_kernel(function, blocks, threads, 0, self.handle, &mut pointers) }
            .during(&name)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if !self.sources().is_empty() {
            // If waiting fails the context is dead, and copies nothing any more.
            let _ = self.wait();
        }
        // SAFETY: The stream is ours, and the driver lets its work finish.
        self.gpu
            .release(|| unsafe { result::stream::destroy(self.handle) });
    }
}

/// A point in a stream's work.
pub struct Event {
    gpu: Gpu,
    handle: CUevent,
}

// SAFETY: The driver lets any thread use an event, also several at once.
unsafe impl Send for Event {}
// SAFETY: As above.
unsafe impl Sync for Event {}

impl Event {
    /// An event that counts as having happened until it is recorded.
    pub fn new(gpu: &Gpu) -> Result<Event> {
        gpu.bind()?;
        // With this flag a waiting thread sleeps. By default it would spin for the whole proof.
        let flags = CUevent_flags::CU_EVENT_BLOCKING_SYNC;
        Ok(Event {
            gpu: gpu.clone(),
            handle: result::event::create(flags).during("cuEventCreate")?,
        })
    }

    /// Waits until the event has happened.
    pub fn wait(&self) -> Result<()> {
        self.gpu.bind()?;
        // SAFETY: The event is live.
        unsafe { result::event::synchronize(self.handle) }.during("cuEventSynchronize")
    }

    /// The card's time between an earlier event and this one. Both must have happened.
    pub fn since(&self, earlier: &Event) -> Result<Duration> {
        self.gpu.bind()?;
        // SAFETY: Both events are live.
        let elapsed = unsafe { result::event::elapsed(earlier.handle, self.handle) };
        let milliseconds = elapsed.during("cuEventElapsedTime")?;
        Ok(Duration::from_secs_f64(
            f64::from(milliseconds.max(0.0)) / 1e3,
        ))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: The event is ours, and the driver keeps it until it has happened.
        self.gpu
            .release(|| unsafe { result::event::destroy(self.handle) });
    }
}
