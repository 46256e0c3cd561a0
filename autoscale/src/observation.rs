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
                WorkerStatus::Active if view.circuits.is_empty() => State::Starting,
                WorkerStatus::Active => State::Ready,
                WorkerStatus::Quarantined => State::Failing,
            },
            has_keys: needed.all(|it| view.circuits.contains(&it.circuit)),
            price: details.price_per_hour.map_or(0.0, |price| price.amount()),
            running: view.running,
            id: view.id,
            name: view.name,
        }
    }

    /// Whether it counts towards the wanted workers. One that is starting has named no keys yet.
    pub fn is_of_use(&self) -> bool {
        self.state == State::Starting || (self.state == State::Ready && self.has_keys)
    }
}
