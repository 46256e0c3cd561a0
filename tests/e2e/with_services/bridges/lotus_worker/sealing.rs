//! Commit2 and ProveReplicaUpdate2: no call is lost, and only bad input or a cancellation is an error.

use std::fs;
use std::path::Path;

use serde_json::json;
use tenfold_circuit::{Kind, SAMPLE_MINER};
use tenfold_common::net::http_client;
use tenfold_testkit::lotus::{Miner, READERS_TOKEN, request};
use tenfold_testkit::{Disk, TIMEOUT, eventually, free_port, until};

use super::{COMMIT2, Call, Lotus, UPDATE2};
use crate::simulator::Simulator;
use crate::support::{SIZE, fails, sample_of, tenfold};
use crate::with_services::bridges::kinds::assert_valid;
use crate::with_services::bridges::sector;
use crate::with_services::rig::{Coordinators, Rig};

fn saved_calls(data_dir: &Path) -> usize {
    let files = fs::read_dir(data_dir.join("calls")).unwrap();
    let is_call = |file: &fs::DirEntry| file.path().extension().is_some();
    files.flatten().filter(is_call).count()
}

fn assert_proves(prover: &Simulator, number: u64, proof: &[u8]) {
    let statement = sector(number).statement;
    prover.verifier.verify_sector(&statement, proof).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow: fifty calls, and three restarts"]
async fn fifty_open_calls_outlive_the_bridge_the_miner_and_the_coordinator() {
    let trapdoor = Simulator::of_kinds(SIZE, &[Kind::PoRep, Kind::Snap]);
    let mut cluster = Coordinators::start(trapdoor.keys.path(), &[], &[]).await;
    let data = cluster.folder.path().join("bridge");
    let mut lotus = Lotus::start(&cluster, SAMPLE_MINER.0, &data, &["--max-calls=64"]);
    let kind_of = |number| if number <= 3 { Kind::Snap } else { Kind::PoRep };
    let mut calls = Vec::new();
    for number in 1..=50 {
        calls.push(
            lotus
                .call(number, &sample_of(kind_of(number), number))
                .await,
        );
    }
    let first = lotus.miner.worker_for(COMMIT2).await;
    let limits = &first.info["Resources"]["Resources"];
    assert_eq!(limits[COMMIT2]["19"], json!({"MaxConcurrent": 64}));

    lotus.bridge.kill();
    assert_eq!(saved_calls(&data), 50);
    lotus.bridge.restart();
    until("it rejoins", async || {
        lotus.miner.worker_for(COMMIT2).await.session != first.session
    })
    .await;

    // Some proofs become ready while the miner is down.
    lotus.miner.kill();
    let _updater = cluster.simulated_worker("updater", trapdoor.fork(&[Kind::Snap]));
    lotus.logs("holding a call: cannot reach the miner").await;
    assert_eq!(saved_calls(&data), 50);
    lotus.miner.restart();
    lotus.miner.worker_for(UPDATE2).await;

    cluster.front.kill();
    let offers_nothing = async || lotus.miner.tasks().await.is_empty();
    until("the bridge offers nothing", offers_nothing).await;
    let _sealer = cluster.simulated_worker("sealer", trapdoor.fork(&[Kind::PoRep]));
    cluster.front.restart();
    for (number, call) in (1..).zip(&calls) {
        let proof = lotus.result(call).await.unwrap();
        match kind_of(number) {
            Kind::PoRep => assert_proves(&trapdoor, number, &proof),
            kind => assert_valid(trapdoor.keys.path(), &sample_of(kind, number), &proof),
        }
    }
    until("no call is left", async || saved_calls(&data) == 0).await;
    lotus.miner.worker_for(COMMIT2).await;
    assert_eq!(cluster.jobs().await.len(), 50);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_bad_input_or_a_cancellation_is_an_error_and_only_the_miner_is_answered() {
    let trapdoor = Simulator::new(SIZE);
    let cluster = Coordinators::start(trapdoor.keys.path(), &[], &["--job-deadline=3s"]).await;
    let data = cluster.folder.path().join("bridge");
    // A file that a failing disk has emptied, and a call of another miner.
    let uuid = "07070707-0707-0707-0707-070707070707";
    fs::create_dir_all(data.join("calls")).unwrap();
    for miner in [1000, 2000] {
        fs::write(data.join(format!("calls/{miner}-9-{uuid}.commit2")), "").unwrap();
    }
    let mut lotus = Lotus::start(&cluster, SAMPLE_MINER.0, &data, &[]);
    let left = |miner| Call {
        method: "SealCommit2",
        id: json!({"Sector": {"Miner": miner, "Number": 9}, "ID": uuid}),
    };
    assert!(lotus.result(&left(1000)).await.is_err());

    let worker = lotus.miner.worker_for(COMMIT2).await;
    assert_eq!(Vec::from_iter(lotus.miner.tasks().await), [COMMIT2]);
    for token in ["", "made.up.token", READERS_TOKEN] {
        let refusal = worker.send(token, request("Session", json!([]))).await;
        assert!(refusal.unwrap_err().contains("401"));
    }
    let unknown = worker.call("SealPreCommit1", json!([])).await.unwrap_err();
    assert!(unknown.contains("no method SealPreCommit1"), "{unknown}");

    let mislabelled = lotus.call(4, &sample_of(Kind::PoRep, 3)).await;
    let error = lotus.result(&mislabelled).await.unwrap_err();
    assert!(error.contains("miner f01000, sector 4"), "{error}");

    let unwanted = lotus.call(2, &sample_of(Kind::PoRep, 2)).await;
    let cancel_until_returned = async || {
        for job in cluster.jobs().await {
            // It may have reached its deadline, and then its successor is cancelled.
            drop(cluster.admin.cancel(&job.id).await);
        }
        lotus.miner.result(unwanted.method, &unwanted.id)
    };
    let error = eventually("it is cancelled", cancel_until_returned).await;
    assert!(error.unwrap_err().contains("was cancelled"));

    // As if the key had gone just after the miner chose this worker.
    let (_, method, params) = lotus.request(7, &sample_of(Kind::Snap, 1));
    let keyless = worker.call(method, params).await.unwrap();
    lotus.logs("holding a call: this is a 2KiB SnapDeals").await;

    let late = lotus.call(1, &sample_of(Kind::PoRep, 1)).await;
    lotus.logs("the deadline passed").await;
    let _worker = cluster.simulated_worker("one", trapdoor.fork(&[Kind::PoRep]));
    assert_proves(&trapdoor, 1, &lotus.result(&late).await.unwrap());

    lotus.bridge.signal("TERM");
    let status = eventually("it exits", async || lotus.bridge.exit_status()).await;
    assert!(status.success());
    assert_eq!(lotus.miner.result(method, &keyless), None);
    assert_eq!(lotus.miner.result("SealCommit2", &left(2000).id), None);
    let kept = format!("calls/1000-7-{}.update2", keyless["ID"].as_str().unwrap());
    assert!(data.join(kept).exists());
    assert!(!lotus.bridge.log().contains("admin.for"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_invites_no_calls_beyond_the_limit() {
    let trapdoor = Simulator::new(SIZE);
    let cluster = Coordinators::start(trapdoor.keys.path(), &[], &[]).await;
    let (data, flags) = (cluster.folder.path(), ["--max-calls=1"]);
    let mut lotus = Lotus::start(&cluster, SAMPLE_MINER.0, data, &flags);
    let call = lotus.call(1, &sample_of(Kind::PoRep, 1)).await;
    lotus.bridge.restart();
    lotus.logs("joining only once fewer").await;
    assert!(lotus.miner.tasks().await.is_empty());
    let _worker = cluster.simulated_worker("one", trapdoor.fork(&[Kind::PoRep]));
    assert_proves(&trapdoor, 1, &lotus.result(&call).await.unwrap());
    lotus.miner.worker_for(COMMIT2).await;
}

/// `set_broken` makes the folder take no new file, or mends it.
async fn a_call_waits_for_the_disk(data: &Path, set_broken: impl Fn(bool)) {
    let rig = Rig::start(SIZE, &[]).await;
    let probes = format!("127.0.0.1:{}", free_port());
    let lotus = Lotus::start(&rig, SAMPLE_MINER.0, data, &["--metrics-listen", &probes]);
    let is_ready = async || {
        let probe = http_client(TIMEOUT).get(format!("http://{probes}/readyz"));
        probe.send().await.unwrap().status().is_success()
    };
    let worker = lotus.miner.worker_for(COMMIT2).await;
    until("it is ready", &is_ready).await;
    set_broken(true);
    let (_, method, params) = lotus.request(1, &sample_of(Kind::PoRep, 1));
    let calling = tokio::spawn(async move { worker.call(method, params).await });
    lotus.logs("holding a call: cannot write").await;
    let offers_nothing = async || lotus.miner.tasks().await.is_empty();
    until("the bridge offers nothing", offers_nothing).await;
    until("it is not ready", async || !is_ready().await).await;
    assert!(!calling.is_finished());

    set_broken(false);
    let id = calling.await.unwrap().unwrap();
    let proof = lotus.result(&Call { method, id }).await.unwrap();
    assert_proves(&rig.prover, 1, &proof);
    until("it is ready again", &is_ready).await;
    lotus.miner.worker_for(COMMIT2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_is_not_acknowledged_until_it_is_saved() {
    let data = tempfile::tempdir().unwrap();
    let [here, away] = ["calls", "away"].map(|name| data.path().join(name));
    let set_broken = |is_broken| match is_broken {
        true => fs::rename(&here, &away).unwrap(),
        false => fs::rename(&away, &here).unwrap(),
    };
    a_call_waits_for_the_disk(data.path(), set_broken).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root, to mount a disk"]
async fn a_call_is_finished_after_a_full_disk() {
    let disk = Disk::mount();
    a_call_waits_for_the_disk(disk.path(), |is_full| disk.set_full(is_full)).await;
}

#[test]
fn a_mistake_in_finding_the_miner_is_named_at_start() {
    let (miner, folder) = (
        Miner::start(1000, SIZE.bytes()),
        tempfile::tempdir().unwrap(),
    );
    let (info, nobody) = (miner.api_info(), free_port());
    let (_, address) = info.split_once(':').unwrap();
    fs::write(folder.path().join("api"), address).unwrap();
    fs::write(folder.path().join("token"), format!("{READERS_TOKEN}\r\n")).unwrap();
    let foreign = format!("another.nodes.token:{address}");
    for (info, flag, code, reason) in [
        ("", "--max-calls=1", 2, "no miner is given"),
        (address, "--max-calls=1", 2, "needs both a token and"),
        (&foreign, "--max-calls=1", 1, "as an admin's"),
        (&info, "--miner-repo=.", 1, "as an admin's"),
        ("", "--miner-repo=~", 1, "as an admin's"),
        (&info, "--miner-repo=gone", 1, "cannot read gone/token"),
        (&info, "--listen=0.0.0.0:0", 2, "--advertise"),
        (&info, "--advertise=bridge", 2, "expected HOST:PORT"),
        (&info, "--max-calls=0", 2, "zero"),
    ] {
        let mut bridge = tenfold();
        (bridge.current_dir(&folder).env("MINER_API_INFO", info))
            .env("HOME", folder.path())
            .env("TENFOLD_LISTEN", "127.0.0.1:0")
            .env("TENFOLD_COORDINATOR", format!("http://127.0.0.1:{nobody}"))
            .args(["bridge", "lotus-worker", "--data-dir=~/data", flag]);
        let error = fails(&mut bridge, code);
        assert!(error.contains(reason), "{flag}: {error}");
    }
    assert!(folder.path().join("data/calls").exists());
}
