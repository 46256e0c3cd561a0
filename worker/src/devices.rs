//! Shares the devices among the attempts, by urgency and then first come, first served, and keeps
//! track of those that fail.

use std::sync::Arc;

use tokio::sync::{Mutex, watch};

use crate::{Device, Engine};

/// A device is tested after this many failures in a row.
const FAILURES_IN_A_ROW: u32 = 3;

pub(crate) struct Devices {
    states: watch::Sender<Vec<State>>,
    /// Fair locks, in which the attempts of each [`Turn`] queue apart. Only the holder of each looks
    /// for a free device.
    waiting: [Mutex<()>; 3],
}

#[derive(Clone)]
pub(crate) struct State {
    pub name: String,
    concurrency: usize,
    /// Whether it proves in batches, and so takes one urgent partition on top of its concurrency.
    batches: bool,
    /// Its calls under way, other than of a WinningPoSt.
    running: usize,
    is_proving_winning: bool,
    /// The WindowPoSt attempts that it is [reserved](Reservation) for.
    reserved: usize,
    failures: u32,
    health: Health,
}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Working,
    /// It takes nothing new until it has proved a sample, or failed to.
    Suspect,
    /// This is final. After an illegal memory access a GPU fails every call until its process ends.
    Disabled,
}

impl State {
    fn new(name: String, concurrency: usize, batches: bool) -> Self {
        Self {
            name,
            concurrency,
            batches,
            running: 0,
            is_proving_winning: false,
            reserved: 0,
            failures: 0,
            health: Health::Working,
        }
    }

    pub fn is_up(&self) -> bool {
        self.health != Health::Disabled
    }

    fn has_place(&self, turn: &Turn) -> bool {
        self.health == Health::Working
            && match turn {
                Turn::Sealing { is_critical } => {
                    let places = self.concurrency + usize::from(*is_critical && self.batches);
                    self.reserved == 0 && self.running < places
                }
                Turn::WindowPost(_) => self.running < self.concurrency,
                Turn::WinningPost => !self.is_proving_winning,
            }
    }
}

/// How an attempt gets its device.
pub(crate) enum Turn {
    Sealing {
        is_critical: bool,
    },
    WindowPost(Reservation),
    /// It has a place of its own on every device.
    WinningPost,
}

impl Turn {
    /// Whether the engine is told not to let it wait.
    pub fn is_urgent(&self) -> bool {
        matches!(
            self,
            Self::Sealing { is_critical: true } | Self::WinningPost
        )
    }
}

/// Keeps sealing from starting on a device, from a WindowPoSt's claim to its report.
///
/// The calls under way then end while its witness is made. And a deadline's next partition is claimed
/// before the last one's reservation ends, so the device changes its key only once for all of them.
pub(crate) struct Reservation {
    device: usize,
    devices: Arc<Devices>,
}

/// The right to one call on one device.
pub(crate) struct DevicePermit {
    pub device: usize,
    is_winning: bool,
    devices: Arc<Devices>,
}

impl Devices {
    pub fn new(engine: &impl Engine) -> Arc<Self> {
        let devices = engine.devices().into_iter().enumerate();
        let state = |(index, device): (_, Device)| {
            State::new(device.name, device.concurrency, engine.batches(index))
        };
        Self::of(devices.map(state).collect())
    }

    fn of(states: Vec<State>) -> Arc<Self> {
        Arc::new(Self {
            states: watch::Sender::new(states),
            waiting: Default::default(),
        })
    }

    pub fn states(&self) -> Vec<State> {
        self.states.borrow().clone()
    }

    fn sum(&self, count: impl Fn(&State) -> usize) -> usize {
        let states = self.states.borrow();
        states.iter().filter(|state| state.is_up()).map(count).sum()
    }

    pub fn working(&self) -> usize {
        self.sum(|_| 1)
    }

    /// How many proofs at once keep the working devices busy.
    pub fn at_once(&self) -> usize {
        self.sum(|state| state.concurrency)
    }

    /// How many more witnesses should be ready. None for a device that batches, whose concurrency
    /// already includes its next batch.
    pub fn lookahead(&self) -> usize {
        self.sum(|state| if state.batches { 0 } else { state.concurrency })
    }

    pub fn any_batches(&self) -> bool {
        self.sum(|state| state.batches.into()) > 0
    }

