//! Downloading large files whose digests are known.
//!
//! Ranges are fetched side by side, and appended in order to `NAME.part`. So that file is always a
//! prefix of the whole, its length is all that resuming needs, and it is hashed as it grows. It
//! gets its final name only if the digest is right.

mod partial;
mod source;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{io, pin};

use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use tokio_util::task::AbortOnDropHandle;

use self::partial::Partial;
pub use self::partial::free_space;
pub use self::source::Source;
use self::source::{Answer, Fault};
use crate::backoff::Backoff;

/// A file to download.
#[derive(Clone, Debug)]
pub struct Wanted {
    /// Its name in the folder, and in an object store.
    pub name: String,
    /// Its name at a gateway.
    pub cid: String,
    /// The first 16 bytes of its BLAKE2b-512, in hexadecimal.
    pub digest: String,
}

/// A file could not be downloaded. What arrived is kept for the next try, unless it is wrong.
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
        /// The system's reason.
        cause: io::Error,
    },
    /// The source sent something else.
    #[error("what arrived has the digest {actual}, and should have {expected}; it was deleted")]
    Digest {
        /// The digest of the wanted file.
        expected: String,
        /// That of the download.
        actual: String,
    },
}

/// Told how many bytes are done, and how many there are if the source has said.
pub type Progress<'a> = &'a (dyn Fn(u64, Option<u64>) + Sync);

/// A source, and how hard to try.
#[derive(Clone)]
#[non_exhaustive]
pub struct Downloader {
    source: Source,
    /// The length of one request.
    pub range_bytes: u64,
    /// The requests under way at once. Each may hold its range in memory.
    pub parallel: usize,
    /// How many tries in a row may bring nothing.
    pub tries: u32,
}

/// Why a pass over the file ended early.
enum Stop {
    /// The source answered a range with the whole file.
    RangeIgnored,
    Failed(DownloadError),
}

impl From<DownloadError> for Stop {
    fn from(error: DownloadError) -> Self {
        Self::Failed(error)
    }
}

impl Downloader {
    /// With settings that wait out an outage of about a minute.
    pub fn new(source: Source) -> Self {
        Self {
            source,
            range_bytes: 16 << 20,
            parallel: 16,
            tries: 30,
        }
    }

    /// Puts a file in `folder`, and says whether it had to. One that is there is left as it is,
    /// unchecked. Processes that want the same file take turns.
    ///
    /// `named` is called once a new file has its name, before any other process may use it.
    pub async fn fetch(
        &self,
        wanted: &Wanted,
        folder: &Path,
        progress: Progress<'_>,
        named: impl FnOnce(&Path),
    ) -> Result<bool, DownloadError> {
        let path = folder.join(&wanted.name);
        let Some(_lock) = partial::lock_unless_there(&path).await? else {
            return Ok(false);
        };
        loop {
            let mut partial = Partial::open(&path).await?;
            let is_resumed = partial.len() > 0;
            match self.in_ranges(wanted, &mut partial, progress).await {
                Ok(()) => {}
                Err(Stop::RangeIgnored) => self.in_one(wanted, &mut partial, progress).await?,
                Err(Stop::Failed(error)) => return Err(error),
            }
            match partial.finish(&wanted.digest).await {
                // The fault may lie in the earlier part, which a power cut can damage.
                Err(error @ DownloadError::Digest { .. }) if is_resumed => {
                    tracing::warn!(file = wanted.name, "starting again: {error}");
                }
                outcome => break outcome?,
            }
        }
        named(&path);
        Ok(true)
    }

    async fn in_ranges(
        &self,
        wanted: &Wanted,
        partial: &mut Partial,
        progress: Progress<'_>,
    ) -> Result<(), Stop> {
        let (total, _) = self.range(wanted, 0..1).await?;
        partial.require_room(total)?;
        let fetch = |start: u64| {
            let (this, wanted) = (self.clone(), wanted.clone());
            let range = start..total.min(start + self.range_bytes);
            // As a task, it goes on while an earlier range is written.
            AbortOnDropHandle::new(tokio::spawn(
                async move { this.range(&wanted, range).await },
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

    /// The file's length, and one range of it.
    async fn range(&self, wanted: &Wanted, range: Range<u64>) -> Result<(u64, Bytes), Stop> {
        let length = (range.end - range.start) as usize;
        let (mut bytes, mut patience) =
            (BytesMut::with_capacity(length), Patience::new(self.tries));
        loop {
            let rest = range.start + bytes.len() as u64..range.end;
            let attempt = async {
                let Answer::Range { total, mut body } = self.source.get(wanted, Some(rest)).await?
                else {
                    return Ok(None);
                };
                while bytes.len() < length {
                    let chunk = body.next().await.ok_or_else(Fault::cut_short)??;
                    bytes.extend_from_slice(&chunk[..chunk.len().min(length - bytes.len())]);
                }
                Ok(Some(total))
            };
            match attempt.await {
                Ok(Some(total)) => return Ok((total, bytes.freeze())),
                Ok(None) => return Err(Stop::RangeIgnored),
                Err(fault) => patience.spend(fault, bytes.len() as u64).await?,
            }
        }
    }

    /// Reads the file from its start each time, and keeps what is new.
    async fn in_one(
        &self,
        wanted: &Wanted,
        partial: &mut Partial,
        progress: Progress<'_>,
    ) -> Result<(), DownloadError> {
        tracing::warn!(
            file = wanted.name,
            "the source ignores ranges, so this is one stream"
        );
        let mut patience = Patience::new(self.tries);
        loop {
            let fault = match self.source.get(wanted, None).await {
                Err(fault) => fault,
                Ok(Answer::Range { .. }) => Fault::cut_short(),
                Ok(Answer::Whole { total, mut body }) => {
                    partial.require_room(total.unwrap_or(0))?;
                    let mut place = 0;
                    loop {
                        let chunk = match body.next().await {
                            None => return Ok(()),
                            Some(Err(fault)) => break fault,
                            Some(Ok(chunk)) => chunk,
                        };
                        let known = (partial.len() - place).min(chunk.len() as u64);
                        place += chunk.len() as u64;
                        partial.append(chunk.slice(known as usize..)).await?;
                        progress(place, total);
                    }
                }
            };
            patience.spend(fault, partial.len()).await?;
        }
    }
}

/// Allows a number of tries in a row that get no further.
struct Patience {
    tries: u32,
    spent: u32,
    furthest: u64,
    backoff: Backoff,
}

impl Patience {
    fn new(tries: u32) -> Self {
        Self {
            tries,
            spent: 0,
            furthest: 0,
            backoff: Backoff::default(),
        }
    }

    /// Pauses after a try that came as far as `reached`, or gives up.
    async fn spend(&mut self, fault: Fault, reached: u64) -> Result<(), DownloadError> {
        if reached > self.furthest {
            *self = Self::new(self.tries);
            self.furthest = reached;
        }
        self.spent += 1;
        match fault {
            Fault::Passing(detail) if self.spent < self.tries => {
                tracing::debug!("trying again: {detail}");
                self.backoff.wait().await;
                Ok(())
            }
            Fault::Passing(detail) | Fault::Lasting(detail) => Err(DownloadError::Source(detail)),
        }
    }
}
