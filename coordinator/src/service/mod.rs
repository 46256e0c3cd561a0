//! The coordinator's operations: each reads records, applies a pure transition, stores the result,
//! and only then tells the queue.

mod collect;
mod dispatch;
mod jobs;
mod reconcile;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use rand::Rng;
use rand::rngs::OsRng;
use tenfold_common::ids::{CircuitId, JobId};
use tenfold_common::objects::Objects;
use tenfold_common::queue::{Lane, Publisher};
use tenfold_common::time::Timestamp;
use tokio::sync::Mutex;

pub(crate) use self::jobs::{Cursor, Scope};
use crate::fleet::Fleet;
use crate::job::Job;
use crate::pool::{Pool, cores};
use crate::records::{Records, Tally, Updated};
use crate::state::StateStore;
use crate::{Circuits, Error, Policy};

/// How long a request waits for the queue. The reconciler makes up for what it did not confirm.
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(2);

/// How long a service may take to answer a readiness probe.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// What a coordinator is made of.
pub struct Parts {
    /// The truth about jobs and workers.
    pub state: Arc<dyn StateStore>,
    /// The queue.
    pub queue: Arc<dyn Publisher>,
    /// Inputs and partition proofs.
    pub objects: Arc<dyn Objects>,
    /// Intake and verifying.
    pub circuits: Arc<dyn Circuits>,
}

/// What the simulation replaces to make a run repeatable.
pub(crate) struct Surroundings {
    pub clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    pub seed: [u8; 32],
    pub verifiers: Pool,
}

/// A coordinator. It keeps nothing that matters in memory.
pub struct Coordinator {
    records: Records,
    queue: Arc<dyn Publisher>,
    objects: Arc<dyn Objects>,
    pub(crate) circuits: Arc<dyn Circuits>,
    served: Vec<CircuitId>,
    policy: Policy,
    clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    verifiers: Pool,
    fleet: Mutex<Option<Arc<Fleet>>>,
}

impl Coordinator {
    /// A coordinator over `parts`, none of which needs to be reachable yet.
    pub fn new(parts: Parts, policy: Policy) -> Result<Self, Error> {
        let surroundings = Surroundings {
            clock: Box::new(Timestamp::now),
            seed: OsRng.r#gen(),
            verifiers: Pool::new("verify", cores().min(4))?,
        };
        Ok(Self::within(parts, policy, surroundings))
    }

    pub(crate) fn within(parts: Parts, policy: Policy, surroundings: Surroundings) -> Self {
        Self {
            records: Records::new(parts.state, surroundings.seed),
            queue: parts.queue,
            objects: parts.objects,
            served: parts.circuits.served(),
            circuits: parts.circuits,
            policy,
            clock: surroundings.clock,
            verifiers: surroundings.verifiers,
            fleet: Mutex::new(None),
        }
    }

    fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// What is wrong with each service that does not answer.
    pub(crate) async fn outages(&self) -> Vec<String> {
        async fn probe<T, E: ToString>(
            service: &str,
            call: impl Future<Output = Result<T, E>>,
        ) -> Option<String> {
            match tokio::time::timeout(PROBE_TIMEOUT, call).await {
                Ok(answer) => answer.err().map(|error| error.to_string()),
                Err(_) => Some(format!("{service}: no answer in time")),
            }
        }
        let queue = async {
            match Lane::all(&self.served).first() {
                Some(lane) => probe("queue", self.queue.depth(lane)).await,
                None => Some("no circuit is served".to_owned()),
            }
        };
        let state = probe("state store", self.records.counts(Tally::Running));
        let objects = probe("object store", self.objects.check());
        let (state, queue, objects) = tokio::join!(state, queue, objects);
        [state, queue, objects].into_iter().flatten().collect()
    }

    async fn load(&self, id: &JobId) -> Result<Job, Error> {
        let job = self.records.get(id).await?;
        job.ok_or_else(|| Error::NoJob(id.clone()))
    }

    /// Applies a transition to a job, if it exists, and publishes what that made owed.
    async fn transition<T>(
        &self,
        id: &JobId,
        mut change: impl FnMut(&mut Job, Timestamp) -> T,
    ) -> Result<Option<(Job, T)>, Error> {
        let change = |job: &mut Option<Job>| Some(change(job.as_mut()?, self.now()));
        let Updated {
            before,
            after,
            value,
        } = self.records.update(id, None, change).await?;
        if let Some(job) = &after {
            log_change(before.as_ref(), job);
            self.publish(before.as_ref(), job).await;
        }
        Ok(after.zip(value))
    }

    async fn publish(&self, before: Option<&Job>, job: &Job) {
        for (lane, partitions) in job.messages_since(before) {
            let sent = self.queue.publish(&lane, &partitions);
            let error = match tokio::time::timeout(PUBLISH_TIMEOUT, sent).await {
                Ok(Ok(())) => continue,
                Ok(Err(error)) => error.to_string(),
                Err(_) => "queue: no answer in time".to_owned(),
            };
            tracing::warn!(job = %job.id, "partitions will be published later: {error}");
        }
    }
}

/// Logs the attempts that came to nothing, and the job's end.
fn log_change(before: Option<&Job>, job: &Job) {
    let Some(before) = before.filter(|before| before.end.is_none()) else {
        return;
    };
    for (partition, (old, new)) in before.partitions.iter().zip(&job.partitions).enumerate() {
        for attempt in &new.attempts {
            if let Some((outcome, detail)) = attempt.outcome().zip(attempt.detail())
                && old.running().any(|was| was.number == attempt.number)
            {
                let worker = &attempt.worker.id;
                tracing::warn!(job = %job.id, partition, %worker, %outcome, "{detail}");
            }
        }
    }
    if let Some(end) = &job.end {
        let seconds = end.at.since(job.submitted_at).as_secs_f64();
        let reason = end.reason.as_deref();
        tracing::info!(job = %job.id, seconds, reason, "job {}", end.state);
    }
}
