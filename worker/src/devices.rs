//! Turns on the devices, first come, first served.

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Device;

/// After an illegal access a GPU fails every call, until its process ends.
const FAILURES_IN_A_ROW: u32 = 3;

pub(crate) struct Devices {
    turns: Arc<Semaphore>,
    states: Mutex<Vec<State>>,
}

struct State {
    concurrency: usize,
    running: usize,
    failures: u32,
}

/// The right to one call on one device.
pub(crate) struct Turn {
    pub device: usize,
    devices: Arc<Devices>,
    _permit: OwnedSemaphorePermit,
}

impl Devices {
    pub fn new(devices: &[Device]) -> Arc<Self> {
        let states = devices.iter().map(|device| State {
            concurrency: device.concurrency,
            running: 0,
            failures: 0,
        });
        Arc::new(Self {
            turns: Arc::new(Semaphore::new(devices.iter().map(|d| d.concurrency).sum())),
            states: Mutex::new(states.collect()),
        })
    }

    fn states(&self) -> MutexGuard<'_, Vec<State>> {
        self.states.lock().expect("counting cannot panic")
    }

    /// Waits for a turn on the device with the least to do.
    pub async fn turn(self: &Arc<Self>) -> Turn {
        let permit = self.turns.clone().acquire_owned().await;
        let mut states = self.states();
        let free = states.iter_mut().enumerate();
        let free = free.filter(|(_, state)| state.running < state.concurrency);
        let (device, state) = free
            .min_by_key(|(_, state)| state.running)
            .expect("there is a free place for every permit");
        state.running += 1;
        Turn {
            device,
            devices: self.clone(),
            _permit: permit.expect("the semaphore is never closed"),
        }
    }

    /// Notes how a call went, and returns whether the device is now taken to be broken.
    pub fn is_broken_after(&self, device: usize, succeeded: bool) -> bool {
        let state = &mut self.states()[device];
        state.failures = if succeeded { 0 } else { state.failures + 1 };
        state.failures >= FAILURES_IN_A_ROW
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.devices.states()[self.device].running -= 1;
    }
}
