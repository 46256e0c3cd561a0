//! The JSON-RPC server that the miner calls: checking its token, and choosing the method.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router, body::HttpBody};
use backon::Retryable;
use bytes::Bytes;
use serde_json::{Value, json};
use tenfold_common::retry::backoff;
use tenfold_common::secret::Secret;
use tenfold_common::text::plain;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::membership::{Membership, Role};
use super::store::{OpenCall, SealTask};
use super::wire::{METHOD_NOT_FOUND, RpcRequest};
use super::{Worker, post_call, sealing};
use crate::Failure;

/// Version 1.7.0 of the worker's API. The miner requires its own major and minor number.
const API_VERSION: u32 = 0x01_07_00;

/// Larger requests take turns, which bounds the memory, and smaller ones never wait behind them.
const SMALL_BODY: u64 = 64 << 10;
const PARALLEL_LARGE_BODIES: usize = 3;

/// A miner that vanishes in the middle of a request must not keep its turn for ever.
const BODY_TIMEOUT: Duration = Duration::from_secs(600);

/// How often the miner is asked about a token before the call is refused: for about half a minute.
const VERIFY_RETRIES: usize = 18;

/// The code that Lotus itself gives the error of a method.
const METHOD_FAILED: i64 = 1;

/// The server of one role.
struct Endpoint {
    worker: Arc<Worker>,
    membership: Arc<Membership>,
    large_bodies: Semaphore,
    /// The token that the miner last vouched for. Lotus's tokens do not expire.
    trusted: Mutex<Option<Secret>>,
}

/// A call whose parameters have been read.
enum Call {
    Version,
    Session,
    Info,
    TaskTypes,
    Paths,
    Seal(OpenCall),
    Post(Box<post_call::Call>),
    Unknown(String),
}

pub(super) fn routes(worker: &Arc<Worker>, memberships: &[Arc<Membership>]) -> Router {
    memberships
        .iter()
        .fold(Router::new(), |routes, membership| {
            let endpoint = Arc::new(Endpoint {
                worker: worker.clone(),
                membership: membership.clone(),
                large_bodies: Semaphore::new(PARALLEL_LARGE_BODIES),
                trusted: Mutex::default(),
            });
            routes.route(membership.role.path(), post(handle).with_state(endpoint))
        })
}

async fn handle(State(endpoint): State<Arc<Endpoint>>, request: Request) -> Response {
    if let Err((status, reason)) = endpoint.authenticate(request.headers()).await {
        return (status, reason).into_response();
    }
    let (id, outcome) = endpoint.answer(request).await;
    let response = match outcome {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err((code, message)) => {
            tracing::warn!("returning an error: {message}");
            // Also for a call that cannot be read, since Lotus's next one would fail in the same way.
            if code == METHOD_FAILED && endpoint.membership.role != Role::Sealing {
                endpoint.membership.step_back();
            }
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
        }
    };
    Json(response).into_response()
}

impl Endpoint {
    fn trusted(&self) -> MutexGuard<'_, Option<Secret>> {
        self.trusted.lock().expect("nothing panics under this lock")
    }

    async fn authenticate(&self, headers: &HeaderMap) -> Result<(), (StatusCode, &'static str)> {
        let refusal = (StatusCode::UNAUTHORIZED, "this needs the miner's token\n");
        let value = headers.get(header::AUTHORIZATION).ok_or(refusal)?;
        let token = value.to_str().unwrap_or_default().strip_prefix("Bearer ");
        let token = Secret::from(token.ok_or(refusal)?.to_owned());
        if self.trusted().as_ref() == Some(&token) {
            return Ok(());
        }
        let verify = || self.worker.miner.is_admin(token.expose());
        match verify.retry(backoff().with_max_times(VERIFY_RETRIES)).await {
            Ok(true) => *self.trusted() = Some(token),
            Ok(false) => return Err(refusal),
            Err(_) => return Err((StatusCode::SERVICE_UNAVAILABLE, "the miner is down\n")),
        }
        Ok(())
    }

    /// The request's id, and its result or else the code and message of its error.
    async fn answer(&self, request: Request) -> (Value, Result<Value, (i64, String)>) {
        let (worker, membership) = (&self.worker, &self.membership);
        let failed = |failure: Failure| (METHOD_FAILED, failure.to_string());
        let size = request.body().size_hint().upper();
        let is_large = size.is_none_or(|size| size > SMALL_BODY);
        let _turn = match is_large && membership.role == Role::Sealing {
            true => self.large_bodies.acquire().await.ok(),
            false => None,
        };
        let body = match receive(request, worker.options.max_body).await {
            Ok(body) => body,
            Err(failure) => return (Value::Null, Err(failed(failure))),
        };
        let (role, whole) = (membership.role, body.clone());
        let (id, call) = match is_large {
            true => (spawn_blocking(move || read(role, &whole)).await).expect("it does not panic"),
            false => read(role, &whole),
        };
        let outcome = match call {
            Ok(Call::Version) => Ok(json!(API_VERSION)),
            Ok(Call::Session) => Ok(json!(membership.session())),
            Ok(Call::Info) => Ok(membership.info(worker)),
            Ok(Call::TaskTypes) => Ok(membership.task_types()),
            Ok(Call::Paths) => Ok(json!([])),
            Ok(Call::Seal(call)) => Ok(json!(worker.accept(call, body).await)),
            Ok(Call::Post(call)) => worker.prove_post(&call).await.map_err(failed),
            Ok(Call::Unknown(method)) => {
                let message = format!("this tenfold bridge has no method {method} here");
                Err((METHOD_NOT_FOUND, message))
            }
            Err(failure) => Err(failed(failure)),
        };
        (id, outcome)
    }
}

async fn receive(request: Request, max_body: usize) -> Result<Bytes, Failure> {
    let size = request.body().size_hint().lower();
    if size > max_body as u64 {
        return Err(Failure::Refused(format!(
            "the call is larger than --max-body, which is {max_body} bytes"
        )));
    }
    let cut_short = |why: String| Failure::Refused(format!("the call is incomplete: {why}"));
    let receiving = timeout(BODY_TIMEOUT, to_bytes(request.into_body(), max_body));
    let body = receiving.await.map_err(|it| cut_short(it.to_string()))?;
    body.map_err(|error| cut_short(error.to_string()))
}

/// The request's id, and its call.
fn read(role: Role, body: &[u8]) -> (Value, Result<Call, Failure>) {
    let request = match RpcRequest::parse(body) {
        Ok(request) => request,
        Err(failure) => return (Value::Null, Err(failure)),
    };
    let seal = |task| sealing::name(task, &request).map(Call::Seal);
    let call = match (request.method(), role) {
        ("Version", _) => Ok(Call::Version),
        ("Session", _) => Ok(Call::Session),
        ("Info", _) => Ok(Call::Info),
        ("TaskTypes", _) => Ok(Call::TaskTypes),
        ("Paths", _) => Ok(Call::Paths),
        ("SealCommit2", Role::Sealing) => seal(SealTask::Commit2),
        ("ProveReplicaUpdate2", Role::Sealing) => seal(SealTask::ProveReplicaUpdate2),
        ("GenerateWindowPoSt", Role::WindowPost) => {
            post_call::window(&request).map(Box::new).map(Call::Post)
        }
        ("GenerateWinningPoSt", Role::WinningPost) => {
            post_call::winning(&request).map(Box::new).map(Call::Post)
        }
        (method, _) => Ok(Call::Unknown(plain(method, 80))),
    };
    (request.id, call)
}
