//! The routes that show each submitter's work and usage.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use tenfold_common::api::{Feature, SubmitterList, Usage, UsageFormat, UsageQuery};

use super::access::Caller;
use super::extract::Query;
use super::jobs::READERS;
use super::{ApiError, Shared};

/// List the submitters, with their shares and backlogs
///
/// A submitter sees only itself.
#[utoipa::path(
    get, path = "/v1/submitters", tag = "accounts", operation_id = "list_submitters",
    responses(
        (status = 200, description = "The submitters", body = SubmitterList),
        (status = 409, description = "The feature `accounts` is off"),
    ),
)]
pub(super) async fn submitters(
    State(api): Shared,
    caller: Caller,
) -> Result<Json<SubmitterList>, ApiError> {
    let scope = caller.scope(READERS)?;
    api.coordinator.require(&[Feature::Accounts]).await?;
    let mut list = api.coordinator.submitters(scope).await?;
    if caller.is_kept_apart {
        list.submitters.iter_mut().for_each(|it| it.share = None);
    }
    Ok(Json(list))
}

/// Read what was proved, by day and kind
///
/// A submitter sees only its own, and no cost.
#[utoipa::path(
    get, path = "/v1/usage", tag = "accounts", operation_id = "read_usage", params(UsageQuery),
    responses(
        (status = 200, description = "The usage", content((Usage = "application/json"), (String = "text/csv"))),
        (status = 409, description = "The feature `accounts` is off"),
    ),
)]
pub(super) async fn usage(
    State(api): Shared,
    caller: Caller,
    Query(query): Query<UsageQuery>,
) -> Result<Response, ApiError> {
    let usage = api
        .coordinator
        .usage(&query, caller.scope(READERS)?)
        .await?;
    Ok(match query.format.unwrap_or_default() {
        UsageFormat::Json => Json(usage).into_response(),
        UsageFormat::Csv => (
            [(header::CONTENT_TYPE, "text/csv; charset=utf-8")],
            usage.to_csv(),
        )
            .into_response(),
    })
}
