//! The routes that a worker calls, and its transfers to and from the object store.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tenfold_common::protocol::{
    CallError, Claim, ClaimRequest, ClaimResponse, Dispatcher, Heartbeat, HeartbeatRequest,
    HeartbeatResponse, LEASE_HEADER, LONGEST_POLL, ObjectLocation, Receipt, Report, Verdict,
};

use crate::response::{self, Reply};
use crate::transport::{Request, TIMEOUT};
use crate::{Client, RequestError};

/// The longest timeout of heartbeats and claims.
const LEASE_CALL_TIMEOUT: Duration = Duration::from_secs(4);

/// The time between heartbeats that the coordinator last asked for, in milliseconds. A lease lasts
/// four times as long.
#[derive(Clone)]
pub(crate) struct HeartbeatInterval(Arc<AtomicU64>);

impl HeartbeatInterval {
    pub fn unknown() -> Self {
        Self(Arc::new(AtomicU64::new(u64::MAX)))
    }

    /// How long a heartbeat may take, and leave time to try another coordinator before a lease ends.
    fn timeout(&self) -> Duration {
        let interval = Duration::from_millis(self.0.load(Relaxed));
        LEASE_CALL_TIMEOUT.min(2 * interval)
    }
}

impl Client {
    async fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &(impl Serialize + Sync),
        timeout: Duration,
    ) -> Result<T, RequestError> {
        let build = |request: RequestBuilder| request.json(body).timeout(timeout);
        let path = format!("/v1/work/{route}");
        let request = Request::new(Method::POST, &path).with(&build);
        self.call(request, Reply::json).await
    }

    /// PUTs `body` to the object that `location` names, or GETs that object if `body` is `None`.
    async fn transfer(
        &self,
        location: &ObjectLocation,
        body: Option<Bytes>,
    ) -> Result<Bytes, CallError> {
        let (method, object) = match body {
            Some(_) => (Method::PUT, "proof"),
            None => (Method::GET, "input"),
        };
        let with_body = |request: RequestBuilder| match &body {
            Some(body) => request.body(body.clone()),
            None => request,
        };
        match location {
            // This bypasses `call`, which would send the worker's token to the store.
            ObjectLocation::Presigned { url, headers } => {
                let mut request = with_body(self.http.request(method, url.expose()));
                for (name, value) in headers {
                    request = request.header(name, value);
                }
                match response::from_store(request).await {
                    Ok(body) => Ok(body),
                    Err(failed) if failed.error.is_transient() => Err(failed.into()),
                    // The store's 401 or 403 is about the URL, and not about the worker's token.
                    Err(failed) => Err(CallError::Refused(failed.to_string())),
                }
            }
            ObjectLocation::Coordinator(lease) => {
                let path = format!("/v1/work/{}/{object}", lease.partition);
                let build = |request: RequestBuilder| {
                    with_body(request).header(LEASE_HEADER, lease.token.expose())
                };
                let read = match body {
                    Some(_) => Reply::no_content,
                    None => Reply::binary,
                };
                Ok(self
                    .call(Request::new(method, &path).with(&build), read)
                    .await?)
            }
        }
    }
}

#[async_trait]
impl Dispatcher for Client {
    async fn heartbeat(&self, heartbeat: &Heartbeat) -> Result<HeartbeatResponse, CallError> {
        self.send_heartbeat(&heartbeat.clone().into()).await
    }

    async fn send_heartbeat(
        &self,
        request: &HeartbeatRequest,
    ) -> Result<HeartbeatResponse, CallError> {
        let interval = &self.heartbeat_interval;
        let response: HeartbeatResponse =
            self.post("heartbeat", request, interval.timeout()).await?;
        interval.0.store(response.interval_ms, Relaxed);
        Ok(response)
    }

    async fn claim(&self, claim: &Claim) -> Result<Verdict, CallError> {
        Ok(self.post("claim", claim, LEASE_CALL_TIMEOUT).await?)
    }

    async fn send_claim(&self, request: &ClaimRequest) -> Result<ClaimResponse, CallError> {
        Ok(self.post("claim", request, LEASE_CALL_TIMEOUT).await?)
    }

    async fn long_poll(&self, request: &ClaimRequest) -> Result<ClaimResponse, CallError> {
        let answer = self.post("poll", request, LONGEST_POLL + LEASE_CALL_TIMEOUT);
        answer
            .await
            .map_err(|failed| match failed.error.is_not_found() {
                true => CallError::Unsupported(
                    "the coordinator is of release 0.1.0, which has no long poll".to_owned(),
                ),
                false => failed.into(),
            })
    }

    async fn download(&self, input: &ObjectLocation) -> Result<Bytes, CallError> {
        self.transfer(input, None).await
    }

    async fn upload(&self, output: &ObjectLocation, proof: Bytes) -> Result<(), CallError> {
        self.transfer(output, Some(proof)).await.map(drop)
    }

    async fn report(&self, report: &Report) -> Result<Receipt, CallError> {
        Ok(self.post("report", report, TIMEOUT).await?)
    }
}
