//! The Curio bridge's `.proto` file and Unix socket, and the kinds of proof that it refuses.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde_json::{Value, json};
use tenfold_common::ids::{MinerId, Priority};
use tenfold_testkit::services::programs;
use tenfold_testkit::{Process, eventually, until};
use tonic::Request;

use super::sector;
use crate::curio_client::{GET_STATUS, PROVE, channel, grpc};
use crate::simulator::DEVICE_TIME;
use crate::support::{SIZE, fails, succeeds};
use crate::with_services::rig::Rig;

#[tokio::test(flavor = "multi_thread")]
async fn grpcurl_gets_a_proof_and_its_timings_from_a_unix_socket() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let rig = Rig::start(SIZE, &[]).await;
    let socket = rig.folder.path().join("curio.sock");
    let address = format!("unix://{}", socket.display());
    let command = || rig.command(["bridge", "curio", "--porep-only", "--listen", &address]);
    let mut bridge = Process::start("bridge", command());
    let starts = |bridge: &Process| bridge.log().matches("listening on").count();
    until("it listens", async || starts(&bridge) == 1).await;
    assert!(fails(&mut command(), 1).contains("in use"));
    // A killed bridge leaves its socket file behind, and must still be able to start again.
    bridge.restart();
    until("it listens again", async || starts(&bridge) == 2).await;

    let grpcurl = |submit: Value| {
        let request = rig.folder.path().join("request.json");
        fs::write(&request, json!({"submit": submit}).to_string()).unwrap();
        let mut grpcurl = Command::new(programs("grpcurl").join("grpcurl"));
        grpcurl
            .current_dir(root.join("bridge/proto"))
            .args(["-plaintext", "-emit-defaults", "-proto", "curio.proto"])
            .args(["-max-time", "3600", "-d", "@", &address, &PROVE[1..]])
            .stdin(File::open(request).unwrap());
        serde_json::from_str::<Value>(&succeeds(&mut grpcurl)).unwrap()["result"].take()
    };
    let sector = sector(8);
    let good = json!({
        "request_id": "porep-1000-8",
        "proof_kind": "PROOF_KIND_POREP",
        "sector_size": 2048,
        "registered_proof": 5,
        "priority": "PRIORITY_CRITICAL",
        "vanilla_proof": STANDARD.encode(sector.lotus_bench()),
        "sector_number": 8,
        "miner_id": 1000,
    });
    let result = grpcurl(good.clone());
    assert_eq!(result["status"], "STATUS_COMPLETED", "{result}");
    let proof = STANDARD.decode(result["proof"].as_str().unwrap()).unwrap();
    (rig.prover.verifier.verify_sector(&sector.statement, &proof)).unwrap();

    let job = &rig.jobs().await[0];
    assert_eq!(result["jobId"], job.id.as_str());
    assert_eq!(job.priority, Priority::Critical);
    let details = rig.admin.job_details(&job.id).await.unwrap();
    assert_eq!(
        (details.miner, details.sector),
        (Some(MinerId(1000)), Some(8))
    );
    let wanted_in = details.wanted_by_ms.unwrap().since(job.submitted_at_ms);
    assert!((3000..4000).contains(&wanted_in.as_secs()), "{wanted_in:?}");
    let time = |name: &str| result[name].as_str().unwrap().parse::<u64>().unwrap();
    let stages = job.partitions[0].winner().unwrap().stages.unwrap();
    assert_eq!(time("queueWaitMs"), job.timings.queued_ms);
    assert_eq!(time("synthesisMs"), stages.witness_ms);
    assert_eq!(time("gpuComputeMs"), DEVICE_TIME.as_millis() as u64);
    assert!(time("totalMs") >= job.timings.total_ms);

    for (field, value, reason) in [
        ("sector_size", json!(8 << 20), "given as 8388608"),
        (
            "registered_proof",
            json!(10),
            "given as StackedDrg2KiBV1_1_",
        ),
        ("registered_proof", json!(20), "registered_proof: \"20\""),
        ("miner_id", json!(1001), "miner f01001, sector 8"),
        ("vanilla_proof", json!(""), "the input is empty"),
        ("proof_kind", json!("PROOF_KIND_SNAP_DEALS"), "SnapDeals"),
        ("proof_kind", json!("PROOF_KIND_WINDOW_POST"), "WindowPoSt"),
        (
            "proof_kind",
            json!("PROOF_KIND_WINNING_POST"),
            "WinningPoSt",
        ),
    ] {
        let mut bad = good.clone();
        bad[field] = value;
        let result = grpcurl(bad);
        assert_eq!(result["status"], "STATUS_FAILED");
        let error = result["errorMessage"].as_str().unwrap();
        assert!(error.contains(reason), "{error}");
    }
    let status = grpc(channel(&address), GET_STATUS, Request::new(Bytes::new())).await;
    assert!(status.unwrap().into_inner().is_empty());

    bridge.signal("TERM");
    let status = eventually("it exits", async || bridge.exit_status()).await;
    assert!(status.success() && !socket.exists());
}
