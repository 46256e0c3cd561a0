//! The part that all bridges share: submit an input, and wait for its proof.

use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use bytes::Bytes;
use tenfold_circuit::{Claims, Kind};
use tenfold_client::{Client, ClientError, NoProof};
use tenfold_common::api::{JobState, JobView};
use tenfold_common::ids::{JobId, Priority};
use tenfold_common::retry::upload_backoff;

use crate::Failure;
use crate::callers::{Caller, Callers};
use crate::coverage::Coverage;
use crate::hold::{retry_upload, retry_while_job_exists};
use crate::limits::Limits;
use crate::metrics::Metrics;
use crate::sectors::{ReadOptions, SectorReader};
use crate::task::Task;
use crate::test_keys;

/// How long one request waits for a job to end. Most proxies allow a connection to idle for longer.
const LONG_POLL: Duration = Duration::from_secs(25);

/// A bridge's settings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BridgeOptions {
    /// The priority of a request that does not give one.
    pub priority: Priority,
    /// How long a job keeps running after its last caller has left, before it is cancelled.
    pub cancel_after: Duration,
    /// Whether a node may get the proof of a 32 or 64 GiB sector under a test key. Otherwise its call
    /// is held until the cluster has the ceremony's key, or fails at once if it is for a PoSt.
    pub test_keys: bool,
    /// How the sectors of a PoSt are read, where the node sends no vanilla proofs.
    pub reads: ReadOptions,
}

impl Default for BridgeOptions {
    fn default() -> Self {
        Self {
            priority: Priority::default(),
            cancel_after: Duration::from_secs(600),
            test_keys: false,
            reads: ReadOptions::default(),
        }
    }
}

/// A C1, with what the node's protocol says about it.
#[derive(Clone, Debug, Default)]
pub struct ProofRequest {
    /// The C1, in any form that tenfold reads.
    pub c1: Bytes,
    /// The miner, sector number and proof type that the C1 must match.
    pub claims: Claims,
    /// The size in bytes that the C1's sector must have.
    pub sector_size: Option<u64>,
    /// The job's priority, in place of [`BridgeOptions::priority`].
    pub priority: Option<Priority>,
}

impl From<Bytes> for ProofRequest {
    fn from(c1: Bytes) -> Self {
        Self {
            c1,
            ..Self::default()
        }
    }
}

/// A finished job, with its proof.
#[derive(Clone, Debug)]
pub struct Proved {
    /// The job.
    pub job: JobView,
    /// Its proof, as the chain takes it.
    pub proof: Vec<u8>,
}

/// Submits a node's inputs to a cluster, and waits for their proofs. Its clones share their state.
#[derive(Clone)]
pub struct Bridge {
    pub(crate) client: Client,
    pub(crate) coverage: Arc<Coverage>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) reader: Arc<SectorReader>,
    /// Whether a sector's call also outlasts a failed job, a missing key and the coordinator's limit on
    /// bodies, so that only bad input or a cancellation ends it.
    pub(crate) never_gives_up: bool,
    priority: Priority,
    test_keys: bool,
    callers: Arc<Callers>,
    limits: Arc<Limits>,
}

impl Bridge {
    /// A bridge to the cluster of `client`, which need not be reachable yet.
    pub fn new(client: Client, options: &BridgeOptions) -> Self {
        Self {
            callers: Callers::new(client.clone(), options.cancel_after),
            coverage: Arc::new(Coverage::new(options.test_keys)),
            client,
            metrics: Arc::default(),
            reader: Arc::new(SectorReader::new(options.reads)),
            never_gives_up: false,
            priority: options.priority,
            test_keys: options.test_keys,
            limits: Arc::default(),
        }
    }

    /// Has the cluster prove a C1.
    ///
    /// If the future is dropped, the job keeps running for [`BridgeOptions::cancel_after`]. A call
    /// with the same C1 in that time waits for the same job.
    pub async fn prove(&self, request: ProofRequest) -> Result<Proved, Failure> {
        let priority = request.priority;
        (self.prove_task(Kind::PoRep, priority, || Task::of_c1(request))).await
    }

    /// Has the cluster prove the task that `convert` makes. That consumes the node's request, so a
    /// waiting call does not keep the original in memory.
    pub(crate) async fn prove_task(
        &self,
        kind: Kind,
        priority: Option<Priority>,
        convert: impl FnOnce() -> Result<Task, Failure> + Send + 'static,
    ) -> Result<Proved, Failure> {
        let _open = self.metrics.open_call(kind);
        let proving = async {
            let permit = self.limits.conversion(kind).await;
            let converting = tokio::task::spawn_blocking(move || {
                let _permit = permit;
                convert()
            });
            let panicked = |_| Failure::Refused("reading the input failed unexpectedly".to_owned());
            let mut task = converting.await.map_err(panicked)??;
            task.options.priority = priority.or(Some(match kind {
                Kind::WinningPost => Priority::Critical,
                Kind::WindowPost => Priority::High,
                _ => self.priority,
            }));
            let outcome = match kind.is_post() {
                true => self.prove_or_fail_at_once(&task).await,
                false => self.prove_or_hold(&task).await,
            };
            if !matches!(outcome, Err(Failure::Refused(_))) {
                self.coverage.note_call(task.circuit);
            }
            outcome
        };
        let outcome = proving.await;
        self.metrics.ended(kind, outcome.is_ok()).inc();
        match &outcome {
            Ok(proved) => tracing::info!(job = %proved.job.id, "returning the proof"),
            // The caller logs these, since it may have a fallback.
            Err(_) if kind.is_post() => {}
            Err(failure) => tracing::warn!("returning an error: {failure}"),
        }
        outcome
    }

