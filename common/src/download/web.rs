//! A source that speaks HTTP: an IPFS gateway, a mirror of a key folder, or a coordinator.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{CONTENT_RANGE, CONTENT_TYPE, RANGE};
use reqwest::{Response, StatusCode};
use url::Url;

use super::RemoteFile;
use super::source::{Reply, SourceError};
use crate::net::{describe_request_error, download_client};
use crate::secret::Secret;

/// A server at which a file's URL is `base` with the file's CID or name appended.
pub(super) struct Web {
    client: reqwest::Client,
    base: Url,
    role: Role,
}

enum Role {
    /// It knows files by their CIDs.
    Gateway,
    /// It may know them by either. The flag is set once it has served one by its name.
    Unknown { is_mirror: AtomicBool },
    /// It knows them by their names, and may want a token.
    Coordinator(Option<Secret>),
}

impl Web {
    pub fn new(base: Url) -> Self {
        let role = match base.path().trim_end_matches('/').ends_with("/ipfs") {
            true => Role::Gateway,
            false => Role::Unknown {
                is_mirror: AtomicBool::new(false),
            },
        };
        let client = download_client();
        Self { client, base, role }
    }

    pub fn coordinator(base: Url, token: Option<Secret>) -> Self {
        let role = Role::Coordinator(token);
        Self {
            role,
            ..Self::new(base)
        }
    }

    pub async fn get(
        &self,
        file: &RemoteFile,
        range: Option<Range<u64>>,
    ) -> Result<Reply, SourceError> {
        let get = |id| self.request(id, range.clone());
        let is_mirror = match &self.role {
            _ if file.cid.is_empty() => return get(&file.name).await,
            Role::Gateway => return get(&file.cid).await,
            Role::Unknown { is_mirror } if !is_mirror.load(Relaxed) => is_mirror,
            _ => return get(&file.name).await,
        };
        let by_cid = match get(&file.cid).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        let by_name = get(&file.name).await;
        is_mirror.fetch_or(by_name.is_ok(), Relaxed);
        by_name.map_err(|by_name| match (by_cid, by_name) {
            (SourceError::Permanent(by_cid), SourceError::Permanent(by_name)) => {
                SourceError::Permanent(format!("{by_cid}, and {by_name}"))
            }
            (transient @ SourceError::Transient(_), _) | (_, transient) => transient,
        })
    }

    async fn request(&self, id: &str, range: Option<Range<u64>>) -> Result<Reply, SourceError> {
        let server = match self.role {
            Role::Gateway => "the gateway",
            Role::Unknown { .. } => "the server",
            Role::Coordinator(_) => "the coordinator",
        };
        let failed = move |error| {
            SourceError::Transient(format!(
                "{server} failed: {}",
                describe_request_error(error)
            ))
        };
        let mut url = self.base.clone();
        (url.path_segments_mut().expect("an HTTP URL has a path"))
            .pop_if_empty()
            .push(id);
        let mut request = self.client.get(url);
        if let Some(Range { start, end }) = range {
            request = request.header(RANGE, format!("bytes={start}-{}", end - 1));
        }
        if let Role::Coordinator(Some(token)) = &self.role {
            // reqwest drops it from a redirect to another host.
            request = request.bearer_auth(token.expose());
        }
        let response = request.send().await.map_err(failed)?;
        let status = response.status();
        if !matches!(status, StatusCode::OK | StatusCode::PARTIAL_CONTENT) {
            let detail = format!("{server} answers {status} for {id}");
            return Err(match (status.as_u16(), &self.role) {
                (408 | 429 | 500.., _) => SourceError::Transient(detail),
                (404, Role::Coordinator(_)) => SourceError::Permanent(format!(
                    "{detail}: neither its key folder nor its --key-source has that file, or it is \
                     of release 0.1.0, which serves no keys"
                )),
                _ => SourceError::Permanent(detail),
            });
        }
        if header(&response, CONTENT_TYPE).starts_with("text/html") {
            return Err(SourceError::Transient(format!(
                "{server} sends a web page instead of the file"
            )));
        }
        let (length, stated) = (
            response.content_length(),
            content_range(header(&response, CONTENT_RANGE)),
        );
        let body = response.bytes_stream().map_err(failed).boxed();
        match (status, range, stated) {
            // A server may answer in this way if the range is all of the file.
            (StatusCode::OK, Some(Range { start: 0, end }), _) if length == Some(end) => {
                Ok(Reply::Range { total: end, body })
            }
            (StatusCode::OK, ..) => Ok(Reply::Whole {
                total: length,
                body,
            }),
            (_, Some(range), Some((start, total))) if start == range.start => {
                Ok(Reply::Range { total, body })
            }
            _ => Err(SourceError::Transient(format!(
                "{server} sends another range than was asked for"
            ))),
        }
    }
}

fn header(response: &Response, name: reqwest::header::HeaderName) -> &str {
    let value = response.headers().get(name);
    value
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

/// Reads `FIRST` and `LENGTH` from a `Content-Range` header, `bytes FIRST-LAST/LENGTH`.
fn content_range(text: &str) -> Option<(u64, u64)> {
    let (range, total) = text.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, total.parse().ok()?))
}
