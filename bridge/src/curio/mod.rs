//! Curio's prover interface: the blocking gRPC call `Prove`.
//!
//! Curio sends every kind of proof to the one address that it is given, and has no fallback. So a
//! bridge either has the cluster prove all four ([`serve_all_kinds`]), or only PoRep ([`serve`]) and
//! forwards or refuses the others at once.

mod address;
mod calls;
mod codec;
mod deadline;
mod fields;
mod forward;
mod messages;
mod post;
mod prove;
mod vanilla;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use tenfold_circuit::Kind;
use tenfold_common::text::plain;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tonic::codegen::http::{self, uri::PathAndQuery};
use tonic::server::Grpc;
use tonic::transport::server::{Server, TcpIncoming};
use tonic::{Request, Response, Status};
use tower::service_fn;
use tracing::Instrument;

pub use self::address::{Address, InvalidAddress, Listener, UnixSocket};
use self::calls::Calls;
pub use self::codec::Verbatim;
pub use self::forward::Forward;
use self::messages::{Outcome, ProofKind, ProveRequest, ProveResponse};
use self::prove::{failed, prove};
use crate::coverage::POSTS;
use crate::{Bridge, Failure};

const PROVE: &str = "/cuzk.v1.ProvingEngine/Prove";
const GET_STATUS: &str = "/cuzk.v1.ProvingEngine/GetStatus";

/// The interval of HTTP/2 pings, which detect a caller that vanished without closing its connection.
const KEEPALIVE: Duration = Duration::from_secs(60);

/// What the bridge does with calls other than PoRep: SnapDeals, WindowPoSt and WinningPoSt.
#[derive(Clone, Debug)]
pub enum Others {
    /// Forwards them to another prover.
    Forward(Forward),
    /// Refuses them at once.
    Refuse,
}

/// Which calls go to the cluster, and what becomes of the rest.
enum Mode {
    PoRepOnly(Others),
    AllKinds { fallback: Option<Forward> },
}

/// What all calls share.
struct Service {
    bridge: Bridge,
    mode: Mode,
    calls: Calls,
}

/// Answers calls of up to `max_body` bytes, until the future is dropped.
pub async fn serve(
    bridge: Bridge,
    others: Others,
    listener: Listener,
    max_body: usize,
) -> Result<(), tonic::transport::Error> {
    serve_until(bridge, others, listener, max_body, CancellationToken::new()).await
}

/// Like [`serve`], but returns after `stop` is cancelled, once every forwarded call has its answer.
///
/// Until the calls that were under way at that moment have ended, the bridge works as usual, so a PoSt
/// that falls due meanwhile is still proved. Then it stops listening, and ends the PoRep calls.
pub async fn serve_until(
    bridge: Bridge,
    others: Others,
    listener: Listener,
    max_body: usize,
    stop: CancellationToken,
) -> Result<(), tonic::transport::Error> {
    listen(bridge, Mode::PoRepOnly(others), listener, max_body, stop).await
}

/// Like [`serve_until`], but the cluster proves every kind, and a stop waits for the PoSt calls.
///
/// A PoSt that the cluster cannot prove goes to `fallback`, or else fails at once. An error is logged
/// whenever that would happen, whether or not a PoSt is due.
pub async fn serve_all_kinds(
    bridge: Bridge,
    fallback: Option<Forward>,
    listener: Listener,
    max_body: usize,
    stop: CancellationToken,
) -> Result<(), tonic::transport::Error> {
    let consequence = match fallback {
        Some(_) => "Such a call would depend on the fallback",
        None => "Such a call would FAIL, which costs blocks or power",
    };
    let mode = Mode::AllKinds { fallback };
    tokio::select! {
        served = listen(bridge.clone(), mode, listener, max_body, stop) => served,
        never = bridge.coverage.watch(&bridge.client, POSTS, consequence) => match never {},
    }
}

