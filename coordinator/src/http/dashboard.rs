//! The dashboard's files, which are compiled in. They hold no data, so they need no token.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::ApiError;
use super::extract::Path;

/// Nothing runs or loads but these files. With no trusted types, a browser also refuses to parse
/// any string as HTML, so a worker's name cannot become markup even by our own mistake.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($media_type:literal: [$($name:literal),* $(,)?]),* $(,)?) => {
        &[$($((
            $name,
            concat!($media_type, "; charset=utf-8"),
            include_str!(concat!("../../dashboard/", $name)),
        )),*),*]
    };
}

/// The name, media type and content of each.
const FILES: &[(&str, &str, &str)] = files! {
    "text/css": ["accounts.css", "base.css", "panels.css"],
    "image/svg+xml": ["icon.svg"],
    "text/javascript": [
        "actions.js",
        "api.js",
        "chart.js",
        "dom.js",
        "fleet.js",
        "format.js",
        "jobs.js",
        "kinds.js",
        "main.js",
        "own.js",
        "queue.js",
        "search.js",
        "submitters.js",
        "timeline.js",
        "token-actions.js",
        "tokens.js",
        "usage.js",
    ],
};

fn answer(media_type: &'static str, content: &'static str) -> Response {
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    (headers, content).into_response()
}

/// Open the dashboard
#[utoipa::path(
    get, path = "/", tag = "service", operation_id = "open_dashboard", security(()),
    responses((status = 200, description = "A web page", body = String, content_type = "text/html")),
)]
pub(super) async fn page() -> Response {
    let page = include_str!("../../dashboard/index.html");
    answer("text/html; charset=utf-8", page)
}

pub(super) async fn file(Path(name): Path<String>) -> Result<Response, ApiError> {
    let file = FILES.iter().find(|(known, ..)| *known == name);
    let missing = || ApiError::new(StatusCode::NOT_FOUND, "the dashboard has no such file");
    let (_, media_type, content) = file.ok_or_else(missing)?;
    Ok(answer(media_type, content))
}
