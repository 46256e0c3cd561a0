//! Reading a response, and deciding whether it is the coordinator's.
//!
//! A proxy, a firewall or a login page can answer in the coordinator's place, with any status. So a
//! status counts only if the body has the form that a coordinator gives it.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use reqwest::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tenfold_common::api::Problem;
use tenfold_common::net::{NoResponse, Proxy};
use tenfold_common::protocol::MAX_INPUT_BYTES;
use tenfold_common::text::plain;
use url::Url;

use crate::{ClientError, RequestError};

/// The length of one partition's proof. No job's proof is shorter.
const SHORTEST_PROOF: usize = 192;

/// The longest pause that a proxy may ask for.
const LONGEST_FOREIGN_PAUSE: Duration = Duration::from_secs(60);

/// A whole response.
pub(crate) struct Reply {
    pub status: StatusCode,
    url: Url,
    headers: HeaderMap,
    body: Bytes,
}

/// Why a successful response is of no use.
pub(crate) enum Unusable {
    /// No coordinator would send it.
    Foreign,
    /// It is JSON, but departs from what this release expects at this place.
    Unexpected { line: usize, column: usize },
}

impl Reply {
    /// Sends one request and reads its response. `peer` names the server in errors.
    pub async fn to(request: RequestBuilder, peer: &str) -> Result<Self, RequestError> {
        let lost = |error| no_response(error, peer);
        let mut response = request.send().await.map_err(lost)?;
        let mut body = BytesMut::new();
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            if body.len() + chunk.len() > MAX_INPUT_BYTES {
                let detail = format!("the response is larger than {MAX_INPUT_BYTES} bytes");
                return Err(unreachable(peer, detail));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Self {
            status: response.status(),
            url: response.url().clone(),
            headers: std::mem::take(response.headers_mut()),
            body: body.freeze(),
        })
    }

    /// The value that `read` takes from a successful response, or else the error.
    pub fn outcome<T>(
        &self,
        peer: &str,
        read: impl Fn(&Self) -> Result<T, Unusable>,
    ) -> Result<T, RequestError> {
        if !self.status.is_success() {
            return Err(self.problem().unwrap_or_else(|| self.foreign(peer)));
        }
        read(self).map_err(|fault| match fault {
            Unusable::Foreign => self.foreign(peer),
            Unusable::Unexpected { line, column } => unreachable(
                peer,
                format!("this release cannot read the response, at line {line}, column {column}"),
            ),
        })
    }

    /// The coordinator's error, if that is what the body holds.
    fn problem(&self) -> Option<RequestError> {
        /// API gateways send RFC 9457's problem documents too, but with members that ours never have.
        #[derive(Deserialize)]
        struct Document {
            #[serde(flatten)]
            problem: Problem,
            r#type: Option<IgnoredAny>,
            instance: Option<IgnoredAny>,
        }

        let document: Document = serde_json::from_slice(&self.body).ok()?;
        let Problem { status, detail, .. } = document.problem;
        let has_foreign_member = document.r#type.or(document.instance).is_some();
        if self.status != status || has_foreign_member || !self.has_type("application/problem+json")
        {
            return None;
        }
        let detail = plain(&detail, 4000);
        let mut failed = RequestError::from(ClientError::Answer { status, detail });
        // The coordinator's own 500 is a bug that the same request would meet again.
        let may_pass = failed.retry_after.is_some() && status != 500;
        failed.retry_after = may_pass.then(|| self.retry_after());
        Some(failed)
    }

    /// The error for another server's response. Its body is not quoted, since it may repeat the token.
    fn foreign(&self, peer: &str) -> RequestError {
        let status = self.status.as_u16();
        let sender = match Proxy::for_url(&self.url).filter(|_| self.url.scheme() == "http") {
            Some(proxy) => proxy.to_string(),
            None => "a proxy".to_owned(),
        };
        let remedy = match status {
            300..400 => ", with a redirect: give the final URL, which may start with https://",
            413 => ": raise its limit on the size of a request",
            _ => "",
        };
        let mut failed = RequestError::from(ClientError::Foreign {
            peer: peer.to_owned(),
            status,
            detail: format!("{sender} or another server answered in its place{remedy}"),
        });
        failed.retry_after = (failed.retry_after.filter(|_| remedy.is_empty()))
            .map(|least| least.max(self.retry_after().min(LONGEST_FOREIGN_PAUSE)));
        failed
    }

