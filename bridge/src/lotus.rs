//! Lotus's remote commit2: a POST that blocks until it can be answered with the raw proof.

use std::io;

use axum::Json;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::extract::rejection::BytesRejection;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{Router, post};
use tenfold_common::api::Problem;
use tokio::net::TcpListener;

use crate::{Bridge, Failure};

/// Answers POSTs of up to `max_body` bytes on any path, until the future is dropped.
pub async fn serve(bridge: Bridge, listener: TcpListener, max_body: usize) -> io::Result<()> {
    let commit2 = move |body: Result<Bytes, BytesRejection>| async move {
        let body = body.map_err(|rejection| unreadable(&rejection, max_body))?;
        match bridge.prove(body.into()).await {
            Ok(proved) => Ok(proved.proof),
            Err(failure @ Failure::Refused(_)) => Err(problem(StatusCode::BAD_REQUEST, failure)),
            Err(failure) => Err(problem(StatusCode::BAD_GATEWAY, failure)),
        }
    };
    let routes = Router::new()
        .fallback_service(post(commit2))
        .layer(DefaultBodyLimit::max(max_body));
    axum::serve(listener, routes).await
}

fn unreadable(rejection: &BytesRejection, max_body: usize) -> Response {
    let detail = match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => {
            format!("the body is larger than --max-body, which is {max_body} bytes")
        }
        _ => format!("the body is incomplete: {rejection}"),
    };
    // Log the reason here, because Lotus logs only the status.
    tracing::warn!("returning an error: {detail}");
    problem(rejection.status(), detail)
}

fn problem(status: StatusCode, detail: impl ToString) -> Response {
    let problem = Problem {
        status: status.as_u16(),
        title: status.canonical_reason().unwrap_or("Error").to_owned(),
        detail: detail.to_string(),
    };
    let kind = [(header::CONTENT_TYPE, "application/problem+json")];
    (status, kind, Json(problem)).into_response()
}
