//! What the coordinator says, reduced to what the planner decides by.

use tenfold_client::{Client, ClientError};
use tenfold_common::api::{QueueView, WorkerDetails, WorkerStatus};
use tenfold_common::ids::{ProofKind, WorkerId, WorkerName};

pub(crate) struct Observation {
    /// The workers wanted in all, whoever starts them.
    pub wanted: usize,
    pub workers: Vec<Worker>,
}

#[derive(Clone)]
pub(crate) struct Worker {
    pub id: WorkerId,
    pub name: WorkerName,
    pub state: State,
    /// How far it is with a step of its start, if it can tell.
    pub percent: Option<u8>,
    /// Partitions that it holds.
    pub running: u64,
    /// Whether it has the keys for all of the backlog.
    pub has_keys: bool,
    /// Its price an hour, or zero if it has named none.
    pub price: f64,
}

/// In the order in which machines are given back when there are too many.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum State {
    Gone,
    Drained,
    /// It is on probation, or the coordinator has none of its keys.
    Failing,
    /// It is fetching or loading its keys.
    Starting,
    Ready,
}

impl Observation {
    pub async fn fetch(client: &Client, kinds: &[ProofKind]) -> Result<Self, ClientError> {
        let (queue, workers) = tokio::try_join!(client.queue_of(kinds), client.worker_details())?;
        let workers = workers.into_iter().map(|it| Worker::new(it, &queue));
        Ok(Self {
            wanted: queue.wanted_workers.try_into().unwrap_or(usize::MAX),
            workers: workers.collect(),
        })
    }
}

impl Worker {
    fn new(details: WorkerDetails, queue: &QueueView) -> Self {
        let view = details.worker;
        let mut needed = queue.circuits.iter().filter(|it| it.wanted_workers > 0);
        Self {
            state: match view.standing {
                WorkerStatus::Gone => State::Gone,
                WorkerStatus::Drained => State::Drained,
                WorkerStatus::Active if details.starting.is_some() => State::Starting,
                WorkerStatus::Active if !view.circuits.is_empty() => State::Ready,
                WorkerStatus::Active | WorkerStatus::Quarantined => State::Failing,
            },
            percent: details.starting.and_then(|it| it.percent),
            has_keys: needed.all(|it| view.circuits.contains(&it.circuit)),
            price: details.price_per_hour.map_or(0.0, |price| price.amount()),
            running: view.running,
            id: view.id,
            name: view.name,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn seen(standing: &str, circuits: &[&str], starting: Value) -> (State, bool) {
        let circuit = |name, wanted| {
            json!({"circuit": name, "wanted_workers": wanted, "queued": 0, "queued_by_priority": {},
                   "running": 0, "workers": 0})
        };
        let queue = json!({"circuits": [circuit("busy", 1), circuit("quiet", 0)]});
        let details = json!({
            "id": "0".repeat(16), "name": "a", "account": "b", "standing": standing,
            "circuits": circuits, "starting": starting, "devices": [], "version": "",
            "running": 0, "proved": 0, "failed": 0, "last_seen_ms": 0,
        });
        let queue = serde_json::from_value(queue).unwrap();
        let worker = Worker::new(serde_json::from_value(details).unwrap(), &queue);
        (worker.state, worker.has_keys)
    }

    #[test]
    fn a_worker_without_keys_is_failing_unless_it_is_starting() {
        let fetching = json!({"step": "fetching"});
        assert_eq!(seen("active", &[], fetching.clone()).0, State::Starting);
        assert_eq!(seen("drained", &[], fetching).0, State::Drained);
        assert_eq!(seen("active", &[], Value::Null).0, State::Failing);
        assert_eq!(seen("active", &["busy"], Value::Null), (State::Ready, true));
        assert_eq!(
            seen("active", &["quiet"], Value::Null),
            (State::Ready, false)
        );
    }
}
