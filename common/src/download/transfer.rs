//! Getting one file from one source.

use std::ops::Range;
use std::path::Path;
use std::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backon::Retryable;
use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::partial::{Partial, digest};
use super::source::{Body, Reply, Source, SourceError};
use super::{DownloadError, Progress, RemoteFile};
use crate::retry::backoff;

/// How many answers in a row may ignore a range before a source is taken to ignore them all. A cache
/// in front of a gateway sends the whole file now and then, such as when it lacks it.
const STRAYS_AT_FIRST: usize = 2;
/// The same, once the source has answered a range. A stream would now repeat all that has arrived.
const STRAYS_LATER: usize = 7;

/// The least time between two warnings about one source.
const WARNING_INTERVAL: Duration = Duration::from_secs(15);

/// Why a transfer ended without the file.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Source(#[from] SourceError),
    /// The disk failed, or the file has the wrong digest.
    #[error(transparent)]
    File(#[from] DownloadError),
}

/// Why downloading in ranges ended early.
enum RangesError {
    /// The source keeps answering a request for a range with the whole file.
    Unsupported,
    Failed(Failure),
}

impl<E: Into<Failure>> From<E> for RangesError {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// One source's turn at a file. [`Downloader`](super::Downloader) explains the fields that it shares.
#[derive(Clone)]
pub(super) struct Transfer {
    pub source: Source,
    pub file: RemoteFile,
    pub range_bytes: u64,
    pub parallel: usize,
    pub tries: u32,
    /// How long a request may keep failing, even if it has tries left.
    pub patience: Duration,
    /// How long a range may take to arrive.
    pub range_time: Duration,
    pub last_warning: Arc<Mutex<Option<Instant>>>,
}

impl Transfer {
    /// Completes the file that an earlier transfer began, or a new one, and names it `path`.
    pub async fn run(&self, path: &Path, progress: Progress<'_>) -> Result<(), Failure> {
        loop {
            let mut partial = Partial::open(path).await?;
            let earlier = partial.len();
            match self.fetch_ranges(&mut partial, progress).await {
                Ok(()) => {}
                Err(RangesError::Unsupported) => self.fetch_stream(&mut partial, progress).await?,
                Err(RangesError::Failed(failure)) => return Err(failure),
            }
            // Either the earlier bytes are wrong, or this source has only a stub or half a copy.
            if partial.len() == earlier && partial.digest() != self.file.digest {
                self.check_source().await?;
            }
            match partial.finish(&self.file.digest).await {
                // A power cut or another source may have damaged the earlier bytes, so start from zero.
                Err(error @ DownloadError::Digest { .. }) if earlier > 0 => {
                    tracing::warn!(file = self.file.name, "starting again: {error}");
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    /// Fails unless the source's file has the right digest. It stores nothing.
    async fn check_source(&self) -> Result<(), SourceError> {
        let (_, mut body) = self.retry(|| self.open_stream_at(0, &|_, _| {})).await?;
        let (mut hasher, mut length) = (blake2b_simd::State::new(), 0);
        while let Some(chunk) = body.try_next().await? {
            hasher.update(&chunk);
            length += chunk.len();
        }
        match digest(&hasher) == self.file.digest {
            true => Ok(()),
            false => Err(SourceError::Permanent(format!(
                "its file has only {length} bytes, and the wrong digest"
            ))),
        }
    }

    /// Runs `request` until it succeeds, or its tries or the patience run out.
    ///
    /// Each caller's request succeeds as soon as it brings any new byte, and the caller then makes
    /// another for the rest. So progress resets both the count of tries and the pauses.
    async fn retry<T, F>(&self, request: impl FnMut() -> F) -> Result<T, SourceError>
    where
        F: Future<Output = Result<T, SourceError>>,
    {
        let (retries, started) = (self.tries.saturating_sub(1) as usize, Instant::now());
        request
            .retry(backoff().with_max_times(retries))
            .when(|error| {
                matches!(error, SourceError::Transient(_)) && started.elapsed() < self.patience
            })
            .notify(|error, _| self.report(error))
            .await
    }

    /// Logs a failure that is about to be retried. Many requests fail at once, so few are warnings.
    fn report(&self, error: &SourceError) {
        let mut last = self.last_warning.lock().expect("no holder panics");
        if last.is_some_and(|last| last.elapsed() < WARNING_INTERVAL) {
            return tracing::debug!("retrying {}: {error}", self.source);
        }
        *last = Some(Instant::now());
        tracing::warn!("retrying {}: {error}", self.source);
    }

    /// Completes `partial` with several range requests at a time.
    async fn fetch_ranges(
        &self,
        partial: &mut Partial,
        progress: Progress<'_>,
    ) -> Result<(), RangesError> {
        let (total, _) = self.fetch_range(0..1, STRAYS_AT_FIRST).await?;
        partial.require_room(total)?;
        let fetch = |start: u64| {
            let this = self.clone();
            let range = start..total.min(start + self.range_bytes);
            // A task of its own keeps receiving while an earlier range is written to the disk.
            AbortOnDropHandle::new(tokio::spawn(async move {
                let fetched = timeout(this.range_time, this.fetch_range(range, STRAYS_LATER)).await;
                fetched.map_err(|_| SourceError::Transient("it is too slow".to_owned()))?
            }))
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

    /// Returns the length of the whole file, and the bytes in `range`. It asks again after up to
    /// `strays` answers in a row that ignore the range.
    async fn fetch_range(
        &self,
        mut range: Range<u64>,
        strays: usize,
    ) -> Result<(u64, Bytes), RangesError> {
        let mut bytes = BytesMut::new();
        loop {
            let request = || async {
                let received = self.retry(|| self.read_some(range.clone())).await?;
                received.ok_or(RangesError::Unsupported)
            };
            let (total, piece) = (request.retry(backoff().with_max_times(strays)))
                .when(|error| matches!(error, RangesError::Unsupported))
                .await?;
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
    async fn read_some(&self, range: Range<u64>) -> Result<Option<(u64, BytesMut)>, SourceError> {
        let length = (range.end - range.start) as usize;
        let Reply::Range { total, mut body } = self.source.get(&self.file, Some(range)).await?
        else {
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
        partial: &mut Partial,
        progress: Progress<'_>,
    ) -> Result<(), Failure> {
        tracing::warn!("{} ignores ranges, so this is one stream", self.source);
        loop {
            let stored = partial.len();
            let open = || self.open_stream_at(stored, progress);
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
        offset: u64,
        progress: Progress<'_>,
    ) -> Result<(Option<u64>, Body), SourceError> {
        let Reply::Whole { total, mut body } = self.source.get(&self.file, None).await? else {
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
