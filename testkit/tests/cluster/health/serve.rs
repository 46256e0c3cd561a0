//! The disk under `serve`, which holds its state, its objects and its uploads.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use tenfold_client::Client;
use tenfold_testkit::node::{SERVE_VARIABLE, ServeNode};
use tenfold_testkit::toy::{ToyEngine, unique_circuit};
use tenfold_testkit::{Disk, Process, free_port, output_of};

use super::observe::{DISK, OBJECTS, Outside, Resources, STATE, warnings};
use crate::checks::{Brake, Job, submit};
use crate::deployment::url;

struct Serve {
    process: Process,
    outside: Outside,
    client: Client,
    jobs: Vec<Job>,
}

impl Serve {
    /// Starts it on `folder`, with jobs that it has begun and cannot finish until the brake is dropped.
    async fn with_backlog(folder: &Path) -> (Self, Brake) {
        let (port, brake) = (free_port(), Brake::new());
        let node = ServeNode {
            port,
            folder: folder.to_owned(),
            engine: brake.on(ToyEngine::new(&unique_circuit())),
        };
        // With a limit on the size of its files, it must not be killed for a write, nor lose its log.
        let mut command = Command::new("bash");
        command
            .args(["-c", r#"trap "" XFSZ; exec "$0" > >(cat) 2>&1"#])
            .arg(env!("CARGO_BIN_EXE_toy-node"))
            .env(SERVE_VARIABLE, serde_json::to_string(&node).unwrap());
        let mut serve = Self {
            process: Process::start("serve", command),
            outside: Outside::of(port),
            client: Client::new(&url(port), None).unwrap(),
            jobs: Vec::new(),
        };
        serve.outside.shows_health().await;
        for root in 1..=3 {
            serve.jobs.push(submit(&serve.client, root).await);
        }
        serve.jobs[0].held_by(&serve.client, "worker").await;
        (serve, brake)
    }

    async fn recovers(&mut self) {
        self.outside.shows_health().await;
        self.jobs.push(submit(&self.client, 4).await);
        for job in &self.jobs {
            job.proved(&self.client).await;
        }
        assert_eq!(self.process.exit_status(), None);
    }
}

/// A limit of zero on the size of its files makes every write fail, and needs no root.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn serve_says_that_its_disk_refuses_writes_and_goes_on_afterwards() {
    let dir = TempDir::new().unwrap();
    let (mut serve, brake) = Serve::with_backlog(dir.path()).await;
    let limit = |size: &str| {
        let (process, size) = (serve.process.id().to_string(), format!("--fsize={size}:"));
        output_of(Command::new("prlimit").args(["--pid", &process, &size]));
    };
    limit("0");
    drop(brake);
    for (name, series) in [
        ("state store: ", STATE),
        ("object store: ", OBJECTS),
        ("disk: ", DISK),
    ] {
        serve.outside.shows(name, series).await;
    }
    serve.outside.refuses(4, "File too large").await;
    let log = serve.process.log();
    assert_eq!(warnings(&log, &["trying: state store"]).len(), 1, "{log}");
    limit("unlimited");
    serve.recovers().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn serve_accepts_no_job_that_its_next_start_would_not_find() {
    let dir = TempDir::new().unwrap();
    let (mut serve, brake) = Serve::with_backlog(dir.path()).await;
    let [state, aside] = ["state.redb", "aside"].map(|name| dir.path().join(name));
    std::fs::rename(&state, &aside).unwrap();
    serve.outside.refuses(4, "has been deleted").await;
    serve.outside.shows("has been deleted", STATE).await;
    std::fs::copy(&aside, &state).unwrap();
    serve.outside.refuses(4, "or replaced").await;

    std::fs::rename(&aside, &state).unwrap();
    drop(brake);
    serve.recovers().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "mounting a disk needs root"]
async fn a_disk_with_too_little_room_for_a_submission_shows_as_full() {
    let disk = Disk::mount();
    let (mut serve, brake) = Serve::with_backlog(disk.path()).await;
    let room = disk.path().join("room");
    std::fs::write(&room, vec![1; 4 << 20]).unwrap();
    disk.set_full(true);
    std::fs::remove_file(room).unwrap();
    serve.outside.shows_health().await;

    assert_eq!(serve.outside.submit_padded(8 << 20).await, 503);
    serve.outside.shows("bytes were needed", DISK).await;
    disk.set_full(false);
    drop(brake);
    serve.recovers().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "slow, and mounting a disk needs root"]
async fn serve_outlasts_a_full_disk() {
    let disk = Disk::mount();
    let (mut serve, brake) = Serve::with_backlog(disk.path()).await;
    disk.set_full(true);
    drop(brake);
    serve.outside.shows("No space left", DISK).await;
    serve.outside.shows("object store: ", OBJECTS).await;
    serve.outside.refuses(4, "No space left").await;
    Resources::stay_flat(&[&serve.process], &serve.outside).await;
    disk.set_full(false);
    serve.recovers().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "slow, and mounting a disk needs root"]
async fn serve_outlasts_a_frozen_disk() {
    let disk = Disk::mount();
    let (mut serve, brake) = Serve::with_backlog(disk.path()).await;
    // If the test fails, this thaws the disk before the process is killed.
    #[allow(clippy::redundant_locals)]
    let disk = disk;
    disk.set_frozen(true);
    drop(brake);
    serve.outside.shows("state store: no answer", STATE).await;
    serve.outside.shows("disk: no answer", DISK).await;
    Resources::stay_flat(&[&serve.process], &serve.outside).await;
    disk.set_frozen(false);
    serve.recovers().await;
}
