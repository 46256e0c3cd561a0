//! Downloading large files whose digests are known.
//!
//! Byte ranges are fetched in parallel, and appended in order to `NAME.part`. That file is therefore
//! always a prefix of the whole: it can be hashed as it grows, and a later run resumes from its
//! length. It is renamed to `NAME` only if its digest is right.

mod partial;
mod source;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{io, pin};

use backon::Retryable;
use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio_util::task::AbortOnDropHandle;

use self::partial::Partial;
pub use self::partial::free_space;
pub use self::source::Source;
use self::source::{Body, Reply, SourceError};
#[allow(deprecated)]
pub use crate::compat::Wanted;
use crate::retry::backoff;

/// A file to download.
#[derive(Clone, Debug)]
pub struct RemoteFile {
    /// Its name in the local folder, which is also its name in an object store.
    pub name: String,
    /// Its IPFS content id, by which a gateway serves it.
    pub cid: String,
    /// The first 16 bytes of its BLAKE2b-512, in hexadecimal.
    pub digest: String,
}

/// A file could not be downloaded. The bytes that arrived are kept for the next run, except after
/// [`Digest`](Self::Digest).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DownloadError {
    /// The source's address is unusable.
    #[error("the key source {0}")]
    Address(String),
    /// The source does not have the file, or keeps failing.
    #[error("{0}")]
    Source(String),
    /// The disk is too full.
    #[error("{} has {free} bytes free, and {needed} more are needed", folder.display())]
    NoRoom {
        /// Where the file would go.
        folder: PathBuf,
        /// The bytes that are still to come.
        needed: u64,
        /// The bytes that the disk has.
        free: u64,
    },
    /// The disk failed.
    #[error("cannot write {}: {cause}", path.display())]
    Disk {
        /// The file or folder.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// The downloaded file has the wrong digest.
    #[error("what arrived has the digest {actual}, and should have {expected}; it was deleted")]
    Digest {
        /// The digest that the file should have.
        expected: String,
        /// The digest that it has.
        actual: String,
    },
}

/// A callback that gets the bytes done so far, and the file's length if the source has given it.
pub type Progress<'a> = &'a (dyn Fn(u64, Option<u64>) + Sync);

/// Downloads files from one [`Source`].
#[derive(Clone)]
#[non_exhaustive]
pub struct Downloader {
    source: Source,
    /// The bytes that one range request asks for.
    pub range_bytes: u64,
    /// How many range requests run at once. Each may hold its whole range in memory.
    pub parallel: usize,
    /// The download fails after this many requests in a row that bring no new byte.
    pub tries: u32,
}

/// Why downloading in ranges ended early.
enum RangesError {
    /// The source answered a request for a range with the whole file.
    Unsupported,
    Failed(DownloadError),
}

impl From<DownloadError> for RangesError {
    fn from(error: DownloadError) -> Self {
        Self::Failed(error)
    }
}

impl Downloader {
    /// A downloader whose retries outlast an outage of about a minute.
    pub fn new(source: Source) -> Self {
        Self {
            source,
            range_bytes: 16 << 20,
            parallel: 16,
            tries: 30,
        }
    }

    /// Downloads `file` into `folder`, and returns true. If the file is already there, returns false
    /// without checking it. Processes that fetch the same file take turns, so only one downloads it.
    ///
    /// `on_complete` is called once a new file has its final name, while the lock is still held.
    pub async fn fetch(
        &self,
        file: &RemoteFile,
        folder: &Path,
        progress: Progress<'_>,
        on_complete: impl FnOnce(&Path),
    ) -> Result<bool, DownloadError> {
        let path = folder.join(&file.name);
        let Some(_lock) = partial::lock_if_missing(&path).await? else {
            return Ok(false);
        };
        loop {
            let mut partial = Partial::open(&path).await?;
            let is_resumed = partial.len() > 0;
            match self.fetch_ranges(file, &mut partial, progress).await {
                Ok(()) => {}
                Err(RangesError::Unsupported) => {
                    self.fetch_stream(file, &mut partial, progress).await?;
                }
                Err(RangesError::Failed(error)) => return Err(error),
            }
            match partial.finish(&file.digest).await {
                // A power cut may have damaged the bytes from the earlier run, so start from zero.
                Err(error @ DownloadError::Digest { .. }) if is_resumed => {
                    tracing::warn!(file = file.name, "starting again: {error}");
                }
                outcome => break outcome?,
            }
        }
        on_complete(&path);
        Ok(true)
    }

    /// Runs `request` up to [`tries`](Self::tries) times.
    ///
    /// Each caller's request succeeds as soon as it brings any new byte, and the caller then makes
    /// another for the rest. So progress resets both the count of tries and the pauses.
    async fn retry<T, F>(&self, request: impl FnMut() -> F) -> Result<T, DownloadError>
    where
        F: Future<Output = Result<T, SourceError>>,
    {
        let retries = self.tries.saturating_sub(1) as usize;
        request
            .retry(backoff().with_max_times(retries))
            .when(|error| matches!(error, SourceError::Transient(_)))
            .notify(|error, _| tracing::debug!("retrying: {error}"))
            .await
            .map_err(|error| DownloadError::Source(error.to_string()))
    }