async fn listen(
    bridge: Bridge,
    mode: Mode,
    listener: Listener,
    max_body: usize,
    stop: CancellationToken,
) -> Result<(), tonic::transport::Error> {
    let calls = Calls::new(stop);
    let state = Arc::new(Service {
        bridge,
        mode,
        calls,
    });
    let (shared, calls) = (state.clone(), &state.calls);
    let service = service_fn(move |request: http::Request<Body>| {
        let shared = shared.clone();
        let method = request.uri().path_and_query().cloned();
        let method = method.unwrap_or(PathAndQuery::from_static("/"));
        let call = service_fn(move |call| shared.clone().answer(method.clone(), call));
        let mut grpc = Grpc::new(Verbatim).max_decoding_message_size(max_body);
        async move { Ok::<_, Infallible>(grpc.unary(call, request).await) }
    });
    let server = Server::builder().http2_keepalive_interval(Some(KEEPALIVE));
    let serving = async {
        let closing = calls.until_closing();
        match listener {
            Listener::Tcp(listener) => {
                let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
                (server.serve_with_incoming_shutdown(service, incoming, closing)).await
            }
            Listener::Unix(socket) => {
                // The stream owns the socket, so that its file goes as soon as nothing accepts on it.
                let incoming = futures_util::stream::poll_fn(move |context| {
                    let accepted = socket.listener.poll_accept(context);
                    accepted.map_ok(|(stream, _)| stream).map(Some)
                });
                (server.serve_with_incoming_shutdown(service, incoming, closing)).await
            }
        }
    };
    tokio::select! {
        served = serving => served,
        () = calls.until_all_answered() => Ok(()),
    }
}

impl Service {
    async fn answer(
        self: Arc<Self>,
        method: PathAndQuery,
        call: Request<Bytes>,
    ) -> Result<Response<Bytes>, Status> {
        let (bridge, calls) = (&self.bridge, &self.calls);
        if method != PROVE {
            return match &self.mode {
                Mode::PoRepOnly(Others::Forward(to)) => calls.urgent(to.call(method, call)).await,
                // An empty status reports no backlog, so Curio keeps sending work. The cluster queues it.
                _ if method == GET_STATUS => Ok(Response::new(Bytes::new())),
                _ => Err(Status::unimplemented("this bridge answers only Prove")),
            };
        }
        let request = ProveRequest::decode(call.get_ref().clone());
        let request = request.map_err(|error| Status::invalid_argument(error.to_string()))?;
        let empty = || Status::invalid_argument("the request has no submit");
        let submit = request.submit.ok_or_else(empty)?;
        let span = tracing::info_span!("request", id = plain(&submit.request_id, 80));
        let deadline = deadline::of(call.metadata());
        match (kind_of(submit.proof_kind()), &self.mode) {
            (Some(kind @ Kind::PoRep), _) | (Some(kind @ Kind::Snap), Mode::AllKinds { .. }) => {
                let proving = prove(bridge, kind, submit, call.into_inner(), deadline);
                calls.held(proving.instrument(span)).await.map(respond)
            }
            (Some(kind), Mode::AllKinds { fallback }) => {
                let proving = prove(bridge, kind, submit, call.get_ref().clone(), deadline);
                let answering = post::answer(kind, proving, fallback.as_ref().zip(Some(call)));
                Ok(calls.urgent(answering.instrument(span)).await)
            }
            (_, Mode::PoRepOnly(Others::Forward(to))) => calls.urgent(to.call(method, call)).await,
            (kind, _) => Ok(respond(refusal(kind))),
        }
    }
}

fn kind_of(kind: ProofKind) -> Option<Kind> {
    match kind {
        ProofKind::Unset => None,
        ProofKind::Porep => Some(Kind::PoRep),
        ProofKind::SnapDeals => Some(Kind::Snap),
        ProofKind::WindowPost => Some(Kind::WindowPost),
        ProofKind::WinningPost => Some(Kind::WinningPost),
    }
}

fn respond(outcome: Outcome) -> Response<Bytes> {
    let result = Some(outcome);
    Response::new(ProveResponse { result }.encode_to_vec().into())
}

fn refusal(kind: Option<Kind>) -> Outcome {
    let reason = match kind {
        None => "this tenfold bridge refuses a call with no known proof_kind".to_owned(),
        Some(kind) => format!(
            "this tenfold bridge was started with --porep-only, so it refuses {}: run that task in \
             a Curio process without Cuzk.Address, or start the bridge with --all-kinds or --forward",
            kind.title()
        ),
    };
    tracing::error!("{reason}");
    failed(Failure::Refused(reason))
}
