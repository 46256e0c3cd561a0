//! The routes for jobs.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Deserialize;
use tenfold_common::api::{JobPage, JobView, SubmitOptions};
use tenfold_common::ids::JobId;

use super::access::Caller;
use super::extract::{Path, Query};
use super::{ApiError, Shared};
use crate::intake::Upload;
use crate::job::Order;
use crate::service::Cursor;
use crate::tokens::Role;

pub(super) const READERS: &[Role] = &[Role::Submitter, Role::Viewer];
const MAX_WAIT_SECONDS: u64 = 300;
const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 500;

pub(super) async fn submit(
    State(api): Shared,
    caller: Result<Caller, ApiError>,
    options: Result<Query<SubmitOptions>, ApiError>,
    body: Body,
) -> Result<impl IntoResponse, ApiError> {
    // Before any refusal, so that the refusal reaches a client that is still sending.
    let upload = Upload::new(body);
    let caller = caller?;
    caller.require(&[Role::Submitter])?;
    let Query(options) = options?;

    let priority = options.priority.unwrap_or_default();
    let checked = api.intake.check(upload, options).await?;
    let order = Order {
        submitter: caller.account,
        priority,
        intake: checked.took,
    };
    let (job, is_new) = api.coordinator.submit(&order, &checked.submission).await?;
    let status = if is_new {
        StatusCode::ACCEPTED
    } else {
        StatusCode::OK
    };
    let location = [(header::LOCATION, format!("/v1/jobs/{}", job.id))];
    Ok((status, location, Json(job)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Wait {
    #[serde(default)]
    wait: u64,
}

pub(super) async fn read(
    State(api): Shared,
    caller: Caller,
    Path(id): Path<JobId>,
    Query(Wait { wait }): Query<Wait>,
) -> Result<Json<JobView>, ApiError> {
    let scope = caller.scope(READERS)?;
    let wait = Duration::from_secs(wait.min(MAX_WAIT_SECONDS));
    let waiting = api.coordinator.job(&id, scope, wait);
    Ok(Json(
        match api.stopping.run_until_cancelled(waiting).await {
            Some(job) => job?,
            None => api.coordinator.job(&id, scope, Duration::ZERO).await?,
        },
    ))
}

pub(super) async fn proof(
    State(api): Shared,
    caller: Caller,
    Path(id): Path<JobId>,
) -> Result<Vec<u8>, ApiError> {
    Ok(api.coordinator.proof(&id, caller.scope(READERS)?).await?)
}

pub(super) async fn cancel(
    State(api): Shared,
    caller: Caller,
    Path(id): Path<JobId>,
) -> Result<Json<JobView>, ApiError> {
    let scope = caller.scope(&[Role::Submitter])?;
    Ok(Json(api.coordinator.cancel(&id, scope).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Page {
    limit: Option<usize>,
    after: Option<String>,
}

pub(super) async fn list(
    State(api): Shared,
    caller: Caller,
    Query(page): Query<Page>,
) -> Result<Json<JobPage>, ApiError> {
    let scope = caller.scope(READERS)?;
    let limit = page.limit.unwrap_or(DEFAULT_PAGE);
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(ApiError::bad_request(format!(
            "limit must be from 1 to {MAX_PAGE}"
        )));
    }
    let after = page.after.as_deref().map(str::parse::<Cursor>).transpose();
    let after = after.map_err(|()| ApiError::bad_request("after must be the next of a page"))?;
    Ok(Json(api.coordinator.jobs(scope, after, limit).await?))
}
