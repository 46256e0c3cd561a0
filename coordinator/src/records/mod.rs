//! Typed records over a [`StateStore`], with the indexes and tallies that each one implies.
//!
//! An *index* lists records in the order of a score, and a *tally* is a set of counters that sum over
//! records. Both are derived from the records, and change in the same write.
//!
//! A request reads a bounded part of any index, so a longer backlog makes nothing slower.

mod names;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::str::FromStr;
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tenfold_common::codec::{self, DecodeError};
use tenfold_common::ids::CircuitId;
use tenfold_common::queue::QueueId;
use tenfold_common::time::Timestamp;
use tokio::sync::Mutex;

pub(crate) use self::names::{Index, Tally};
use crate::Error;
use crate::state::{Ceiling, Counter, Range, StateError, StateStore, Stored, Swap, Write};

/// How often a write may lose to another coordinator's before the caller is told to come back.
const MAX_RACES: usize = 64;

const LOCKS: usize = 1024;

/// The values of one [`Tally`].
#[derive(Default)]
pub(crate) struct Counts(BTreeMap<String, i64>);

impl Counts {
    pub fn of(&self, field: &impl Display) -> u64 {
        self.get(&field.to_string())
    }

    /// The fields that have a count.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Each field with its count.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        (self.0.iter()).map(|(field, &count)| (field.as_str(), count.max(0) as u64))
    }

    /// Whether any queue of `circuits` has a count.
    pub fn any_in(&self, circuits: &[CircuitId]) -> bool {
        QueueId::all(circuits)
            .iter()
            .any(|queue| self.of(queue) > 0)
    }

    pub fn get(&self, field: &str) -> u64 {
        self.0.get(field).map_or(0, |&count| count.max(0) as u64)
    }
}

/// A record's place in indexes, and its share of tallies.
#[derive(Default)]
pub(crate) struct Entries {
    pub scores: BTreeMap<String, u64>,
    pub counts: BTreeMap<Counter, i64>,
}

impl Entries {
    /// Lists the record in `index`, under the lowest score that it is given.
    pub fn index(&mut self, index: Index, score: u64) {
        let lowest = self.scores.entry(index.to_string()).or_insert(score);
        *lowest = score.min(*lowest);
    }

    pub fn count(&mut self, tally: Tally, field: &impl Display, amount: i64) {
        *self.counts.entry(tally.counter(field)).or_default() += amount;
    }

    /// Fills in `write` with what turns `before` into `self`.
    fn replace(mut self, mut before: Self, write: &mut Write) {
        self.scores
            .retain(|index, score| before.scores.remove(index) != Some(*score));
        for (counter, amount) in before.counts {
            *self.counts.entry(counter).or_default() -= amount;
        }
        self.counts.retain(|_, change| *change != 0);
        write.index = self.scores.into_iter().collect();
        write.unindex = before.scores.into_keys().collect();
        write.count = self.counts.into_iter().collect();
    }
}

/// Something that is kept in the state store, as JSON under the key `KIND/id`.
pub(crate) trait Record: Clone + PartialEq + Serialize + DeserializeOwned {
    const KIND: &'static str;

    /// The record's entries in indexes and tallies.
    ///
    /// For a given record these must never change from one release to the next, because a write takes
    /// back the entries that it computes from the old record. New entries may be given only to
    /// records that have a new field, and that field needs a `Feature`.
    fn entries(&self) -> Entries;

    /// Counts what has happened since `before`. No later write takes that back.
    fn count_events(&self, _before: &Self, _entries: &mut Entries) {}

    /// Whether the change from `before` should be announced to every coordinator.
    fn is_news(&self, _before: Option<&Self>) -> bool {
        false
    }

    fn key(id: &impl Display) -> String {
        format!("{}/{id}", Self::KIND)
    }
}

/// A limit on creating records.
pub(crate) struct Quota {
    pub tally: Tally,
    /// The counter in that tally.
    pub field: String,
    pub limit: u64,
    pub what: &'static str,
}

impl Quota {
    pub fn exceeded(&self) -> Error {
        Error::Quota {
            what: self.what,
            limit: self.limit,
        }
    }
}

/// The outcome of [`Records::update`].
pub(crate) struct Updated<R, T> {
    pub before: Option<R>,
    pub after: Option<R>,
    pub value: T,
}

pub(crate) struct Records {
    pub store: Arc<dyn StateStore>,
    random: std::sync::Mutex<StdRng>,
    /// These keep one coordinator's own writes to a record from racing each other, which saves
    /// retries. Correctness rests on the compare-and-set alone.
    locks: Vec<Mutex<()>>,
}

impl Records {
    pub fn new(store: Arc<dyn StateStore>, seed: [u8; 32]) -> Self {
        Self {
            store,
            random: std::sync::Mutex::new(StdRng::from_seed(seed)),
            locks: (0..LOCKS).map(|_| Mutex::new(())).collect(),
        }
    }

    /// 128 unpredictable bits.
    pub fn random(&self) -> u128 {
        self.random.lock().expect("drawing cannot panic").r#gen()
    }

    pub async fn get<R: Record>(&self, id: &impl Display) -> Result<Option<R>, Error> {
        Ok(self.read(&R::key(id)).await?.1)
    }

