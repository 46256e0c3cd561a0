//! The cluster's time, which is the state store's.
//!
//! Coordinators compare times that other coordinators stored, so they must all read one clock. Each
//! asks the store for the time once a tick, and counts on from there with its monotonic clock.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tenfold_common::ids::JobId;
use tenfold_common::time::Timestamp;
use tokio::time::Instant;

use super::Coordinator;
use super::uptime::Uptime;
use crate::Error;
use crate::records::Index;
use crate::state::Range;

/// A smaller difference from the store's clock is left alone, so that the time does not jitter.
const PRECISION: Duration = Duration::from_millis(100);

/// A larger difference between this machine's clock and the store's is logged.
const NOTABLE_SKEW: Duration = Duration::from_secs(5);

/// This machine's wall clock.
pub(crate) type LocalClock = Box<dyn Fn() -> Timestamp + Send + Sync>;

pub(super) struct Clock {
    local: LocalClock,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What the store's clock showed at an instant. None if the store has no clock of its own.
    anchor: Option<(Instant, Timestamp)>,
    asked_at: Option<Instant>,
    is_skewed: bool,
    /// Whether the time has stepped back, and stored times may still lie in the future.
    has_stepped_back: bool,
}

impl Clock {
    pub fn new(local: LocalClock) -> Self {
        Self {
            local,
            state: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    pub fn now(&self) -> Timestamp {
        let anchor = self.state().anchor;
        anchor.map_or_else(&self.local, |(instant, time)| time + instant.elapsed())
    }

    /// Takes in the store's answer to a request for its time, which took `round_trip`.
    fn set(&self, stored: Option<Timestamp>, round_trip: Duration) {
        let now = self.now();
        let corrected = |stored: Timestamp| {
            let possible = stored - PRECISION..=stored + round_trip + PRECISION;
            if possible.contains(&now) { now } else { stored }
        };
        let (instant, time) = (Instant::now(), stored.map(corrected));
        let mut state = self.state();
        let is_earlier = time.is_some_and(|time| time + NOTABLE_SKEW < now);
        state.has_stepped_back |= is_earlier && state.anchor.is_some();
        if time != Some(now) || state.anchor.is_none() {
            state.anchor = time.map(|time| (instant, time));
        }
        state.asked_at = Some(instant);
    }

    /// How many seconds this machine's clock is ahead of the cluster's.
    fn skew(&self) -> f64 {
        ((self.local)().0 as f64 - self.now().0 as f64) / 1000.0
    }

    fn log_skew(&self) {
        let skew = self.skew();
        let is_skewed = skew.abs() > NOTABLE_SKEW.as_secs_f64();
        let was_skewed = std::mem::replace(&mut self.state().is_skewed, is_skewed);
        if is_skewed && !was_skewed {
            let side = if skew > 0.0 { "ahead of" } else { "behind" };
            tracing::warn!(
                "this machine's clock is {:.0} s {side} the state store's, which the cluster goes \
                 by; correct the one that is wrong, since S3 and TLS also depend on the time",
                skew.abs()
            );
        } else if was_skewed && !is_skewed {
            tracing::info!("this machine's clock agrees with the state store's again");
        }
    }
}

impl Coordinator {
    pub(crate) fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Reads the state store's clock, unless that was done within a tick. A time that is stored, or
    /// that decides a write, must be taken after this.
    pub(super) async fn sync_clock(&self) -> Result<(), Error> {
        let asked_at = self.clock.state().asked_at;
        if asked_at.is_none_or(|at| at.elapsed() >= self.policy.tick()) {
            let started = Instant::now();
            let stored = self.records.store.time().await?;
            self.clock.set(stored, started.elapsed());
            self.clock.log_skew();
        }
        Ok(())
    }

    /// A time that has passed by this machine's clock and by the store's. Deletions and deadlines go
    /// by it, so that one clock that runs ahead destroys nothing.
    pub(super) async fn agreed_time(&self) -> Result<Timestamp, Error> {
        self.sync_clock().await?;
        Ok(self.now().min((self.clock.local)()))
    }

    /// After the store's clock has stepped back, brings the open jobs' times back with it. Otherwise
    /// no lease would end, and no message be republished, until it had caught up.
    pub(super) async fn follow_step_back(&self) -> Result<(), Error> {
        if !self.clock.state().has_stepped_back {
            return Ok(());
        }
        *self.uptime() = Uptime::default();
        for id in self.records.ids::<JobId>(Index::Open, Range::ALL).await? {
            self.transition(&id, |job, now| job.rewind(now, &self.policy))
                .await?;
        }
        self.clock.state().has_stepped_back = false;
        tracing::warn!("the state store's clock has stepped back, and the leases have followed it");
        Ok(())
    }

    /// How many seconds this machine's clock is ahead of the state store's.
    pub(crate) fn clock_skew(&self) -> f64 {
        self.clock.skew()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOCAL: Timestamp = Timestamp(1_000_000);
    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn the_time_follows_the_store_but_not_the_delay_of_its_answer() {
        let clock = Clock::new(Box::new(|| LOCAL));
        clock.set(Some(LOCAL - 30 * SECOND), Duration::ZERO);
        assert_eq!((clock.now(), clock.skew()), (LOCAL - 30 * SECOND, 30.0));

        // The store read its clock at once, and its answer took five seconds to arrive.
        tokio::time::sleep(5 * SECOND).await;
        clock.set(Some(LOCAL - 30 * SECOND), 5 * SECOND);
        assert_eq!(clock.now(), LOCAL - 25 * SECOND);

        clock.set(None, Duration::ZERO);
        assert_eq!(clock.now(), LOCAL);
    }
}
