//! The routes for jobs.

use std::time::Duration;

use reqwest::{Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use tenfold_common::api::{
    CallerView, Feature, JobDetails, JobDetailsPage, JobPage, JobQuery, JobView, ProofFormat,
    SubmitOptions, SubmitQuery,
};
use tenfold_common::ids::{JobId, Label, ShortJobId};

use crate::response::Reply;
use crate::transport::{Request, TIMEOUT};
use crate::{Client, ClientError, Input, RequestError};

/// Allows for a large input on a slow connection, which then waits for its turn to be checked.
const SUBMIT_TIMEOUT: Duration = Duration::from_secs(3600);

/// The coordinator aggregates a non-interactive proof on request, and may have others to do first.
const PROOF_TIMEOUT: Duration = Duration::from_secs(300);

/// The result of a submission.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Submitted {
    /// The job.
    pub job: JobView,
    /// The job's label. An existing job keeps the one that it has.
    pub label: Option<Label>,
    /// How many active workers have the key of the job's circuit, if the coordinator says.
    pub workers: Option<usize>,
    /// Whether this submission created the job, and did not find an existing one.
    pub is_new: bool,
    /// The features whose options were not sent, because the coordinator does not have them on.
    pub left_out: Vec<Feature>,
    /// The job with all its newer fields.
    pub details: JobDetails,
}

impl Client {
    pub(crate) async fn fetch<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
    ) -> Result<T, ClientError> {
        Ok(self.call(Request::new(method, path), Reply::json).await?)
    }

    /// Succeeds if the coordinator is ready. Otherwise the error names the service that it cannot reach.
    pub async fn ready(&self) -> Result<(), ClientError> {
        let request = Request::new(Method::GET, "/readyz");
        Ok(self.call(request, Reply::ready).await?)
    }

    /// The name and role of this client's token.
    pub async fn caller(&self) -> Result<CallerView, ClientError> {
        self.fetch(Method::GET, "/v1/caller").await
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
        let build = |request: RequestBuilder| request.query(&query).timeout(SUBMIT_TIMEOUT);
        let request = Request::new(Method::POST, "/v1/jobs").with(&build);
        let read = |reply: &Reply| Ok((reply.json()?, reply.status));
        let (details, status): (JobDetails, _) = self.call(request.upload(input), read).await?;
        Ok(Submitted {
            job: details.job.clone(),
            label: details.label.clone(),
            workers: details.workers,
            details,
            is_new: status == StatusCode::ACCEPTED,
            left_out,
        })
    }

    /// The whole id of the job that `id` stands for. The coordinator is asked only if it is short.
    pub async fn resolve(&self, id: &ShortJobId) -> Result<JobId, ClientError> {
        match id.whole() {
            Some(whole) => Ok(whole),
            None => Ok(self
                .fetch::<JobView>(Method::GET, &format!("/v1/jobs/{id}"))
                .await?
                .id),
        }
    }

    /// Returns the job as it is now, with the newer fields too.
    pub async fn job_details(&self, id: &JobId) -> Result<JobDetails, ClientError> {
        self.fetch(Method::GET, &format!("/v1/jobs/{id}")).await
    }

    /// Returns the job as soon as it is final, or else after `wait`, rounded down to whole seconds.
    pub async fn job(&self, id: &JobId, wait: Duration) -> Result<JobView, ClientError> {
        Ok(self.poll(id, wait).await?.job)
    }

    /// Like [`job`](Self::job), with the newer fields too.
    pub async fn poll(&self, id: &JobId, wait: Duration) -> Result<JobDetails, ClientError> {
        let path = format!("/v1/jobs/{id}?wait={}", wait.as_secs());
        let build = |request: RequestBuilder| request.timeout(wait + TIMEOUT);
        let request = Request::new(Method::GET, &path).with(&build);
        Ok(self.call(request, Reply::json).await?)
    }

    /// Waits for the job's final state, through outages of up to five minutes, or as long as a
    /// [patient](Self::patient) client was given.
    ///
    /// `progress` is called with the job about once a second.
    pub async fn wait(
        &self,
        id: &JobId,
        mut progress: impl FnMut(&JobView),
    ) -> Result<JobView, ClientError> {
        let until_final = |details: &JobDetails| {
            progress(&details.job);
            details.job.state.is_final()
        };
        Ok(self.wait_until(id, until_final).await?.job)
    }

    /// Like [`wait`](Self::wait), but returns the job as soon as `is_enough` accepts it, or it is final.
    pub async fn wait_until(
        &self,
        id: &JobId,
        mut is_enough: impl FnMut(&JobDetails) -> bool,
    ) -> Result<JobDetails, ClientError> {
        let client = self.for_waiting();
        loop {
            let details = client.poll(id, Duration::from_secs(1)).await?;
            if is_enough(&details) || details.job.state.is_final() {
                return Ok(details);
            }
        }
    }

    /// The proof of a job that is done, as the chain takes it.
    pub async fn proof(&self, id: &JobId) -> Result<Vec<u8>, ClientError> {
        self.proof_as(id, ProofFormat::Chain).await
    }

    /// The proof of a job that is done, in the given format.
    pub async fn proof_as(&self, id: &JobId, format: ProofFormat) -> Result<Vec<u8>, ClientError> {
        let path = format!("/v1/jobs/{id}/proof?format={format}");
        let build = |request: RequestBuilder| request.timeout(PROOF_TIMEOUT);
        let request = Request::new(Method::GET, &path).with(&build);
        Ok(self.call(request, Reply::proof).await?)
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
        let build = |request: RequestBuilder| request.query(query);
        let request = Request::new(Method::GET, "/v1/jobs").with(&build);
        Ok(self.call(request, Reply::json).await?)
    }
}
