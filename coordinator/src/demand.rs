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

/// The longest time between proofs that is remembered on the word of one worker alone. It is that of a
/// small GPU, so that a trial on a CPU does not have a machine rented for each partition later.
const SLOWEST_LONE_MS: u64 = 5000;

/// A backlog that has lasted for the whole of the time in which it should have been cleared.
///
/// A node sends only a few sectors at a time, and another when one is done. Its own backlog therefore
/// shows here only as jobs that keep waiting, however few they are.
#[derive(Clone, Copy)]
pub(crate) struct StandingBacklog {
    /// The fewest partitions that were queued or running in that time.
    pub partitions: u64,
    /// The mean number of active workers in that time.
    pub mean_workers: f64,
    /// Whether all that is queued now has arrived in that time. If not, one large batch is late.
    pub is_refilled: bool,
}

impl StandingBacklog {
    /// The workers with which its jobs would have their proofs after `target_wait`.
    ///
    /// Nothing says how much is still to come, so the fleet grows in steps. A batch that is late will
    /// soon end, and only keeps its workers, with one more.
    fn workers(&self, interval_ms: u64, target_wait: Duration) -> f64 {
        let target = millis(target_wait).max(1);
        let needed = self.partitions as f64 * interval_ms.min(target) as f64 / target as f64;
        needed.min(match self.is_refilled {
            true => 2.0 * self.mean_workers,
            false => self.mean_workers + 1.0,
        })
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
    /// What to take for that once these workers have left.
    pub remembered_ms: Option<u64>,
    /// The workers that a [`StandingBacklog`] calls for.
    for_waiting: f64,
    /// The longest that the backlog may take, if its jobs' deadlines are near.
    pub at_most: Duration,
}

impl Demand {
    /// `remembered` is the last known typical interval, for when no active worker has made a proof.
    pub fn new(backlog: u64, proof_intervals: Vec<Option<u64>>, remembered: Option<u64>) -> Self {
        // A median, so that no one worker can have machines rented by being slow on purpose.
        let timed: Vec<_> = proof_intervals.iter().flatten().copied().collect();
        let is_lone = timed.len() == 1;
        let measured = median(timed);
        // The slowest worker is often the last to leave, so a lone one may only lower what is remembered.
        let limit = match is_lone {
            true => remembered.unwrap_or(SLOWEST_LONE_MS),
            false => u64::MAX,
        };
        Self {
            backlog,
            proof_intervals,
            typical_ms: measured.or(remembered),
            remembered_ms: measured.map(|it| it.min(limit)).or(remembered),
            for_waiting: 0.0,
            at_most: Duration::MAX,
        }
    }

    /// Also asks for the workers that would bring the wait of a standing backlog down to `target_wait`.
    pub fn note_standing(&mut self, mut standing: StandingBacklog, target_wait: Duration) {
        standing.partitions = standing.partitions.min(self.backlog);
        let workers = |interval| standing.workers(interval, target_wait);
        self.for_waiting = self.typical_ms.map_or(0.0, workers);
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
                let for_waiting = (self.for_waiting * within as f64) as u64;
                self.backlog.saturating_mul(each as u64).max(for_waiting)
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
    fn one_departed_slow_worker_does_not_set_the_pace() {
        let remembered_after = |fleets: &[&[u64]]| {
            fleets.iter().fold(None, |remembered, fleet| {
                let intervals = fleet.iter().copied().map(Some).collect();
                Demand::new(0, intervals, remembered).remembered_ms
            })
        };
        let cpu = 600_000;
        assert_eq!(remembered_after(&[&[1100, cpu], &[cpu], &[]]), Some(1100));
        assert_eq!(remembered_after(&[&[1100], &[], &[cpu], &[]]), Some(1100));
        assert_eq!(wants(100, &[], remembered_after(&[&[cpu], &[]])), 1);
        // A fleet of slower cards does set it, and so does one faster worker.
        assert_eq!(remembered_after(&[&[1100], &[8000, 9000]]), Some(8000));
        assert_eq!(remembered_after(&[&[8000, 9000], &[1100]]), Some(1100));
    }

    fn wants_standing(backlog: u64, partitions: u64, mean_workers: f64, is_refilled: bool) -> u64 {
        let mut demand = Demand::new(backlog, vec![Some(1100)], None);
        let standing = StandingBacklog {
            partitions,
            mean_workers,
            is_refilled,
        };
        demand.note_standing(standing, Duration::from_secs(30));
        wanted([&demand], TEN_MINUTES)
    }

    #[test]
    fn ten_sectors_at_a_time_double_the_fleet_until_they_wait_no_longer_than_the_target() {
        assert_eq!(wants(100, &[Some(1100)], None), 1);
        let grown = [1.0, 2.0, 4.0, 8.0].map(|workers| wants_standing(100, 90, workers, true));
        assert_eq!(grown, [2, 4, 4, 4]);
        // The node's own backlog has run out.
        assert_eq!(wants_standing(20, 90, 4.0, true), 1);
        assert_eq!(wants_standing(0, 90, 4.0, true), 0);
    }

    #[test]
    fn waiting_rents_little_for_a_late_batch_and_nothing_during_a_cold_start() {
        assert_eq!(wants_standing(1000, 1000, 10.0, false), 11);
        assert_eq!(wants_standing(100, 100, 0.0, false), 1);
        assert_eq!(wants_standing(5000, 5000, 0.0, false), 10);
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
