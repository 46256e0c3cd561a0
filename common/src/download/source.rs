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

use super::{DownloadError, Wanted};
use crate::net::{describe_request_error, download_client};
use crate::objects::{Bucket, BucketOptions};
use crate::secret::Secret;
use crate::text::describe;

/// A place that has the files.
#[derive(Clone)]
pub struct Source(Kind);

#[derive(Clone)]
enum Kind {
    /// A file's URL is this one, then its CID.
    Gateway(reqwest::Client, Url),
    /// Files lie under the prefix by name.
    Store(Arc<Bucket>),
}

/// A request failed.
pub(super) enum Fault {
    /// It may work if repeated.
    Passing(String),
    Lasting(String),
}

impl Fault {
    pub fn cut_short() -> Self {
        Self::Passing("the source sent less than was asked for".to_owned())
    }
}

type Body = BoxStream<'static, Result<Bytes, Fault>>;

/// The start of an answer, with the length of the whole file.
pub(super) enum Answer {
    Range { total: u64, body: Body },
    Whole { total: Option<u64>, body: Body },
}

impl Source {
    /// An `http[s]://` gateway, or a store as [`Bucket::open`] takes it.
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
        wanted: &Wanted,
        range: Option<Range<u64>>,
    ) -> Result<Answer, Fault> {
        match &self.0 {
            Kind::Gateway(client, gateway) => from_gateway(client, gateway, wanted, range).await,
            Kind::Store(bucket) => from_store(bucket, wanted, range).await,
        }
    }
}

async fn from_store(
    bucket: &Bucket,
    wanted: &Wanted,
    range: Option<Range<u64>>,
) -> Result<Answer, Fault> {
    use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};

    let fault = |error| match error {
        NotFound { .. } => Fault::Lasting("the store does not have it".to_owned()),
        PermissionDenied { .. } | Unauthenticated { .. } => {
            Fault::Lasting("the store refuses these credentials".to_owned())
        }
        other => Fault::Passing(describe(&other)),
    };
    let is_whole = range.is_none();
    let options = GetOptions::new().with_range(range);
    let object = bucket
        .get_beside(&wanted.name, options)
        .await
        .map_err(fault)?;
    let (total, body) = (
        object.meta.size,
        object.into_stream().map_err(fault).boxed(),
    );
    Ok(match is_whole {
        true => Answer::Whole {
            total: Some(total),
            body,
        },
        false => Answer::Range { total, body },
    })
}

async fn from_gateway(
    client: &reqwest::Client,
    gateway: &Url,
    wanted: &Wanted,
    range: Option<Range<u64>>,
) -> Result<Answer, Fault> {
    let failed = |error| {
        Fault::Passing(format!(
            "the gateway failed: {}",
            describe_request_error(error)
        ))
    };
    let mut url = gateway.clone();
    (url.path_segments_mut().expect("an HTTP URL has a path"))
        .pop_if_empty()
        .push(&wanted.cid);
    let mut request = client.get(url);
    if let Some(Range { start, end }) = range {
        request = request.header(RANGE, format!("bytes={start}-{}", end - 1));
    }
    let response = request.send().await.map_err(failed)?;
    let status = response.status();
    if !matches!(status, StatusCode::OK | StatusCode::PARTIAL_CONTENT) {
        let detail = format!("the gateway answers {status} for {}", wanted.cid);
        let is_passing = matches!(status.as_u16(), 408 | 429 | 500..);
        return Err(if is_passing {
            Fault::Passing(detail)
        } else {
            Fault::Lasting(detail)
        });
    }
    if header(&response, CONTENT_TYPE).starts_with("text/html") {
        return Err(Fault::Passing(
            "the gateway sends a web page instead of the file".to_owned(),
        ));
    }
    let (length, stated) = (
        response.content_length(),
        content_range(header(&response, CONTENT_RANGE)),
    );
    let body = response.bytes_stream().map_err(failed).boxed();
    match (status, range, stated) {
        (StatusCode::OK, ..) => Ok(Answer::Whole {
            total: length,
            body,
        }),
        (_, Some(range), Some((start, total))) if start == range.start => {
            Ok(Answer::Range { total, body })
        }
        _ => Err(Fault::Passing(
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

/// The first byte and the file's length, from `bytes FIRST-LAST/LENGTH`.
fn content_range(text: &str) -> Option<(u64, u64)> {
    let (range, total) = text.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, total.parse().ok()?))
}
