//! The size of the backlog, and the workers that it needs. All of it comes from the state store, so
//! every coordinator gives the same answer.

use std::collections::BTreeMap;
use std::time::Duration;

use tenfold_common::api::{CircuitQueue, CircuitSample, HistorySample, QueueView};
use tenfold_common::ids::{CircuitId, Priority};
use tenfold_common::queue::QueueId;
use tenfold_common::time::millis;

use super::Coordinator;
use crate::Error;
use crate::demand::{Demand, wanted};
use crate::records::{Counts, Tally};
use crate::state::Range;

/// The time over which sectors an hour are counted.
const RATE_WINDOW: Duration = Duration::from_secs(15 * 60);

/// The least such time. Just after the first start, one job must not read as thousands an hour.
const LEAST_RATE_WINDOW: Duration = Duration::from_secs(60);

/// How long the oldest partition has waited, in each queue that has any.
pub(crate) type Waits = BTreeMap<QueueId, Duration>;

fn find<'a>(sample: &'a Option<HistorySample>, circuit: &CircuitId) -> Option<&'a CircuitSample> {
    let mut circuits = sample.as_ref()?.circuits.iter();
    circuits.find(|sample| sample.circuit == *circuit)
}

impl Coordinator {
    /// Each served circuit as it is now.
    pub(super) async fn measure(&self) -> Result<Vec<(CircuitSample, Demand)>, Error> {
        let (pending, running, done, latest, fleet) = tokio::try_join!(
            self.records.counts(Tally::Pending),
            self.records.counts(Tally::Running),
            self.records.counts(Tally::Done),
            self.first_sample(Range::down_from(Range::MAX_SCORE, 1)),
            self.fleet(),
        )?;
        let mut measured = Vec::new();
        for circuit in &self.served {
            let queued_by_priority = self.queued_by_priority(circuit, &pending).await?;
            let queued: u64 = queued_by_priority.values().sum();
            let remembered = find(&latest, circuit).and_then(|sample| sample.pace_ms);
            let (running, intervals) = (running.of(circuit), fleet.proof_intervals(circuit));
            let workers = intervals.len();
            let demand = Demand::new(queued + running, intervals, remembered);
            let sample = CircuitSample {
                circuit: circuit.clone(),
                queued_by_priority,
                running,
                workers,
                pace_ms: demand.typical_ms,
                done: done.of(circuit),
            };
            measured.push((sample, demand));
        }
        Ok(measured)
    }

    /// The tally counts every retry as critical. This moves those that the scheduler can see to their
    /// jobs' priorities.
    async fn queued_by_priority(
        &self,
        circuit: &CircuitId,
        pending: &Counts,
    ) -> Result<BTreeMap<Priority, u64>, Error> {
        let queues = QueueId::all(std::slice::from_ref(circuit)).into_iter();
        let mut queued: BTreeMap<_, _> = queues.map(|it| (it.priority, pending.of(&it))).collect();
        let mut critical = queued[&Priority::Critical];
        if critical > 0 {
            let jobs = self.listed_as_critical(circuit).await?;
            for job in jobs.iter().filter(|job| job.priority < Priority::Critical) {
                let retries = job.pending().filter(|(_, pending)| pending.retry).count();
                let moved = critical.min(retries as u64);
                critical -= moved;
                *queued.entry(job.priority).or_default() += moved;
            }
            queued.insert(Priority::Critical, critical);
        }
        Ok(queued)
    }

    async fn waits(&self, circuit: &CircuitId, pending: &Counts) -> Result<Waits, Error> {
        let mut waits = Waits::new();
        for candidate in self
            .candidates(std::slice::from_ref(circuit), pending)
            .await?
        {
            let longest = waits.entry(candidate.queue).or_default();
            *longest = self.now().since(candidate.since).max(*longest);
        }
        Ok(waits)
    }

    pub(crate) async fn queue(&self) -> Result<(QueueView, Waits), Error> {
        let now = self.now();
        let window = Range {
            min: (now - RATE_WINDOW).0,
            ..Range::up_to(now.0, 1)
        };
        let (measured, earlier, fleet, pending) = tokio::try_join!(
            self.measure(),
            self.first_sample(window),
            self.fleet(),
            self.records.counts(Tally::Pending),
        )?;
        let elapsed = now.since(earlier.as_ref().map_or(now, |sample| sample.at_ms));
        let hours = elapsed.max(LEAST_RATE_WINDOW).as_secs_f64() / 3600.0;

        let within = self.policy.clear_within;
        let mut view = QueueView {
            circuits: Vec::new(),
            wanted_workers: wanted(measured.iter().map(|(_, demand)| demand), within),
            clear_within_ms: millis(within),
            at_ms: now,
        };
        let mut all_waits = Waits::new();
        for (sample, demand) in measured {
            let waits = self.waits(&sample.circuit, &pending).await?;
            let before = find(&earlier, &sample.circuit).map_or(sample.done, |then| then.done);
            view.circuits.push(CircuitQueue {
                queued: sample.queued_by_priority.values().sum(),
                running: sample.running,
                workers: sample.workers,
                usual_partition_ms: fleet.usual_time(&sample.circuit).map(millis),
                test_key: self.circuits.is_test_key(&sample.circuit),
                pace_ms: sample.pace_ms,
                wanted_workers: wanted([&demand], within),
                clear_ms: demand.clear_ms(),
                oldest_queued_ms: waits.values().max().copied().map(millis),
                sectors_per_hour: sample.done.saturating_sub(before) as f64 / hours,
                queued_by_priority: sample.queued_by_priority,
                circuit: sample.circuit,
            });
            all_waits.extend(waits);
        }
        Ok((view, all_waits))
    }
}
