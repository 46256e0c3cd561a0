//! State in one file, through redb. Every write is on the disk before it returns.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use tokio::sync::broadcast;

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

/// State in a file that one process at a time may open.
pub struct FileState {
    database: Arc<Database>,
    announcements: broadcast::Sender<String>,
}

impl FileState {
    /// Opens the file, and creates it if it is missing.
    pub fn open(path: &Path) -> Result<Self, StateError> {
        let open = || -> Result<Database, redb::Error> {
            let database = Database::builder()
                .set_cache_size(CACHE_BYTES)
                .create(path)?;
            let transaction = database.begin_write()?;
            transaction.open_table(RECORDS)?;
            transaction.open_table(ORDER)?;
            transaction.open_table(SCORES)?;
            transaction.open_table(COUNTERS)?;
            transaction.commit()?;
            Ok(database)
        };
        let database = open().map_err(|error| match error {
            redb::Error::DatabaseAlreadyOpen => {
                StateError(format!("another process is using {}", path.display()))
            }
            error => StateError(format!("cannot open {}: {error}", path.display())),
        })?;
        Ok(Self {
            database: Arc::new(database),
            announcements: broadcast::Sender::new(ANNOUNCEMENTS),
        })
    }

    async fn run<T: Send + 'static>(
        &self,
        task: impl FnOnce(&Database) -> Result<T, redb::Error> + Send + 'static,
    ) -> Result<T, StateError> {
        let database = self.database.clone();
        match tokio::task::spawn_blocking(move || task(&database)).await {
            Ok(result) => result.map_err(|error| StateError(error.to_string())),
            Err(error) => Err(StateError(error.to_string())),
        }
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
        self.run(move |database| {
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
        self.run(move |database| {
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
        self.run(move |database| {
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
        self.run(move |database| {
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
}
