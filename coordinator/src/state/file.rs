//! State in one file, through redb. Every write is on the disk before it returns.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use redb::{Builder, Database, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use tokio::sync::{Semaphore, broadcast};

use super::{ANNOUNCEMENTS, Range, StateError, StateStore, Stored, Swap, Write};

/// Key to revision and content.
const RECORDS: TableDefinition<&str, (u64, &[u8])> = TableDefinition::new("v1/records");
/// Index, score and key.
const ORDER: TableDefinition<(&str, u64, &str), ()> = TableDefinition::new("v1/order");
/// Index and key to score, which finds a record's entry in `ORDER`.
const SCORES: TableDefinition<(&str, &str), u64> = TableDefinition::new("v1/scores");
/// Tally and field to count.
const COUNTERS: TableDefinition<(&str, &str), i64> = TableDefinition::new("v1/counters");

const CACHE_BYTES: usize = 64 << 20;

/// The most threads that use the file at once. On a frozen disk, each stays blocked.
const THREADS: usize = 32;

/// The least time between attempts to open the file again. Each may read all of it.
const REOPEN_PAUSE: Duration = Duration::from_millis(250);

/// A key that no record has, because theirs all have a slash.
const PROBE: &str = "probe";

/// State in a file that one process at a time may open.
pub struct FileState {
    file: Arc<StateFile>,
    threads: Arc<Semaphore>,
    announcements: broadcast::Sender<String>,
}

/// After one I/O error, such as that of a full disk, redb refuses all further work until the file is
/// opened again. This does that.
struct StateFile {
    path: PathBuf,
    database: RwLock<Result<Open, Closed>>,
}

struct Open {
    database: Database,
    /// The file's device and inode.
    identity: (u64, u64),
}

impl Open {
    fn new(database: Database, path: &Path) -> Result<Self, redb::Error> {
        let identity = identity(path)?;
        Ok(Self { database, identity })
    }
}

fn identity(path: &Path) -> std::io::Result<(u64, u64)> {
    path.metadata().map(|file| (file.dev(), file.ino()))
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
}

/// Why the file is not open, and since when.
struct Closed {
    cause: String,
    at: Instant,
}

impl StateFile {
    fn run<T>(
        &self,
        access: Access,
        task: impl FnOnce(&Database) -> Result<T, redb::Error>,
    ) -> Result<T, String> {
        let mut database = self.database.read().unwrap_or_else(PoisonError::into_inner);
        if database.is_err() {
            drop(database);
            self.reopen();
            database = self.database.read().unwrap_or_else(PoisonError::into_inner);
        }
        let open = database.as_ref().map_err(|closed| closed.cause.clone())?;
        // A file that has been deleted still takes writes, but the next start would not find them.
        if access == Access::Write && identity(&self.path).ok() != Some(open.identity) {
            let path = self.path.display();
            return Err(format!(
                "{path} has been deleted, moved or replaced: move it back, or restart to use what is there now"
            ));
        }
        let outcome = task(&open.database);
        drop(database);
        outcome.map_err(|error| match error {
            redb::Error::Io(_) | redb::Error::PreviousIo => self.close(&error),
            error => error.to_string(),
        })
    }

    /// Closes the file once no thread uses it, and returns the cause.
    fn close(&self, error: &redb::Error) -> String {
        let mut database = self
            .database
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        let cause = match &*database {
            // The other thread's error says what went wrong.
            Err(closed) if matches!(error, redb::Error::PreviousIo) => return closed.cause.clone(),
            _ => format!("cannot use {}: {error}", self.path.display()),
        };
        *database = Err(Closed {
            cause: cause.clone(),
            at: Instant::now(),
        });
        cause
    }

    fn reopen(&self) {
        let mut database = self
            .database
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        if matches!(&*database, Err(closed) if closed.at.elapsed() >= REOPEN_PAUSE) {
            // It is not created: a file that is missing now is on a disk that has yet to return.
            let open = || Open::new(builder().open(&self.path)?, &self.path);
            *database = open().map_err(|error| Closed {
                cause: cannot_open(&self.path, error),
                at: Instant::now(),
            });
        }
    }
}

fn builder() -> Builder {
    let mut builder = Database::builder();
    builder.set_cache_size(CACHE_BYTES);
    builder
}

fn cannot_open(path: &Path, error: redb::Error) -> String {
    match error {
        redb::Error::DatabaseAlreadyOpen => format!("another process is using {}", path.display()),
        error => format!("cannot open {}: {error}", path.display()),
    }
}

impl FileState {
    /// Opens the file, and creates it if it is missing.
    pub fn open(path: &Path) -> Result<Self, StateError> {
        let open = || {
            let database = builder().create(path)?;
            let transaction = database.begin_write()?;
            transaction.open_table(RECORDS)?;
            transaction.open_table(ORDER)?;
            transaction.open_table(SCORES)?;
            transaction.open_table(COUNTERS)?;
            transaction.commit()?;
            Open::new(database, path)
        };
        let database = open().map_err(|error| StateError(cannot_open(path, error)))?;
        Ok(Self {
            file: Arc::new(StateFile {
                path: path.to_owned(),
                database: RwLock::new(Ok(database)),
            }),
            threads: Arc::new(Semaphore::new(THREADS)),
            announcements: broadcast::Sender::new(ANNOUNCEMENTS),
        })
    }

