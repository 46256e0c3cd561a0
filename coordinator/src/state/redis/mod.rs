//! State in Redis: a hash for each record, a sorted set for each index, a hash for each tally.

mod sentinel;
mod session;

use std::collections::BTreeMap;
use std::future::Future;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use backon::Retryable;
use futures_util::StreamExt;
use redis::{ErrorKind, RedisError, RedisResult, Script, ServerErrorKind};
use tenfold_common::retry::{Reconnecting, backoff};
use tenfold_common::secret::Secret;
use tenfold_common::text::describe;
use tenfold_common::time::Timestamp;
use tokio::sync::broadcast;
use tokio_util::task::AbortOnDropHandle;

use self::session::{Server, Session, TIMEOUT};
use super::{
    ANNOUNCEMENTS, Contents, Inventory, Range, Snapshot, StateError, StateStore, Stored, Swap,
    Write,
};

const CHANNEL: &str = "tenfold:v1:announcements";

/// After this long without an announcement the listener reconnects, in case its connection is dead.
const LISTEN_TIMEOUT: Duration = Duration::from_secs(30);

/// Keeps the listener from spinning on a server that ends each subscription at once.
const RESUBSCRIBE_PAUSE: Duration = Duration::from_millis(50);

/// How many keys Redis looks at in one step of a listing.
const SCAN_STEP: usize = 1000;

static SWAP: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("swap.lua")));
static PROBE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("probe.lua")));
static SNAPSHOT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("snapshot.lua")));

/// State in one Redis primary, over a connection that reconnects by itself.
pub struct RedisState {
    server: Arc<Server>,
    session: Reconnecting<Session>,
    announcements: broadcast::Sender<String>,
    _listener: AbortOnDropHandle<()>,
}

impl RedisState {
    /// Checks a `redis[s]://` or `redis[s]+sentinel://` URL. The first use connects. Needs a Tokio
    /// runtime.
    pub fn new(url: &Secret) -> Result<Self, StateError> {
        let server = Arc::new(Server::new(url)?);
        let announcements = broadcast::Sender::new(ANNOUNCEMENTS);
        let listener = tokio::spawn(listen(server.clone(), announcements.clone()));
        Ok(Self {
            server,
            session: Reconnecting::new("Redis"),
            announcements,
            _listener: AbortOnDropHandle::new(listener),
        })
    }

    async fn run<T, F>(&self, call: impl FnOnce(Session) -> F) -> Result<T, StateError>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let is_current = |session: &Session| self.server.is_current(session);
        let session = self.session.get(is_current, self.server.connect()).await;
        let session = session.map_err(|error| StateError(format!("cannot use Redis: {error}")))?;
        call(session.clone()).await.map_err(|error| {
            session.note(&error);
            StateError(format!("Redis: {}", describe(&error)))
        })
    }
}

/// Passes on what any coordinator announces. Outages are reported by the main connection.
async fn listen(server: Arc<Server>, announcements: broadcast::Sender<String>) {
    let subscribe = || async {
        let subscribing = async {
            let (client, _) = server.locate().await.map_err(std::io::Error::other)?;
            let mut subscription = client.get_async_pubsub().await?;
            subscription.subscribe(CHANNEL).await?;
            RedisResult::Ok(subscription.into_on_message())
        };
        let subscribed = tokio::time::timeout(TIMEOUT, subscribing).await;
        subscribed.map_err(std::io::Error::from)?
    };
    let mut is_logged = false;
    let mut note_refusal = |error: &RedisError, _| {
        if error.kind() == ErrorKind::Server(ServerErrorKind::NoPerm)
            && !std::mem::replace(&mut is_logged, true)
        {
            tracing::warn!(
                "Redis's user may not subscribe to {CHANNEL}, so those who wait for a job hear of \
                 its end up to 2 s late: {error}"
            );
        }
    };
    while let Ok(mut messages) = subscribe.retry(backoff()).notify(&mut note_refusal).await {
        while let Ok(Some(message)) = tokio::time::timeout(LISTEN_TIMEOUT, messages.next()).await {
            if let Ok(key) = message.get_payload() {
                // An error only means that no one listens.
                let _ = announcements.send(key);
            }
        }
        tokio::time::sleep(RESUBSCRIBE_PAUSE).await;
    }
}

/// The answer to a command that release 0.1.0 did not need, unless the user was made for it and lacks that.
fn if_permitted<T>(answer: RedisResult<T>) -> RedisResult<Option<T>> {
    match answer {
        Err(error) if error.code() == Some("NOPERM") => Ok(None),
        answer => answer.map(Some),
    }
}

