//! The work that is owed, and the workers that it wants. All of it comes from the state store, so
//! every coordinator gives the same answer.

use std::collections::BTreeMap;
use std::time::Duration;

use tenfold_common::api::{CircuitQueue, CircuitSample, HistorySample, QueueView};
use tenfold_common::ids::{CircuitId, Priority};
use tenfold_common::queue::Lane;
use tenfold_common::time::millis;

use super::Coordinator;
use crate::Error;
use crate::demand::{Demand, wanted};
use crate::records::{Index, Tally};
use crate::state::Range;

/// The time over which sectors an hour are counted.
const RATE_WINDOW: Duration = Duration::from_secs(15 * 60);

/// Just after the first start, one job must not read as thousands an hour.
const LEAST_RATE_WINDOW: Duration = Duration::from_secs(60);

/// How long the oldest partition has waited, in each lane that has any.
pub(crate) type Waits = BTreeMap<Lane, Duration>;

fn find<'a>(sample: &'a Option<HistorySample>, circuit: &CircuitId) -> Option<&'a CircuitSample> {
    let mut circuits = sample.as_ref()?.circuits.iter();
    circuits.find(|sample| sample.circuit == *circuit)
}

impl Coordinator {
    /// Each served circuit as it is now.
    pub(super) async fn measure(&self) -> Result<Vec<(CircuitSample, Demand)>, Error> {
        let (owed, running, done, latest, fleet) = tokio::try_join!(
            self.records.counts(Tally::Owed),
            self.records.counts(Tally::Running),
            self.records.counts(Tally::Done),
            self.first_sample(Range::down_from(Range::MAX_SCORE, 1)),
            self.fleet(),
        )?;
        let measure = |circuit: &CircuitId| {
            let by_priority = Priority::ALL.map(|priority| {
                let circuit = circuit.clone();
                (priority, owed.of(&Lane { circuit, priority }))
            });
            let queued: u64 = by_priority.iter().map(|(_, count)| count).sum();
            let remembered = find(&latest, circuit).and_then(|sample| sample.pace_ms);
            let (running, paces) = (running.of(circuit), fleet.paces(circuit));
            let workers = paces.len();
            let demand = Demand::new(queued + running, paces, remembered);
            let sample = CircuitSample {
                circuit: circuit.clone(),
                queued_by_priority: by_priority.into(),
                running,
                workers,
                pace_ms: demand.pace_ms,
                done: done.of(circuit),
            };
            (sample, demand)
        };
        Ok(self.served.iter().map(measure).collect())
    }

    async fn waits(&self, sample: &CircuitSample) -> Result<Waits, Error> {
        let mut waits = Waits::new();
        for (&priority, _) in sample.queued_by_priority.iter().filter(|(_, n)| **n > 0) {
            let circuit = sample.circuit.clone();
            let lane = Lane { circuit, priority };
            if let Some(since) = self.records.earliest(Index::Waiting(&lane)).await? {
                waits.insert(lane, self.now().since(since));
            }
        }
        Ok(waits)
    }

    pub(crate) async fn queue(&self) -> Result<(QueueView, Waits), Error> {
        let now = self.now();
        let window = Range {
            min: (now - RATE_WINDOW).0,
            ..Range::up_to(now.0, 1)
        };
        let (measured, earlier, fleet) =
            tokio::try_join!(self.measure(), self.first_sample(window), self.fleet())?;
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
            let waits = self.waits(&sample).await?;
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
