//! The size of the backlog, and the workers that it needs. All of it comes from the state store, so
//! every coordinator gives the same answer.

use std::collections::BTreeMap;
use std::time::Duration;

use tenfold_common::api::{CircuitQueue, CircuitSample, History, HistorySample, QueueView};
use tenfold_common::ids::{CircuitId, Priority, ProofKind};
use tenfold_common::queue::QueueId;
use tenfold_common::time::millis;

use super::Coordinator;
use crate::Error;
use crate::demand::{Demand, StandingBacklog, wanted};
use crate::records::{Counts, Index, Tally};
use crate::state::Range;

/// The time over which sectors an hour are counted.
const RATE_WINDOW: Duration = Duration::from_secs(15 * 60);

/// The least such time. Just after the first start, one job must not read as thousands an hour.
const LEAST_RATE_WINDOW: Duration = Duration::from_secs(60);

/// How many samples of the history must show a backlog, for it to count as standing.
const STANDING_SAMPLES: u64 = 12;

/// How long the oldest partition has waited, in each queue that has any.
pub(crate) type Waits = BTreeMap<QueueId, Duration>;

fn find<'a>(sample: &'a Option<HistorySample>, circuit: &CircuitId) -> Option<&'a CircuitSample> {
    let mut circuits = sample.as_ref()?.circuits.iter();
    circuits.find(|sample| sample.circuit == *circuit)
}

/// The backlog of `circuit` that has stood through all of `history`, which should span `span`.
fn standing_backlog(
    history: &History,
    span: Duration,
    circuit: &CircuitId,
    waits: &Waits,
) -> Option<StandingBacklog> {
    let circuits = history.samples.iter().flat_map(|sample| &sample.circuits);
    let samples: Vec<_> = circuits.filter(|it| it.circuit == *circuit).collect();
    // One sample may be missing, such as the newest. With fewer, a new backlog could pass for an old one.
    if (samples.len() as u64 + 1) < millis(span) / history.step_ms {
        return None;
    }
    let backlog = |it: &&CircuitSample| it.running + it.queued_by_priority.values().sum::<u64>();
    let workers: usize = samples.iter().map(|it| it.workers).sum();
    Some(StandingBacklog {
        partitions: samples.iter().map(backlog).min()?,
        mean_workers: workers as f64 / samples.len() as f64,
        is_refilled: waits.values().all(|&wait| wait < span),
    })
}

impl Coordinator {
    /// Each served circuit as it is now.
    pub(super) async fn measure(&self) -> Result<Vec<(CircuitSample, Demand, Waits)>, Error> {
        let (pending, running, done, latest, fleet) = tokio::try_join!(
            self.records.counts(Tally::Pending),
            self.records.counts(Tally::Running),
            self.records.counts(Tally::Done),
            self.first_sample(Range::down_from(Range::MAX_SCORE, 1)),
            self.fleet(),
        )?;
        let mut measured = Vec::new();
        for circuit in &self.served {
            let (queued_by_priority, waits) = self.backlog(circuit, &pending).await?;
            let queued: u64 = queued_by_priority.values().sum();
            let remembered = find(&latest, circuit).and_then(|sample| sample.pace_ms);
            let (running, intervals) = (running.of(circuit), fleet.proof_intervals(circuit));
            let workers = intervals.len();
            let mut demand = Demand::new(queued + running, intervals, remembered);
            demand.at_most = self.policy.of(circuit.lane()).clear_within_at_most();
            let sample = CircuitSample {
                circuit: circuit.clone(),
                queued_by_priority,
                running,
                workers,
                pace_ms: demand.remembered_ms,
                done: done.of(circuit),
            };
            measured.push((sample, demand, waits));
        }
        Ok(measured)
    }

    /// How many of a circuit's partitions wait at each priority, and for how long.
    async fn backlog(
        &self,
        circuit: &CircuitId,
        pending: &Counts,
    ) -> Result<(BTreeMap<Priority, u64>, Waits), Error> {
        let queues = QueueId::all(std::slice::from_ref(circuit));
        let mut queued: BTreeMap<_, _> = queues
            .iter()
            .map(|it| (it.priority, pending.of(it)))
            .collect();
        let mut oldest = Vec::new();
        for queue in queues.into_iter().filter(|it| pending.of(it) > 0) {
            if queue.priority < Priority::Critical {
                let since = self.records.earliest(Index::Waiting(&queue)).await?;
                oldest.extend(since.map(|since| (queue, since)));
                continue;
            }
            // The tally counts every retry as critical. Those that can be seen move to their jobs'
            // priorities.
            for job in self.listed_as_critical(&queue, Range::MAX_SCORE).await? {
                let retries = job.pending().filter(|(_, pending)| pending.retry).count();
                let moved = queued[&Priority::Critical].min(retries as u64);
                *queued.entry(Priority::Critical).or_default() -= moved;
                // More workers would not help a partition whose input is lost.
                let parked = job.partitions.iter().filter(|it| it.is_parked()).count();
                *queued.entry(job.priority).or_default() += moved.saturating_sub(parked as u64);
                oldest.extend(job.candidates(self.now()).map(|it| (it.queue, it.since)));
            }
        }
        let mut waits = Waits::new();
        for (queue, since) in oldest {
            let longest = waits.entry(queue).or_default();
            *longest = self.now().since(since).max(*longest);
        }
        Ok((queued, waits))
    }

    /// The backlog of the circuits of `kinds`.
    pub(crate) async fn queue(&self, kinds: &[ProofKind]) -> Result<(QueueView, Waits), Error> {
        let now = self.now();
        let window = Range {
            min: (now - RATE_WINDOW).0,
            ..Range::up_to(now.0, 1)
        };
        let within = self.policy.clear_within;
        let (mut measured, earlier, history, fleet) = tokio::try_join!(
            self.measure(),
            self.first_sample(window),
            self.history_in_steps(within, STANDING_SAMPLES),
            self.fleet(),
        )?;
        measured.retain(|(sample, ..)| kinds.contains(&sample.circuit.kind()));
        for (sample, demand, waits) in &mut measured {
            if let Some(standing) = standing_backlog(&history, within, &sample.circuit, waits) {
                demand.note_standing(standing, self.policy.target_wait);
            }
        }
        let elapsed = now.since(earlier.as_ref().map_or(now, |sample| sample.at_ms));
        let hours = elapsed.max(LEAST_RATE_WINDOW).as_secs_f64() / 3600.0;

        let mut view = QueueView {
            circuits: Vec::new(),
            wanted_workers: wanted(measured.iter().map(|(_, demand, _)| demand), within),
            clear_within_ms: millis(within),
            at_ms: now,
        };
        let mut all_waits = Waits::new();
        for (sample, demand, waits) in measured {
            let before = find(&earlier, &sample.circuit).map_or(sample.done, |then| then.done);
            view.circuits.push(CircuitQueue {
                queued: sample.queued_by_priority.values().sum(),
                running: sample.running,
                workers: sample.workers,
                usual_partition_ms: fleet.usual_time(&sample.circuit).map(millis),
                test_key: self.circuits.is_test_key(&sample.circuit),
                pace_ms: demand.typical_ms,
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