    async fn run<T: Send + 'static>(
        &self,
        access: Access,
        task: impl FnOnce(&Database) -> Result<T, redb::Error> + Send + 'static,
    ) -> Result<T, StateError> {
        let (file, permit) = (
            self.file.clone(),
            self.threads.clone().acquire_owned().await,
        );
        // The thread owns the permit, since it runs on if this future is dropped.
        let thread = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            file.run(access, task)
        });
        let outcome = thread.await.map_err(|error| error.to_string());
        outcome.flatten().map_err(StateError)
    }
}

fn apply(transaction: &WriteTransaction, write: &Write) -> Result<Swap, redb::Error> {
    let key = write.key.as_str();
    let mut records = transaction.open_table(RECORDS)?;
    let mut counters = transaction.open_table(COUNTERS)?;
    if records.get(key)?.map(|record| record.value().0) != write.expect {
        return Ok(Swap::Conflict);
    }
    if let Some(ceiling) = &write.ceiling {
        let name = (&*ceiling.counter.tally, &*ceiling.counter.field);
        let count = counters.get(name)?.map_or(0, |count| count.value());
        if count.max(0) as u64 >= ceiling.limit {
            return Ok(Swap::Full);
        }
    }

    match &write.value {
        Some(stored) => records.insert(key, (stored.revision, &*stored.bytes))?,
        None => records.remove(key)?,
    };

    let mut order = transaction.open_table(ORDER)?;
    let mut scores = transaction.open_table(SCORES)?;
    let moved = write.index.iter().map(|(index, _)| index);
    for index in write.unindex.iter().chain(moved) {
        if let Some(score) = scores.remove((index.as_str(), key))? {
            order.remove((index.as_str(), score.value(), key))?;
        }
    }
    for (index, score) in &write.index {
        scores.insert((index.as_str(), key), score)?;
        order.insert((index.as_str(), *score, key), ())?;
    }

    for (counter, change) in &write.count {
        let name = (&*counter.tally, &*counter.field);
        let count = counters.remove(name)?.map_or(0, |count| count.value()) + change;
        if count != 0 {
            counters.insert(name, count)?;
        }
    }
    Ok(Swap::Written)
}

#[async_trait]
impl StateStore for FileState {
    async fn get(&self, keys: &[String]) -> Result<Vec<Option<Stored>>, StateError> {
        let keys = keys.to_vec();
        self.run(Access::Read, move |database| {
            let records = database.begin_read()?.open_table(RECORDS)?;
            let mut found = Vec::new();
            for key in &keys {
                found.push(records.get(key.as_str())?.map(|record| Stored {
                    revision: record.value().0,
                    bytes: record.value().1.to_vec(),
                }));
            }
            Ok(found)
        })
        .await
    }

    async fn swap(&self, write: Write) -> Result<Swap, StateError> {
        let announcements = self.announcements.clone();
        self.run(Access::Write, move |database| {
            let transaction = database.begin_write()?;
            let swap = apply(&transaction, &write)?;
            if swap == Swap::Written {
                transaction.commit()?;
                if write.announce {
                    // An error only means that no one listens.
                    let _ = announcements.send(write.key);
                }
            }
            Ok(swap)
        })
        .await
    }

    async fn range(&self, index: &str, range: Range) -> Result<Vec<(u64, String)>, StateError> {
        let index = index.to_owned();
        self.run(Access::Read, move |database| {
            let order = database.begin_read()?.open_table(ORDER)?;
            let bounds = (&*index, range.min, "")..(&*index, range.max.saturating_add(1), "");
            let mut entries = order.range(bounds)?;
            let next = || match range.descending {
                true => entries.next_back(),
                false => entries.next(),
            };
            let mut found = Vec::new();
            for entry in std::iter::from_fn(next).take(range.limit) {
                let (entry, _) = entry?;
                let (_, score, key) = entry.value();
                found.push((score, key.to_owned()));
            }
            Ok(found)
        })
        .await
    }

    async fn tally(&self, tally: &str) -> Result<BTreeMap<String, i64>, StateError> {
        let tally = tally.to_owned();
        self.run(Access::Read, move |database| {
            let counters = database.begin_read()?.open_table(COUNTERS)?;
            let after = format!("{tally}\0");
            let mut found = BTreeMap::new();
            for entry in counters.range((&*tally, "")..(&*after, ""))? {
                let (name, count) = entry?;
                found.insert(name.value().1.to_owned(), count.value());
            }
            Ok(found)
        })
        .await
    }

    fn announcements(&self) -> broadcast::Receiver<String> {
        self.announcements.subscribe()
    }

    async fn check_writes(&self) -> Result<(), StateError> {
        self.run(Access::Write, |database| {
            let transaction = database.begin_write()?;
            {
                let mut records = transaction.open_table(RECORDS)?;
                records.insert(PROBE, (0, &[][..]))?;
                records.remove(PROBE)?;
            }
            Ok(transaction.commit()?)
        })
        .await
    }
}
