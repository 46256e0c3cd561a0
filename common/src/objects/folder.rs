//! What a store in a local folder needs beyond `object_store`: a bound on its threads, and a check of
//! its disk.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object_store::local::LocalFileSystem;
use tokio::sync::Semaphore;

use super::ObjectError;

/// The most operations on the folder at once.
const THREADS: usize = 32;

/// What [`check_disk`] writes. A file system may keep a smaller file in its inode, even when it is full.
const PROBE: [u8; 4096] = [0; 4096];

pub(super) struct Folder {
    path: PathBuf,
    /// The subfolder with the objects. It exists only while there are some.
    objects: PathBuf,
    threads: Arc<Semaphore>,
    /// The same store, for writes that do not wait for the disk.
    pub unsynced: Arc<LocalFileSystem>,
}

impl Folder {
    pub fn new(path: &Path, objects: &str, unsynced: LocalFileSystem) -> Self {
        Self {
            path: path.to_owned(),
            objects: path.join(objects),
            threads: Arc::new(Semaphore::new(THREADS)),
            unsynced: Arc::new(unsynced),
        }
    }

    /// Where the objects of one job are.
    pub fn subfolder(&self, name: &str) -> PathBuf {
        self.objects.join(name)
    }

    /// Runs `operation` to its end, even if the caller gives up. On a frozen disk each one blocks a
    /// thread that nothing can interrupt, so it must keep its permit.
    pub async fn run<T: Send + 'static>(
        &self,
        operation: impl Future<Output = Result<T, ObjectError>> + Send + 'static,
    ) -> Result<T, ObjectError> {
        let permit = self.threads.clone().acquire_owned().await;
        let task = tokio::spawn(async move {
            let _permit = permit;
            operation.await
        });
        task.await
            .map_err(|error| ObjectError::Store(error.to_string()))?
    }

    pub async fn check_writes(&self, bytes: u64) -> Result<(), ObjectError> {
        let checked = match check_disk(self.objects.clone(), bytes).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                check_disk(self.path.clone(), bytes).await
            }
            checked => checked,
        };
        checked.map_err(|error| ObjectError::Store(error.to_string()))
    }
}

/// Succeeds if a file can be written in `folder`, and its disk has `bytes` free. The file has no name,
/// and is small, so that the check itself never fills the disk.
pub async fn check_disk(folder: PathBuf, bytes: u64) -> io::Result<()> {
    let try_writing = move |folder: &Path| {
        let mut file = tempfile::tempfile_in(folder)?;
        file.write_all(&PROBE)?;
        file.sync_data()?;
        let disk = rustix::fs::fstatvfs(&file)?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        // A file system that does not know its size reports no blocks at all.
        if disk.f_blocks > 0 && free < bytes {
            let detail = format!("{bytes} bytes were needed, and {free} are free");
            return Err(io::Error::new(io::ErrorKind::StorageFull, detail));
        }
        Ok(())
    };
    let check = tokio::task::spawn_blocking(move || {
        try_writing(&folder).map_err(|error: io::Error| {
            let detail = format!("cannot write in {}: {error}", folder.display());
            io::Error::new(error.kind(), detail)
        })
    });
    check.await?
}
