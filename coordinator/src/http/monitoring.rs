//! The routes that operators, autoscalers and Prometheus watch.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tenfold_common::api::{History, QueueView};
use tenfold_common::metrics::CONTENT_TYPE;

use super::access::Caller;
use super::extract::Query;
use super::jobs::READERS;
use super::{ApiError, Shared};
use crate::tokens::Role;
use crate::{Policy, metrics};

const DEFAULT_MINUTES: u64 = 60;
const MAX_MINUTES: u64 = Policy::HISTORY_KEPT.as_secs() / 60;

pub(super) async fn queue(State(api): Shared, caller: Caller) -> Result<Json<QueueView>, ApiError> {
    caller.require(READERS)?;
    Ok(Json(api.coordinator.queue().await?.0))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Span {
    minutes: Option<u64>,
}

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
    Ok(Json(api.coordinator.history(span).await?))
}

/// The port is open to rented machines, and the metrics tell how a business is doing.
pub(super) async fn metrics(
    State(api): Shared,
    caller: Caller,
) -> Result<impl IntoResponse, ApiError> {
    caller.require(&[Role::Viewer])?;
    let text = metrics::scrape(&api.coordinator).await;
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], text))
}

pub(super) async fn count(State(api): Shared, response: Response) -> Response {
    api.coordinator.events.answered(response.status().as_u16());
    response
}
