//! Reading paths, queries and small bodies, with errors in the API's own form.

use std::sync::Arc;

use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::{Api, ApiError};

const MAX_JSON_BYTES: usize = 64 << 10;

pub(super) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        match extract::Path::from_request_parts(parts, state).await {
            Ok(extract::Path(value)) => Ok(Self(value)),
            Err(error) => Err(ApiError::new(StatusCode::NOT_FOUND, error.body_text())),
        }
    }
}

pub(super) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        match extract::Query::try_from_uri(&parts.uri) {
            Ok(extract::Query(value)) => Ok(Self(value)),
            Err(error) => Err(ApiError::bad_request(error.body_text())),
        }
    }
}

/// A body of at most `LIMIT` bytes, which must arrive promptly.
pub(super) struct Small<const LIMIT: usize>(pub Bytes);

impl<const LIMIT: usize> FromRequest<Arc<Api>> for Small<LIMIT> {
    type Rejection = ApiError;

    async fn from_request(request: Request, api: &Arc<Api>) -> Result<Self, ApiError> {
        let body = axum::body::to_bytes(request.into_body(), LIMIT);
        match tokio::time::timeout(api.intake.limits.client_timeout, body).await {
            Ok(Ok(body)) => Ok(Self(body)),
            Ok(Err(_)) => Err(ApiError::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is incomplete, or larger than {LIMIT} bytes"),
            )),
            Err(_) => Err(ApiError::new(
                StatusCode::REQUEST_TIMEOUT,
                "the body arrived too slowly",
            )),
        }
    }
}

pub(super) struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<Api>> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, api: &Arc<Api>) -> Result<Self, ApiError> {
        let Small(body) = Small::<MAX_JSON_BYTES>::from_request(request, api).await?;
        serde_json::from_slice(&body)
            .map(Self)
            .map_err(ApiError::bad_request)
    }
}
