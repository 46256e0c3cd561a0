//! The routes that workers call, and those that list, drain and release them.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use tenfold_common::api::{DrainQuery, WorkerDetails, WorkerDetailsList};
use tenfold_common::ids::{JobId, PartitionId, WorkerId};
use tenfold_common::protocol::{
    ClaimRequest, ClaimResponse, HeartbeatRequest, HeartbeatResponse, LEASE_HEADER, Lease,
    MAX_PROOF_BYTES, Receipt, Report, Verdict,
};

use super::access::Caller;
use super::extract::{JsonBody, Path, Query, Small};
use super::{ApiError, Shared};
use crate::tokens::Role;

/// List the fleet
#[utoipa::path(
    get, path = "/v1/workers", tag = "workers", operation_id = "list_workers",
    responses((status = 200, description = "The fleet", body = WorkerDetailsList)),
)]
pub(super) async fn list(
    State(api): Shared,
    caller: Caller,
) -> Result<Json<WorkerDetailsList>, ApiError> {
    caller.require(&[Role::Viewer])?;
    Ok(Json(api.coordinator.workers().await?))
}

/// Let a worker finish what it holds, and give it no more
#[utoipa::path(
    post, path = "/v1/workers/{id}/drain", tag = "workers", operation_id = "drain_worker",
    params(("id" = WorkerId, Path), DrainQuery),
    responses((status = 200, description = "The worker", body = WorkerDetails)),
)]
pub(super) async fn drain(
    State(api): Shared,
    caller: Caller,
    Path(id): Path<WorkerId>,
    Query(query): Query<DrainQuery>,
) -> Result<Json<WorkerDetails>, ApiError> {
    caller.require(&[Role::Admin])?;
    let (worker, event) = match query.exit {
        true => (api.coordinator.drain_and_exit(&id).await?, "asked to exit"),
        false => (api.coordinator.drain(&id).await?, "drained"),
    };
    tracing::info!(admin = %caller.account, worker = %id, "worker {event}");
    Ok(Json(worker))
}

/// Lift a worker's drain or probation
#[utoipa::path(
    post, path = "/v1/workers/{id}/release", tag = "workers", operation_id = "release_worker",
    params(("id" = WorkerId, Path)),
    responses((status = 200, description = "The worker", body = WorkerDetails)),
)]
pub(super) async fn release(
    State(api): Shared,
    caller: Caller,
    Path(id): Path<WorkerId>,
) -> Result<Json<WorkerDetails>, ApiError> {
    caller.require(&[Role::Admin])?;
    let worker = api.coordinator.release(&id).await?;
    tracing::info!(admin = %caller.account, worker = %id, "worker released");
    Ok(Json(worker))
}

pub(super) async fn heartbeat(
    State(api): Shared,
    caller: Caller,
    JsonBody(request): JsonBody<HeartbeatRequest>,
) -> Result<Json<HeartbeatResponse>, ApiError> {
    let who = caller.worker(&request.heartbeat.worker)?;
    Ok(Json(api.coordinator.heartbeat(&who, &request).await?))
}

pub(super) async fn claim(
    State(api): Shared,
    caller: Caller,
    JsonBody(request): JsonBody<ClaimRequest>,
) -> Result<Json<ClaimResponse>, ApiError> {
    let who = caller.worker(&request.claim.worker)?;
    Ok(Json(api.coordinator.claim(&who, &request).await?))
}

pub(super) async fn poll(
    State(api): Shared,
    caller: Caller,
    JsonBody(request): JsonBody<ClaimRequest>,
) -> Result<Json<ClaimResponse>, ApiError> {
    let who = caller.worker(&request.claim.worker)?;
    let place = api.waits.take(&caller.user(), 1);
    let hang_up = async {
        if place.is_ok() {
            api.stopping.cancelled().await;
        }
    };
    let response = api.coordinator.poll(&who, &request, hang_up).await?;
    match (place, &response.verdict) {
        // An early answer would make the worker ask again at once.
        (Err(shortage), Verdict::Skip) => Err(ApiError::no_place_to_wait(shortage)),
        _ => Ok(Json(response)),
    }
}

pub(super) async fn report(
    State(api): Shared,
    caller: Caller,
    JsonBody(report): JsonBody<Report>,
) -> Result<Json<Receipt>, ApiError> {
    caller.require(&[Role::Worker])?;
    Ok(Json(api.coordinator.report(&report).await?))
}

pub(super) async fn input(
    State(api): Shared,
    caller: Caller,
    Path(partition): Path<(JobId, usize)>,
    headers: HeaderMap,
) -> Result<Bytes, ApiError> {
    let lease = lease(&caller, partition, &headers)?;
    Ok(api.coordinator.read_input(&lease).await?)
}

pub(super) async fn output(
    State(api): Shared,
    caller: Caller,
    Path(partition): Path<(JobId, usize)>,
    headers: HeaderMap,
    Small(proof): Small<MAX_PROOF_BYTES>,
) -> Result<StatusCode, ApiError> {
    let lease = lease(&caller, partition, &headers)?;
    api.coordinator.write_output(&lease, proof).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn lease(
    caller: &Caller,
    (job, index): (JobId, usize),
    headers: &HeaderMap,
) -> Result<Lease, ApiError> {
    caller.require(&[Role::Worker])?;
    let token = headers
        .get(LEASE_HEADER)
        .and_then(|value| value.to_str().ok());
    let missing = || ApiError::bad_request(format!("the header {LEASE_HEADER} is missing"));
    Ok(Lease {
        partition: PartitionId { job, index },
        token: token.ok_or_else(missing)?.to_owned().into(),
    })
}
