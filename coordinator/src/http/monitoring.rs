//! The routes that operators, autoscalers and Prometheus watch.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tenfold_common::api::{History, QueueQuery, QueueView};
use tenfold_common::ids::ProofKind;
use tenfold_common::metrics::CONTENT_TYPE;
use utoipa::IntoParams;

use super::access::Caller;
use super::extract::Query;
use super::jobs::READERS;
use super::{ApiError, Shared};
use crate::tokens::Role;
use crate::{Policy, metrics};

const DEFAULT_MINUTES: u64 = 60;
const MAX_MINUTES: u64 = Policy::HISTORY_KEPT.as_secs() / 60;

/// Read the backlog, and the workers wanted for it
#[utoipa::path(
    get, path = "/v1/queue", tag = "queue", operation_id = "read_queue", params(QueueQuery),
    responses((status = 200, description = "The queue", body = QueueView)),
)]
pub(super) async fn queue(
    State(api): Shared,
    caller: Caller,
    Query(query): Query<QueueQuery>,
) -> Result<Json<QueueView>, ApiError> {
    caller.require(READERS)?;
    let kinds = match &query.proof_kind[..] {
        [] => ProofKind::ALL,
        kinds => kinds,
    };
    Ok(Json(match caller.is_kept_apart {
        true => api.coordinator.own_queue(&caller.account, kinds).await?,
        false => api.coordinator.queue(kinds).await?.0,
    }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Span {
    /// How far back to go.
    #[param(minimum = 1, maximum = 1440, default = 60)]
    minutes: Option<u64>,
}

/// Read the queue over time
#[utoipa::path(
    get, path = "/v1/history", tag = "queue", operation_id = "read_history", params(Span),
    responses((status = 200, description = "The samples", body = History)),
)]
pub(super) async fn history(
    State(api): Shared,
    caller: Caller,
    Query(Span { minutes }): Query<Span>,
) -> Result<Json<History>, ApiError> {
    caller.require(READERS)?;
    let minutes = minutes.unwrap_or(DEFAULT_MINUTES);
    if !(1..=MAX_MINUTES).contains(&minutes) {
        return Err(ApiError::bad_request(format!(
            "minutes must be from 1 to {MAX_MINUTES}"
        )));
    }
    let span = Duration::from_secs(minutes * 60);
    let mut history = api.coordinator.history(span).await?;
    history.samples.retain(|_| !caller.is_kept_apart);
    Ok(Json(history))
}

/// Read the coordinator's metrics
#[utoipa::path(
    get, path = "/metrics", tag = "service", operation_id = "read_metrics",
    responses((status = 200, description = "For Prometheus", body = String, content_type = CONTENT_TYPE)),
)]
pub(super) async fn metrics(
    State(api): Shared,
    caller: Caller,
) -> Result<impl IntoResponse, ApiError> {
    // The port is open to rented machines, and the metrics tell how a business is doing.
    caller.require(&[Role::Viewer])?;
    let text = metrics::scrape(&api.coordinator).await;
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], text))
}

pub(super) async fn count(State(api): Shared, response: Response) -> Response {
    api.coordinator.events.answered(response.status().as_u16());
    response
}
