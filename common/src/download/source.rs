//! Where a download comes from: a web server, an object store or a folder.

use std::io::{Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs, io};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use object_store::{GetOptions, GetResult, GetResultPayload};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;
use url::Url;

use super::web::Web;
use super::{DownloadError, RemoteFile};
use crate::objects::{Bucket, BucketOptions};
use crate::secret::Secret;
use crate::text::{describe, plain};

/// How much of a folder's file is read at once. `object_store` would take a thread for every 8 KiB.
const READ_BYTES: usize = 512 << 10;

/// An IPFS gateway, a mirror, a coordinator, an object store or a folder that has the files.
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
    Web(Arc<Web>),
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
    /// Opens an `http[s]://` gateway or mirror, or any location that [`Bucket::open`] takes.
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
                Kind::Web(Arc::new(Web::new(url))),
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

    /// The keys that the coordinator at `url` serves to the holder of a worker's `token`.
    #[doc(hidden)]
    pub fn coordinator(url: &str, token: Option<Secret>) -> Result<Self, DownloadError> {
        let keys = Url::parse(&format!("{url}/v1/work/keys")).map_err(|error| unusable(&error))?;
        Ok(Self {
            name: url.into(),
            kind: Kind::Web(Arc::new(Web::coordinator(keys, token))),
        })
    }

    /// Opens a folder, which must exist.
    pub fn folder(path: &Path) -> Result<Self, DownloadError> {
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
            Kind::Web(web) => web.get(file, range).await,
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
    let unreadable = |error: io::Error| SourceError::Transient(describe(&error));
    let GetResult {
        payload,
        meta,
        range,
        ..
    } = object?;
    let body = match payload {
        GetResultPayload::Stream(stream) => stream.map_err(classify).boxed(),
        GetResultPayload::File(mut file, _) => {
            file.seek(SeekFrom::Start(range.start))
                .map_err(unreadable)?;
            let part = tokio::fs::File::from_std(file).take(range.end - range.start);
            let chunks = ReaderStream::with_capacity(part, READ_BYTES);
            chunks.map_err(unreadable).boxed()
        }
    };
    let total = meta.size;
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
