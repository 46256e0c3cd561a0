//! Proving on a GPU that is too small for the key. The chunks that fit stay on the GPU, and the
//! rest are copied from host memory during each proof, while the GPU computes.

mod batches;
mod calibrate;
mod chunks;
mod host;
mod pipeline;

use std::num::NonZeroUsize;
use std::sync::{Arc, Condvar, Mutex, PoisonError, mpsc};
use std::thread::{self, JoinHandle};

use tenfold_kernels::{Error, Gpu, Result};
use tenfold_pce::Witness;

use self::batches::Request;
use self::calibrate::{SLOW_PCIE_BATCH, choose_batch};
use self::chunks::{Chunk, result_layout};
pub(crate) use self::host::HostKey;
use self::pipeline::Pipeline;
use super::lock;
use super::slot::Slot;
use crate::key::ProvingKey;
use crate::scheme::Sum;
use crate::timings::Timings;

type Inbox = mpsc::Sender<Request<Slot, Error>>;

pub(crate) struct Streamed {
    batch: usize,
    streamed_bytes: usize,
    idle: Mutex<Vec<Slot>>,
    returned: Condvar,
    /// The thread that enqueues all GPU work, and its inbox. Dropping the inbox ends the thread.
    server: Option<(Inbox, JoinHandle<()>)>,
}

/// How many slots are kept for urgent proofs. Without batching none is, since no wait is long.
fn reserved(batch: usize) -> usize {
    usize::from(batch > 1)
}

/// How many slots a prover has: one batch is proved while the next is uploaded.
fn slots(batch: usize) -> usize {
    2 * batch + reserved(batch)
}

fn largest_batch(asked: Option<NonZeroUsize>) -> usize {
    asked.map_or(SLOW_PCIE_BATCH, NonZeroUsize::get)
}

fn least_bytes(gpu: &Gpu, key: &ProvingKey, chunks: &[Chunk], batch: usize) -> usize {
    Pipeline::bytes(gpu, key) + slots(batch) * Slot::bytes(key.pce(), &result_layout(key, chunks))
}

impl Streamed {
    /// The GPU memory that is needed when no chunk is resident.
    pub fn least_bytes(gpu: &Gpu, key: &ProvingKey, batch: Option<NonZeroUsize>) -> usize {
        least_bytes(gpu, key, &chunks::cut(key), largest_batch(batch))
    }

    /// Takes up to `room` bytes of the card, which is at least [`least_bytes`](Self::least_bytes).
    pub fn new(
        gpu: &Gpu,
        key: &ProvingKey,
        host: Arc<HostKey>,
        room: usize,
        asked: Option<NonZeroUsize>,
    ) -> Result<Streamed> {
        let mut chunks = chunks::cut(key);
        let least = least_bytes(gpu, key, &chunks, largest_batch(asked));
        chunks::make_resident(&mut chunks, room - least);
        let streamed = chunks.iter().filter(|chunk| !chunk.is_resident);
        let streamed_bytes = streamed.map(Chunk::bytes).sum();
        let results = result_layout(key, &chunks);
        let mut pipeline = Pipeline::new(gpu, key, host, chunks)?;

        let slot = || Slot::new(gpu, key.pce(), &results);
        let batch = match asked {
            Some(batch) => batch.get(),
            None => choose_batch(&mut pipeline, slot()?)?,
        };
        let idle = (0..slots(batch)).map(|_| slot()).collect::<Result<_>>()?;
        let (sender, requests) = mpsc::channel();
        let take_turn = move |batch: &mut [Slot], turn| pipeline.enqueue_turn(batch, turn);
        let server = thread::spawn(move || batches::serve(requests, batch, take_turn));
        Ok(Streamed {
            batch,
            streamed_bytes,
            idle: Mutex::new(idle),
            returned: Condvar::new(),
            server: Some((sender, server)),
        })
    }

    pub fn batch(&self) -> usize {
        self.batch
    }

    pub fn concurrency(&self) -> usize {
        slots(self.batch) - reserved(self.batch)
    }

    /// The bytes of the key that are not on the card.
    pub fn streamed_bytes(&self) -> usize {
        self.streamed_bytes
    }

    pub fn sums(&self, witness: &Witness, is_urgent: bool) -> Result<(Vec<Sum>, Timings)> {
        let mut slot = self.take_slot(is_urgent);
        let mut outcome = slot.upload(witness);
        if outcome.is_ok() {
            (slot, outcome) = self.enqueue(slot, is_urgent);
        }
        let sums = outcome.and_then(|()| slot.finish());
        lock(&self.idle).push(slot);
        self.returned.notify_all();
        sums
    }

    fn take_slot(&self, is_urgent: bool) -> Slot {
        let left = if is_urgent { 0 } else { reserved(self.batch) };
        let idle = self
            .returned
            .wait_while(lock(&self.idle), |idle| idle.len() <= left);
        let mut idle = idle.unwrap_or_else(PoisonError::into_inner);
        idle.pop().expect("it waited for one")
    }

    fn enqueue(&self, work: Slot, is_urgent: bool) -> (Slot, Result<()>) {
        const ALIVE: &str = "the server lives as long as the prover";
        let ((requests, _), (reply, answer)) =
            (self.server.as_ref().expect(ALIVE), mpsc::channel());
        let request = Request {
            work,
            is_urgent,
            reply,
        };
        requests.send(request).expect(ALIVE);
        answer.recv().expect(ALIVE)
    }
}

impl Drop for Streamed {
    /// Waits for the server, so that the card's memory is free afterwards.
    fn drop(&mut self) {
        if let Some((requests, server)) = self.server.take() {
            drop(requests);
            // If the thread panicked, the caller that was waiting for it has panicked too.
            let _ = server.join();
        }
    }
}
