//! What only the Curio bridge has: a `.proto`, Unix sockets, and the kinds that it does not prove.

use std::convert::Infallible;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use prost::encoding::{bytes as bytes_field, uint64};
use serde_json::{Value, json};
use tenfold_bridge::curio::Verbatim;
use tenfold_common::ids::Priority;
use tenfold_testkit::{PATIENCE, Process, eventually, free_port, until};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use tonic::codegen::http;
use tonic::transport::server::{Server, TcpIncoming};
use tonic::{Code, Request, Response, Status};
use tower::service_fn;

use super::nodes::{PROVE, ask_curio, channel, grpc, prove_request};
use super::sector;
use crate::rig::Rig;
use crate::simulator::DEVICE_TIME;
use crate::support::{SIZE, fails, succeeds, tenfold};

const GET_STATUS: &str = "/cuzk.v1.ProvingEngine/GetStatus";

#[tokio::test(flavor = "multi_thread")]
async fn grpcurl_gets_a_proof_and_its_timings_from_a_unix_socket() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let prefix = succeeds(Command::new(root.join("scripts/install")).args(["grpcurl"; 2]));
    let rig = Rig::start(SIZE, &[]).await;
    let socket = rig.folder.path().join("curio.sock");
    let address = format!("unix://{}", socket.display());
    let command = || rig.command(["bridge", "curio", "--porep-only", "--listen", &address]);
    let mut bridge = Process::start("bridge", command());
    let starts = |bridge: &Process| bridge.log().matches("listening on").count();
    until("it listens", async || starts(&bridge) == 1).await;
    assert!(fails(&mut command(), 1).contains("in use"));
    // Killed, it leaves its socket behind.
    bridge.restart();
    until("it listens again", async || starts(&bridge) == 2).await;

    let grpcurl = |submit: Value| {
        let request = rig.folder.path().join("request.json");
        fs::write(&request, json!({"submit": submit}).to_string()).unwrap();
        let mut grpcurl = Command::new(Path::new(prefix.trim_end()).join("bin/grpcurl"));
        grpcurl
            .current_dir(root.join("bridge/proto"))
            .args(["-plaintext", "-emit-defaults", "-proto", "curio.proto"])
            .args(["-d", "@", &address, &PROVE[1..]])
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

/// A prover that answers each call with its own bytes and the deadline that it saw, and refuses an
/// empty one.
async fn echo(port: u16) -> AbortOnDropHandle<()> {
    let answer = |call: Request<Bytes>| async move {
        if call.get_ref().is_empty() {
            return Err(Status::resource_exhausted("the other prover's words"));
        }
        let deadline = call.metadata().get("grpc-timeout").unwrap().clone();
        let mut response = Response::new(call.into_inner());
        response.metadata_mut().insert("deadline", deadline);
        Ok(response)
    };
    let service = service_fn(
        move |request: http::Request<tonic::body::Body>| async move {
            let mut server = tonic::server::Grpc::new(Verbatim);
            Ok::<_, Infallible>(server.unary(service_fn(answer), request).await)
        },
    );
    let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    let serving = Server::builder().serve_with_incoming(service, TcpIncoming::from(listener));
    AbortOnDropHandle::new(tokio::spawn(async { serving.await.unwrap() }))
}

#[tokio::test(flavor = "multi_thread")]
async fn other_kinds_are_forwarded_byte_for_byte_even_with_the_cluster_away() {
    let (port, other_port) = (free_port(), free_port());
    let mut command = tenfold();
    command
        .args(["bridge", "curio", "--coordinator=http://127.0.0.1:1"])
        .arg(format!("--listen=127.0.0.1:{port}"))
        .arg(format!("--forward=127.0.0.1:{other_port}"));
    let mut bridge = Process::start("bridge", command);
    bridge.wait_for_port(port);
    let channel = channel(&format!("http://127.0.0.1:{port}"));
    let call = async |method, message: &Bytes| {
        let mut request = Request::new(message.clone());
        request.set_timeout(PATIENCE);
        grpc(channel.clone(), method, request).await
    };
    // No encoder would write this again: an unknown field, a spelt-out default, and a strange order.
    let request = |kind: u64| {
        let mut submit = Vec::new();
        bytes_field::encode(99, &b"a later release's".to_vec(), &mut submit);
        bytes_field::encode(11, &vec![7; 3 << 20], &mut submit);
        uint64::encode(23, &0, &mut submit);
        uint64::encode(2, &kind, &mut submit);
        prove_request(submit)
    };

    let away = call(PROVE, &request(4)).await.unwrap_err();
    assert_eq!(away.code(), Code::Unavailable);
    let _other = echo(other_port).await;
    for kind in [2, 3, 4, 5] {
        let response = call(PROVE, &request(kind)).await.unwrap();
        assert!(response.metadata().contains_key("deadline"));
        assert!(response.into_inner() == request(kind));
    }
    let refusal = call(GET_STATUS, &Bytes::new()).await.unwrap_err();
    assert_eq!(refusal.code(), Code::ResourceExhausted);
    assert_eq!(refusal.message(), "the other prover's words");

    let porep = ask_curio(channel.clone(), request(1)).await;
    assert_eq!(porep.unwrap_err(), "status 2: the input is empty");
}
