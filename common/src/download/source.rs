//! Where a download comes from: an IPFS gateway, or an object store.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use object_store::GetOptions;
use reqwest::header::{CONTENT_RANGE, CONTENT_TYPE, RANGE};
use reqwest::{Response, StatusCode};
use url::Url;

use super::{DownloadError, RemoteFile};
use crate::net::{describe_request_error, download_client};
use crate::objects::{Bucket, BucketOptions};
use crate::secret::Secret;
use crate::text::describe;

/// An IPFS gateway, an object store or a folder that has the files.
#[derive(Clone)]
pub struct Source(Kind);

#[derive(Clone)]
enum Kind {
    /// A file's URL is this URL with the file's CID appended.
    Gateway(reqwest::Client, Url),
    /// Each file is stored under its name, directly below the store's prefix.
    Store(Arc<Bucket>),
}

/// A request to a source failed.
#[derive(Debug, thiserror::Error)]
pub(super) enum SourceError {
    /// A retry may succeed.
    #[error("{0}")]
    Transient(String),
    /// A retry would fail in the same way.
    #[error("{0}")]
    Permanent(String),
}

impl SourceError {
    pub fn cut_short() -> Self {
        Self::Transient("the source sent less than was asked for".to_owned())
    }
}

pub(super) type Body = BoxStream<'static, Result<Bytes, SourceError>>;

/// A response whose body has not been read yet. `total` is the length of the whole file.
pub(super) enum Reply {
    Range { total: u64, body: Body },
    Whole { total: Option<u64>, body: Body },
}

impl Source {
    /// Opens an `http[s]://` gateway, or any location that [`Bucket::open`] takes.
    pub fn open(location: &Secret, options: &BucketOptions) -> Result<Self, DownloadError> {
        let unusable = |error: &(dyn std::error::Error + 'static)| {
            DownloadError::Address(format!("is unusable: {}", describe(error)))
        };
        let text = location.expose();
        if text.starts_with("http://") || text.starts_with("https://") {
            let url = Url::parse(text).map_err(|error| unusable(&error))?;
            return Ok(Self(Kind::Gateway(download_client(), url)));
        }
        if !text.contains("://") && !std::path::Path::new(text).is_dir() {
            return Err(DownloadError::Address(
                "is neither a URL nor a folder".to_owned(),
            ));
        }
        let bucket = Bucket::open(location, options).map_err(|error| unusable(&error))?;
        Ok(Self(Kind::Store(Arc::new(bucket))))
    }

    pub(super) async fn get(
        &self,
        file: &RemoteFile,
        range: Option<Range<u64>>,
    ) -> Result<Reply, SourceError> {
        match &self.0 {
            Kind::Gateway(client, gateway) => from_gateway(client, gateway, file, range).await,
            Kind::Store(bucket) => from_store(bucket, file, range).await,
        }
    }
}

async fn from_store(
    bucket: &Bucket,
    file: &RemoteFile,
    range: Option<Range<u64>>,
) -> Result<Reply, SourceError> {
    use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};

    let classify = |error| match error {
        NotFound { .. } => SourceError::Permanent("the store does not have it".to_owned()),
        PermissionDenied { .. } | Unauthenticated { .. } => {
            SourceError::Permanent("the store refuses these credentials".to_owned())
        }
        other => SourceError::Transient(describe(&other)),
    };
    let is_whole = range.is_none();
    let options = GetOptions::new().with_range(range);
    let object = bucket
        .get_under_prefix(&file.name, options)
        .await
        .map_err(classify)?;
    let (total, body) = (
        object.meta.size,
        object.into_stream().map_err(classify).boxed(),
    );
    Ok(match is_whole {
        true => Reply::Whole {
            total: Some(total),
            body,
        },
        false => Reply::Range { total, body },
    })
}

async fn from_gateway(
    client: &reqwest::Client,
    gateway: &Url,
    file: &RemoteFile,
    range: Option<Range<u64>>,
) -> Result<Reply, SourceError> {
    let failed = |error| {
        SourceError::Transient(format!(
            "the gateway failed: {}",
            describe_request_error(error)
        ))
    };
    let mut url = gateway.clone();
    (url.path_segments_mut().expect("an HTTP URL has a path"))
        .pop_if_empty()
        .push(&file.cid);
    let mut request = client.get(url);
    if let Some(Range { start, end }) = range {
        request = request.header(RANGE, format!("bytes={start}-{}", end - 1));
    }
    let response = request.send().await.map_err(failed)?;
    let status = response.status();
    if !matches!(status, StatusCode::OK | StatusCode::PARTIAL_CONTENT) {
        let detail = format!("the gateway answers {status} for {}", file.cid);
        let is_transient = matches!(status.as_u16(), 408 | 429 | 500..);
        return Err(if is_transient {
            SourceError::Transient(detail)
        } else {
            SourceError::Permanent(detail)
        });
    }
    if header(&response, CONTENT_TYPE).starts_with("text/html") {
        return Err(SourceError::Transient(
            "the gateway sends a web page instead of the file".to_owned(),
        ));
    }
    let (length, stated) = (
        response.content_length(),
        content_range(header(&response, CONTENT_RANGE)),
    );
    let body = response.bytes_stream().map_err(failed).boxed();
    match (status, range, stated) {
        (StatusCode::OK, ..) => Ok(Reply::Whole {
            total: length,
            body,
        }),
        (_, Some(range), Some((start, total))) if start == range.start => {
            Ok(Reply::Range { total, body })
        }
        _ => Err(SourceError::Transient(
            "the gateway sends another range than was asked for".to_owned(),
        )),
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
