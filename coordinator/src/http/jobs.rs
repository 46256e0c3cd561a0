//! The routes for jobs.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use serde::Deserialize;
use tenfold_common::api::{
    JobDetails, JobDetailsPage, JobQuery, ProofFormat, SubmitOptions, SubmitQuery,
};
use tenfold_common::ids::{JobId, Label, Lane};
use utoipa::{IntoParams, ToSchema};

use super::access::Caller;
use super::extract::{Path, Query};
use super::{ApiError, Shared};
use crate::Error;
use crate::intake::{Fate, IntakeError, Sender, Upload};
use crate::job::JobRequest;
use crate::service::Cursor;
use crate::tokens::Role;

pub(super) const READERS: &[Role] = &[Role::Submitter, Role::Viewer];
const MAX_WAIT_SECONDS: u64 = 300;
const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 500;

/// Raw bytes.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
struct Binary(#[expect(dead_code, reason = "the type only describes a body")] Vec<u8>);

/// Submit a job
///
/// The kind of proof is recognised from the content. The same content from the same token is the same job, whatever its form.
#[utoipa::path(
    post, path = "/v1/jobs", tag = "jobs", operation_id = "submit_job",
    params(
        SubmitOptions,
        ("label" = Option<Label>, Query, description = "Text to store with the job. It needs the feature `labels`"),
    ),
    request_body(
        content = inline(Binary), content_type = "application/octet-stream",
        description = "A C1, or the input of another kind, in any form, plain or in gzip or zstd. Its Content-Type is ignored",
    ),
    responses(
        (status = 202, description = "A new job", body = JobDetails,
            headers(("Location" = String, description = "The job's path"))),
        (status = 200, description = "The job that exists", body = JobDetails,
            headers(("Location" = String, description = "The job's path"))),
        (status = 400, description = "The input or the query is wrong"),
        (status = 408, description = "The body arrived too slowly"),
        (status = 409, description = "An option needs a feature that is off"),
        (status = 413, description = "The body is too large, as sent or decompressed"),
        (status = 422, description = "The coordinator lacks a key that this input needs"),
        (status = 429, description = "The token has too many unfinished jobs or uploads. See `Retry-After`"),
    ),
)]
pub(super) async fn submit(
    State(api): Shared,
    caller: Result<Caller, ApiError>,
    query: Result<Query<SubmitQuery>, ApiError>,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse, ApiError> {
    // This comes before any refusal. Dropping it drains the body, so that the refusal reaches a client
    // that is still sending.
    let upload = Upload::new(&headers, body);
    let caller = caller?;
    caller.require(&[Role::Submitter])?;
    let Query(query) = query?;
    api.coordinator.require(&query.features()).await?;
    let SubmitQuery { options, label, .. } = query;

    let priority = options.priority.unwrap_or_default();
    let (account, repeats) = (&caller.account, &api.intake.repeats);
    let sender = Sender {
        account,
        user: &caller.user(),
        full_quota: match repeats.is_paused(account) {
            true => api.coordinator.full_quota(account, Lane::Sealing).await?,
            false => None,
        },
    };
    let size = upload.declared.unwrap_or(0);
    let checked = api.intake.check(upload, sender, options).await;
    if let Err(IntakeError::Disk(_)) = checked {
        api.coordinator.health.disk.refused(size);
    }
    let checked = checked?;
    let request = JobRequest {
        submitter: account.clone(),
        priority,
        label,
        intake: checked.took,
    };
    let submitted = api.coordinator.submit(&request, &checked.submission).await;
    let record = |fate| repeats.record(account, checked.fingerprint, fate);
    match submitted {
        Ok((_, true)) => record(Fate::NewJob),
        Ok((_, false)) => record(Fate::Repeat),
        Err(Error::Quota { .. }) => record(Fate::OverQuota),
        Err(_) => {}
    }
    let (job, is_new) = submitted?;
    let status = if is_new {
        StatusCode::ACCEPTED
    } else {
        StatusCode::OK
    };
    let location = [(header::LOCATION, format!("/v1/jobs/{}", job.job.id))];
    Ok((status, location, Json(job)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Wait {
    /// Answer when the job ends, or after this many seconds. More than 300 counts as 300.
    #[serde(default)]
    #[param(minimum = 0)]
    wait: i64,
}

/// Read a job, or wait for its end
///
/// Its partitions list their attempts: which worker, when, and the time in each stage.
#[utoipa::path(
    get, path = "/v1/jobs/{id}", tag = "jobs", operation_id = "read_job",
    params(("id" = JobId, Path), Wait),
    responses(
        (status = 200, description = "The job", body = JobDetails),
        (status = 429, description = "The token has too many waiting requests. See `Retry-After`"),
    ),
)]
pub(super) async fn read(
    State(api): Shared,
    caller: Caller,
    Path(id): Path<JobId>,
    Query(Wait { wait }): Query<Wait>,
) -> Result<Json<JobDetails>, ApiError> {
    let scope = caller.scope(READERS)?;
    let wait = u64::try_from(wait).map_err(|_| ApiError::bad_request("wait is negative"))?;
    let wait = Duration::from_secs(wait.min(MAX_WAIT_SECONDS));
    let place = api.waits.take(&caller.user(), (!wait.is_zero()).into());
    let waiting = api.coordinator.job(&id, scope, wait);
    if place.is_ok()
        && let Some(job) = api.stopping.run_until_cancelled(waiting).await
    {
        return Ok(Json(job?));
    }
    let job = api.coordinator.job(&id, scope, Duration::ZERO).await?;
    match place {
        // An early 200 would make the client ask again at once.
        Err(shortage) if !job.job.state.is_final() => Err(ApiError::no_place_to_wait(shortage)),
        _ => Ok(Json(job)),
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Format {
    /// For non-interactive PoRep, `partitions` gives the proofs that the aggregate is made of.
    #[serde(default)]
    format: ProofFormat,
}

/// Fetch a job's proof
#[utoipa::path(
    get, path = "/v1/jobs/{id}/proof", tag = "jobs", operation_id = "read_proof",
    params(("id" = JobId, Path), Format),
    responses(
        (status = 200, description = "The verified proof", body = inline(Binary),
            content_type = "application/octet-stream"),
        (status = 409, description = "The job is not done"),
    ),
)]
pub(super) async fn proof(
    State(api): Shared,
    caller: Caller,
    Path(id): Path<JobId>,
    Query(Format { format }): Query<Format>,
) -> Result<Vec<u8>, ApiError> {
    let scope = caller.scope(READERS)?;
    Ok(api.coordinator.proof(&id, scope, format).await?)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Cause {
    /// The job is cancelled only because nobody waits for it. Another bridge that still waits then
    /// submits it again.
    #[serde(default)]
    abandoned: bool,
}

/// Cancel a job
#[utoipa::path(
    delete, path = "/v1/jobs/{id}", tag = "jobs", operation_id = "cancel_job",
    params(("id" = JobId, Path), Cause),
    responses(
        (status = 200, description = "The job, which stays readable", body = JobDetails),
        (status = 409, description = "The job is done or has failed"),
    ),
)]
pub(super) async fn cancel(
    State(api): Shared,
    caller: Caller,
    Path(id): Path<JobId>,
    Query(Cause { abandoned }): Query<Cause>,
) -> Result<Json<JobDetails>, ApiError> {
    let scope = caller.scope(&[Role::Submitter])?;
    Ok(Json(api.coordinator.cancel(&id, scope, abandoned).await?))
}

/// List jobs, newest first
///
/// A submitter sees only its own. With a filter, a page may be short though more follow.
#[utoipa::path(
    get, path = "/v1/jobs", tag = "jobs", operation_id = "list_jobs", params(JobQuery),
    responses((status = 200, description = "A page", body = JobDetailsPage)),
)]
pub(super) async fn list(
    State(api): Shared,
    caller: Caller,
    Query(page): Query<JobQuery>,
) -> Result<Json<JobDetailsPage>, ApiError> {
    let scope = caller.scope(READERS)?;
    let limit = page.limit.unwrap_or(DEFAULT_PAGE);
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(ApiError::bad_request(format!(
            "limit must be from 1 to {MAX_PAGE}"
        )));
    }
    let after = page.after.as_deref().map(str::parse::<Cursor>).transpose();
    let after = after.map_err(|()| ApiError::bad_request("after must be the next of a page"))?;
    Ok(Json(
        api.coordinator.jobs(scope, &page, after, limit).await?,
    ))
}
