//! The files that a download keeps on the disk: `NAME.part` and `NAME.lock`.

use std::fs::{self, File, TryLockError};
use std::future::ready;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use bytes::Bytes;
use tokio::task::spawn_blocking;

use super::DownloadError;

const LOCK_POLL: Duration = Duration::from_millis(200);

fn disk_error(path: &Path) -> impl Fn(io::Error) -> DownloadError {
    move |cause| DownloadError::Disk {
        path: path.to_owned(),
        cause,
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().expect("it is a name in a folder")
}

/// Where the file that is to be at `path` grows during its download.
pub fn partial_path(path: &Path) -> PathBuf {
    path.with_added_extension("part")
}

/// A folder on the disk where `folder` is, or would be.
#[doc(hidden)]
pub fn nearest_existing(folder: &Path) -> io::Result<PathBuf> {
    let absolute = std::path::absolute(folder)?;
    let existing = absolute.ancestors().find(|folder| folder.exists());
    Ok(existing.unwrap_or(&absolute).to_owned())
}

/// The bytes that are free on the disk where `folder` is, or would be.
pub fn free_space(folder: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(nearest_existing(folder)?)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Waits for the exclusive lock on downloading `path`. Returns `None` if `path` exists, or comes to
/// exist meanwhile. The operating system releases the lock of a process that dies.
pub(super) async fn lock_if_missing(path: &Path) -> Result<Option<File>, DownloadError> {
    // Look before creating the lock file, since a folder that has the file may be read-only.
    // A link that leads nowhere counts as the file, which is never replaced.
    if path.symlink_metadata().is_ok() {
        return Ok(None);
    }
    fs::create_dir_all(folder_of(path)).map_err(disk_error(folder_of(path)))?;
    let lock_path = path.with_added_extension("lock");
    let lock = File::options().create(true).append(true).open(&lock_path);
    let lock = lock.map_err(disk_error(&lock_path))?;
    let every_poll = ConstantBuilder::new()
        .with_delay(LOCK_POLL)
        .without_max_times();
    let logged = Once::new();
    (|| ready(lock.try_lock()))
        .retry(every_poll)
        .when(|error| matches!(error, TryLockError::WouldBlock))
        .notify(|_, _| {
            logged.call_once(|| {
                tracing::info!(
                    ?path,
                    "waiting for another process that is downloading this"
                );
            });
        })
        .await
        .map_err(|error| disk_error(&lock_path)(error.into()))?;
    Ok((!path.exists()).then_some(lock))
}

/// The `.part` file: the bytes downloaded so far, and their running hash.
pub(super) struct Partial {
    file: Arc<File>,
    path: PathBuf,
    final_path: PathBuf,
    len: u64,
    hasher: blake2b_simd::State,
}

/// The digest of what has been hashed, as [`RemoteFile::digest`](super::RemoteFile::digest) gives it.
pub(super) fn digest(hasher: &blake2b_simd::State) -> String {
    hex::encode(&hasher.finalize().as_bytes()[..16])
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    spawn_blocking(work).await.expect("it does not panic")
}

impl Partial {
    /// Opens and hashes the `.part` file that an earlier run left, or creates an empty one.
    pub async fn open(final_path: &Path) -> Result<Self, DownloadError> {
        let (path, final_path) = (partial_path(final_path), final_path.to_owned());
        let failed = disk_error(&path);
        let file = File::options()
            .create(true)
            .read(true)
            .append(true)
            .open(&path);
        let file = Arc::new(file.map_err(&failed)?);
        let (len, reader) = (file.metadata().map_err(&failed)?.len(), file.clone());
        let hashed = blocking(move || {
            let mut hasher = blake2b_simd::State::new();
            let mut reader = BufReader::with_capacity(1 << 20, reader.take(len));
            io::copy(&mut reader, &mut hasher).map(|_| hasher)
        });
        let hasher = hashed.await.map_err(failed)?;
        Ok(Self {
            file,
            path,
            final_path,
            len,
            hasher,
        })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Fails unless the disk has room for this file to grow to `total` bytes.
    pub fn require_room(&self, total: u64) -> Result<(), DownloadError> {
        let (folder, needed) = (folder_of(&self.path), total.saturating_sub(self.len));
        match free_space(folder).map_err(disk_error(folder))? {
            free if free < needed => Err(DownloadError::NoRoom {
                folder: folder.to_owned(),
                needed,
                free,
            }),
            _ => Ok(()),
        }
    }

    /// Appends `bytes`. Writing and hashing run in parallel, since either can limit the speed.
    pub async fn append(&mut self, bytes: Bytes) -> Result<(), DownloadError> {
        self.len += bytes.len() as u64;
        let (mut file, mut hasher, same) = (self.file.clone(), self.hasher.clone(), bytes.clone());
        let written;
        (written, self.hasher) = tokio::join!(
            blocking(move || file.write_all(&bytes)),
            blocking(move || hasher.update(&same).clone()),
        );
        written.map_err(disk_error(&self.path))
    }

    pub fn digest(&self) -> String {
        digest(&self.hasher)
    }

    /// Gives the file its final name if it has this digest, and deletes it if not.
    pub async fn finish(self, expected: &str) -> Result<(), DownloadError> {
        let actual = self.digest();
        if actual != expected {
            fs::remove_file(&self.path).map_err(disk_error(&self.path))?;
            let expected = expected.to_owned();
            return Err(DownloadError::Digest { expected, actual });
        }
        let file = self.file.clone();
        blocking(move || file.sync_all())
            .await
            .map_err(disk_error(&self.path))?;
        fs::rename(&self.path, &self.final_path).map_err(disk_error(&self.final_path))?;
        // Deleting the lock file is safe now. A process that holds the old one, or creates a new one,
        // next checks whether the finished file exists.
        let _ = fs::remove_file(self.final_path.with_added_extension("lock"));
        Ok(())
    }
}
