//! Errors as HTTP answers.

use std::time::Duration;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tenfold_common::api::Problem;
use tenfold_common::ids::Account;
use tenfold_common::text::plain;

use crate::intake::{IntakeError, QUOTA_PAUSE};
use crate::sharing::Shortage;
use crate::{Error, ReadError};

/// The limit on an error's detail, which may quote a body of any length.
const DETAIL_CHARS: usize = 2000;

const SHORT_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct ApiError {
    status: StatusCode,
    detail: String,
    /// The `Retry-After`, if the status is one that has it.
    retry_after: Duration,
}

impl ApiError {
    /// Logs why a submission was refused, unless the client is asked to send it again: it then causes the
    /// same refusal over and over.
    pub fn log_for(&self, submitter: &Account) {
        let status = self.status.as_u16();
        match self.status {
            StatusCode::TOO_MANY_REQUESTS => {
                tracing::debug!(status, %submitter, "submission refused: {}", self.detail);
            }
            _ => tracing::info!(status, %submitter, "submission refused: {}", self.detail),
        }
    }

    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self {
            status,
            detail: plain(&detail.to_string(), DETAIL_CHARS),
            retry_after: match status {
                StatusCode::TOO_MANY_REQUESTS => QUOTA_PAUSE,
                _ => SHORT_PAUSE,
            },
        }
    }

    /// Unlike a quota, a share is freed whenever any request ends, so the pause is short.
    pub fn shortage(shortage: Shortage, detail: impl ToString) -> Self {
        let status = match shortage {
            Shortage::OwnShare => StatusCode::TOO_MANY_REQUESTS,
            Shortage::Everyone => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self {
            retry_after: SHORT_PAUSE,
            ..Self::new(status, detail)
        }
    }

    pub fn no_place_to_wait(shortage: Shortage) -> Self {
        Self::shortage(shortage, shortage.of("the places for waiting requests"))
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::NoJob(_) | Error::NoWorker(_) | Error::Missing(_) => StatusCode::NOT_FOUND,
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            Error::Forbidden(_) => StatusCode::FORBIDDEN,
            Error::NoLease => StatusCode::GONE,
            Error::Conflict(_) => StatusCode::CONFLICT,
            Error::Quota { .. } => StatusCode::TOO_MANY_REQUESTS,
            Error::State(_) | Error::Objects(_) | Error::Unable(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        Self::new(status, error)
    }
}

impl From<IntakeError> for ApiError {
    fn from(error: IntakeError) -> Self {
        let status = match error {
            IntakeError::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            IntakeError::TooSlow => StatusCode::REQUEST_TIMEOUT,
            IntakeError::Damaged(_) | IntakeError::Refused(ReadError::Invalid(_)) => {
                StatusCode::BAD_REQUEST
            }
            IntakeError::Refused(ReadError::Unserved(_)) => StatusCode::UNPROCESSABLE_ENTITY,
            IntakeError::NoPlace(shortage) | IntakeError::NoDisk(shortage) => {
                return Self::shortage(shortage, error);
            }
            IntakeError::OverQuota(_) => return Self::new(StatusCode::TOO_MANY_REQUESTS, error),
            IntakeError::Forbidden(refusal) => return refusal.into(),
            IntakeError::Disk(_) => StatusCode::SERVICE_UNAVAILABLE,
            IntakeError::Panicked => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let problem = Problem {
            status: self.status.as_u16(),
            title: self.status.canonical_reason().unwrap_or("Error").to_owned(),
            detail: self.detail,
        };
        let mut response = (self.status, Json(problem)).into_response();
        let headers = response.headers_mut();
        let text = HeaderValue::from_static;
        headers.insert(header::CONTENT_TYPE, text("application/problem+json"));
        match self.status {
            StatusCode::UNAUTHORIZED => headers.insert(header::WWW_AUTHENTICATE, text("Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                headers.insert(header::RETRY_AFTER, self.retry_after.as_secs().into())
            }
            _ => None,
        };
        response
    }
}
