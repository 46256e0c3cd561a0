//! The backlog by submitter.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use tenfold_common::api::{CircuitQueue, QueueView, SubmitterList, SubmitterView};
use tenfold_common::ids::{Account, CircuitId, ProofKind};
use tenfold_common::queue::QueueId;
use tenfold_common::time::millis;

use super::{Coordinator, Scope};
use crate::Error;
use crate::records::{Index, Tally};

impl Coordinator {
    /// The submitters that have a token or an unfinished job.
    pub(crate) async fn submitters(&self, scope: Scope<'_>) -> Result<SubmitterList, Error> {
        let (open, queued, running) = tokio::try_join!(
            self.records.counts(Tally::OpenJobs),
            self.lines(Tally::Lines),
            self.lines(Tally::RunningOf),
        )?;
        let (weights, mut views) = (self.weights(), BTreeMap::new());
        let with_jobs = open.fields().filter_map(|name| name.parse().ok());
        for name in with_jobs.chain(weights.0.keys().cloned()) {
            let mut view = SubmitterView::idle(Account::clone(&name), weights.of(&name));
            view.open_jobs = open.of(&name);
            views.insert(name, view);
        }
        for (_, name, count) in running.iter() {
            views
                .get_mut(name)
                .into_iter()
                .for_each(|it| it.running += count);
        }
        let oldest = queued.iter().map(|(queue, name, _)| async move {
            match scope.covers(name) {
                true => self.records.earliest(Index::Line(queue, name)).await,
                false => Ok(None),
            }
        });
        for ((_, name, count), since) in queued
            .iter()
            .zip(try_join_all(Vec::from_iter(oldest)).await?)
        {
            if let Some(view) = views.get_mut(name) {
                view.queued += count;
                let waited = since.map(|since| millis(self.now().since(since)));
                view.oldest_queued_ms = view.oldest_queued_ms.max(waited);
            }
        }
        let waiting = views.values().filter(|it| it.queued > 0);
        let total: u32 = waiting.map(|it| it.weight).sum();
        let mut list = SubmitterList::default();
        for mut view in views.into_values().filter(|it| scope.covers(&it.name)) {
            view.share = (view.queued > 0).then(|| f64::from(view.weight) / f64::from(total));
            list.submitters.push(view);
        }
        Ok(list)
    }

    /// The queue as it would be with only this submitter's work, and with one worker for each circuit
    /// that has any. That is all that a bridge needs to know.
    pub(crate) async fn own_queue(
        &self,
        submitter: &Account,
        kinds: &[ProofKind],
    ) -> Result<QueueView, Error> {
        let (queued, running, fleet) = tokio::try_join!(
            self.lines(Tally::Lines),
            self.lines(Tally::RunningOf),
            self.fleet(),
        )?;
        let view = |circuit: &CircuitId| {
            let queues = QueueId::all(std::slice::from_ref(circuit));
            let length = |queue: &QueueId| (queue.priority, queued.length(queue, submitter));
            let queued_by_priority: BTreeMap<_, _> = queues.iter().map(length).collect();
            CircuitQueue {
                circuit: circuit.clone(),
                queued: queued_by_priority.values().sum(),
                queued_by_priority,
                running: queues.iter().map(|it| running.length(it, submitter)).sum(),
                workers: fleet.with_key(circuit).take(1).count(),
                usual_partition_ms: None,
                test_key: self.circuits.is_test_key(circuit),
                pace_ms: None,
                wanted_workers: 0,
                clear_ms: None,
                oldest_queued_ms: None,
                sectors_per_hour: 0.0,
            }
        };
        let circuits = self.served.iter().filter(|it| kinds.contains(&it.kind()));
        Ok(QueueView {
            circuits: circuits.map(view).collect(),
            wanted_workers: 0,
            clear_within_ms: 0,
            at_ms: self.now(),
        })
    }
}
