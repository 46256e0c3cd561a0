//! Token files that change, and tokens that are checked before the work.

use std::fs::{self, File};
use std::process::Command;
use std::sync::Arc;

use serde_json::json;
use tenfold_circuit::sample;
use tenfold_client::Client;
use tenfold_common::queue::MemoryQueue;
use tenfold_coordinator::tokens::Role;
use tenfold_testkit::{Process, free_port, until};
use tenfold_worker::{Worker, WorkerOptions};
use tokio_util::sync::CancellationToken;

use super::front::Front;
use super::site::{Site, call};
use super::{exit_code, logs, run};
use crate::support::{CIRCUIT, SIZE};

#[tokio::test(flavor = "multi_thread")]
async fn a_bridge_follows_a_rotation_of_its_token_file() {
    let site = Site::running().await;
    let (bridge, url) = site.bridge(&site.url());
    logs(&bridge, "the token provider has the role submitter").await;
    let old = Client::new(&site.url(), None).unwrap();
    let old = old
        .with_token_file(&site.folder.path().join("token"))
        .unwrap();
    site.tokens.revoke(&"provider".parse().unwrap()).unwrap();
    until("it is revoked", async || old.queue().await.is_err()).await;
    let held = call(&url, sample(SIZE, 1).to_json());
    logs(
        &bridge,
        "holding a call: the token is unknown, or has been revoked",
    )
    .await;

    // This is how PowerShell's `>` saves it.
    let new = site.token("provider", Role::Submitter);
    let text = format!("\u{feff}{}\r\n", new.expose());
    site.write(
        "token",
        Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)),
    );
    site.verify(1, &held.await.unwrap());
    assert!(!bridge.log().contains(new.expose()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_outlives_the_gap_between_its_old_token_and_its_new_one() {
    let mut site = Site::new();
    site.write("token", site.token("fleet", Role::Worker).expose());
    site.start().await;
    let front = Front::of(site.url()).await;
    let client = Client::new(&front.url, None).unwrap();
    let client = Arc::new(
        client
            .with_token_file(&site.folder.path().join("token"))
            .unwrap(),
    );
    client.caller().await.unwrap();
    site.tokens.revoke(&"fleet".parse().unwrap()).unwrap();
    until("it is revoked", async || client.caller().await.is_err()).await;

    let (queue, name) = (Arc::new(MemoryQueue::default()), "rotated".parse().unwrap());
    let worker = Worker::new(site.prover.clone(), client, queue, WorkerOptions::new(name));
    let enrols = async {
        until("it tries again", async || {
            front.seen("heartbeat").len() >= 4
        })
        .await;
        let admin = Client::new(&site.url(), Some(site.token("root", Role::Admin))).unwrap();
        site.write("token", site.token("fleet", Role::Worker).expose());
        let has_both = async || admin.workers().await.is_ok_and(|all| all.len() == 2);
        until("it enrols", has_both).await;
    };
    tokio::select! {
        ended = worker.run(CancellationToken::new()) => panic!("{ended:?}"),
        () = enrols => {}
    }
}

/// A worker that fetches its keys into the folder `keys`, and the locks that keep it waiting there.
fn fetching_worker(site: &Site) -> (Command, [File; 2]) {
    let names = [CIRCUIT.params_file_name(), CIRCUIT.vk_file_name()];
    let entry = json!({"cid": "none", "digest": "0".repeat(32), "sector_size": 0});
    site.write(
        "list",
        json!({&names[0]: entry, &names[1]: entry}).to_string(),
    );
    let keys = site.folder.path().join("keys");
    fs::create_dir_all(&keys).unwrap();
    let locks = names.map(|name| File::create(keys.join(format!("{name}.lock"))).unwrap());
    locks.iter().for_each(|file| file.lock().unwrap());
    let arguments =
        "worker --fetch-keys --test-keys --sector-size=2KiB --keys=keys --key-list=list";
    let mut command = site.command(&site.url(), arguments);
    command.arg("--key-source").arg(site.prover.keys.path());
    command.arg(format!("--amqp-url=amqp://127.0.0.1:{}", free_port()));
    (command, locks)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_with_the_wrong_token_fetches_no_key() {
    let site = Site::running().await;
    for (flags, expected) in [(&[][..], 1), (&["--exit-when-barred"], 6)] {
        let (mut command, _locks) = fetching_worker(&site);
        command.args(flags);
        let (code, log) = run(command).await;
        let cause = "the token provider has the role submitter, and this needs the role worker";
        assert!(code == expected && log.contains(cause), "{log}");
    }
    assert_eq!(
        fs::read_dir(site.folder.path().join("keys"))
            .unwrap()
            .count(),
        2
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_starts_without_a_coordinator_and_stops_when_one_refuses_its_token() {
    let mut site = Site::new();
    site.write("token", "unknown");
    let (command, _locks) = fetching_worker(&site);
    let mut worker = Process::start("worker", command);
    logs(&worker, "the token cannot be checked yet").await;
    logs(&worker, "the broker cannot be used yet").await;
    logs(&worker, "waiting for another process").await;
    site.start().await;
    assert_eq!(exit_code(&mut worker).await, 1);
    logs(&worker, "refuses this worker: the token is unknown").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn doctor_says_whose_token_it_has_and_whether_that_may_work() {
    let mut site = Site::new();
    let tokens = [
        ("fleet", Role::Worker),
        ("eyes", Role::Viewer),
        ("gone", Role::Worker),
    ];
    let tokens = tokens.map(|(name, role)| site.token(name, role));
    site.tokens.revoke(&"gone".parse().unwrap()).unwrap();
    site.start().await;
    let findings = [
        ("ok", "the token fleet has the role worker"),
        (
            "FAIL",
            "the token eyes has the role viewer, and this needs the role worker",
        ),
        ("FAIL", "has been revoked"),
    ];
    for (token, (mark, words)) in tokens.iter().zip(findings) {
        site.write("token", token.expose());
        let mut doctor = site.command(&site.url(), "doctor --sector-size=2KiB --keys=.");
        doctor.env("CUDA_VISIBLE_DEVICES", "");
        let (_, log) = run(doctor).await;
        let is_finding = |line: &str| line.starts_with(mark) && line.contains(words);
        assert!(log.lines().any(is_finding), "{log}");
    }
}