    /// The pause that the sender asks for.
    fn retry_after(&self) -> Duration {
        let seconds = self
            .header(RETRY_AFTER.as_str())
            .and_then(|it| it.parse().ok());
        Duration::from_secs(seconds.unwrap_or(0))
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn has_type(&self, media_type: &str) -> bool {
        let given = self.header(CONTENT_TYPE.as_str());
        given.is_some_and(|given| given.starts_with(media_type))
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Unusable> {
        // The parser's own message may quote the body, which may hold a presigned URL.
        serde_json::from_slice(&self.body).map_err(|error| match error.is_data() {
            true => Unusable::Unexpected {
                line: error.line(),
                column: error.column(),
            },
            false => Unusable::Foreign,
        })
    }

    pub fn ready(&self) -> Result<(), Unusable> {
        expect(self.body.starts_with(b"ready"))
    }

    pub fn no_content(&self) -> Result<Bytes, Unusable> {
        expect(self.status == StatusCode::NO_CONTENT).map(|()| Bytes::new())
    }

    pub fn binary(&self) -> Result<Bytes, Unusable> {
        expect(self.has_type("application/octet-stream")).map(|()| self.body.clone())
    }

    pub fn proof(&self) -> Result<Vec<u8>, Unusable> {
        // nginx gives the binary type to any file whose kind it does not know, a page of text included.
        let is_text = self
            .body
            .iter()
            .all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
        expect(self.body.len() >= SHORTEST_PROOF && !is_text)?;
        Ok(self.binary()?.into())
    }
}

fn expect(is_coordinators: bool) -> Result<(), Unusable> {
    is_coordinators.then_some(()).ok_or(Unusable::Foreign)
}

pub(crate) fn unreachable(peer: &str, detail: String) -> RequestError {
    let peer = peer.to_owned();
    ClientError::Unreachable { peer, detail }.into()
}

fn no_response(error: reqwest::Error, peer: &str) -> RequestError {
    let failure = NoResponse::from(error);
    let mut failed = match failure.dead_proxy {
        Some(proxy) => unreachable(&proxy.to_string(), failure.detail),
        None => unreachable(peer, failure.detail),
    };
    failed.retry_after = failed.retry_after.filter(|_| !failure.needs_remedy);
    failed
}

/// Sends a request to a presigned URL, and returns the body of its response.
pub(crate) async fn from_store(request: RequestBuilder) -> Result<Bytes, RequestError> {
    const PEER: &str = "the object store";
    let reply = Reply::to(request, PEER).await?;
    // No store sends a web page for an object, or asks for a proxy's password.
    if reply.has_type("text/html") || reply.status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        return Err(reply.foreign(PEER));
    }
    if !reply.status.is_success() {
        // The body is not quoted, because S3's can repeat the request's signature.
        let (status, detail) = (reply.status.as_u16(), format!("{PEER} refused the request"));
        return Err(ClientError::Answer { status, detail }.into());
    }
    Ok(reply.body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_may_ask_for_a_pause_of_up_to_a_minute() {
        let pause = |asked: &str| {
            let reply = Reply {
                status: StatusCode::TOO_MANY_REQUESTS,
                url: "http://localhost".parse().unwrap(),
                headers: [(RETRY_AFTER, asked.parse().unwrap())]
                    .into_iter()
                    .collect(),
                body: "slow down".into(),
            };
            reply.outcome("peer", Reply::ready).unwrap_err().retry_after
        };
        assert_eq!(pause("45"), Some(Duration::from_secs(45)));
        assert_eq!(pause("86400"), Some(LONGEST_FOREIGN_PAUSE));
    }
}
