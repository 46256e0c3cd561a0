//! The conformance suite of the state store.

use futures_util::future::join_all;
use tenfold_coordinator::state::{
    Ceiling, Counter, FileState, Range, RedisState, StateStore, Stored, Swap, Write,
};
use tenfold_testkit::services::Redis;
use tenfold_testkit::{free_port, until};

fn counter() -> Counter {
    Counter {
        tally: "tally".to_owned(),
        field: "field".to_owned(),
    }
}

/// Moves `key` from one revision to another. Zero stands for no record.
fn write(key: &str, from: u64, to: u64) -> Write {
    Write {
        key: key.to_owned(),
        expect: (from != 0).then_some(from),
        value: (to != 0).then(|| Stored {
            revision: to,
            bytes: vec![0, 0xff, to as u8],
        }),
        ..Write::default()
    }
}

fn listed(write: Write, score: u64) -> Write {
    Write {
        index: vec![("index".to_owned(), score), ("index2".to_owned(), 1)],
        count: vec![(counter(), 1)],
        ..write
    }
}

async fn entries(store: &dyn StateStore, range: Range) -> String {
    let entries = store.range("index", range).await.unwrap();
    let entries: Vec<_> = entries
        .iter()
        .map(|(score, key)| format!("{key}{score}"))
        .collect();
    entries.join(" ")
}

async fn conforms(store: &dyn StateStore) {
    let swap = async |write| store.swap(write).await.unwrap();
    let count = async || store.tally("tally").await.unwrap().get("field").copied();
    store.check_writes().await.unwrap();
    assert_eq!(store.get(&[]).await.unwrap(), []);
    assert_eq!(entries(store, Range::ALL).await, "");

    // Of racing writes one wins, and the others leave no trace.
    let revisions = (0..8).map(|n| u64::MAX - n);
    let racers = join_all(
        revisions
            .clone()
            .map(|to| swap(listed(write("a", 0, to), 20))),
    )
    .await;
    assert_eq!(
        racers.iter().filter(|swap| **swap == Swap::Written).count(),
        1
    );
    let (won, _) = revisions
        .zip(racers)
        .find(|(_, swap)| *swap == Swap::Written)
        .unwrap();
    let found = store.get(&["b".to_owned(), "a".to_owned()]).await.unwrap();
    assert_eq!(found, [None, write("a", 0, won).value]);
    assert_eq!(
        swap(listed(write("a", won ^ 1, 2), 99)).await,
        Swap::Conflict
    );
    assert_eq!(swap(listed(write("b", 1, 2), 99)).await, Swap::Conflict);
    assert_eq!(
        (entries(store, Range::ALL).await.as_str(), count().await),
        ("a20", Some(1))
    );

    // A ceiling holds.
    for (key, score, outcome) in [
        ("c", 10, Swap::Written),
        ("b", 20, Swap::Written),
        ("d", 1, Swap::Full),
    ] {
        let ceiling = Some(Ceiling {
            counter: counter(),
            limit: 3,
        });
        assert_eq!(
            swap(Write {
                ceiling,
                ..listed(write(key, 0, 1), score)
            })
            .await,
            outcome
        );
    }

    // Indexes are ordered by score and key, with both bounds included.
    assert_eq!(entries(store, Range::ALL).await, "c10 a20 b20");
    assert_eq!(entries(store, Range::up_to(10, 9)).await, "c10");
    for (max, count) in [(9, 0), (10, 1), (20, 3)] {
        assert_eq!(store.count("index", max).await.unwrap(), count);
    }
    assert_eq!(entries(store, Range::down_from(20, 2)).await, "b20 a20");
    assert_eq!(
        entries(
            store,
            Range {
                min: 20,
                ..Range::ALL
            }
        )
        .await,
        "a20 b20"
    );
    assert_eq!(entries(store, Range::up_to(20, 0)).await, "");

    // Entries move and leave, and a counter at zero is gone.
    swap(listed(write("c", 1, 2), 1_800_000_000_001)).await;
    let deletion = Write {
        unindex: vec!["index".to_owned()],
        count: vec![(counter(), -4)],
        ..write("a", won, 0)
    };
    assert_eq!(swap(deletion).await, Swap::Written);
    assert_eq!(store.get(&["a".to_owned()]).await.unwrap(), [None]);
    assert_eq!(entries(store, Range::ALL).await, "b20 c1800000000001");
    assert_eq!(count().await, None);

    // Announcements arrive, once the listener is connected.
    let (mut announcements, mut revision) = (store.announcements(), 0);
    until("a write is announced", async || {
        revision += 1;
        swap(Write {
            announce: true,
            ..write("e", revision - 1, revision)
        })
        .await;
        announcements.try_recv().is_ok_and(|key| key == "e")
    })
    .await;
}

#[tokio::test]
async fn in_a_file() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("state");
    let store = FileState::open(&path).unwrap();
    conforms(&store).await;
    let second = FileState::open(&path).err().unwrap();
    assert!(second.to_string().contains("another process"), "{second}");
    drop(store);
    let reopened = FileState::open(&path).unwrap();
    assert_eq!(entries(&reopened, Range::up_to(20, 9)).await, "b20");
}

async fn conforms_at(redis: &Redis) {
    let store = RedisState::new(&redis.url.clone().into()).unwrap();
    until("Redis is ready", async || {
        store.check_writes().await.is_ok()
    })
    .await;
    conforms(&store).await;
}

#[tokio::test]
async fn in_redis() {
    conforms_at(&Redis::start()).await;
}

#[tokio::test]
async fn a_write_that_redis_cannot_finish_is_not_begun() {
    let redis = Redis::start();
    let store = RedisState::new(&redis.url.clone().into()).unwrap();
    for (begin, end, cause) in [
        (
            "ACL SETUSER default -zadd",
            "ACL SETUSER default +zadd",
            "zadd",
        ),
        (
            "SET tenfold:v1:index:index2 1",
            "DEL tenfold:v1:index:index2",
            "WRONGTYPE",
        ),
        (
            "SET tenfold:v1:tally:tally 1",
            "DEL tenfold:v1:tally:tally",
            "WRONGTYPE",
        ),
    ] {
        redis.command(&begin.split(' ').collect::<Vec<_>>());
        let error = store.swap(listed(write("a", 0, 1), 20)).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        redis.command(&end.split(' ').collect::<Vec<_>>());
        assert_eq!(redis.command(&["DBSIZE"]), "0", "{begin}");
    }
}

#[tokio::test]
async fn in_redis_in_cluster_mode_through_a_node_that_has_none_of_the_keys() {
    let nodes = [(); 2].map(|()| {
        let bus = free_port().to_string();
        let settings = ["--cluster-enabled", "yes", "--cluster-port", &bus];
        (Redis::with(&settings, None), bus)
    });
    let [(entry, _), (owner, bus)] = &nodes;
    owner.command(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    entry.command(&["CLUSTER", "MEET", "127.0.0.1", &owner.port.to_string(), bus]);
    conforms_at(entry).await;
    assert_eq!(entry.command(&["DBSIZE"]), "0");
}

#[tokio::test]
#[ignore = "needs Valkey, which only the slow checks install"]
async fn in_valkey_in_place_of_redis() {
    conforms_at(&Redis::valkey(&[])).await;
}
