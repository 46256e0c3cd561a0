//! The routes that list features and turn them on.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use tenfold_common::api::{Feature, FeatureList};

use super::access::Caller;
use super::extract::Path;
use super::{ApiError, Shared};
use crate::tokens::Role;

/// List the coordinator's features, and whether each is on
///
/// Release 0.1.0 has none, and answers 404.
#[utoipa::path(
    get, path = "/v1/features", tag = "service", operation_id = "list_features",
    responses((status = 200, description = "The features", body = FeatureList)),
)]
pub(super) async fn list(State(api): Shared, _: Caller) -> Result<Json<FeatureList>, ApiError> {
    Ok(Json(api.coordinator.features().await?))
}

/// Turn a feature on, for good
///
/// Upgrade every coordinator first. One of release 0.1.0 would drop what the feature stores.
#[utoipa::path(
    post, path = "/v1/features/{name}/enable", tag = "service", operation_id = "enable_feature",
    params(("name" = String, Path, example = "labels")),
    responses((status = 200, description = "The features", body = FeatureList)),
)]
pub(super) async fn enable(
    State(api): Shared,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<FeatureList>, ApiError> {
    caller.require(&[Role::Admin])?;
    let feature = Feature::named(&name).ok_or_else(|| {
        let known: Vec<_> = Feature::ALL.iter().map(|known| known.name()).collect();
        let detail = format!(
            "there is no feature {name:?}; there are: {}",
            known.join(", ")
        );
        ApiError::new(StatusCode::NOT_FOUND, detail)
    })?;
    let features = api.coordinator.enable(feature).await?;
    tracing::info!(admin = %caller.account, "the feature {feature} is now on");
    Ok(Json(features))
}
