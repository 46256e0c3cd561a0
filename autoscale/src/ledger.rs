//! The machines' records on the disk.
//!
//! The state folder has `NAME.json` for each machine, and `NAME.out` for what its `--up` printed. They
//! are read again in each round, so an operator can delete one to have that machine forgotten.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use tenfold_common::ids::WorkerName;
use tenfold_common::text;

use crate::machine::{Machine, Machines};

/// The state folder cannot be used. Renting machines without it could exceed the maximum.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LedgerError {
    /// It is locked.
    #[error("another autoscaler is using {}: give each its own --state-dir", .0.display())]
    InUse(PathBuf),
    /// Reading or writing failed.
    #[error("cannot use {}", .0.display())]
    Io(PathBuf, #[source] io::Error),
    /// A file is not a machine's record.
    #[error("{} is not a machine's record ({}): if that machine exists, give it back, and then delete the file", .0.display(), .1)]
    Damaged(PathBuf, String),
}

fn at(path: &Path) -> impl Fn(io::Error) -> LedgerError {
    move |error| LedgerError::Io(path.to_owned(), error)
}

pub(crate) struct Ledger {
    folder: PathBuf,
    _lock: File,
}

impl Ledger {
    pub fn open(folder: &Path) -> Result<Self, LedgerError> {
        fs::create_dir_all(folder).map_err(at(folder))?;
        let path = folder.join("lock");
        let lock = File::create(&path).map_err(at(&path))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => LedgerError::InUse(folder.to_owned()),
            TryLockError::Error(error) => at(&path)(error),
        })?;
        Ok(Self {
            folder: folder.to_owned(),
            _lock: lock,
        })
    }

    pub fn record_path(&self, name: &WorkerName) -> PathBuf {
        self.folder.join(format!("{name}.json"))
    }

    pub fn output_path(&self, name: &WorkerName) -> PathBuf {
        self.folder.join(format!("{name}.out"))
    }

    pub fn read(&self) -> Result<Machines, LedgerError> {
        let mut machines = Machines::new();
        for entry in fs::read_dir(&self.folder).map_err(at(&self.folder))? {
            let entry = entry.map_err(at(&self.folder))?;
            let (path, file_name) = (entry.path(), entry.file_name());
            let Some(name) = file_name.to_str().and_then(|it| it.strip_suffix(".json")) else {
                continue;
            };
            let record = match text::read_file(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                record => record.map_err(at(&path))?,
            };
            let damaged =
                |error: &dyn ToString| LedgerError::Damaged(path.clone(), error.to_string());
            machines.insert(
                name.parse().map_err(|error| damaged(&error))?,
                serde_json::from_str(&record).map_err(|error| damaged(&error))?,
            );
        }
        Ok(machines)
    }

    /// Stores the records that have changed, so that they survive a loss of power.
    pub fn write(&self, before: &Machines, after: &Machines) -> Result<(), LedgerError> {
        for name in before.keys().filter(|name| !after.contains_key(name)) {
            // The record goes first: without the other file, a repeated `--down` would have no id.
            for path in [self.record_path(name), self.output_path(name)] {
                match fs::remove_file(&path) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    removed => removed.map_err(at(&path))?,
                }
            }
        }
        for (name, machine) in after
            .iter()
            .filter(|(name, it)| before.get(name) != Some(it))
        {
            let path = self.record_path(name);
            store(&path, machine).map_err(at(&path))?;
        }
        Ok(())
    }
}

fn store(path: &Path, machine: &Machine) -> io::Result<()> {
    let mut file = AtomicWriteFile::open(path)?;
    writeln!(file, "{}", serde_json::to_string(machine)?)?;
    file.commit()
}

#[cfg(test)]
mod tests {
    use tenfold_common::time::Timestamp;

    use super::*;

    #[test]
    fn one_autoscaler_at_a_time_reads_back_the_records_and_none_skips_a_damaged_one() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(folder.path()).unwrap();
        assert!(matches!(
            Ledger::open(folder.path()),
            Err(LedgerError::InUse(_))
        ));

        let name: WorkerName = "auto-00000001".parse().unwrap();
        let machines = Machines::from([(name.clone(), Machine::new(Timestamp(7)))]);
        ledger.write(&Machines::new(), &machines).unwrap();
        let stored = r#"{"worker":null,"phase":{"kept":{"unready_since":7,"lost_since":null}}}"#;
        assert_eq!(
            fs::read_to_string(ledger.record_path(&name))
                .unwrap()
                .trim(),
            stored
        );
        assert_eq!(ledger.read().unwrap(), machines);

        fs::write(ledger.record_path(&name), &stored[..20]).unwrap();
        assert!(matches!(ledger.read(), Err(LedgerError::Damaged(..))));
        ledger.write(&machines, &Machines::new()).unwrap();
        assert!(ledger.read().unwrap().is_empty());
    }
}
