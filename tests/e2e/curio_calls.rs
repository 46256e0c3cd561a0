//! The Curio bridge when it holds many calls, and when it is told to stop.

use std::sync::Arc;

use bytes::Bytes;
use prost::encoding::{bytes as bytes_field, uint64};
use tenfold_circuit::sample;
use tenfold_testkit::{Process, eventually, free_port, until};
use tokio::sync::{Semaphore, mpsc};
use tonic::{Code, Request, Response, Status};

use crate::curio_client::{PROVE, channel, grpc, other_prover, prove_request};
use crate::support::{SIZE, tenfold};

const POREP: u64 = 1;
const WINDOW_POST: u64 = 3;
const WINNING_POST: u64 = 4;

fn request(kind: u64, body: Vec<u8>) -> Bytes {
    let mut submit = Vec::new();
    uint64::encode(2, &kind, &mut submit);
    bytes_field::encode(10, &body, &mut submit);
    prove_request(submit)
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_held_calls_bring_a_warning_and_sigterm_waits_for_forwarded_calls() {
    // The other prover announces each call, and echoes it once the test allows.
    let ((arrived, mut arrivals), allowed) =
        (mpsc::unbounded_channel(), Arc::new(Semaphore::new(0)));
    let permits = allowed.clone();
    let prove = move |call: Request<Bytes>| {
        let permits = permits.clone();
        arrived.send(()).unwrap();
        async move {
            permits.acquire().await.unwrap().forget();
            Ok::<_, Status>(Response::new(call.into_inner()))
        }
    };
    let other_port = free_port();
    let _other = other_prover(other_port, prove).await;
    let (port, mut command) = (free_port(), tenfold());
    command
        .args(["bridge", "curio", &format!("--listen=127.0.0.1:{port}")])
        .arg(format!("--coordinator=http://127.0.0.1:{}", free_port()))
        .arg(format!("--forward=127.0.0.1:{other_port}"));
    let mut bridge = Process::start("bridge", command);
    bridge.wait_for_port(port);
    let curio = channel(&format!("http://127.0.0.1:{port}"));
    let call = |message| tokio::spawn(grpc(curio.clone(), PROVE, Request::new(message)));
    let count = |text| bridge.log().matches(text).count();

    let porep = request(POREP, sample(SIZE, 1).to_json());
    let mut held = Vec::new();
    for (calls, warnings) in [(9, 0), (10, 1), (12, 1)] {
        held.resize_with(calls, || call(porep.clone()));
        until("they are held", async || count("holding a call") >= calls).await;
        assert_eq!(count("MaxPending = 1000"), warnings);
    }

    let posts = [WINDOW_POST, WINNING_POST].map(|kind| request(kind, vec![7]));
    let window = call(posts[0].clone());
    arrivals.recv().await;
    bridge.signal("TERM");
    until("it waits", async || count("stopping once") == 1).await;
    let winning = call(posts[1].clone());
    arrivals.recv().await;
    assert!(held.iter().all(|call| !call.is_finished()));

    allowed.add_permits(1);
    assert_eq!(window.await.unwrap().unwrap().into_inner(), posts[0]);
    for call in held {
        assert_eq!(call.await.unwrap().unwrap_err().code(), Code::Unavailable);
    }
    allowed.add_permits(1);
    assert_eq!(winning.await.unwrap().unwrap().into_inner(), posts[1]);
    assert!(
        eventually("it exits", async || bridge.exit_status())
            .await
            .success()
    );
}