    /// The records under `keys` that exist. An unreadable one is logged, and hides no other.
    pub async fn get_all<R: Record>(&self, keys: &[String]) -> Result<Vec<R>, Error> {
        let stored = self.store.get(keys).await?;
        let readable = keys.iter().zip(stored).filter_map(|(key, stored)| {
            let record = decode(key, &stored?);
            record.inspect_err(|error| tracing::error!("{error}")).ok()
        });
        Ok(readable.collect())
    }

    /// The ids in part of an index.
    pub async fn ids<I: FromStr>(&self, index: Index<'_>, range: Range) -> Result<Vec<I>, Error> {
        let entries = self.timed_ids(index, range).await?;
        Ok(entries.into_iter().map(|(_, id)| id).collect())
    }

    /// The ids in part of an index that is ordered by time, each with its time.
    pub async fn timed_ids<I: FromStr>(
        &self,
        index: Index<'_>,
        range: Range,
    ) -> Result<Vec<(Timestamp, I)>, Error> {
        let entries = self.store.range(&index.to_string(), range).await?;
        let parse = |(score, key): (u64, String)| {
            Some((Timestamp(score), key.split_once('/')?.1.parse().ok()?))
        };
        Ok(entries.into_iter().filter_map(parse).collect())
    }

    async fn keys(&self, index: Index<'_>, range: Range) -> Result<Vec<String>, Error> {
        let entries = self.store.range(&index.to_string(), range).await?;
        Ok(entries.into_iter().map(|(_, key)| key).collect())
    }

    /// The first time in an index that is ordered by time.
    pub async fn earliest(&self, index: Index<'_>) -> Result<Option<Timestamp>, Error> {
        let first = Range::up_to(Range::MAX_SCORE, 1);
        let entries = self.store.range(&index.to_string(), first).await?;
        Ok(entries.first().map(|(score, _)| Timestamp(*score)))
    }

    /// How many entries of an index that is ordered by time are not later than `time`.
    pub async fn count_until(&self, index: Index<'_>, time: Timestamp) -> Result<u64, Error> {
        Ok(self.store.count(&index.to_string(), time.0).await? as u64)
    }

    /// The records in part of an index.
    pub async fn list<R: Record>(&self, index: Index<'_>, range: Range) -> Result<Vec<R>, Error> {
        self.get_all(&self.keys(index, range).await?).await
    }

    pub async fn counts(&self, tally: Tally) -> Result<Counts, Error> {
        Ok(Counts(self.store.tally(&tally.name()).await?))
    }

    /// Applies `change` to a record atomically. It runs again if another writer got there first.
    pub async fn update<R: Record, T>(
        &self,
        id: &impl Display,
        quota: Option<&Quota>,
        mut change: impl FnMut(&mut Option<R>) -> T,
    ) -> Result<Updated<R, T>, Error> {
        let key = R::key(id);
        let lock = BuildHasherDefault::<DefaultHasher>::new().hash_one(&key) as usize % LOCKS;
        let _turn = self.locks[lock].lock().await;
        for _ in 0..MAX_RACES {
            let (revision, before) = self.read::<R>(&key).await?;
            let mut after = before.clone();
            let value = change(&mut after);
            if after != before {
                let quota = quota.filter(|_| before.is_none());
                let mut write = self.write(&key, before.as_ref(), after.as_ref());
                write.expect = revision;
                write.ceiling = quota.map(|quota| Ceiling {
                    counter: quota.tally.counter(&quota.field),
                    limit: quota.limit,
                });
                match (self.store.swap(write).await?, quota) {
                    (Swap::Written, _) => {}
                    (Swap::Full, Some(quota)) => return Err(quota.exceeded()),
                    _ => continue,
                }
            }
            return Ok(Updated {
                before,
                after,
                value,
            });
        }
        Err(Error::Unable(format!("too many writers at once on {key}")))
    }

    /// The revision under `key`, and the record. A damaged record counts as lost, so that it blocks
    /// nothing and can be made again. One in a later format is an error, so that it is left alone.
    async fn read<R: Record>(&self, key: &str) -> Result<(Option<u64>, Option<R>), Error> {
        let Some(stored) = self.store.get(&[key.to_owned()]).await?.pop().flatten() else {
            return Ok((None, None));
        };
        match codec::decode(&stored.bytes) {
            Ok(record) => Ok((Some(stored.revision), Some(record))),
            Err(error @ DecodeError::Damaged(_)) => {
                tracing::error!(
                    "an unreadable record is taken for lost: {}",
                    unreadable(key, error)
                );
                Ok((Some(stored.revision), None))
            }
            Err(error) => Err(unreadable(key, error).into()),
        }
    }

    fn write<R: Record>(&self, key: &str, before: Option<&R>, after: Option<&R>) -> Write {
        let mut write = Write {
            key: key.to_owned(),
            // Revisions are random, so none returns after a deletion or a lost write.
            value: after.map(|record| Stored {
                revision: self.random() as u64,
                bytes: codec::encode(record),
            }),
            announce: after.is_some_and(|after| after.is_news(before)),
            ..Write::default()
        };
        let entries = |record: Option<&R>| record.map(R::entries).unwrap_or_default();
        let mut new = entries(after);
        if let Some((before, after)) = before.zip(after) {
            after.count_events(before, &mut new);
        }
        new.replace(entries(before), &mut write);
        write
    }
}

pub(crate) fn decode<R: Record>(key: &str, stored: &Stored) -> Result<R, StateError> {
    codec::decode(&stored.bytes).map_err(|error| unreadable(key, error))
}

fn unreadable(key: &str, error: DecodeError) -> StateError {
    StateError(format!("record {key}: {error}"))
}
