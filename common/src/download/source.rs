//! Where a download comes from: an IPFS gateway, or an object store.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs, io};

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
use crate::text::{describe, plain};

/// An IPFS gateway, an object store or a folder that has the files.
///
/// It displays without any secret that its address may hold.
#[derive(Clone)]
pub struct Source {
    name: Arc<str>,
    kind: Kind,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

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
        let text = location.expose();
        if !text.contains("://") {
            return Self::folder(text.as_ref());
        }
        let url = Url::parse(text).map_err(|error| unusable(&error))?;
        let (name, kind) = match url.scheme() {
            // A private gateway's path may hold a token, so only its host is shown.
            "http" | "https" => (
                url.origin().ascii_serialization(),
                Kind::Gateway(download_client(), url),
            ),
            "s3" | "gs" | "az" => {
                let bucket = Bucket::open(location, options).map_err(|error| unusable(&error))?;
                (url.into(), Kind::Store(Arc::new(bucket)))
            }
            "file" if let Ok(path) = url.to_file_path() => return Self::folder(&path),
            _ => {
                return Err(DownloadError::Address(
                    "must start with http://, https://, s3://, gs://, az:// or file:///".to_owned(),
                ));
            }
        };
        let name = name.into();
        Ok(Self { name, kind })
    }

    fn folder(path: &Path) -> Result<Self, DownloadError> {
        // Looking up `.` needs the permission to enter the folder, which is all that a reader needs.
        // The path stays out of the error, since it may be a URL with a password and no scheme.
        if let Err(error) = fs::metadata(path).and_then(|_| fs::metadata(path.join("."))) {
            return Err(DownloadError::Address(match error.kind() {
                io::ErrorKind::PermissionDenied => format!("may not be entered: {error}"),
                _ => "is neither a URL nor a folder".to_owned(),
            }));
        }
        let bucket = Bucket::folder(path).map_err(|error| unusable(&error))?;
        Ok(Self {
            name: plain(&path.to_string_lossy(), 1000).into(),
            kind: Kind::Store(Arc::new(bucket)),
        })
    }

    pub(super) async fn get(
        &self,
        file: &RemoteFile,
        range: Option<Range<u64>>,
    ) -> Result<Reply, SourceError> {
        match &self.kind {
            Kind::Gateway(client, gateway) => from_gateway(client, gateway, file, range).await,
            Kind::Store(bucket) => from_store(bucket, file, range).await,
        }
    }
}

fn unusable(error: &(dyn std::error::Error + 'static)) -> DownloadError {
    DownloadError::Address(format!("is unusable: {}", describe(error)))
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
        other if is_forbidden_file(&other) => SourceError::Permanent(describe(&other)),
        other => SourceError::Transient(describe(&other)),
    };
    let is_whole = range.is_none();
    let options = GetOptions::new().with_range(range);
    let get = async |options| {
        bucket
            .get_under_prefix(&file.name, options)
            .await
            .map_err(classify)
    };
    let object = get(options).await;
    // No range of an empty file is valid.
    if let Err(SourceError::Transient(_)) = &object
        && get(GetOptions::new().with_head(true))
            .await
            .is_ok_and(|it| it.meta.size == 0)
    {
        return Err(SourceError::Permanent("its file is empty".to_owned()));
    }
    let object = object?;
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

/// Whether a folder's file may not be read. `object_store` has no variant for that.
fn is_forbidden_file(error: &(dyn std::error::Error + 'static)) -> bool {
    let causes = std::iter::successors(Some(error), |cause| cause.source());
    let mut causes = causes.filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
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
