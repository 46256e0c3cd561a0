//! The lotus-worker bridge's peak memory, and its slowest answer to `Session`, while a miner hands it
//! twenty Commit2 calls for 32 GiB sectors at once.
//!
//! The coordinator is a stand-in that proves nothing, so the bridge ends up holding every input.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::StreamExt;
use serde_json::{Value, json};
use tenfold_circuit::{SAMPLE_MINER, SectorSize, sample};
use tenfold_testkit::Process;
use tenfold_testkit::lotus::{MINERS_TOKEN, Miner, request};
use tokio::net::TcpListener;
use tokio::time::sleep;

const CALLS: usize = 20;
const CIRCUIT: &str = "porep-32GiB-0a1b2c3d";

fn queued_job() -> Json<Value> {
    Json(json!({
        "id": format!("{:024}-1", 0), "state": "queued", "priority": "normal", "submitter": "me",
        "kind": "StackedDrg32GiBV1_1", "circuit": CIRCUIT, "test_key": false,
        "submitted_at_ms": 0, "deadline_ms": 0, "partitions": [],
        "timings": {"intake_ms": 0, "queued_ms": 0, "proving_ms": 0, "total_ms": 0},
    }))
}

/// Starts the stand-in, which counts its submissions, and returns its URL.
async fn coordinator(submitted: Arc<AtomicUsize>) -> String {
    let queue = json!({"circuits": [
        {"circuit": CIRCUIT, "workers": 0, "queued": 0, "queued_by_priority": {}, "running": 0},
    ]});
    let submit = move |body: Body| async move {
        body.into_data_stream().count().await;
        submitted.fetch_add(1, Ordering::Relaxed);
        queued_job()
    };
    let poll = async || {
        sleep(Duration::from_secs(20)).await;
        queued_job()
    };
    let routes = Router::new()
        .route("/v1/queue", get(move || async move { Json(queue) }))
        .route("/v1/jobs", post(submit))
        .route("/v1/jobs/{id}", get(poll));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

fn peak_mib(process: &Process) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let (_, rest) = status.split_once("VmHWM:").unwrap();
    let kib: u64 = rest.split_whitespace().next().unwrap().parse().unwrap();
    kib >> 10
}

#[tokio::main]
async fn main() {
    let size = SectorSize::GiB32;
    let sector = json!({"ID": {"Miner": SAMPLE_MINER.0, "Number": 1}, "ProofType": 8});
    let c1 = STANDARD.encode(sample(size, 1).to_json());
    let commit2 = request("SealCommit2", json!([sector, c1]));

    let (miner, submitted) = (Miner::start(SAMPLE_MINER.0, size.bytes()), Arc::default());
    let data_dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenfold"));
    (command.env_clear().env("MINER_API_INFO", miner.api_info()))
        .env(
            "TENFOLD_COORDINATOR",
            coordinator(Arc::clone(&submitted)).await,
        )
        .env("TENFOLD_DATA_DIR", data_dir.path())
        .args(["bridge", "lotus-worker", "--listen=127.0.0.1:0"]);
    let bridge = Process::start("bridge", command);
    let worker = miner.worker_for("seal/v0/commit/2").await;

    let started = Instant::now();
    let call = |_| {
        let (worker, commit2) = (worker.clone(), commit2.clone());
        tokio::spawn(async move { worker.send(MINERS_TOKEN, commit2).await.unwrap() })
    };
    let calls: Vec<_> = (0..CALLS).map(call).collect();
    let mut slowest = Duration::ZERO;
    while submitted.load(Ordering::Relaxed) < CALLS {
        let asked = Instant::now();
        worker.call("Session", json!([])).await.unwrap();
        slowest = slowest.max(asked.elapsed());
        assert!(started.elapsed().as_secs() < 600, "some calls are stuck");
        sleep(Duration::from_millis(20)).await;
    }
    futures_util::future::try_join_all(calls).await.unwrap();
    let megabytes = commit2.len() as f64 / 1e6;
    println!(
        "{CALLS} calls of {megabytes:.1} MB were submitted in {:.1?}",
        started.elapsed()
    );
    println!("the bridge's peak memory: {} MiB", peak_mib(&bridge));
    println!("the slowest answer to Session: {slowest:.0?}");
}
