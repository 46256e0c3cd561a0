//! From a node's C1 to its proof, however long the cluster is busy or away.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tenfold_circuit::{Claims, Compact};
use tenfold_client::{Client, ClientError, Input, NoProof};
use tenfold_common::api::{JobState, JobView, SubmitOptions};
use tenfold_common::backoff::Backoff;
use tenfold_common::ids::{JobId, Priority};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Failure;
use crate::callers::{Callers, Wait};

/// Short enough for the idle timeouts of most proxies.
const LONG_POLL: Duration = Duration::from_secs(25);

/// The pause after a submission that only time or an operator can help, such as one over a quota.
/// Each try costs the coordinator a whole check.
const LONG_PAUSE: Duration = Duration::from_secs(10);

/// The node needs its cores and its memory for sealing.
const PARALLEL_PARSES: usize = 2;

/// On a slow link, more would each fall below the least speed that a coordinator accepts.
const PARALLEL_UPLOADS: usize = 4;

/// How a bridge treats its calls.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BridgeOptions {
    /// The priority of a call that names none.
    pub priority: Priority,
    /// How long a job runs on with nobody waiting for it.
    pub cancel_after: Duration,
}

impl Default for BridgeOptions {
    fn default() -> Self {
        Self {
            priority: Priority::default(),
            cancel_after: Duration::from_secs(600),
        }
    }
}

/// A C1 in any form, and what the node's protocol says beside it.
#[derive(Clone, Debug, Default)]
pub struct Order {
    /// The C1.
    pub c1: Bytes,
    /// What it must agree with.
    pub claims: Claims,
    /// The size in bytes that its sector must have.
    pub sector_size: Option<u64>,
    /// How urgent it is.
    pub priority: Option<Priority>,
}

impl From<Bytes> for Order {
    fn from(c1: Bytes) -> Self {
        Self {
            c1,
            ..Self::default()
        }
    }
}

/// A job that is done.
#[derive(Clone, Debug)]
pub struct Proved {
    /// The job.
    pub job: JobView,
    /// Its proof, as the chain takes it.
    pub proof: Vec<u8>,
}

/// A node's way to a cluster. Its clones share their state.
#[derive(Clone)]
pub struct Bridge {
    client: Client,
    priority: Priority,
    callers: Arc<Callers>,
    parses: Arc<Semaphore>,
    uploads: Arc<Semaphore>,
}

impl Bridge {
    /// A bridge to the cluster of `client`, which need not be reachable yet.
    pub fn new(client: Client, options: &BridgeOptions) -> Self {
        Self {
            callers: Callers::new(client.clone(), options.cancel_after),
            client,
            priority: options.priority,
            parses: Arc::new(Semaphore::new(PARALLEL_PARSES)),
            uploads: Arc::new(Semaphore::new(PARALLEL_UPLOADS)),
        }
    }

    /// Has the cluster prove a C1. If the future is dropped, the job runs on for a while, and the
    /// same C1 finds it again.
    pub async fn prove(&self, order: Order) -> Result<Proved, Failure> {
        let outcome = self.see_through(order).await;
        match &outcome {
            Ok(proved) => tracing::info!(job = %proved.job.id, "returning the proof"),
            Err(failure) => tracing::warn!("returning an error: {failure}"),
        }
        outcome
    }

    async fn see_through(&self, order: Order) -> Result<Proved, Failure> {
        let priority = order.priority.unwrap_or(self.priority);
        let compact = self.compact(order).await?;
        let options = SubmitOptions {
            priority: Some(priority),
            proof_type: Some(compact.proof_type.to_string()),
            ..SubmitOptions::default()
        };
        let input = Input::from(compact.bytes);
        loop {
            let wait = self.submit(&input, &options).await?;
            let outcome = self.follow(&wait.job).await;
            wait.end();
            match outcome {
                Some(outcome) => return outcome,
                None => Backoff::default().wait().await,
            }
        }
    }

