//! The open sealing calls, on disk.
//!
//! Each is one file, which holds the request as Lotus sent it. The file's name is enough to answer the
//! call, so even a damaged file leaves no call unanswered. Later releases must go on reading both.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use rustix::fs::{Access, access};
use tenfold_common::download::free_space;

use super::wire::{CallId, SectorId};

/// With less space than this, the next two Commit2 calls might not fit.
const RESERVE: u64 = 128 << 20;

/// A sealing task that needs no sector files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SealTask {
    Commit2,
    ProveReplicaUpdate2,
}

impl SealTask {
    fn extension(self) -> &'static str {
        match self {
            Self::Commit2 => "commit2",
            Self::ProveReplicaUpdate2 => "update2",
        }
    }
}

/// A call whose result the miner has not yet taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct OpenCall {
    pub task: SealTask,
    pub id: CallId,
}

impl OpenCall {
    /// `MINER-SECTOR-UUID.TASK`. The part before the dot is how Lotus writes the call's id.
    fn file_name(&self) -> String {
        let (SectorId { miner, number }, uuid) = (self.id.sector, self.id.uuid);
        format!("{miner}-{number}-{uuid}.{}", self.task.extension())
    }

    fn of_file_name(name: &str) -> Option<Self> {
        let (id, extension) = name.split_once('.')?;
        let mut tasks = [SealTask::Commit2, SealTask::ProveReplicaUpdate2].into_iter();
        let mut parts = id.splitn(3, '-');
        let sector = SectorId {
            miner: parts.next()?.parse().ok()?,
            number: parts.next()?.parse().ok()?,
        };
        let uuid = parts.next()?.parse().ok()?;
        let call = Self {
            task: tasks.find(|task| task.extension() == extension)?,
            id: CallId { sector, uuid },
        };
        (call.file_name() == name).then_some(call)
    }
}

/// A folder of open calls, which this process has to itself. Its methods block.
pub(super) struct CallStore {
    folder: PathBuf,
    _lock: File,
}

impl CallStore {
    /// Opens or creates the folder, and returns the calls in it, those of the oldest sectors first.
    pub fn open(folder: &Path) -> io::Result<(Self, Vec<OpenCall>)> {
        fs::create_dir_all(folder)?;
        let lock = File::create(folder.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another bridge is using that folder"),
            TryLockError::Error(error) => error,
        })?;
        let mut calls = Vec::new();
        for entry in fs::read_dir(folder)? {
            let name = entry?.file_name();
            let name = name.to_string_lossy();
            calls.extend(OpenCall::of_file_name(&name));
            // A file is `.NAME.RANDOM` until it is whole, and until then its call is not acknowledged.
            let unfinished = name.strip_prefix('.').and_then(|it| it.rsplit_once('.'));
            if unfinished.is_some_and(|(name, _)| OpenCall::of_file_name(name).is_some()) {
                fs::remove_file(folder.join(&*name))?;
            }
        }
        calls.sort_by_key(|call| call.id.sector.number);
        let folder = folder.to_owned();
        Ok((
            Self {
                folder,
                _lock: lock,
            },
            calls,
        ))
    }

    pub fn path(&self, call: &OpenCall) -> PathBuf {
        self.folder.join(call.file_name())
    }

    /// Returns once the request would survive a loss of power.
    pub fn save(&self, call: &OpenCall, request: &[u8]) -> io::Result<()> {
        let mut file = AtomicWriteFile::open(self.path(call))?;
        file.write_all(request)?;
        file.commit()
    }

    /// Says why the next call might not be saved, if it might not.
    pub fn check(&self) -> Result<(), String> {
        let folder = self.folder.display();
        let is_writable = access(&self.folder, Access::WRITE_OK | Access::EXEC_OK);
        match (is_writable.map_err(io::Error::from)).and_then(|()| free_space(&self.folder)) {
            Ok(free) if free >= RESERVE => Ok(()),
            Ok(_) => Err(format!("the disk of {folder} is nearly full")),
            Err(error) => Err(format!("cannot use {folder}: {error}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use uuid::Uuid;

    use super::*;

    #[test]
    fn a_folder_opens_once_with_its_whole_calls_and_keeps_other_files() {
        let folder = tempfile::tempdir().unwrap();
        let name = |number| format!("1000-{number}-07070707-0707-0707-0707-070707070707");
        let (update, commit) = (name(10) + ".update2", name(9) + ".commit2");
        let (unfinished, copy) = (format!(".{commit}.aB3xyz"), format!("{commit}.bak"));
        for file in [&update, &commit, &unfinished, &copy] {
            fs::write(folder.path().join(file), "").unwrap();
        }
        let (_store, calls) = CallStore::open(folder.path()).unwrap();
        let found: Vec<_> = calls.iter().map(OpenCall::file_name).collect();
        assert_eq!(found, [commit, update]);
        assert!(!folder.path().join(unfinished).exists() && folder.path().join(copy).exists());
        let error = CallStore::open(folder.path()).err().unwrap();
        assert!(error.to_string().contains("another bridge"));
    }

    #[test]
    fn a_folder_that_takes_no_file_is_noticed_before_a_call_comes() {
        let data = tempfile::tempdir().unwrap();
        let folder = data.path().join("calls");
        let (store, _) = CallStore::open(&folder).unwrap();
        store.check().unwrap();
        // Root may write to a folder of any mode, so a file takes its place.
        fs::remove_dir_all(&folder).unwrap();
        fs::write(&folder, "").unwrap();
        assert!(store.check().unwrap_err().contains("cannot use"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_name_gives_its_call_back_and_no_other_name_does(
            (miner, number, uuid) in any::<(u64, u64, u128)>(),
            place: prop::sample::Index,
            extra: char,
        ) {
            let id = CallId { sector: SectorId { miner, number }, uuid: Uuid::from_u128(uuid) };
            let call = OpenCall { task: SealTask::Commit2, id };
            let mut name = call.file_name();
            prop_assert_eq!(OpenCall::of_file_name(&name), Some(call));
            name.insert(place.index(name.len()), extra);
            prop_assert_ne!(OpenCall::of_file_name(&name), Some(call));
        }
    }
}