    /// Proves a sector's PoRep or SnapDeals, and holds the call for as long as that may succeed.
    async fn prove_or_hold(&self, task: &Task) -> Result<Proved, Failure> {
        let is_final = |error: &ClientError| {
            error.is_refusal() && (error.status() == Some(400) || !self.never_gives_up)
        };
        let after_failure = self.metrics.hold();
        let attempt = || async {
            let probe = || async { self.client.queue().await.map(drop) };
            let uploading =
                retry_upload(|| self.upload(task), probe, is_final, self.metrics.hold());
            let (caller, job) = match uploading.await {
                Ok(submitted) => submitted,
                Err(refusal) => return Ok(Err(Failure::Refused(refusal.to_string()))),
            };
            if !self.may_return(&job, task) {
                test_keys::hold(&self.client, &job, task, self.metrics.hold()).await;
                return Err(SubmitAgain);
            }
            let outcome = loop {
                let poll = || poll(&self.client, &job.id, LONG_POLL);
                let Some(progress) = retry_while_job_exists(poll, self.metrics.hold()).await else {
                    tracing::warn!(job = %job.id, "the cluster has lost the job, so it is submitted again");
                    break Err(SubmitAgain);
                };
                if let Some(outcome) = progress {
                    break outcome;
                }
            };
            caller.job_ended();
            match outcome? {
                Err(Failure::Ended(end))
                    if self.never_gives_up && end.state == JobState::Failed =>
                {
                    after_failure.record(format!("it is submitted again, since {end}"));
                    Err(SubmitAgain)
                }
                outcome => Ok(outcome),
            }
        };
        let outcome = attempt.retry(upload_backoff()).await;
        outcome.expect("an input is submitted again without limit")
    }

    /// Whether the node may get this job's proof, given its key. Warns if that is a test key.
    pub(crate) fn may_return(&self, job: &JobView, task: &Task) -> bool {
        if !job.test_key {
            return true;
        }
        let is_allowed = self.test_keys || !test_keys::would_reach_the_chain(task.circuit);
        if is_allowed {
            tracing::warn!(job = %job.id, "a test key is in use: the chain would reject the proof");
        }
        is_allowed
    }

    /// Submits the input once. The upload is a task of its own, which finishes even if the node
    /// drops its call. The bridge therefore learns the id of every job that it creates, and can
    /// cancel the job later.
    pub(crate) async fn upload(&self, task: &Task) -> Result<(Caller, JobView), ClientError> {
        let permit = self.limits.upload(task.circuit.kind()).await;
        let (bridge, input, query) = (self.clone(), task.input.clone(), task.query());
        let upload = tokio::spawn(async move {
            let _permit = permit;
            let submitted = bridge.client.submit_query(&input, query).await?;
            let job = submitted.job;
            let caller = bridge.callers.join(job.id.clone());
            match submitted.is_new {
                true => tracing::info!(job = %job.id, kind = %job.kind, "submitted"),
                false => tracing::info!(job = %job.id, state = %job.state, "found the job again"),
            }
            Ok((caller, job))
        });
        match upload.await {
            Ok(outcome) => outcome,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The runtime is shutting down, and will drop this call too.
            Err(_) => std::future::pending().await,
        }
    }
}

/// An input's job or its inputs are lost, or the job was abandoned by an earlier call, or has a test key.
#[derive(Debug)]
pub(crate) struct SubmitAgain;

/// How the wait for one job ends.
pub(crate) type Ending = Result<Result<Proved, Failure>, SubmitAgain>;

/// Waits up to `wait` for a job to end. Returns `None` if it is still under way.
pub(crate) async fn poll(
    client: &Client,
    id: &JobId,
    wait: Duration,
) -> Result<Option<Ending>, ClientError> {
    let details = client.poll(id, wait).await?;
    let job = details.job;
    Ok(if job.state == JobState::Done {
        let proof = client.proof(id).await?;
        Some(Ok(Ok(Proved { job, proof })))
    } else if job.abandoned {
        tracing::info!(job = %id, "an earlier call abandoned the job, so it is submitted again");
        Some(Err(SubmitAgain))
    } else if job.state.is_final() {
        Some(Ok(Err(NoProof::of(&job).into())))
    } else if details.inputs_lost {
        tracing::warn!(job = %id, "the cluster has lost the job's inputs, so it is submitted again");
        Some(Err(SubmitAgain))
    } else {
        None
    })
}
