//! Curio's gRPC client, written from the protocol alone so that it shares no message with the bridge,
//! and a stand-in for another prover.

use std::convert::Infallible;

use bytes::Bytes;
use prost::Message;
use prost::encoding::{bytes as bytes_field, string, uint64};
use tenfold_bridge::curio::Verbatim;
use tenfold_circuit::{AnyInput, Kind};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use tonic::codegen::http;
use tonic::transport::server::{Server, TcpIncoming};
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Response, Status};
use tower::service_fn;

pub const PROVE: &str = "/cuzk.v1.ProvingEngine/Prove";
pub const GET_STATUS: &str = "/cuzk.v1.ProvingEngine/GetStatus";

/// A `ProveRequest` around an encoded `Submit` message.
pub fn prove_request(submit: Vec<u8>) -> Bytes {
    let mut request = Vec::new();
    bytes_field::encode(1, &submit, &mut request);
    request.into()
}

/// The `Submit` that Curio sends for a SnapDeals or PoSt input. A `sector_size` of 0 is left out.
pub fn vanilla_submit(input: &AnyInput, sector_size: u64) -> Vec<u8> {
    let request = input.to_request().unwrap();
    // All of a deadline's partitions have the same id.
    let (id, kind, priority) = match request.kind {
        Kind::Snap => ("snap-1000-1", 2, 2),
        Kind::WindowPost => ("wdpost-1000-0-[1 2 3 4 5 6 7 8]", 3, 3),
        _ => ("winpost-1000-0102030405060708", 4, 4),
    };
    let mut submit = Vec::new();
    string::encode(1, &id.to_owned(), &mut submit);
    let numbers = [
        (2, kind),
        (3, sector_size),
        (4, request.registered_proof),
        (5, priority),
        (21, 1000),
    ];
    for (field, value) in numbers.into_iter().filter(|(_, value)| *value != 0) {
        uint64::encode(field, &value, &mut submit);
    }
    bytes_field::encode_repeated(11, &request.vanilla_proofs, &mut submit);
    for (field, value) in [
        (22, request.randomness),
        (30, request.comm_r_old),
        (31, request.comm_r_new),
        (32, request.comm_d_new),
    ] {
        if let Some(value) = value {
            bytes_field::encode(field, &value.to_vec(), &mut submit);
        }
    }
    submit
}

/// The response of a prover that has made this proof.
pub fn completed(proof: Vec<u8>) -> Bytes {
    let result = CurioResult {
        status: 1,
        proof,
        error_message: String::new(),
    };
    ProveResponse { result }.encode_to_vec().into()
}

/// Starts a gRPC server that stands in for another prover, and gives every call to `answer`.
pub async fn other_prover<F>(
    port: u16,
    answer: impl Fn(Request<Bytes>) -> F + Clone + Send + Sync + 'static,
) -> AbortOnDropHandle<()>
where
    F: Future<Output = Result<Response<Bytes>, Status>> + Send + 'static,
{
    let service = service_fn(move |request: http::Request<tonic::body::Body>| {
        let (answer, mut server) = (answer.clone(), tonic::server::Grpc::new(Verbatim));
        async move { Ok::<_, Infallible>(server.unary(service_fn(answer), request).await) }
    });
    let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    let serving = Server::builder().serve_with_incoming(service, TcpIncoming::from(listener));
    AbortOnDropHandle::new(tokio::spawn(async { serving.await.unwrap() }))
}

#[derive(Message)]
struct ProveResponse {
    #[prost(message, required, tag = "1")]
    result: CurioResult,
}

#[derive(Message)]
struct CurioResult {
    #[prost(uint64, tag = "2")]
    status: u64,
    #[prost(bytes = "vec", tag = "3")]
    proof: Vec<u8>,
    #[prost(string, tag = "4")]
    error_message: String,
}

pub fn channel(address: &str) -> Channel {
    (Endpoint::from_shared(address.to_owned()).unwrap()).connect_lazy()
}

/// Makes a unary call, with messages that are already encoded.
pub async fn grpc(
    channel: Channel,
    method: &str,
    request: Request<Bytes>,
) -> Result<Response<Bytes>, Status> {
    let mut client = tonic::client::Grpc::new(channel);
    client.ready().await.unwrap();
    (client.unary(request, method.parse().unwrap(), Verbatim)).await
}

/// The proof, or the error message that the node would log.
pub type Answer = Result<Vec<u8>, String>;

pub async fn ask_curio(channel: Channel, request: Bytes) -> Answer {
    let response = grpc(channel, PROVE, Request::new(request)).await.unwrap();
    let result = ProveResponse::decode(response.into_inner()).unwrap().result;
    match result.status {
        1 => Ok(result.proof),
        status => Err(format!("status {status}: {}", result.error_message)),
    }
}
