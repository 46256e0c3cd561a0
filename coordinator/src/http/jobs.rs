//! The routes that read, list and cancel jobs.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use tenfold_common::api::{JobDetails, JobDetailsPage, JobQuery, ProofFormat};
use tenfold_common::ids::ShortJobId;
use utoipa::{IntoParams, ToSchema};

use super::access::Caller;
use super::extract::{Path, Query};
use super::{ApiError, Shared};
use crate::service::{Cursor, Scope};
use crate::tokens::Role;

pub(super) const READERS: &[Role] = &[Role::Submitter, Role::Viewer];
const MAX_WAIT_SECONDS: u64 = 300;
const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 500;

/// Raw bytes.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub(super) struct Binary(#[expect(dead_code, reason = "the type only describes a body")] Vec<u8>);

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
    params(("id" = ShortJobId, Path), Wait),
    responses(
        (status = 200, description = "The job", body = JobDetails),
        (status = 429, description = "The token has too many waiting requests. See `Retry-After`"),
    ),
)]
pub(super) async fn read(
    State(api): Shared,
    caller: Caller,
    Path(id): Path<ShortJobId>,
    Query(Wait { wait }): Query<Wait>,
) -> Result<Json<JobDetails>, ApiError> {
    let scope = caller.scope(READERS)?;
    let id = api.coordinator.resolve(&id, scope).await?;
    let wait = u64::try_from(wait).map_err(|_| ApiError::bad_request("wait is negative"))?;
    let wait = Duration::from_secs(wait.min(MAX_WAIT_SECONDS));
    let place = api.waits.take(&caller.user(), (!wait.is_zero()).into());
    let waiting = api.coordinator.job(&id, scope, wait);
    if place.is_ok()
        && let Some(job) = api.stopping.run_until_cancelled(waiting).await
    {
        return Ok(Json(caller.may_see(job?)));
    }
    let job = api.coordinator.job(&id, scope, Duration::ZERO).await?;
    match place {
        // An early 200 would make the client ask again at once.
        Err(shortage) if !job.job.state.is_final() => Err(ApiError::no_place_to_wait(shortage)),
        _ => Ok(Json(caller.may_see(job))),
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
    params(("id" = ShortJobId, Path), Format),
    responses(
        (status = 200, description = "The verified proof", body = inline(Binary),
            content_type = "application/octet-stream"),
        (status = 409, description = "The job is not done"),
    ),
)]
pub(super) async fn proof(
    State(api): Shared,
    caller: Caller,
    Path(id): Path<ShortJobId>,
    Query(Format { format }): Query<Format>,
) -> Result<Vec<u8>, ApiError> {
    let scope = caller.scope(READERS)?;
    let id = api.coordinator.resolve(&id, scope).await?;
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
    params(("id" = ShortJobId, Path), Cause),
    responses(
        (status = 200, description = "The job, which stays readable", body = JobDetails),
        (status = 409, description = "The job is done or has failed"),
    ),
)]
pub(super) async fn cancel(
    State(api): Shared,
    caller: Caller,
    Path(id): Path<ShortJobId>,
    Query(Cause { abandoned }): Query<Cause>,
) -> Result<Json<JobDetails>, ApiError> {
    let scope = caller.scope(&[Role::Submitter])?;
    let id = api.coordinator.resolve(&id, scope).await?;
    let job = api.coordinator.cancel(&id, scope, abandoned).await?;
    if let Scope::All = scope {
        tracing::info!(admin = %caller.account, job = %id, "job cancelled by an admin");
    }
    Ok(Json(caller.may_see(job)))
}

/// List jobs, newest first
///
/// A submitter sees only its own. With a filter, a page may be short though more follow.
#[utoipa::path(
    get, path = "/v1/jobs", tag = "jobs", operation_id = "list_jobs", params(JobQuery),
    responses(
        (status = 200, description = "A page", body = JobDetailsPage),
        (status = 409, description = "A filter needs a feature that is off"),
    ),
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
    let mut page = api.coordinator.jobs(scope, &page, after, limit).await?;
    page.jobs = page
        .jobs
        .into_iter()
        .map(|job| caller.may_see(job))
        .collect();
    Ok(Json(page))
}
