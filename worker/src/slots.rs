//! Slots, which bound the number of partitions that a worker holds, and so its memory.

use std::sync::Arc;

use tenfold_common::protocol::MAX_HELD;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::devices::Devices;

/// A worker that batches has a spare slot. Without it, a critical partition could not even be
/// claimed before a whole batch had ended.
pub(crate) struct Slots {
    ordinary: Arc<Semaphore>,
    spare: Arc<Semaphore>,
    /// The number of ordinary slots, free or not.
    count: usize,
    devices: Arc<Devices>,
    lookahead: Option<usize>,
}

pub(crate) struct Slot {
    /// Whether it is for a critical partition only.
    pub is_spare: bool,
    _permit: OwnedSemaphorePermit,
}

impl Slots {
    pub fn new(devices: Arc<Devices>, lookahead: Option<usize>) -> Self {
        let count = wanted(&devices, lookahead);
        Self {
            ordinary: Arc::new(Semaphore::new(count)),
            spare: Arc::new(Semaphore::new(devices.any_batches().into())),
            count,
            devices,
            lookahead,
        }
    }

    /// Waits for a slot. When a device is disabled, its share of the slots is retired.
    pub async fn take(&mut self) -> Slot {
        loop {
            let (permit, is_spare) = tokio::select! {
                biased;
                permit = self.ordinary.clone().acquire_owned() => (permit, false),
                permit = self.spare.clone().acquire_owned() => (permit, true),
            };
            let permit = permit.expect("the semaphores are never closed");
            if is_spare || self.count <= wanted(&self.devices, self.lookahead) {
                return Slot {
                    is_spare,
                    _permit: permit,
                };
            }
            permit.forget();
            self.count -= 1;
        }
    }

    /// Returns once an ordinary slot is free.
    pub async fn vacancy(&self) {
        drop(self.ordinary.acquire().await);
    }
}

/// The number of ordinary slots that the working devices call for.
fn wanted(devices: &Devices, lookahead: Option<usize>) -> usize {
    let lookahead = lookahead.unwrap_or_else(|| devices.lookahead());
    let most = MAX_HELD - usize::from(devices.any_batches());
    devices.at_once().saturating_add(lookahead).min(most)
}
