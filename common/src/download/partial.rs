//! A download's side on the disk.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::task::spawn_blocking;

use super::DownloadError;

const LOCK_POLL: Duration = Duration::from_millis(200);

fn disk(path: &Path) -> impl Fn(io::Error) -> DownloadError {
    move |cause| DownloadError::Disk {
        path: path.to_owned(),
        cause,
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().expect("it is a name in a folder")
}

/// The bytes that are free on the disk where `folder` is, or would be.
pub fn free_space(folder: &Path) -> io::Result<u64> {
    let absolute = std::path::absolute(folder)?;
    let existing = absolute.ancestors().find(|folder| folder.exists());
    let disk = rustix::fs::statvfs(existing.unwrap_or(&absolute))?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// The right to download `path`, or none if it exists. The system ends a dead process's lock.
pub(super) async fn lock_unless_there(path: &Path) -> Result<Option<File>, DownloadError> {
    // A folder that has the file may well be read-only.
    if path.exists() {
        return Ok(None);
    }
    fs::create_dir_all(folder_of(path)).map_err(disk(folder_of(path)))?;
    let lock_path = path.with_added_extension("lock");
    let lock = File::options().create(true).append(true).open(&lock_path);
    let lock = lock.map_err(disk(&lock_path))?;
    let mut is_news = true;
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok((!path.exists()).then_some(lock)),
            Err(TryLockError::Error(cause)) => return Err(disk(&lock_path)(cause)),
            Err(TryLockError::WouldBlock) if std::mem::take(&mut is_news) => {
                tracing::info!(
                    ?path,
                    "waiting for another process that is downloading this"
                );
            }
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
        }
    }
}

/// The start of a file, with its hash so far.
pub(super) struct Partial {
    file: Arc<File>,
    path: PathBuf,
    final_path: PathBuf,
    len: u64,
    hasher: blake2b_simd::State,
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    spawn_blocking(work).await.expect("it does not panic")
}

impl Partial {
    /// Opens what an earlier try left, or an empty file.
    pub async fn open(final_path: &Path) -> Result<Self, DownloadError> {
        let (path, final_path) = (
            final_path.with_added_extension("part"),
            final_path.to_owned(),
        );
        let failed = disk(&path);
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

    /// Refuses to begin on a file of `total` bytes that the disk cannot hold.
    pub fn require_room(&self, total: u64) -> Result<(), DownloadError> {
        let (folder, needed) = (folder_of(&self.path), total.saturating_sub(self.len));
        match free_space(folder).map_err(disk(folder))? {
            free if free < needed => Err(DownloadError::NoRoom {
                folder: folder.to_owned(),
                needed,
                free,
            }),
            _ => Ok(()),
        }
    }

    /// Writes and hashes side by side, since either can be the slowest part of a download.
    pub async fn append(&mut self, bytes: Bytes) -> Result<(), DownloadError> {
        self.len += bytes.len() as u64;
        let (mut file, mut hasher, same) = (self.file.clone(), self.hasher.clone(), bytes.clone());
        let written;
        (written, self.hasher) = tokio::join!(
            blocking(move || file.write_all(&bytes)),
            blocking(move || hasher.update(&same).clone()),
        );
        written.map_err(disk(&self.path))
    }

    /// Gives the file its final name if it has this digest, and deletes it if not.
    pub async fn finish(self, expected: &str) -> Result<(), DownloadError> {
        let actual = hex::encode(&self.hasher.finalize().as_bytes()[..16]);
        if actual != expected {
            fs::remove_file(&self.path).map_err(disk(&self.path))?;
            let expected = expected.to_owned();
            return Err(DownloadError::Digest { expected, actual });
        }
        let file = self.file.clone();
        blocking(move || file.sync_all())
            .await
            .map_err(disk(&self.path))?;
        fs::rename(&self.path, &self.final_path).map_err(disk(&self.final_path))?;
        // Whoever waits on the lock, or makes it anew, looks for the file next and finds it.
        let _ = fs::remove_file(self.final_path.with_added_extension("lock"));
        Ok(())
    }
}
