//! How fast workers prove, and so how many of them a backlog needs. All of it is pure.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenfold_common::time::millis;

use crate::fleet::median;

/// A worker's mean time from one proof to the next, while it is busy.
///
/// The time from claim to proof will not do: a worker with several cards, or one that prepares
/// partitions ahead, would look several times slower than it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ProofInterval {
    proofs: u64,
    total_ms: u64,
}

impl ProofInterval {
    /// About how many proofs the mean covers: enough to even out those that arrive in bunches.
    const MEMORY: u64 = 64;

    pub fn note(&mut self, interval: Duration) {
        if self.proofs == Self::MEMORY {
            self.total_ms -= self.total_ms / Self::MEMORY;
        } else {
            self.proofs += 1;
        }
        self.total_ms = self.total_ms.saturating_add(millis(interval));
    }

    /// The mean, which is never zero.
    pub fn millis(&self) -> u64 {
        (self.total_ms / self.proofs.max(1)).max(1)
    }
}

/// One circuit's backlog, and the speed of the workers that can prove it.
pub(crate) struct Demand {
    /// Partitions that are queued or running.
    backlog: u64,
    /// The milliseconds between proofs of each active worker, if they are known.
    proof_intervals: Vec<Option<u64>>,
    /// The same for a typical worker.
    pub typical_ms: Option<u64>,
    /// The longest that the backlog may take, if its jobs' deadlines are near.
    pub at_most: Duration,
}

impl Demand {
    /// `remembered` is the last known typical interval, for when no active worker has made a proof.
    pub fn new(backlog: u64, proof_intervals: Vec<Option<u64>>, remembered: Option<u64>) -> Self {
        // A median, so that no one worker can have machines rented by being slow on purpose.
        let measured = median(proof_intervals.iter().flatten().copied().collect());
        Self {
            backlog,
            proof_intervals,
            typical_ms: measured.or(remembered),
            at_most: Duration::MAX,
        }
    }

    /// How long the active workers need for the backlog. A new worker is taken to be typical.
    pub fn clear_ms(&self) -> Option<u64> {
        if self.backlog == 0 {
            return Some(0);
        }
        let proof_intervals = self
            .proof_intervals
            .iter()
            .filter_map(|interval| interval.or(self.typical_ms));
        let rate: f64 = proof_intervals.map(|interval| 1.0 / interval as f64).sum();
        (rate > 0.0).then(|| (self.backlog as f64 / rate).round() as u64)
    }

    /// The workers' time that the backlog takes in all, if it must be cleared `within` milliseconds.
    /// One that must be cleared sooner counts as that much more.
    fn work_ms(&self, within: u64) -> u64 {
        let own = millis(self.at_most).clamp(1, within);
        match self.typical_ms {
            // Two workers cannot share a partition, however slow it is.
            Some(interval) => {
                let each = u128::from(interval.min(own)) * u128::from(within) / u128::from(own);
                self.backlog.saturating_mul(each as u64)
            }
            // One worker is enough to measure the speed.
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

    fn wants(backlog: u64, proof_intervals: &[Option<u64>], remembered: Option<u64>) -> u64 {
        let demand = Demand::new(backlog, proof_intervals.to_vec(), remembered);
        wanted([&demand], TEN_MINUTES)
    }

    #[test]
    fn wanted_is_the_backlog_times_the_interval_over_the_target() {
        let fleet = [Some(1100)];
        assert_eq!(wants(0, &fleet, None), 0);
        assert_eq!(wants(10, &fleet, None), 1);
        assert_eq!(wants(545, &fleet, None), 1);
        assert_eq!(wants(546, &fleet, None), 2);
        assert_eq!(wants(5000, &fleet, None), 10);
    }

    #[test]
    fn an_empty_fleet_is_sized_by_the_remembered_interval_or_else_is_one_worker() {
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
    fn a_backlog_that_is_due_sooner_wants_more_workers() {
        let mut demands = [300, 300].map(|backlog| Demand::new(backlog, vec![], Some(1000)));
        demands[1].at_most = Duration::from_secs(100);
        assert_eq!(
            demands.each_ref().map(|it| wanted([it], TEN_MINUTES)),
            [1, 3]
        );
        assert_eq!(wanted(&demands, TEN_MINUTES), 4);
    }

    #[test]
    fn the_time_to_clear_adds_up_the_workers_rates() {
        let clear = |backlog, proof_intervals: &[_]| {
            Demand::new(backlog, proof_intervals.to_vec(), None).clear_ms()
        };
        assert_eq!(clear(50, &[Some(1000), Some(4000)]), Some(40_000));
        assert_eq!(clear(50, &[Some(1000), None]), Some(25_000));
        assert_eq!(clear(50, &[None]), None);
        assert_eq!(clear(50, &[]), None);
        assert_eq!(clear(0, &[]), Some(0));
    }

    #[test]
    fn the_interval_evens_out_bunches_and_follows_a_change() {
        let mut interval = ProofInterval::default();
        for proof in 0..400 {
            interval.note(Duration::from_secs(if proof % 4 == 0 { 4 } else { 0 }));
        }
        assert!((950..1050).contains(&interval.millis()), "{interval:?}");
        (0..400).for_each(|_| interval.note(Duration::from_secs(3)));
        assert!((2950..3050).contains(&interval.millis()), "{interval:?}");
    }
}
