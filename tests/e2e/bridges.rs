//! What the bridges do without a cluster: forwarding to another prover, and refusing to start.

use bytes::Bytes;
use prost::encoding::{bytes as bytes_field, uint64};
use tenfold_common::net::http_client;
use tenfold_testkit::{Process, TIMEOUT, free_port};
use tonic::{Code, Request, Response, Status};

use crate::curio_client::{
    GET_STATUS, PROVE, ask_curio, channel, grpc, other_prover, prove_request,
};
use crate::support::{fails, tenfold};

/// Answers a call with the call's own bytes and deadline, and refuses an empty call.
async fn echo(call: Request<Bytes>) -> Result<Response<Bytes>, Status> {
    if call.get_ref().is_empty() {
        return Err(Status::resource_exhausted("the other prover's words"));
    }
    let deadline = call.metadata().get("grpc-timeout").unwrap().clone();
    let mut response = Response::new(call.into_inner());
    response.metadata_mut().insert("deadline", deadline);
    Ok(response)
}

#[tokio::test(flavor = "multi_thread")]
async fn other_kinds_are_forwarded_byte_for_byte_even_when_the_cluster_is_down() {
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
        request.set_timeout(TIMEOUT);
        grpc(channel.clone(), method, request).await
    };
    // Decoding and encoding again would change this request: it has an unknown field, an explicit
    // default value, and its fields out of order.
    let request = |kind: u64| {
        let mut submit = Vec::new();
        bytes_field::encode(99, &b"a later release's".to_vec(), &mut submit);
        bytes_field::encode(11, &vec![7; 3 << 20], &mut submit);
        uint64::encode(23, &0, &mut submit);
        uint64::encode(2, &kind, &mut submit);
        prove_request(submit)
    };

    let down = call(PROVE, &request(4)).await.unwrap_err();
    assert_eq!(down.code(), Code::Unavailable);
    let _other = other_prover(other_port, echo).await;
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

#[test]
fn a_bridge_does_not_start_where_it_would_do_harm() {
    for (arguments, code, reason) in [
        ("curio", 2, "would cost you blocks and power"),
        ("curio --porep-only --forward=127.0.0.1:1", 2, "exclude"),
        ("curio --all-kinds --porep-only", 2, "exclude"),
        ("curio --all-kinds --forward=127.0.0.1:1", 2, "exclude"),
        (
            "curio --porep-only --fallback=127.0.0.1:1",
            2,
            "needs --all",
        ),
        ("curio --all-kinds --fallback=127.0.0.1:7711", 2, "own addr"),
        ("curio --forward=127.0.0.1:7711", 2, "own address"),
        ("curio --forward=localhost:7711", 2, "own address"),
        ("curio --porep-only --listen=0.0.0.0:0", 1, "--allow-anon"),
        ("lotus --listen=0.0.0.0:0", 1, "--allow-anonymous"),
    ] {
        let mut command = tenfold();
        command.env("TENFOLD_COORDINATOR", "http://127.0.0.1:1");
        let error = fails(command.arg("bridge").args(arguments.split(' ')), code);
        assert!(error.contains(reason), "{error}");
    }
}

#[tokio::test]
async fn the_lotus_bridge_refuses_web_pages() {
    // A request that passes the guard gets 400, since its body is empty.
    let requests = [
        ("host", "localhost", [400, 400]),
        ("host", "rebound.example:7712", [403, 400]),
        ("origin", "https://page.example", [403, 400]),
        ("sec-fetch-site", "cross-site", [403, 403]),
    ];
    for allows_anonymous in [false, true] {
        let (port, mut command) = (free_port(), tenfold());
        command
            .args(["bridge", "lotus", &format!("--listen=127.0.0.1:{port}")])
            .arg(format!("--coordinator=http://127.0.0.1:{}", free_port()))
            .args(allows_anonymous.then_some("--allow-anonymous"));
        let mut bridge = Process::start("bridge", command);
        bridge.wait_for_port(port);
        for (name, value, statuses) in requests {
            let request = http_client(TIMEOUT).post(format!("http://127.0.0.1:{port}"));
            let status = request.header(name, value).send().await.unwrap().status();
            assert_eq!(status, statuses[usize::from(allows_anonymous)], "{value}");
        }
    }
}
