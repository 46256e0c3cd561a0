//! The state store, the source of truth: records that are replaced by compare-and-set.
//!
//! It knows nothing of jobs. Beside the records it keeps ordered indexes and counters, which change
//! in the same atomic write as the record that implies them.

mod file;
mod inventory;
mod redis;

use std::collections::BTreeMap;

use async_trait::async_trait;
use tenfold_common::time::Timestamp;
use tokio::sync::broadcast;

pub use self::file::FileState;
#[doc(hidden)]
pub use self::inventory::{Contents, Inventory, Snapshot};
pub use self::redis::RedisState;

/// How many announcements a slow listener may fall behind.
const ANNOUNCEMENTS: usize = 1024;

/// The state store cannot be reached, refused, or holds something unreadable.
#[derive(Debug, thiserror::Error)]
#[error("state store: {0}")]
pub struct StateError(pub String);

/// A record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// Differs after every write.
    pub revision: u64,
    /// The content.
    pub bytes: Vec<u8>,
}

/// One number in a tally, which is a named set of counters. A missing one is zero.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Counter {
    /// The tally.
    pub tally: String,
    /// The number's name there.
    pub field: String,
}

/// A condition on a write: the counter is still below the limit.
#[derive(Clone, Debug)]
pub struct Ceiling {
    /// The counter.
    pub counter: Counter,
    /// The limit.
    pub limit: u64,
}

/// A change to one record, which happens whole or not at all.
#[derive(Clone, Debug, Default)]
pub struct Write {
    /// The record.
    pub key: String,
    /// The revision that it must have, or none if it must not exist.
    pub expect: Option<u64>,
    /// A further condition.
    pub ceiling: Option<Ceiling>,
    /// Its new content, or none to delete it.
    pub value: Option<Stored>,
    /// Indexes to list it in or move it within. A score is at most [`Range::MAX_SCORE`].
    pub index: Vec<(String, u64)>,
    /// Indexes to take it out of.
    pub unindex: Vec<String>,
    /// Amounts to add to counters.
    pub count: Vec<(Counter, i64)>,
    /// Whether to send the key to every coordinator's [`StateStore::announcements`].
    pub announce: bool,
}

/// What became of a [`Write`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Swap {
    /// The write is durable.
    Written,
    /// The record was not as expected.
    Conflict,
    /// The counter had reached its ceiling.
    Full,
}

/// Part of an index, which is ordered by score and then by key.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    /// The lowest score.
    pub min: u64,
    /// The highest score.
    pub max: u64,
    /// Whether to start from the highest.
    pub descending: bool,
    /// The most entries to return.
    pub limit: usize,
}

impl Range {
    /// Redis keeps scores as doubles.
    pub const MAX_SCORE: u64 = 1 << 53;

    /// A whole index.
    pub const ALL: Self = Self::up_to(Self::MAX_SCORE, u32::MAX as usize);

    /// The first `limit` entries with a score of at most `max`.
    pub const fn up_to(max: u64, limit: usize) -> Self {
        Self {
            min: 0,
            max,
            descending: false,
            limit,
        }
    }

    /// The last `limit` entries with a score of at most `max`, the highest first.
    pub const fn down_from(max: u64, limit: usize) -> Self {
        Self {
            descending: true,
            ..Self::up_to(max, limit)
        }
    }
}

/// A state store. After an error, a write may or may not have happened.
#[async_trait]
pub trait StateStore: Send + Sync {
    /// The record under each key.
    async fn get(&self, keys: &[String]) -> Result<Vec<Option<Stored>>, StateError>;

    /// Applies `write` if its conditions hold.
    async fn swap(&self, write: Write) -> Result<Swap, StateError>;

    /// The scores and keys in part of an index.
    async fn range(&self, index: &str, range: Range) -> Result<Vec<(u64, String)>, StateError>;

    /// How many entries of an index have a score of at most `max`.
    async fn count(&self, index: &str, max: u64) -> Result<usize, StateError> {
        Ok(self
            .range(index, Range::up_to(max, Range::ALL.limit))
            .await?
            .len())
    }

    /// A tally's counters that are not zero.
    async fn tally(&self, tally: &str) -> Result<BTreeMap<String, i64>, StateError>;

    /// The time by the store's own clock, which every coordinator then goes by. By default the store
    /// has none, and each coordinator goes by its machine's.
    async fn time(&self) -> Result<Option<Timestamp>, StateError> {
        Ok(None)
    }

    /// The keys of announced writes, by any coordinator. Some may be missed.
    fn announcements(&self) -> broadcast::Receiver<String>;

    /// Succeeds if the store takes writes. It leaves nothing behind. The default tries nothing.
    async fn check_writes(&self) -> Result<(), StateError> {
        Ok(())
    }

    /// The means to audit the store, if it can lose a record apart from its entries, or the reverse.
    #[doc(hidden)]
    fn inventory(&self) -> Option<&dyn Inventory> {
        None
    }
}