    /// Reserves the device with the fewest reservations, preferring one that `has_key`.
    pub fn reserve(self: &Arc<Self>, has_key: impl Fn(usize) -> bool) -> Reservation {
        let count = self.states.borrow().len();
        let has_key: Vec<_> = (0..count).map(has_key).collect();
        let mut device = 0;
        self.states.send_modify(|states| {
            let rank = |&index: &usize| {
                let State {
                    health,
                    reserved,
                    running,
                    ..
                } = states[index];
                (
                    health != Health::Working,
                    reserved,
                    !has_key[index],
                    running,
                )
            };
            device = (0..count).min_by_key(rank).expect("an engine has a device");
            states[device].reserved += 1;
        });
        let devices = self.clone();
        Reservation { device, devices }
    }

    /// Returns once every device is reserved, or once one is not.
    pub async fn until_all_reserved(&self, is_so: bool) {
        let is_reached = |states: &Vec<State>| {
            let mut working = states.iter().filter(|state| state.is_up());
            working.all(|state| state.reserved > 0) == is_so
        };
        let mut states = self.states.subscribe();
        drop(states.wait_for(is_reached).await);
    }

    /// Waits for a place on the working device with the least to do, or on the reserved one.
    pub async fn acquire(self: &Arc<Self>, turn: &Turn) -> DevicePermit {
        let (line, reserved) = match turn {
            Turn::Sealing { is_critical } => (Some(usize::from(*is_critical)), None),
            // In one line, it would wait behind those that have reserved other devices.
            Turn::WindowPost(reservation) => (None, Some(reservation.device)),
            Turn::WinningPost => (Some(2), None),
        };
        let _first_in_line = match line {
            Some(line) => Some(self.waiting[line].lock().await),
            None => None,
        };
        let is_winning = matches!(turn, Turn::WinningPost);
        let mut changes = self.states.subscribe();
        loop {
            let mut taken = None;
            self.states.send_if_modified(|states| {
                let only = reserved.filter(|&device| states[device].health == Health::Working);
                let free = states.iter_mut().enumerate().filter(|(device, state)| {
                    only.is_none_or(|only| only == *device) && state.has_place(turn)
                });
                if let Some((device, state)) = free.min_by_key(|(_, state)| state.running) {
                    match is_winning {
                        true => state.is_proving_winning = true,
                        false => state.running += 1,
                    }
                    taken = Some(device);
                }
                false
            });
            if let Some(device) = taken {
                let devices = self.clone();
                return DevicePermit {
                    device,
                    is_winning,
                    devices,
                };
            }
            changes.changed().await.expect("self owns the sender");
        }
    }

    /// Notes whether a device gave a valid proof, and returns whether that has just made it suspect.
    /// The caller must then test it, and [`conclude_test`](Self::conclude_test).
    pub fn record_result(&self, device: usize, succeeded: bool) -> bool {
        self.states.send_if_modified(|states| {
            let state = &mut states[device];
            if state.health != Health::Working {
                return false;
            }
            state.failures = if succeeded { 0 } else { state.failures + 1 };
            if state.failures >= FAILURES_IN_A_ROW {
                state.health = Health::Suspect;
            }
            state.health == Health::Suspect
        })
    }

    pub fn conclude_test(&self, device: usize, passed: bool) {
        let health = if passed {
            Health::Working
        } else {
            Health::Disabled
        };
        (self.states)
            .send_modify(|states| (states[device].health, states[device].failures) = (health, 0));
    }
}

impl Drop for DevicePermit {
    fn drop(&mut self) {
        self.devices
            .states
            .send_modify(|states| match self.is_winning {
                true => states[self.device].is_proving_winning = false,
                false => states[self.device].running -= 1,
            });
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let states = &self.devices.states;
        states.send_modify(|states| states[self.device].reserved -= 1);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const SEALING: Turn = Turn::Sealing { is_critical: true };

    /// The permit that `turn` gets without waiting, if any.
    async fn at_once(devices: &Arc<Devices>, turn: &Turn) -> Option<DevicePermit> {
        let permit = tokio::time::timeout(Duration::ZERO, devices.acquire(turn));
        permit.await.ok()
    }

    #[tokio::test]
    async fn a_window_post_takes_one_device_from_sealing_and_another_if_that_fails() {
        let devices = Devices::of(vec![State::new(String::new(), 1, false); 2]);
        let window = Turn::WindowPost(devices.reserve(|device| device == 1));
        let sealing = at_once(&devices, &SEALING).await.unwrap();
        assert!(sealing.device == 0 && at_once(&devices, &SEALING).await.is_none());
        drop(sealing);
        assert_eq!(at_once(&devices, &window).await.unwrap().device, 1);

        devices.conclude_test(1, false);
        let moved = at_once(&devices, &window).await.unwrap();
        let winning = at_once(&devices, &Turn::WinningPost).await.unwrap();
        assert_eq!((moved.device, winning.device), (0, 0));
    }
}
