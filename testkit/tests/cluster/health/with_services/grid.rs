//! Each part of a cluster with each fault, under a backlog and a stream of submissions.
//!
//! `TENFOLD_OUTAGE_MINUTES` makes each fault last that much longer.

use std::time::Duration;

use tenfold_common::api::WorkerStatus;
use tenfold_testkit::until;

use super::setting;
use super::site::{Fault, Part, Site, client};
use crate::checks::{self, Brake, submit};
use crate::deployment::assert_no_secrets;
use crate::health::observe::{DISK, OBJECTS, PESTERING_ROOTS, QUEUE, Resources, STATE, warnings};

const BACKLOG: u32 = 6;

/// What `/readyz` says, the gauge that falls, and the words by which a warning is about this fault.
/// A coordinator that is dead or frozen says nothing.
fn signs(
    part: Part,
    fault: Fault,
) -> Option<(&'static str, &'static str, &'static [&'static str])> {
    let cause = |refusing, otherwise| {
        if fault == Fault::Refusing {
            refusing
        } else {
            otherwise
        }
    };
    Some(match part {
        Part::State => (
            cause("maxmemory", "state store: "),
            STATE,
            &["state store", "Redis"],
        ),
        Part::Broker => (
            cause("short of memory", "queue: "),
            QUEUE,
            &["queue", "RabbitMQ"],
        ),
        Part::Store => (
            cause("StorageFull", "object store: "),
            OBJECTS,
            &["object store"],
        ),
        Part::Disk => (cause("No space left", "disk: "), DISK, &["disk"]),
        Part::Coordinator if fault == Fault::Refusing => ("too old", STATE, &["too old"]),
        Part::Coordinator => return None,
    })
}

async fn cell(part: Part, fault: Fault) {
    let mut site = Site::start(part == Part::Broker).await;
    let (ports, brake) = ([site.node.port], Brake::new());
    let client = &client(&ports);
    let mut workers =
        ["one", "two"].map(|name| site.start_worker(name, &ports, brake.on(site.engine())));
    let mut jobs = Vec::new();
    for root in 1..=BACKLOG {
        jobs.push(submit(client, root).await);
    }
    for name in ["one", "two"] {
        jobs[0].held_by(client, name).await;
    }
    site.outside.shows_health().await;

    let logged = (site.coordinator.log().len(), workers[0].log().len());
    site.set(part, fault, true);
    drop(brake);
    tokio::time::sleep(Duration::from_secs(
        60 * setting("TENFOLD_OUTAGE_MINUTES", 0),
    ))
    .await;
    let mut alive: Vec<_> = workers.iter().collect();
    if let Some((cause, series, words)) = signs(part, fault) {
        site.outside.shows(cause, series).await;
        // Without the broker, jobs are still accepted. A slow machine would never accept them from
        // clients that hang up so soon, and would always be in the middle of their uploads.
        for root in PESTERING_ROOTS.into_iter().filter(|_| part == Part::Broker) {
            submit(client, root).await;
        }
        alive.push(&site.coordinator);
        Resources::stay_flat(&alive, &site.outside).await;
        let log = site.coordinator.log();
        let warned = warnings(&log[logged.0..], words);
        assert_eq!(warned.len(), 1, "{warned:#?}");
    } else {
        for path in ["/readyz", "/metrics"] {
            assert_eq!(site.outside.get(path).await, None);
        }
        Resources::stay_flat(&alive, &site.outside).await;
        let log = workers[0].log();
        let warned = warnings(&log[logged.1..], &["heartbeat"]);
        assert_eq!(warned.len(), 1, "{warned:#?}");
    }
    // Well over a hundred submissions of each input were tried. Only those that were under way before
    // the fault was noticed may have left a folder beside their job's.
    let most_folders = jobs.len() + 2 * PESTERING_ROOTS.len();
    let folders = site.minio.folders();
    assert!(folders <= most_folders, "{folders} folders");

    site.set(part, fault, false);
    site.outside.shows_health().await;
    for root in PESTERING_ROOTS {
        jobs.push(submit(client, root).await);
    }
    for job in &jobs {
        job.proved(client).await;
    }
    until("stray folders are deleted", async || {
        site.minio.folders() <= most_folders
    })
    .await;
    for (name, worker) in ["one", "two"].iter().zip(&mut workers) {
        checks::worker(client, name, WorkerStatus::Active).await;
        assert_eq!(worker.exit_status(), None);
    }
    assert_eq!(site.coordinator.exit_status(), None);
    assert_no_secrets(&(site.coordinator.log() + &workers[0].log()));
}

macro_rules! grid {
    ($($module:ident: $part:ident),*) => {$(
        mod $module {
            grid!(@cells $part, dead: Dead, frozen: Frozen, refusing_writes: Refusing);
        }
    )*};
    (@cells $part:ident, $($name:ident: $fault:ident),*) => {$(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        #[ignore = "slow, and mounting a disk needs root"]
        async fn $name() {
            super::cell(super::Part::$part, super::Fault::$fault).await;
        }
    )*};
}

grid!(state: State, broker: Broker, store: Store, disk: Disk, coordinator: Coordinator);
