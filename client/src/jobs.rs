//! The public routes.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::CONTENT_LENGTH;
use reqwest::{Body, Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use tenfold_common::api::{
    JobPage, JobQuery, JobView, ProofFormat, QueueView, SubmitOptions, WorkerList, WorkerView,
};
use tenfold_common::backoff::Backoff;
use tenfold_common::ids::{JobId, WorkerId};
use tokio::time::Instant;
use tokio_util::io::ReaderStream;

use crate::transport::TIMEOUT;
use crate::{Client, ClientError};

/// A large input over a slow link, behind others at intake.
const SUBMIT_TIMEOUT: Duration = Duration::from_secs(3600);

/// An aggregate is made when it is asked for, and may be behind others.
const PROOF_TIMEOUT: Duration = Duration::from_secs(300);

/// How long an outage may last before waiting for a job is given up.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(300);

/// What to submit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Input {
    /// A file, which is streamed.
    File(PathBuf),
    /// Bytes in memory.
    Bytes(Bytes),
}

impl From<Vec<u8>> for Input {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl Input {
    fn attach(&self, request: RequestBuilder) -> Result<RequestBuilder, ClientError> {
        let path = match self {
            Self::Bytes(bytes) => return Ok(request.body(bytes.clone())),
            Self::File(path) => path,
        };
        let unreadable = |error| ClientError::File(path.clone(), error);
        let file = std::fs::File::open(path).map_err(unreadable)?;
        let metadata = file.metadata().map_err(unreadable)?;
        if metadata.is_dir() {
            return Err(unreadable(std::io::ErrorKind::IsADirectory.into()));
        }
        let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10);
        let request = request.body(Body::wrap_stream(chunks));
        Ok(match metadata.is_file() {
            true => request.header(CONTENT_LENGTH, metadata.len()),
            false => request,
        })
    }
}

/// The answer to a submission.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Submitted {
    /// The job.
    pub job: JobView,
    /// Whether this submission made it.
    pub is_new: bool,
}

impl Client {
    async fn fetch<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
    ) -> Result<T, ClientError> {
        self.call(method, path, Ok).await?.json()
    }

    /// Succeeds if the coordinator is ready. Otherwise the error says what it lacks.
    pub async fn ready(&self) -> Result<(), ClientError> {
        self.call(Method::GET, "/readyz", Ok).await.map(drop)
    }

    /// Submits an input. Submitting it again gives the same job.
    pub async fn submit(
        &self,
        input: &Input,
        options: &SubmitOptions,
    ) -> Result<Submitted, ClientError> {
        let build =
            |request: RequestBuilder| input.attach(request.query(options).timeout(SUBMIT_TIMEOUT));
        let answer = self.call(Method::POST, "/v1/jobs", build).await?;
        Ok(Submitted {
            job: answer.json()?,
            is_new: answer.status == StatusCode::ACCEPTED,
        })
    }

    /// The job, once it is final or `wait` has passed, in whole seconds.
    pub async fn job(&self, id: &JobId, wait: Duration) -> Result<JobView, ClientError> {
        let path = format!("/v1/jobs/{id}?wait={}", wait.as_secs());
        let build = |request: RequestBuilder| Ok(request.timeout(wait + TIMEOUT));
        self.call(Method::GET, &path, build).await?.json()
    }

    /// Waits for the job's final state, through outages of up to five minutes.
    ///
    /// `progress` sees the job about once a second.
    pub async fn wait(
        &self,
        id: &JobId,
        mut progress: impl FnMut(&JobView),
    ) -> Result<JobView, ClientError> {
        let mut backoff = Backoff::default();
        let mut last_answer = Instant::now();
        loop {
            match self.job(id, Duration::from_secs(1)).await {
                Ok(job) => {
                    progress(&job);
                    if job.state.is_final() {
                        return Ok(job);
                    }
                    (backoff, last_answer) = (Backoff::default(), Instant::now());
                }
                Err(error) if error.is_transient() && last_answer.elapsed() < OUTAGE_PATIENCE => {
                    backoff.wait().await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// The proof of a job that is done, as the chain takes it.
    pub async fn proof(&self, id: &JobId) -> Result<Vec<u8>, ClientError> {
        self.proof_as(id, ProofFormat::Chain).await
    }

    /// The proof of a job that is done.
    pub async fn proof_as(&self, id: &JobId, format: ProofFormat) -> Result<Vec<u8>, ClientError> {
        let path = format!("/v1/jobs/{id}/proof?format={format}");
        let build = |request: RequestBuilder| Ok(request.timeout(PROOF_TIMEOUT));
        Ok(self.call(Method::GET, &path, build).await?.body.into())
    }

    /// Cancels a job that is not done.
    pub async fn cancel(&self, id: &JobId) -> Result<JobView, ClientError> {
        self.fetch(Method::DELETE, &format!("/v1/jobs/{id}")).await
    }

    /// Cancels a job only because nobody here waits for it any more.
    pub async fn abandon(&self, id: &JobId) -> Result<JobView, ClientError> {
        let path = format!("/v1/jobs/{id}?abandoned=true");
        self.fetch(Method::DELETE, &path).await
    }

    /// A page of jobs, newest first. `after` is the `next` of the page before.
    pub async fn jobs(&self, limit: usize, after: Option<&str>) -> Result<JobPage, ClientError> {
        let mut query = JobQuery::default();
        (query.limit, query.after) = (Some(limit), after.map(str::to_owned));
        self.find_jobs(&query).await
    }

    /// A page of the jobs that pass a filter, newest first.
    pub async fn find_jobs(&self, query: &JobQuery) -> Result<JobPage, ClientError> {
        let build = |request: RequestBuilder| Ok(request.query(query));
        self.call(Method::GET, "/v1/jobs", build).await?.json()
    }

    /// The work that is owed.
    pub async fn queue(&self) -> Result<QueueView, ClientError> {
        self.fetch(Method::GET, "/v1/queue").await
    }

    /// The fleet.
    pub async fn workers(&self) -> Result<Vec<WorkerView>, ClientError> {
        let list: WorkerList = self.fetch(Method::GET, "/v1/workers").await?;
        Ok(list.workers)
    }

    /// Lets a worker finish what it holds, and gives it no more.
    pub async fn drain(&self, id: &WorkerId) -> Result<WorkerView, ClientError> {
        self.fetch(Method::POST, &format!("/v1/workers/{id}/drain"))
            .await
    }

    /// Lifts a worker's drain or quarantine.
    pub async fn release(&self, id: &WorkerId) -> Result<WorkerView, ClientError> {
        self.fetch(Method::POST, &format!("/v1/workers/{id}/release"))
            .await
    }
}
