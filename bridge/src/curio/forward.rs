//! Forwarding a call to another prover.

use std::time::Duration;

use bytes::Bytes;
use tenfold_common::text::{describe, plain};
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Response, Status};

use super::{Address, Verbatim};

/// A WinningPoSt is due within seconds, so its caller must learn quickly that the prover is down.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection to the prover that gets every call other than PoRep.
#[derive(Clone, Debug)]
pub struct Forward {
    address: Address,
    channel: Channel,
}

impl Forward {
    /// Connects on the first call, and again whenever the connection is lost.
    pub fn to(address: Address) -> Result<Self, tonic::transport::Error> {
        let endpoint = Endpoint::from_shared(match &address {
            Address::Tcp(authority) => format!("http://{authority}"),
            Address::Unix(_) => address.to_string(),
        })?;
        Ok(Self {
            channel: endpoint.connect_timeout(CONNECT_TIMEOUT).connect_lazy(),
            address,
        })
    }

    /// Forwards the message, its metadata and its deadline unchanged, and returns the response unchanged.
    pub(super) async fn call(
        &self,
        method: PathAndQuery,
        mut request: Request<Bytes>,
    ) -> Result<Response<Bytes>, Status> {
        // This header lists the compressions that the caller can decode. The bridge decodes none.
        request.metadata_mut().remove("grpc-accept-encoding");
        let mut client = Grpc::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        let answer = match client.ready().await {
            Ok(()) => client.unary(request, method, Verbatim).await,
            Err(error) => Err(Status::unavailable(describe(&error))),
        };
        answer.inspect_err(|status| {
            if status.code() == Code::Unavailable {
                let (address, cause) = (&self.address, plain(status.message(), 200));
                tracing::error!("a call could not be forwarded to {address}: {cause}");
            }
        })
    }
}