fn or_empty(number: Option<u64>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

fn stored(revision: Option<u64>, bytes: Option<Vec<u8>>) -> Option<Stored> {
    Some(Stored {
        revision: revision?,
        bytes: bytes?,
    })
}

/// Runs `swap.lua`, and returns its answer.
async fn swap(mut session: Session, write: Write) -> RedisResult<String> {
    let (value, ceiling) = (write.value.as_ref(), write.ceiling.as_ref());
    let mut call = SWAP.prepare_invoke();
    call.key(session.key("record", &write.key))
        .key(session.key("tally", ceiling.map_or("", |c| &c.counter.tally)))
        .arg(&write.key)
        .arg(or_empty(write.expect))
        .arg(or_empty(value.map(|stored| stored.revision)))
        .arg(value.map_or(&[][..], |stored| &stored.bytes))
        .arg(ceiling.map_or("", |c| &c.counter.field))
        .arg(or_empty(ceiling.map(|c| c.limit)))
        .arg(if write.announce { CHANNEL } else { "" })
        .arg(write.unindex.len())
        .arg(write.index.len());
    for index in &write.unindex {
        call.key(session.key("index", index));
    }
    for (index, score) in &write.index {
        call.key(session.key("index", index)).arg(score);
    }
    for (counter, change) in &write.count {
        let tally = call.key(session.key("tally", &counter.tally));
        tally.arg(&counter.field).arg(change);
    }
    call.invoke_async(&mut session.redis).await
}

#[async_trait]
impl StateStore for RedisState {
    async fn get(&self, keys: &[String]) -> Result<Vec<Option<Stored>>, StateError> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let read = |mut session: Session| async move {
            let mut pipeline = redis::pipe();
            for key in keys {
                let read = pipeline.cmd("HMGET").arg(session.key("record", key));
                read.arg("revision").arg("bytes");
            }
            pipeline.query_async(&mut session.redis).await
        };
        let rows: Vec<(Option<u64>, Option<Vec<u8>>)> = self.run(read).await?;
        let rows = rows.into_iter();
        Ok(rows
            .map(|(revision, bytes)| stored(revision, bytes))
            .collect())
    }

    async fn swap(&self, write: Write) -> Result<Swap, StateError> {
        match self.run(|session| swap(session, write)).await?.as_str() {
            "written" => Ok(Swap::Written),
            "conflict" => Ok(Swap::Conflict),
            "full" => Ok(Swap::Full),
            other => Err(StateError(format!("the script answered {other:?}"))),
        }
    }

    async fn range(&self, index: &str, range: Range) -> Result<Vec<(u64, String)>, StateError> {
        let (command, from, to) = match range.descending {
            true => ("ZREVRANGEBYSCORE", range.max, range.min),
            false => ("ZRANGEBYSCORE", range.min, range.max),
        };
        let read = |mut session: Session| async move {
            let mut read = redis::cmd(command);
            read.arg(session.key("index", index)).arg(from).arg(to);
            read.arg("WITHSCORES").arg("LIMIT").arg(0).arg(range.limit);
            read.query_async(&mut session.redis).await
        };
        let entries: Vec<(String, f64)> = self.run(read).await?;
        let entries = entries.into_iter();
        Ok(entries.map(|(key, score)| (score as u64, key)).collect())
    }

    async fn count(&self, index: &str, max: u64) -> Result<usize, StateError> {
        let count = |mut session: Session| async move {
            let mut count = redis::cmd("ZCOUNT");
            count.arg(session.key("index", index)).arg(0).arg(max);
            if_permitted(count.query_async(&mut session.redis).await)
        };
        match self.run(count).await? {
            Some(count) => Ok(count),
            None => Ok(self
                .range(index, Range::up_to(max, Range::ALL.limit))
                .await?
                .len()),
        }
    }

    async fn tally(&self, tally: &str) -> Result<BTreeMap<String, i64>, StateError> {
        self.run(|mut session| async move {
            let mut read = redis::cmd("HGETALL");
            read.arg(session.key("tally", tally));
            read.query_async(&mut session.redis).await
        })
        .await
    }

    async fn time(&self) -> Result<Option<Timestamp>, StateError> {
        self.run(|mut session| async move {
            let time = redis::cmd("TIME");
            let time: Option<(u64, u64)> =
                if_permitted(time.query_async(&mut session.redis).await)?;
            Ok(time.map(|(seconds, micros)| Timestamp(seconds * 1000 + micros / 1000)))
        })
        .await
    }

    fn announcements(&self) -> broadcast::Receiver<String> {
        self.announcements.subscribe()
    }

    async fn check_writes(&self) -> Result<(), StateError> {
        self.run(|mut session| async move {
            let mut call = PROBE.key(session.key("probe", "hash"));
            call.key(session.key("probe", "set"));
            call.invoke_async(&mut session.redis).await
        })
        .await
    }

    fn inventory(&self) -> Option<&dyn Inventory> {
        Some(self)
    }
}

#[async_trait]
impl Inventory for RedisState {
    async fn contents(&self) -> Result<Contents, StateError> {
        self.run(|mut session| async move {
            let (records, indexes) = (session.key("record", ""), session.key("index", ""));
            let (mut contents, mut cursor) = (Contents::default(), 0_u64);
            loop {
                let mut scan = redis::cmd("SCAN");
                scan.arg(cursor).arg("MATCH").arg(session.key("*", "*"));
                scan.arg("COUNT").arg(SCAN_STEP);
                let (next, keys): (u64, Vec<String>) = scan.query_async(&mut session.redis).await?;
                for key in keys {
                    let name = |prefix: &str| key.strip_prefix(prefix).map(str::to_owned);
                    contents.records.extend(name(&records));
                    contents.indexes.extend(name(&indexes));
                }
                cursor = next;
                if cursor == 0 {
                    return Ok(contents);
                }
            }
        })
        .await
    }

    async fn snapshot(
        &self,
        tallies: &[&str],
        indexes: &[String],
        known: &[(&str, u64)],
    ) -> Result<Snapshot, StateError> {
        let read = |mut session: Session| async move {
            let mut call = SNAPSHOT.arg(session.key("record", ""));
            call.arg(indexes.len());
            for index in indexes {
                call.key(session.key("index", index));
            }
            for tally in tallies {
                call.key(session.key("tally", tally));
            }
            for (key, revision) in known {
                call.arg(key).arg(revision);
            }
            call.invoke_async(&mut session.redis).await
        };
        type Row = (String, Option<u64>, Option<Vec<u8>>);
        let (rows, tallies): (Vec<Row>, _) = self.run(read).await?;
        let changed = |(key, revision, bytes)| (key, stored(revision, bytes));
        Ok(Snapshot {
            changed: rows.into_iter().map(changed).collect(),
            tallies,
        })
    }
}
