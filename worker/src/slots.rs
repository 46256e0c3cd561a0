//! Slots, which bound the number of partitions that a worker holds, and so its memory.

use std::sync::Arc;

use tenfold_common::ids::Lane;
use tenfold_common::protocol::MAX_HELD;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::devices::Devices;

/// The slots of one lane.
///
/// A worker that batches has a spare slot for sealing. Without it, a critical partition could not even
/// be claimed before a whole batch had ended.
pub(crate) struct Slots {
    pub lane: Lane,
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
    pub fn new(lane: Lane, devices: Arc<Devices>, lookahead: Option<usize>) -> Self {
        let count = wanted(lane, &devices, lookahead);
        let has_spare = lane == Lane::Sealing && devices.any_batches();
        Self {
            lane,
            ordinary: Arc::new(Semaphore::new(count)),
            spare: Arc::new(Semaphore::new(has_spare.into())),
            count,
            devices,
            lookahead,
        }
    }

    /// Moves the spare slot, if there is one, into slots of its own.
    pub fn split_off_spare(&mut self) -> Option<Self> {
        let none = || Arc::new(Semaphore::new(0));
        (self.spare.available_permits() > 0).then(|| Self {
            ordinary: none(),
            spare: std::mem::replace(&mut self.spare, none()),
            count: 0,
            devices: self.devices.clone(),
            ..*self
        })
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
            if is_spare || self.count <= wanted(self.lane, &self.devices, self.lookahead) {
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
fn wanted(lane: Lane, devices: &Devices, lookahead: Option<usize>) -> usize {
    let wanted = match lane {
        Lane::Sealing => {
            let lookahead = lookahead.unwrap_or_else(|| devices.lookahead());
            devices.at_once().saturating_add(lookahead)
        }
        // One on each device, and one being prepared. Other workers should have a deadline's others.
        Lane::WindowPost => devices.working() * (1 + lookahead.unwrap_or(1).min(1)),
        // With one, the worker cannot take both of the messages that are meant for two workers.
        Lane::WinningPost => 1,
    };
    wanted.min(MAX_HELD - usize::from(devices.any_batches()))
}
