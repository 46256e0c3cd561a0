//! Proving on a card that is too small for the key. It keeps what fits, and the rest streams from
//! the host while it computes.

mod batches;
mod host;
mod link;
mod pass;
mod pieces;

use std::num::NonZeroUsize;
use std::sync::{Arc, Condvar, Mutex, PoisonError, mpsc};
use std::thread::{self, JoinHandle};

use tenfold_kernels::{Error, Gpu, Result};
use tenfold_pce::Witness;

use self::batches::Order;
pub(crate) use self::host::HostKey;
use self::link::{SLOW_LINK_BATCH, choose_batch};
use self::pass::{Pass, runs};
use self::pieces::Piece;
use super::lock;
use super::slot::Slot;
use crate::key::ProvingKey;
use crate::proof::Sums;
use crate::timings::Timings;

type Inbox = mpsc::Sender<Order<Slot, Error>>;

pub(crate) struct Streamed {
    batch: usize,
    streamed_bytes: usize,
    idle: Mutex<Vec<Slot>>,
    returned: Condvar,
    /// The thread that enqueues all work, and its inbox. It ends when that is dropped.
    server: Option<(Inbox, JoinHandle<()>)>,
}

/// The slots that only an urgent proof may take. Without batches it never waits long.
fn reserved(batch: usize) -> usize {
    usize::from(batch > 1)
}

/// One batch is proved while the next is uploaded.
fn slots(batch: usize) -> usize {
    2 * batch + reserved(batch)
}

fn largest_batch(asked: Option<NonZeroUsize>) -> usize {
    asked.map_or(SLOW_LINK_BATCH, NonZeroUsize::get)
}

fn least_bytes(gpu: &Gpu, key: &ProvingKey, pieces: &[Piece], batch: usize) -> usize {
    Pass::bytes(gpu, key, pieces) + slots(batch) * Slot::bytes(key.shape(), runs(pieces))
}

impl Streamed {
    /// The bytes of the card that are needed with none of the key on it.
    pub fn least_bytes(gpu: &Gpu, key: &ProvingKey, batch: Option<NonZeroUsize>) -> usize {
        least_bytes(gpu, key, &pieces::cut(key), largest_batch(batch))
    }

    /// Takes up to `room` bytes of the card, which is at least [`least_bytes`](Self::least_bytes).
    pub fn new(
        gpu: &Gpu,
        key: &ProvingKey,
        host: Arc<HostKey>,
        room: usize,
        asked: Option<NonZeroUsize>,
    ) -> Result<Streamed> {
        let mut pieces = pieces::cut(key);
        let least = least_bytes(gpu, key, &pieces, largest_batch(asked));
        pieces::keep(&mut pieces, room - least);
        let streamed = pieces.iter().filter(|piece| !piece.is_kept);
        let (streamed_bytes, runs) = (streamed.map(Piece::bytes).sum(), runs(&pieces));
        let mut pass = Pass::new(gpu, key, host, pieces)?;

        let slot = || Slot::new(gpu, key.shape(), runs);
        let batch = match asked {
            Some(batch) => batch.get(),
            None => choose_batch(&mut pass, slot()?)?,
        };
        let idle = (0..slots(batch)).map(|_| slot()).collect::<Result<_>>()?;
        let (sender, orders) = mpsc::channel();
        let take_turn = move |batch: &mut [Slot], turn| pass.enqueue_turn(batch, turn);
        let server = thread::spawn(move || batches::serve(orders, batch, take_turn));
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

    pub fn sums(&self, witness: &Witness, is_urgent: bool) -> Result<(Sums, Timings)> {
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
        let ((orders, _), (reply, answer)) = (self.server.as_ref().expect(ALIVE), mpsc::channel());
        let order = Order {
            work,
            is_urgent,
            reply,
        };
        orders.send(order).expect(ALIVE);
        answer.recv().expect(ALIVE)
    }
}

impl Drop for Streamed {
    /// Waits for the server, so that the card's memory is free afterwards.
    fn drop(&mut self) {
        if let Some((orders, server)) = self.server.take() {
            drop(orders);
            // A panic there has already reached the caller that waited for it.
            let _ = server.join();
        }
    }
}