    /// Takes the order whole, so that a call that waits holds only the compact form.
    async fn compact(&self, order: Order) -> Result<Compact, Failure> {
        let (turn, sector_size) = (turn(&self.parses).await, order.sector_size);
        let parsing = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            Compact::of(&order.c1, &order.claims)
        });
        let panicked = |_| Failure::Refused("reading the C1 failed unexpectedly".to_owned());
        let compact = parsing.await.map_err(panicked)??;
        let size = compact.proof_type.sector_size();
        match sector_size {
            Some(bytes) if bytes != size.bytes() => Err(Failure::Refused(format!(
                "the sector size was given as {bytes}, but the C1 is for a {size} sector"
            ))),
            _ => Ok(compact),
        }
    }

    async fn submit(&self, input: &Input, options: &SubmitOptions) -> Result<Wait, Failure> {
        let mut holding = Holding::default();
        loop {
            let error = match self.submit_once(input.clone(), options.clone()).await {
                Ok(wait) => return Ok(wait),
                // A proxy's refusal, as of a body over its limit, says nothing about the input.
                Err(error) if error.is_refusal() && !error.is_foreign() => {
                    return Err(Failure::Refused(error.to_string()));
                }
                Err(error) => error,
            };
            holding.after(&error).await;
            // The input is large, so a small request finds out when to send it again.
            while let Err(error) = self.client.queue().await {
                holding.after(&error).await;
            }
            if !error.is_transient() || error.status() == Some(429) {
                tokio::time::sleep(LONG_PAUSE).await;
            }
        }
    }

    /// Runs to its end even if the caller leaves, so that no job is made without our knowing.
    async fn submit_once(&self, input: Input, options: SubmitOptions) -> Result<Wait, ClientError> {
        let (bridge, turn) = (self.clone(), turn(&self.uploads).await);
        let upload = tokio::spawn(async move {
            let _turn = turn;
            let submitted = bridge.client.submit(&input, &options).await?;
            let job = submitted.job;
            let wait = bridge.callers.join(job.id.clone());
            match submitted.is_new {
                true => tracing::info!(job = %job.id, kind = %job.kind, "submitted"),
                false => tracing::info!(job = %job.id, state = %job.state, "found the job again"),
            }
            if job.test_key {
                tracing::warn!(job = %job.id, "a test key is in use: the chain would reject the proof");
            }
            Ok(wait)
        });
        match upload.await {
            Ok(outcome) => outcome,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The runtime is shutting down, and will drop this call too.
            Err(_) => std::future::pending().await,
        }
    }

    /// The job's outcome, or nothing if it must be submitted again.
    async fn follow(&self, id: &JobId) -> Option<Result<Proved, Failure>> {
        let mut holding = Holding::default();
        loop {
            let error = match self.client.job(id, LONG_POLL).await {
                Ok(job) if job.state == JobState::Done => match self.client.proof(id).await {
                    Ok(proof) => return Some(Ok(Proved { job, proof })),
                    Err(error) => error,
                },
                Ok(job) if job.abandoned => {
                    tracing::info!(job = %id, "given up for an earlier call, so it is submitted again");
                    return None;
                }
                Ok(job) if job.state.is_final() => return Some(Err(NoProof::of(&job).into())),
                Ok(_) => {
                    holding = Holding::default();
                    continue;
                }
                Err(error) => error,
            };
            if error.status() == Some(404) {
                tracing::warn!(job = %id, "the cluster has lost the job, so it is submitted again");
                return None;
            }
            holding.after(&error).await;
        }
    }
}

async fn turn(turns: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    let turn = turns.clone().acquire_owned().await;
    turn.expect("the semaphore is never closed")
}

/// Pauses between tries, and logs each new reason once.
#[derive(Default)]
struct Holding {
    backoff: Backoff,
    reason: String,
}

impl Holding {
    async fn after(&mut self, error: &ClientError) {
        let reason = error.to_string();
        if reason != self.reason {
            tracing::warn!("holding a call: {reason}");
            self.reason = reason;
        }
        self.backoff.wait().await;
    }
}
