//! Following the key files that are being downloaded, so that a key can be loaded as it arrives.
//!
//! A download only ever appends to `NAME.part`. It renames that file if its digest is right, and
//! deletes it if not. So what was read from it can be trusted if the same file ends up as `NAME`.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::sleep;
use std::time::Duration;

use tenfold_common::download::partial_path;
use tenfold_groth16::Download;

/// Another process that shares the folder may be the one that writes the file, so it is polled.
const POLL: Duration = Duration::from_millis(20);

/// The names of the files that have yet to be fetched and checked. Clones share them.
#[derive(Clone, Default)]
pub struct Downloads(Arc<Mutex<BTreeSet<String>>>);

impl Downloads {
    /// None of these files has been fetched yet.
    pub fn of(names: &[String]) -> Downloads {
        Downloads(Arc::new(Mutex::new(names.iter().cloned().collect())))
    }

    /// Notes that a file is in its folder, and has passed its check.
    pub fn finish(&self, name: &str) {
        self.pending().remove(name);
    }

    /// Notes that no further file will come.
    pub fn abandon(&self) {
        self.pending().clear();
    }

    /// Blocks while the file at `path` is still to come.
    pub fn wait_for(&self, path: &Path) {
        while self.is_pending(path) {
            sleep(POLL);
        }
    }

    /// Blocks until that file has begun to arrive. Returns `None` if it is not to come any more.
    pub(crate) fn follow(&self, path: &Path) -> Option<Arc<dyn Download>> {
        while self.is_pending(path) {
            if let Ok(file) = File::open(partial_path(path)) {
                let (downloads, path) = (self.clone(), path.to_owned());
                return Some(Arc::new(Arriving {
                    downloads,
                    path,
                    file,
                }));
            }
            sleep(POLL);
        }
        None
    }

    fn is_pending(&self, path: &Path) -> bool {
        let name = path.file_name().and_then(|name| name.to_str());
        name.is_some_and(|name| self.pending().contains(name))
    }

    fn pending(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.0.lock().expect("no holder panics")
    }
}

/// One attempt at downloading a file.
struct Arriving {
    downloads: Downloads,
    /// The name that it gets if it is right.
    path: PathBuf,
    /// While this is open, no other file can get its inode's number.
    file: File,
}

fn given_up() -> io::Error {
    io::Error::other("that download was given up")
}

impl Arriving {
    /// Opens `path`, if this file is the one there.
    fn open_at(&self, path: &Path) -> io::Result<File> {
        let (file, identity) = (File::open(path)?, |it: Metadata| (it.dev(), it.ino()));
        let is_same = identity(file.metadata()?) == identity(self.file.metadata()?);
        is_same.then_some(file).ok_or_else(given_up)
    }
}

impl Download for Arriving {
    fn open(&self) -> io::Result<File> {
        (self.open_at(&partial_path(&self.path))).or_else(|_| self.open_at(&self.path))
    }

    fn wait_for(&self, bytes: u64) -> io::Result<()> {
        loop {
            let (is_pending, file) = (self.downloads.is_pending(&self.path), self.file.metadata()?);
            if file.len() >= bytes {
                return Ok(());
            }
            if !is_pending || file.nlink() == 0 {
                return Err(given_up());
            }
            sleep(POLL);
        }
    }

    fn wait_for_check(&self) -> io::Result<()> {
        while self.downloads.is_pending(&self.path) && self.file.metadata()?.nlink() > 0 {
            sleep(POLL);
        }
        self.open_at(&self.path).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use tempfile::TempDir;

    use super::*;

    /// A download of which three bytes have arrived, and its file's final path.
    fn under_way() -> (TempDir, Downloads, PathBuf, Arc<dyn Download>) {
        let (folder, downloads) = (tempfile::tempdir().unwrap(), Downloads::of(&["key".into()]));
        let path = folder.path().join("key");
        fs::write(partial_path(&path), "abc").unwrap();
        let download = downloads.follow(&path).unwrap();
        (folder, downloads, path, download)
    }

    #[test]
    fn a_file_can_be_read_as_it_grows_and_after_it_has_its_name() {
        let (_folder, downloads, path, download) = under_way();
        let text = || io::read_to_string(download.open().unwrap()).unwrap();
        assert_eq!(text(), "abc");
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| download.wait_for(5).map(|()| text()));
            let partial = File::options().append(true).open(partial_path(&path));
            partial.unwrap().write_all(b"de").unwrap();
            assert_eq!(reader.join().unwrap().unwrap(), "abcde");
        });
        fs::rename(partial_path(&path), &path).unwrap();
        downloads.finish("key");
        download.wait_for_check().unwrap();
        assert_eq!(text(), "abcde");
        assert!(download.wait_for(6).is_err() && downloads.follow(&path).is_none());
    }

    #[test]
    fn a_file_that_was_deleted_and_fetched_again_is_not_trusted() {
        let (_folder, downloads, path, download) = under_way();
        fs::remove_file(partial_path(&path)).unwrap();
        fs::write(partial_path(&path), "right").unwrap();
        assert!(download.wait_for(5).is_err() && download.open().is_err());
        fs::rename(partial_path(&path), &path).unwrap();
        downloads.finish("key");
        assert!(download.wait_for_check().is_err());
    }
}
