//! The routes that a worker calls, and the object store behind its links.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tenfold_common::protocol::{
    CallError, Claim, Dispatcher, Heartbeat, LEASE_HEADER, Link, Pulse, Receipt, Report, Verdict,
};

use crate::Client;
use crate::transport::{TIMEOUT, send};

/// Short enough to try again, or to try another coordinator, within one lease.
const LEASE_CALL_TIMEOUT: Duration = Duration::from_secs(4);

impl Client {
    async fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &(impl Serialize + Sync),
        timeout: Duration,
    ) -> Result<T, CallError> {
        let build = |request: RequestBuilder| Ok(request.json(body).timeout(timeout));
        let path = format!("/v1/work/{route}");
        Ok(self.call(Method::POST, &path, build).await?.json()?)
    }

    /// PUTs `body` to a link, or GETs the link if there is none.
    async fn follow(&self, link: &Link, body: Option<Bytes>) -> Result<Bytes, CallError> {
        let (method, object) = match body {
            Some(_) => (Method::PUT, "proof"),
            None => (Method::GET, "input"),
        };
        let with_body = |request: RequestBuilder| match &body {
            Some(body) => request.body(body.clone()),
            None => request,
        };
        match link {
            // The worker's own token is not for the store to see.
            Link::Presigned { url, headers } => {
                let mut request = with_body(self.http.request(method, url.expose()));
                for (name, value) in headers {
                    request = request.header(name, value);
                }
                match send(request, "the object store").await {
                    Ok(answer) => Ok(answer.body),
                    Err(error) if error.is_transient() => Err(error.into()),
                    Err(error) => Err(CallError::Refused(error.to_string())),
                }
            }
            Link::Coordinator(lease) => {
                let path = format!("/v1/work/{}/{object}", lease.partition);
                let build =
                    |request| Ok(with_body(request).header(LEASE_HEADER, lease.token.expose()));
                Ok(self.call(method, &path, build).await?.body)
            }
        }
    }
}

#[async_trait]
impl Dispatcher for Client {
    async fn heartbeat(&self, heartbeat: &Heartbeat) -> Result<Pulse, CallError> {
        self.post("heartbeat", heartbeat, LEASE_CALL_TIMEOUT).await
    }

    async fn claim(&self, claim: &Claim) -> Result<Verdict, CallError> {
        self.post("claim", claim, LEASE_CALL_TIMEOUT).await
    }

    async fn download(&self, input: &Link) -> Result<Bytes, CallError> {
        self.follow(input, None).await
    }

    async fn upload(&self, output: &Link, proof: Bytes) -> Result<(), CallError> {
        self.follow(output, Some(proof)).await.map(drop)
    }

    async fn report(&self, report: &Report) -> Result<Receipt, CallError> {
        self.post("report", report, TIMEOUT).await
    }
}
