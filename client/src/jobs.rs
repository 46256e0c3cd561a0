//! The routes that submitters and operators call.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::CONTENT_LENGTH;
use reqwest::{Body, Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use tenfold_common::api::{
    Feature, JobDetails, JobDetailsPage, JobPage, JobQuery, JobView, ProofFormat, QueueView,
    SubmitOptions, SubmitQuery, WorkerList, WorkerView,
};
use tenfold_common::ids::{JobId, Label, WorkerId};
use tokio_util::io::ReaderStream;

use crate::transport::TIMEOUT;
use crate::wait::poll_until_final;
use crate::{Client, ClientError, RequestError};

/// Allows for a large input on a slow connection, which then waits for its turn to be checked.
const SUBMIT_TIMEOUT: Duration = Duration::from_secs(3600);

/// The coordinator aggregates a non-interactive proof on request, and may have others to do first.
const PROOF_TIMEOUT: Duration = Duration::from_secs(300);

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

/// The result of a submission.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Submitted {
    /// The job.
    pub job: JobView,
    /// The job's label. An existing job keeps the one that it has.
    pub label: Option<Label>,
    /// Whether this submission created the job, and did not find an existing one.
    pub is_new: bool,
    /// The features whose options were not sent, because the coordinator does not have them on.
    pub left_out: Vec<Feature>,
}

impl Client {
    pub(crate) async fn fetch<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
    ) -> Result<T, ClientError> {
        self.call(method, path, Ok).await?.json()
    }

    /// Succeeds if the coordinator is ready. Otherwise the error names the service that it cannot reach.
    pub async fn ready(&self) -> Result<(), ClientError> {
        self.call(Method::GET, "/readyz", Ok).await?;
        Ok(())
    }

    /// Submits an input. Submitting it again gives the same job.
    pub async fn submit(
        &self,
        input: &Input,
        options: &SubmitOptions,
    ) -> Result<Submitted, ClientError> {
        Ok(self.submit_query(input, options.clone().into()).await?)
    }

    /// Like [`submit`](Self::submit), with the newer options too. Those that the coordinator lacks or
    /// has turned off are left out, and [`Submitted::left_out`] says which.
    pub async fn submit_query(
        &self,
        input: &Input,
        mut query: SubmitQuery,
    ) -> Result<Submitted, RequestError> {
        let left_out = self.lacking(query.features()).await?;
        left_out
            .iter()
            .for_each(|&feature| query.leave_out(feature));
        let build =
            |request: RequestBuilder| input.attach(request.query(&query).timeout(SUBMIT_TIMEOUT));
        let reply = self.call(Method::POST, "/v1/jobs", build).await?;
        let JobDetails { job, label, .. } = reply.json()?;
        Ok(Submitted {
            job,
            label,
            is_new: reply.status == StatusCode::ACCEPTED,
            left_out,
        })
    }

    /// Returns the job as it is now, with the newer fields too.
    pub async fn job_details(&self, id: &JobId) -> Result<JobDetails, ClientError> {
        self.fetch(Method::GET, &format!("/v1/jobs/{id}")).await
    }

    /// Returns the job as soon as it is final, or else after `wait`, rounded down to whole seconds.
    pub async fn job(&self, id: &JobId, wait: Duration) -> Result<JobView, ClientError> {
        let path = format!("/v1/jobs/{id}?wait={}", wait.as_secs());
        let build = |request: RequestBuilder| Ok(request.timeout(wait + TIMEOUT));
        self.call(Method::GET, &path, build).await?.json()
    }

    /// Waits for the job's final state, through outages of up to five minutes.
    ///
    /// `progress` is called with the job about once a second.
    pub async fn wait(
        &self,
        id: &JobId,
        progress: impl FnMut(&JobView),
    ) -> Result<JobView, ClientError> {
        poll_until_final(|| self.job(id, Duration::from_secs(1)), progress).await
    }

    /// The proof of a job that is done, as the chain takes it.
    pub async fn proof(&self, id: &JobId) -> Result<Vec<u8>, ClientError> {
        self.proof_as(id, ProofFormat::Chain).await
    }

    /// The proof of a job that is done, in the given format.
    pub async fn proof_as(&self, id: &JobId, format: ProofFormat) -> Result<Vec<u8>, ClientError> {
        let path = format!("/v1/jobs/{id}/proof?format={format}");
        let build = |request: RequestBuilder| Ok(request.timeout(PROOF_TIMEOUT));
        Ok(self.call(Method::GET, &path, build).await?.body.into())
    }

    /// Cancels a job that is not done.
    pub async fn cancel(&self, id: &JobId) -> Result<JobView, ClientError> {
        self.fetch(Method::DELETE, &format!("/v1/jobs/{id}")).await
    }

    /// Cancels a job that the caller no longer waits for. The job is marked `abandoned`, which tells
    /// any other client that still waits for it to submit it again.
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
        let JobDetailsPage { jobs, next, .. } = self.find_job_details(query).await?;
        let jobs = jobs.into_iter().map(|details| details.job).collect();
        Ok(JobPage { jobs, next })
    }

    /// Like [`find_jobs`](Self::find_jobs), with the newer fields too.
    pub async fn find_job_details(&self, query: &JobQuery) -> Result<JobDetailsPage, ClientError> {
        let build = |request: RequestBuilder| Ok(request.query(query));
        self.call(Method::GET, "/v1/jobs", build).await?.json()
    }

    /// The queued and running partitions of each circuit.
    pub async fn queue(&self) -> Result<QueueView, ClientError> {
        self.fetch(Method::GET, "/v1/queue").await
    }

    /// All workers that were seen lately, and all that are in quarantine.
    pub async fn workers(&self) -> Result<Vec<WorkerView>, ClientError> {
        let list: WorkerList = self.fetch(Method::GET, "/v1/workers").await?;
        Ok(list.workers)
    }

    /// Lets a worker finish the partitions that it holds, and gives it no more.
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
