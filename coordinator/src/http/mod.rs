//! The HTTP API: its routes, and what their handlers share.

mod access;
mod accounts;
mod connections;
mod dashboard;
mod extract;
mod features;
mod jobs;
mod keys;
mod monitoring;
mod openapi;
mod privacy;
mod problem;
mod server;
mod submit;
mod tls;
mod tokens;
mod workers;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{map_response, map_response_with_state};
use axum::response::Response;
use axum::routing::{get, post, put};
use bytes::Bytes;
use tenfold_common::download::Mirror;
use tenfold_common::origin::OriginGuard;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::problem::ApiError;
pub use self::server::{Server, ServerError, ServerOptions};
pub use self::tls::TlsFiles;
use crate::Coordinator;
use crate::intake::Intake;
use crate::sharing::Shares;
use crate::tokens::Gate;

struct Api {
    coordinator: Arc<Coordinator>,
    intake: Intake,
    keys: Mirror,
    /// None if the API is open to all.
    gate: Option<Gate>,
    /// Whether a submitter sees only its own business.
    hides_cluster: bool,
    /// Takes the gate's place if there is none.
    origins: OriginGuard,
    /// The places for requests that wait for work, or for a job to end.
    waits: Arc<Shares>,
    /// What else the process is waiting for before it is ready.
    pending: watch::Receiver<Option<String>>,
    stopping: CancellationToken,
    /// The OpenAPI document.
    description: Bytes,
}

type Shared = State<Arc<Api>>;

/// The routes that the OpenAPI document lists. Each is served at the path that it gives there.
fn public_routes() -> OpenApiRouter<Arc<Api>> {
    OpenApiRouter::with_openapi(openapi::Outline::openapi())
        .routes(routes!(dashboard::page))
        .routes(routes!(openapi::document))
        .routes(routes!(monitoring::metrics))
        .routes(routes!(alive))
        .routes(routes!(ready))
        .routes(routes!(submit::submit, jobs::list))
        .routes(routes!(jobs::read, jobs::cancel))
        .routes(routes!(jobs::proof))
        .routes(routes!(monitoring::queue))
        .routes(routes!(monitoring::history))
        .routes(routes!(access::describe))
        .routes(routes!(accounts::submitters))
        .routes(routes!(accounts::usage))
        .routes(routes!(tokens::list, tokens::create))
        .routes(routes!(tokens::revoke))
        .routes(routes!(tokens::set_limits))
        .routes(routes!(tokens::add_secret))
        .routes(routes!(tokens::drop_secret))
        .routes(routes!(features::list))
        .routes(routes!(features::enable))
        .routes(routes!(workers::list))
        .routes(routes!(workers::drain))
        .routes(routes!(workers::release))
}

fn description() -> Bytes {
    openapi::complete(public_routes().into_openapi()).into()
}

fn router(api: Arc<Api>) -> Router {
    Router::from(public_routes())
        .route("/dashboard/{file}", get(dashboard::file))
        .route("/v1/work/heartbeat", post(workers::heartbeat))
        .route("/v1/work/claim", post(workers::claim))
        .route("/v1/work/poll", post(workers::poll))
        .route("/v1/work/report", post(workers::report))
        .route("/v1/work/keys/{name}", get(keys::read))
        .route("/v1/work/{job}/{index}/input", get(workers::input))
        .route("/v1/work/{job}/{index}/proof", put(workers::output))
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "there is no such route"))
        .method_not_allowed_fallback(async || {
            let detail = "this route does not take this method";
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, detail)
        })
        .layer(map_response(harden))
        .layer(map_response_with_state(api.clone(), monitoring::count))
        .with_state(api)
}

/// Answers hold text from workers and users, which no browser should take for a page.
async fn harden(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// Learn whether the process runs
#[utoipa::path(
    get, path = "/healthz", tag = "service", operation_id = "check_health", security(()),
    responses((status = 200, description = "It does", body = str)),
)]
async fn alive() -> &'static str {
    "ok\n"
}

/// Learn whether the coordinator can take work
#[utoipa::path(
    get, path = "/readyz", tag = "service", operation_id = "check_readiness", security(()),
    responses(
        (status = 200, description = "It can", body = str),
        (status = 503, description = "What it lacks"),
    ),
)]
async fn ready(State(api): Shared) -> Result<&'static str, ApiError> {
    let outages = api.coordinator.outages().await.into_iter();
    let mut missing: Vec<_> = outages.filter_map(|(_, outage)| outage).collect();
    missing.extend(api.pending.borrow().clone());
    if let Some(gate) = &api.gate
        && let Err(error) = gate.in_file().await
    {
        missing.push(error.to_string());
    }
    match missing.is_empty() {
        true => Ok("ready\n"),
        false => Err(ApiError::new(
            StatusCode::SERVICE_UNAVAILABLE,
            missing.join("; "),
        )),
    }
}
