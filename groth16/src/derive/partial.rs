//! The derived key's file while it is being made, which is also the checkpoint.
//!
//! Three stages each add to L′. One that was killed while it added in place could not be repeated.
//! So the second writes to a spare array, in the place of the queries that are copied last, and the
//! third writes back. A record after all that says how many stages are on the disk.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use tenfold_kernels::derive::Encoded;

use super::array::Array;
use crate::error::{InFile, KeyFault, Result};
use crate::key::layout;
use crate::scheme::Scheme;

type Record = [u8; blake3::OUT_LEN];

pub(super) struct Partial {
    pub file: File,
    pub path: PathBuf,
    pub scheme: Scheme,
    /// A digest of the source's verifying key, the circuit and the reference witness.
    inputs: blake3::Hash,
}

impl Partial {
    /// Opens and locks the file that will become `target`. It may have been left by an earlier run.
    pub fn open(target: &Path, scheme: Scheme, inputs: blake3::Hash) -> Result<Partial> {
        // The downloader would resume a `.part` file.
        let path = target.with_added_extension("deriving");
        let partial = Partial {
            file: open_locked(&path).in_file(&path)?,
            path,
            scheme,
            inputs,
        };
        partial.require_room().in_file(&partial.path)?;
        Ok(partial)
    }

    fn require_room(&self) -> std::result::Result<(), KeyFault> {
        let needed = (self.record_offset()).saturating_sub(512 * self.file.metadata()?.blocks());
        let disk = rustix::fs::fstatvfs(&self.file).map_err(io::Error::from)?;
        match disk.f_bavail.saturating_mul(disk.f_frsize) {
            free if free < needed => Err(KeyFault::NoRoom { needed, free }),
            _ => Ok(()),
        }
    }

    pub fn e(&self) -> Array<'_> {
        self.array("e", "e")
    }

    pub fn l(&self) -> Array<'_> {
        self.array("l", "l")
    }

    pub fn spare(&self) -> Array<'_> {
        self.array("a", "l")
    }

    fn array(&self, starts_at: &str, as_long_as: &str) -> Array<'_> {
        Array {
            file: &self.file,
            path: &self.path,
            offset: self.offset(starts_at, 0),
            stored: 0..self.scheme.query(as_long_as).points(),
        }
    }

    /// The offset of one of a query's points.
    pub fn offset(&self, query: &str, index: usize) -> u64 {
        layout::point_offset(&self.scheme, self.scheme.query(query), index)
    }

    /// The length of the finished file.
    pub fn len(&self) -> u64 {
        layout::file_bytes(&self.scheme)
    }

    fn record_offset(&self) -> u64 {
        let spare = self.spare();
        (self.len()).max(spare.offset + (spare.stored.len() * size_of::<Encoded>()) as u64)
    }

    fn record(&self, stages: usize) -> Record {
        blake3::keyed_hash(self.inputs.as_bytes(), &(stages as u64).to_le_bytes()).into()
    }

    /// How many stages an earlier run finished, of at most `stages`. What it left for another key,
    /// or with a damaged record, counts as none.
    pub fn resume(&self, stages: usize) -> Result<usize> {
        let mut record = Record::default();
        let length = self.file.metadata().in_file(&self.path)?.len();
        if length >= self.record_offset() + record.len() as u64 {
            (self.file.read_exact_at(&mut record, self.record_offset())).in_file(&self.path)?;
        }
        if let Some(done) = (0..=stages).find(|&done| self.record(done) == record) {
            return Ok(done);
        }
        if length > 0 {
            tracing::warn!(path = ?self.path, "starting again: this is damaged, or is another key's");
        }
        self.file.set_len(0).in_file(&self.path)?;
        self.commit(0).map(|()| 0)
    }

    /// Records that this many stages are done, once all that they wrote is on the disk.
    pub fn commit(&self, stages: usize) -> Result<()> {
        self.sync()?;
        let written = (self.file).write_all_at(&self.record(stages), self.record_offset());
        written.in_file(&self.path)?;
        self.sync()
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().in_file(&self.path)
    }

    /// Removes the record, and gives the file its name.
    pub fn finish(&self, target: &Path) -> Result<()> {
        self.file.set_len(self.len()).in_file(&self.path)?;
        self.sync()?;
        fs::rename(&self.path, target).in_file(target)
    }
}

/// The operating system releases the lock of a process that dies.
fn open_locked(path: &Path) -> std::result::Result<File, KeyFault> {
    let mut options = File::options();
    let file = (options.read(true).write(true).create(true).truncate(false)).open(path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => return Err(KeyFault::InUse),
        other => other.map_err(io::Error::from)?,
    }
    // The lock's last holder may have renamed the file since it was opened.
    match fs::metadata(path)
        .is_ok_and(|named| file.metadata().is_ok_and(|it| it.ino() == named.ino()))
    {
        true => Ok(file),
        false => Err(KeyFault::InUse),
    }
}
