//! Forwarding a call to another prover.

use std::time::Duration;

use bytes::Bytes;
use tenfold_common::text::{describe, plain};
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::metadata::MetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Response, Status};

use super::{Address, Verbatim};

/// A WinningPoSt is due within seconds, so its caller must learn quickly that the prover is down.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Each bridge that passes a call on adds this header, so that two cannot pass it back and forth.
const PASSED_ON: &str = "tenfold-passed-on";
const MOST_HOPS: usize = 3;

/// A connection to the prover that gets the calls which the cluster does not prove.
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

    /// Forwards the message with its metadata and its deadline, and returns the response unchanged.
    pub(super) async fn call(
        &self,
        method: PathAndQuery,
        mut request: Request<Bytes>,
    ) -> Result<Response<Bytes>, Status> {
        let metadata = request.metadata_mut();
        if metadata.get_all(PASSED_ON).iter().count() >= MOST_HOPS {
            return Err(Status::failed_precondition(format!(
                "{MOST_HOPS} bridges have passed this call on already: do they lead to each other?"
            )));
        }
        metadata.append(PASSED_ON, MetadataValue::from_static("1"));
        // This header lists the compressions that the caller can decode. The bridge decodes none.
        metadata.remove("grpc-accept-encoding");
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

#[cfg(test)]
mod tests {
    use tenfold_client::Client;
    use tokio::net::TcpListener;

    use super::*;
    use crate::curio::{GET_STATUS, Listener, Others, serve};
    use crate::{Bridge, BridgeOptions};

    #[tokio::test]
    async fn a_call_that_goes_round_in_a_circle_is_refused() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let to_itself = Forward::to(address.parse().unwrap()).unwrap();
        let client = Client::new("http://127.0.0.1:1", None).unwrap();
        let bridge = Bridge::new(client, &BridgeOptions::default());
        let others = Others::Forward(to_itself.clone());
        let method = PathAndQuery::from_static(GET_STATUS);
        let answer = tokio::select! {
            served = serve(bridge, others, Listener::Tcp(listener), 1024) => panic!("{served:?}"),
            answer = to_itself.call(method, Request::new(Bytes::new())) => answer,
        };
        assert!(answer.unwrap_err().message().contains("lead to each other"));
    }
}