    /// Completes `partial` with several range requests at a time.
    async fn fetch_ranges(
        &self,
        file: &RemoteFile,
        partial: &mut Partial,
        progress: Progress<'_>,
    ) -> Result<(), RangesError> {
        let (total, _) = self.fetch_range(file, 0..1).await?;
        partial.require_room(total)?;
        let fetch = |start: u64| {
            let (this, file) = (self.clone(), file.clone());
            let range = start..total.min(start + self.range_bytes);
            // A task of its own keeps receiving while an earlier range is written to the disk.
            AbortOnDropHandle::new(tokio::spawn(
                async move { this.fetch_range(&file, range).await },
            ))
        };
        let starts = (partial.len()..total).step_by(self.range_bytes as usize);
        let mut ranges = pin::pin!(stream::iter(starts).map(fetch).buffered(self.parallel));
        progress(partial.len(), Some(total));
        while let Some(range) = ranges.next().await {
            let (_, bytes) = range.expect("fetching does not panic")?;
            partial.append(bytes).await?;
            progress(partial.len(), Some(total));
        }
        Ok(())
    }

    /// Returns the length of the whole file, and the bytes in `range`.
    async fn fetch_range(
        &self,
        file: &RemoteFile,
        mut range: Range<u64>,
    ) -> Result<(u64, Bytes), RangesError> {
        let mut bytes = BytesMut::new();
        loop {
            let received = self.retry(|| self.read_some(file, range.clone())).await?;
            let (total, piece) = received.ok_or(RangesError::Unsupported)?;
            range.start += piece.len() as u64;
            // The first piece is usually the whole range, and `unsplit` then copies nothing.
            bytes.unsplit(piece);
            if range.is_empty() {
                return Ok((total, bytes.freeze()));
            }
        }
    }

    /// Makes one request for `range`. Returns the length of the whole file and the bytes that
    /// arrived, which are at least one, or `None` if the source ignores ranges.
    async fn read_some(
        &self,
        file: &RemoteFile,
        range: Range<u64>,
    ) -> Result<Option<(u64, BytesMut)>, SourceError> {
        let length = (range.end - range.start) as usize;
        let Reply::Range { total, mut body } = self.source.get(file, Some(range)).await? else {
            return Ok(None);
        };
        let mut bytes = BytesMut::with_capacity(length);
        while bytes.len() < length {
            let missing = length - bytes.len();
            match (body.next().await).unwrap_or_else(|| Err(SourceError::cut_short())) {
                Ok(chunk) => bytes.extend_from_slice(&chunk[..chunk.len().min(missing)]),
                Err(error) if bytes.is_empty() => return Err(error),
                Err(error) => {
                    tracing::debug!("resuming: {error}");
                    break;
                }
            }
        }
        Ok(Some((total, bytes)))
    }

    /// Completes `partial` from a source that ignores ranges, and so always sends the whole file.
    async fn fetch_stream(
        &self,
        file: &RemoteFile,
        partial: &mut Partial,
        progress: Progress<'_>,
    ) -> Result<(), DownloadError> {
        tracing::warn!(
            file = file.name,
            "the source ignores ranges, so this is one stream"
        );
        loop {
            let stored = partial.len();
            let open = || self.open_stream_at(file, stored, progress);
            let (total, mut body) = self.retry(open).await?;
            partial.require_room(total.unwrap_or(0))?;
            loop {
                match body.next().await {
                    None => return Ok(()),
                    Some(Ok(chunk)) => partial.append(chunk).await?,
                    Some(Err(error)) => break tracing::debug!("resuming: {error}"),
                }
                progress(partial.len(), total);
            }
        }
    }

    /// Requests the whole file, and discards its first `offset` bytes. Returns the file's length
    /// and the rest of the body, once a byte of that rest has arrived or the file has ended.
    async fn open_stream_at(
        &self,
        file: &RemoteFile,
        offset: u64,
        progress: Progress<'_>,
    ) -> Result<(Option<u64>, Body), SourceError> {
        let Reply::Whole { total, mut body } = self.source.get(file, None).await? else {
            return Err(SourceError::cut_short());
        };
        let mut skipped = 0;
        while let Some(chunk) = body.try_next().await? {
            if skipped + chunk.len() as u64 > offset {
                let first = chunk.slice((offset - skipped) as usize..);
                return Ok((total, stream::iter([Ok(first)]).chain(body).boxed()));
            }
            skipped += chunk.len() as u64;
            progress(skipped, total);
        }
        Ok((total, stream::empty().boxed()))
    }
}
