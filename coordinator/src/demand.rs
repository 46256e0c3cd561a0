//! How fast workers prove, and so how many a backlog wants. All of it is pure.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenfold_common::time::millis;

use crate::fleet::median;

/// A worker's mean time from one proof to the next, while it is busy.
///
/// The time from claim to proof will not do: a worker with several cards, or one that prepares
/// partitions ahead, would look several times slower than it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pace {
    proofs: u64,
    total_ms: u64,
}

impl Pace {
    /// Enough to even out proofs that arrive in bunches.
    const MEMORY: u64 = 64;

    pub fn note(&mut self, interval: Duration) {
        if self.proofs == Self::MEMORY {
            self.total_ms -= self.total_ms / Self::MEMORY;
        } else {
            self.proofs += 1;
        }
        self.total_ms = self.total_ms.saturating_add(millis(interval));
    }

    /// Never zero.
    pub fn millis(&self) -> u64 {
        (self.total_ms / self.proofs.max(1)).max(1)
    }
}

/// One circuit's backlog, and who there is for it.
pub(crate) struct Demand {
    /// Partitions that are queued or running.
    backlog: u64,
    /// Of each active worker, if it is known.
    paces: Vec<Option<u64>>,
    /// Of a typical worker.
    pub pace_ms: Option<u64>,
}

impl Demand {
    /// `remembered` is the typical pace when it was last known, which outlasts an empty fleet.
    pub fn new(backlog: u64, paces: Vec<Option<u64>>, remembered: Option<u64>) -> Self {
        // A median, so that no one worker can have machines rented by dawdling.
        let measured = median(paces.iter().flatten().copied().collect());
        Self {
            backlog,
            paces,
            pace_ms: measured.or(remembered),
        }
    }

    /// How long the active workers need. A new one is taken to be typical.
    pub fn clear_ms(&self) -> Option<u64> {
        if self.backlog == 0 {
            return Some(0);
        }
        let paces = self.paces.iter().filter_map(|pace| pace.or(self.pace_ms));
        let rate: f64 = paces.map(|pace| 1.0 / pace as f64).sum();
        (rate > 0.0).then(|| (self.backlog as f64 / rate).round() as u64)
    }

    /// The workers' time that it takes, in a fleet that has `within` for it.
    fn work_ms(&self, within: u64) -> u64 {
        match self.pace_ms {
            // Two workers cannot share a partition, however slow it is.
            Some(pace) => self.backlog.saturating_mul(pace.min(within)),
            // One worker is enough to measure the pace.
            None => self.backlog.min(1),
        }
    }
}

/// The workers that would clear all of `demands` in time.
pub(crate) fn wanted<'a>(demands: impl IntoIterator<Item = &'a Demand>, within: Duration) -> u64 {
    let within = millis(within).max(1);
    let work = demands.into_iter().map(|demand| demand.work_ms(within));
    work.fold(0, u64::saturating_add).div_ceil(within)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEN_MINUTES: Duration = Duration::from_secs(600);

    fn wants(backlog: u64, paces: &[Option<u64>], remembered: Option<u64>) -> u64 {
        let demand = Demand::new(backlog, paces.to_vec(), remembered);
        wanted([&demand], TEN_MINUTES)
    }

    #[test]
    fn wanted_is_the_backlog_times_the_pace_over_the_target() {
        let fleet = [Some(1100)];
        assert_eq!(wants(0, &fleet, None), 0);
        assert_eq!(wants(10, &fleet, None), 1);
        assert_eq!(wants(545, &fleet, None), 1);
        assert_eq!(wants(546, &fleet, None), 2);
        assert_eq!(wants(5000, &fleet, None), 10);
    }

    #[test]
    fn an_empty_fleet_is_sized_by_the_remembered_pace_or_else_is_one_worker() {
        assert_eq!(wants(5000, &[], Some(1100)), 10);
        assert_eq!(wants(5000, &[None], Some(1100)), 10);
        assert_eq!(wants(5000, &[Some(2200)], Some(1100)), 19);
        assert_eq!(wants(5000, &[], None), 1);
        assert_eq!(wants(0, &[], None), 0);
    }

    #[test]
    fn slowness_wants_no_more_workers_than_partitions_and_one_slow_worker_none() {
        assert_eq!(wants(10, &[Some(u64::MAX)], None), 10);
        assert_eq!(wants(10, &[Some(1100), Some(1_800_000)], None), 1);
    }

    #[test]
    fn circuits_share_workers() {
        let demands = [100, 200].map(|backlog| Demand::new(backlog, vec![], Some(1000)));
        assert_eq!(wanted(&demands, TEN_MINUTES), 1);
        assert_eq!(wanted(&demands, Duration::from_secs(100)), 3);
    }

    #[test]
    fn the_time_to_clear_adds_up_the_workers_rates() {
        let clear = |backlog, paces: &[_]| Demand::new(backlog, paces.to_vec(), None).clear_ms();
        assert_eq!(clear(50, &[Some(1000), Some(4000)]), Some(40_000));
        assert_eq!(clear(50, &[Some(1000), None]), Some(25_000));
        assert_eq!(clear(50, &[None]), None);
        assert_eq!(clear(50, &[]), None);
        assert_eq!(clear(0, &[]), Some(0));
    }

    #[test]
    fn the_pace_evens_out_bunches_and_follows_a_change() {
        let mut pace = Pace::default();
        for proof in 0..400 {
            pace.note(Duration::from_secs(if proof % 4 == 0 { 4 } else { 0 }));
        }
        assert!((950..1050).contains(&pace.millis()), "{pace:?}");
        (0..400).for_each(|_| pace.note(Duration::from_secs(3)));
        assert!((2950..3050).contains(&pace.millis()), "{pace:?}");
    }
}
