//! Downloading large files whose digests are known.
//!
//! Byte ranges are fetched in parallel, and appended in order to `NAME.part`. That file is therefore
//! always a prefix of the whole: it can be hashed as it grows, and a later run resumes from its
//! length. It is renamed to `NAME` only if its digest is right.

mod mirror;
mod partial;
mod source;
mod transfer;
mod web;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

#[doc(hidden)]
pub use self::mirror::{Mirror, MirrorError, Piece};
pub use self::partial::{free_space, nearest_existing, partial_path};
pub use self::source::Source;
use self::source::SourceError;
use self::transfer::{Failure, Transfer};
#[allow(deprecated)]
pub use crate::compat::Wanted;

/// A file to download.
#[derive(Clone, Debug)]
pub struct RemoteFile {
    /// Its name in the local folder, which is also its name in an object store or a mirror.
    pub name: String,
    /// Its IPFS content id, by which a gateway serves it. It is empty if the file has none.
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
    /// No source has the file, or each keeps failing. The text names each source and its fault.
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

/// How long a request may keep failing at a source while another source has not been tried.
const PATIENCE_WITH_OTHERS_LEFT: Duration = Duration::from_secs(2);

/// Downloads files from a [`Source`], or from the first of several that works.
#[derive(Clone)]
#[non_exhaustive]
pub struct Downloader {
    sources: Vec<Source>,
    /// The index of the source that finished the latest file, and so is tried first for the next.
    preferred: Arc<AtomicUsize>,
    /// The bytes that one range request asks for.
    pub range_bytes: u64,
    /// How many range requests run at once. Each may hold its whole range in memory.
    pub parallel: usize,
    /// A source fails after this many requests in a row that bring no new byte.
    pub tries: u32,
    /// How long a range may take while another source has not been tried.
    pub range_time: Duration,
}

impl Downloader {
    /// A downloader whose retries outlast an outage of about a minute.
    pub fn new(source: Source) -> Self {
        Self::with_sources(vec![source])
    }

    /// A downloader that tries `sources` in order. Each goes on from where the one before stopped.
    ///
    /// # Panics
    /// If there is no source.
    pub fn with_sources(sources: Vec<Source>) -> Self {
        assert!(!sources.is_empty(), "a downloader needs a source");
        Self {
            sources,
            preferred: Arc::default(),
            range_bytes: 16 << 20,
            parallel: 16,
            tries: 30,
            range_time: Duration::from_secs(180),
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
        self.try_each_source(file, &path, progress).await?;
        on_complete(&path);
        Ok(true)
    }

    /// Gives each source a turn. A failing source is left quickly while others are untried, and gets
    /// a second turn, with all its tries, if they fail too.
    async fn try_each_source(
        &self,
        file: &RemoteFile,
        path: &Path,
        progress: Progress<'_>,
    ) -> Result<(), DownloadError> {
        let (count, first) = (self.sources.len(), self.preferred.load(Ordering::Relaxed));
        let others = (0..count).filter(|&index| index != first);
        let mut turns: VecDeque<_> = [first].into_iter().chain(others).collect();
        let (mut untried, mut failures) = (count, BTreeMap::new());
        while let Some(index) = turns.pop_front() {
            untried = untried.saturating_sub(1);
            let source = &self.sources[index];
            let (patience, range_time) = match untried {
                0 => (Duration::MAX, Duration::MAX),
                _ => (PATIENCE_WITH_OTHERS_LEFT, self.range_time),
            };
            let transfer = Transfer {
                source: source.clone(),
                file: file.clone(),
                range_bytes: self.range_bytes,
                parallel: self.parallel,
                tries: self.tries,
                patience,
                range_time,
                last_warning: Arc::default(),
            };
            tracing::info!(file = file.name, "downloading from {source}");
            let Err(failure) = transfer.run(path, progress).await else {
                self.preferred.store(index, Ordering::Relaxed);
                return Ok(());
            };
            match failure {
                Failure::Source(SourceError::Transient(_)) if untried > 0 => turns.push_back(index),
                Failure::Source(_) => {}
                Failure::File(DownloadError::Digest { .. }) if count > 1 => {}
                // The length is only this source's word.
                Failure::File(DownloadError::NoRoom { .. }) if untried > 0 => {}
                Failure::File(error) => return Err(error),
            }
            if let Some(&next) = turns.front() {
                tracing::warn!("leaving {source} for {}: {failure}", self.sources[next]);
            }
            failures.insert(index, format!("{source}: {failure}"));
        }
        let failures: Vec<_> = failures.into_values().collect();
        Err(DownloadError::Source(failures.join("; ")))
    }
}
