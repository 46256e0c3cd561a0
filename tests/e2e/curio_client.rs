//! Curio's gRPC client, written from the protocol alone so that it shares no message with the bridge.

use bytes::Bytes;
use prost::Message;
use prost::encoding::bytes as bytes_field;
use tenfold_bridge::curio::Verbatim;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Response, Status};

pub const PROVE: &str = "/cuzk.v1.ProvingEngine/Prove";
pub const GET_STATUS: &str = "/cuzk.v1.ProvingEngine/GetStatus";

/// A `ProveRequest` around an encoded `Submit` message.
pub fn prove_request(submit: Vec<u8>) -> Bytes {
    let mut request = Vec::new();
    bytes_field::encode(1, &submit, &mut request);
    request.into()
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
