//! Sending requests to whichever coordinator answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use tenfold_common::api::Problem;
use tenfold_common::net::{describe_request_error, http_client};
use tenfold_common::protocol::MAX_INPUT_BYTES;
use tenfold_common::secret::Secret;
use tenfold_common::text::plain;
use url::{Host, Url};

use crate::{ClientError, RequestError};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);

/// Follows the server's name in the error for a response that gives no reason.
pub(crate) const NO_REASON_GIVEN: &str = " refused the request";

/// A client of one cluster. Its clones share their connections.
#[derive(Clone)]
pub struct Client {
    pub(crate) http: reqwest::Client,
    /// The coordinators' URLs, each without a final slash.
    coordinators: Arc<[String]>,
    /// The index of the coordinator that the next request tries first.
    current: Arc<AtomicUsize>,
    token: Option<Secret>,
}

/// A successful response.
pub(crate) struct Reply {
    pub status: StatusCode,
    pub body: Bytes,
}

impl Reply {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, ClientError> {
        // The parser's own message may quote the body, which may hold a presigned URL.
        serde_json::from_slice(&self.body).map_err(|error| ClientError::Unreachable {
            peer: "the coordinator".to_owned(),
            detail: format!(
                "this release cannot read the response, at line {}, column {}",
                error.line(),
                error.column()
            ),
        })
    }
}

impl Client {
    /// A client for the coordinator at `urls`, or for several with commas between them.
    ///
    /// Every request is safe to repeat, so one that fails on a coordinator is tried on the next.
    pub fn new(urls: &str, token: Option<Secret>) -> Result<Self, ClientError> {
        let check = |text: &str| {
            let url = Url::parse(text.trim()).ok();
            let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
            let url = url.ok_or(ClientError::Address("must be http[s]://HOST[:PORT]"))?;
            if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
                return Err(ClientError::Address(
                    "takes no credentials or query: use a token",
                ));
            }
            Ok(url.as_str().trim_end_matches('/').to_owned())
        };
        Ok(Self {
            http: http_client(TIMEOUT),
            coordinators: urls.split(',').map(check).collect::<Result<_, _>>()?,
            current: Arc::default(),
            // A token read from a file often ends in a line break.
            token: token.map(|token| token.expose().trim().to_owned().into()),
        })
    }

    /// Whether the token would go to another machine without TLS.
    pub fn exposes_token(&self) -> bool {
        let is_exposed = |url: Url| match url.host() {
            _ if url.scheme() == "https" => false,
            Some(Host::Ipv4(address)) => !address.is_loopback(),
            Some(Host::Ipv6(address)) => !address.is_loopback(),
            host => host != Some(Host::Domain("localhost")),
        };
        let mut urls = self.coordinators.iter().flat_map(|url| Url::parse(url));
        self.token.is_some() && urls.any(is_exposed)
    }

    /// Sends a request, which `build` completes. After a transient error it fails over to the next
    /// coordinator, until each has been tried once.
    pub(crate) async fn call(
        &self,
        method: Method,
        path: &str,
        build: impl Fn(RequestBuilder) -> Result<RequestBuilder, ClientError>,
    ) -> Result<Reply, RequestError> {
        let count = self.coordinators.len();
        let mut index = self.current.load(Ordering::Relaxed);
        let mut untried = count;
        loop {
            let coordinator = &self.coordinators[index];
            let mut request = self
                .http
                .request(method.clone(), format!("{coordinator}{path}"));
            if let Some(token) = &self.token {
                request = request.bearer_auth(token.expose());
            }
            let outcome = send(build(request)?, coordinator).await;
            if !matches!(&outcome, Err(failed) if failed.error.is_transient()) {
                return outcome;
            }
            index = (index + 1) % count;
            self.current.store(index, Ordering::Relaxed);
            untried -= 1;
            if untried == 0 {
                return outcome;
            }
        }
    }
}

/// Sends one request and reads its response. `peer` names the server in errors.
pub(crate) async fn send(request: RequestBuilder, peer: &str) -> Result<Reply, RequestError> {
    let unreachable = |detail| ClientError::Unreachable {
        peer: peer.to_owned(),
        detail,
    };
    let response = request.send().await.map_err(describe_request_error);
    let response = response.map_err(unreachable)?;
    let status = response.status();
    let body = read(response).await.map_err(unreachable)?;
    if status.is_success() {
        return Ok(Reply { status, body });
    }
    Err(error_response(status, &body, peer))
}

fn error_response(status: StatusCode, body: &[u8], peer: &str) -> RequestError {
    let problem = serde_json::from_slice::<Problem>(body).ok();
    // Only a coordinator's error body is quoted. S3's can repeat the request's signature.
    let detail = match &problem {
        Some(problem) => plain(&problem.detail, 4000),
        None => format!("{peer}{NO_REASON_GIVEN}"),
    };
    RequestError {
        error: ClientError::Answer {
            status: status.as_u16(),
            detail,
        },
        is_from_proxy: problem.is_none(),
    }
}

async fn read(mut response: Response) -> Result<Bytes, String> {
    let mut body = BytesMut::new();
    while let Some(chunk) = response.chunk().await.map_err(describe_request_error)? {
        if body.len() + chunk.len() > MAX_INPUT_BYTES {
            return Err(format!(
                "the response is larger than {MAX_INPUT_BYTES} bytes"
            ));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.freeze())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_is_recognised_by_the_form_of_the_body_and_not_by_its_words() {
        let error = |body: &str| error_response(StatusCode::BAD_REQUEST, body.as_bytes(), "peer");
        let own = error(r#"{"status": 400, "title": "", "detail": "it refused the request"}"#);
        assert!(!own.is_from_proxy);
        assert_eq!(own.to_string(), "it refused the request (HTTP 400)");
        for body in ["", "<html>signature</html>", r#"{"message": "signature"}"#] {
            let proxy = error(body);
            assert!(proxy.is_from_proxy);
            assert_eq!(proxy.to_string(), "peer refused the request (HTTP 400)");
            #[allow(deprecated)]
            let is_foreign = proxy.error.is_foreign();
            assert!(is_foreign);
        }
    }

    #[test]
    fn a_token_is_exposed_only_in_the_clear_beyond_loopback() {
        let exposes = |urls| {
            let client = Client::new(urls, Some("token".to_owned().into()));
            client.unwrap().exposes_token()
        };
        assert!(!exposes(
            "http://127.0.0.1:1,http://[::1],http://localhost,https://prover.example"
        ));
        assert!(exposes("https://prover.example,http://prover.example"));
    }
}
