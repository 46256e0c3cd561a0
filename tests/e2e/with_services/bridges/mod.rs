//! Each bridge, with a client that acts as its node on one side and real coordinators on the other.

mod curio;
mod damocles;
mod kinds;
mod lotus_worker;
mod nodes;
mod stored;

use std::io::{BufRead, BufReader, Write};
use std::sync::LazyLock;
use std::time::Duration;

use filecoin_proofs_api::RegisteredSealProof::{
    StackedDrg2KiBV1, StackedDrg2KiBV1_1, StackedDrg2KiBV1_2_Feat_NonInteractivePoRep,
};
use tenfold_circuit::{SAMPLE_MINER, SectorSize, sample};
use tenfold_common::api::{JobState, JobView};
use tenfold_common::net::http_client;
use tenfold_testkit::services::PASSWORD;
use tenfold_testkit::{TIMEOUT, free_port, until};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use self::nodes::{Call, Kind, Node, Processor, Sector};
use super::rig::Rig;
use crate::support::{SIZE, seal};

const KINDS: [Kind; 3] = [Kind::Curio, Kind::Lotus, Kind::Damocles];

fn sector(number: u64) -> Sector {
    Sector::new(sample(SIZE, number).to_json(), SAMPLE_MINER, number)
}

/// One sector of one miner, sealed twice.
static RESEALED: LazyLock<[Sector; 2]> = LazyLock::new(|| {
    [StackedDrg2KiBV1, StackedDrg2KiBV1_1].map(|kind| {
        let sealed = seal(kind, 77);
        Sector::new(sealed.json(), sealed.miner, sealed.sector)
    })
});

async fn assert_proves(rig: &Rig, call: Call, sector: &Sector) {
    let proof = call.answer().await.unwrap();
    (rig.prover.verifier.verify_sector(&sector.statement, &proof)).unwrap();
}

async fn state_of(rig: &Rig, job: &JobView) -> JobState {
    let job = rig.admin.job(&job.id, Duration::ZERO).await;
    job.unwrap().state
}

async fn serves_its_node(kind: Kind) {
    let mut rig = Rig::start(SIZE, &[]).await;
    let flags = ["--cancel-after=4s"];
    let mut node = Node::start(kind, &rig, &flags);

    // The first call is answered last.
    let slow = sector(1);
    let (slow_call, slow_job) = rig
        .submit_and_hold(&slow.statement, || node.call(&slow))
        .await;
    assert_proves(&rig, node.call(&sector(2)), &sector(2)).await;
    for sealing in &*RESEALED {
        assert_proves(&rig, node.call(sealing), sealing).await;
    }

    let mislabelled = Sector {
        number: 4,
        ..sector(3)
    };
    let error = node.call(&mislabelled).answer().await.unwrap_err();
    assert!(
        error.contains("not that of miner f01000, sector 4"),
        "{error}"
    );
    // The bridge does not check the proofs inside a C1, so this error comes from the coordinator.
    let mut damaged = sector(3);
    damaged.c1 = (damaged.c1).replacen(r#""layer_index":1"#, r#""layer_index":2"#, 1);
    let error = node.call(&damaged).answer().await.unwrap_err();
    assert!(error.contains("partition 0, challenge 0"), "{error}");

    rig.front.kill();
    let early_call = node.call(&sector(5));
    node.logs("holding a call: cannot reach").await;
    rig.front.restart();
    assert_proves(&rig, early_call, &sector(5)).await;
    assert!(slow_call.is_pending());

    let unwanted = sector(6);
    let (call, job) = (rig.submit_and_hold(&unwanted.statement, || node.call(&unwanted))).await;
    rig.admin.cancel(&job.id).await.unwrap();
    let error = call.answer().await.unwrap_err();
    assert!(error.contains("was cancelled"), "{error}");
    assert!(kind != Kind::Curio || error.starts_with("status 3"));

    drop(slow_call);
    if let Node::Damocles(processor) = &mut node {
        processor.orphan().await;
        node = Node::start(kind, &rig, &flags);
    } else {
        node.logs("its caller has left").await;
    }
    let retry = node.call(&slow);
    node.logs("found the job again").await;
    if kind != Kind::Damocles {
        // Abandon a second call. Its `--cancel-after` period starts later than the first call's, so once
        // its job is cancelled, the first job would have been too if the retry had not saved it.
        let (call, job) = (rig.submit_and_hold(&unwanted.statement, || node.call(&unwanted))).await;
        drop(call);
        let is_cancelled = async || state_of(&rig, &job).await == JobState::Cancelled;
        until("the job that nobody wants is cancelled", is_cancelled).await;
    }
    rig.prover.release();
    assert_proves(&rig, retry, &slow).await;
    assert_eq!(state_of(&rig, &slow_job).await, JobState::Done);
    assert!(!node.log().contains(rig.token.expose()));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_curio_bridge_serves_its_node() {
    serves_its_node(Kind::Curio).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_lotus_bridge_serves_its_node() {
    serves_its_node(Kind::Lotus).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_damocles_bridge_serves_its_node() {
    serves_its_node(Kind::Damocles).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow: compresses and checks a 32 GiB C1 from each node"]
async fn a_52_mb_request_is_compressed_below_12_mb_and_is_one_job_from_every_node() {
    let rig = Rig::start(SectorSize::GiB32, &["--max-body=12MB"]).await;
    let c1 = sample(SectorSize::GiB32, 1);
    let sector = Sector {
        c1: String::from_utf8(c1.to_json()).unwrap(),
        statement: c1.statement().clone(),
        miner: SAMPLE_MINER,
        number: 1,
    };
    assert!(sector.lotus_bench().len() > 51_000_000);
    for kind in KINDS {
        let mut node = Node::start(kind, &rig, &["--test-keys"]);
        assert_proves(&rig, node.call(&sector), &sector).await;
    }
    // Without the flag, a test key's proof is kept from the node even though it is ready.
    let mut node = Node::start(Kind::Lotus, &rig, &[]);
    let call = node.call(&sector);
    node.logs("holding a call: the cluster proves 32GiB sectors with a test key")
        .await;
    assert!(call.is_pending());
    assert_eq!(rig.jobs().await.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_is_held_through_a_full_quota_and_the_loss_of_its_job() {
    let rig = Rig::start(SIZE, &["--max-open-jobs=1"]).await;
    let (mut node, first) = (Node::start(Kind::Lotus, &rig, &[]), sector(1));
    let (first_call, _) = rig
        .submit_and_hold(&first.statement, || node.call(&first))
        .await;
    let second_call = node.call(&sector(2));
    node.logs("HTTP 429").await;

    let (_, address) = rig.redis.url.rsplit_once('@').unwrap();
    let mut redis = std::net::TcpStream::connect(address).unwrap();
    write!(redis, "AUTH {PASSWORD}\r\nFLUSHALL\r\n").unwrap();
    let mut replies = BufReader::new(redis).lines().take(2);
    assert!(replies.all(|reply| reply.unwrap() == "+OK"));
    node.logs("the cluster has lost the job").await;
    rig.prover.release();
    assert_proves(&rig, first_call, &first).await;
    assert_proves(&rig, second_call, &sector(2)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_that_one_bridge_cancels_is_still_proved_for_the_caller_of_another() {
    let (rig, shared) = (Rig::start(SIZE, &[]).await, sector(1));
    let mut first = Node::start(Kind::Curio, &rig, &["--cancel-after=1ms"]);
    let mut second = Node::start(Kind::Curio, &rig, &[]);
    let (call, job) = rig
        .submit_and_hold(&shared.statement, || first.call(&shared))
        .await;
    let retry = second.call(&shared);
    second.logs("found the job again").await;
    drop(call);
    let is_cancelled = async || state_of(&rig, &job).await == JobState::Cancelled;
    until("the first bridge cancels it", is_cancelled).await;
    rig.prover.release();
    assert_proves(&rig, retry, &shared).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_gets_the_aggregate_of_a_non_interactive_sector() {
    let rig = Rig::start(SIZE, &[]).await;
    let srs = rig.prover.add_srs();
    let sealed = seal(StackedDrg2KiBV1_2_Feat_NonInteractivePoRep, 1);
    let sector = Sector::new(sealed.json(), sealed.miner, sealed.sector);
    for kind in KINDS {
        let mut node = Node::start(kind, &rig, &[]);
        let proof = node.call(&sector).answer().await.unwrap();
        (rig.prover
            .verifier
            .verify_aggregate(&srs, &sector.statement, &proof))
        .unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_job_or_a_broken_request_is_an_error_in_each_protocol() {
    let (rig, late) = (Rig::start(SIZE, &["--job-deadline=1s"]).await, sector(1));
    rig.prover.hold(&late.statement);
    for (kind, start) in KINDS.into_iter().zip(["status 2", "502", "job "]) {
        let mut node = Node::start(kind, &rig, &[]);
        let error = node.call(&late).answer().await.unwrap_err();
        assert!(error.starts_with(start), "{error}");
        assert!(error.contains("the deadline passed"), "{error}");
    }

    let mut lotus = Node::start(Kind::Lotus, &rig, &["--max-body=1kB"]);
    let error = lotus.call(&late).answer().await.unwrap_err();
    assert!(error.starts_with("413") && error.contains("--max-body"));

    let mut processor = Processor::start(&rig, &[]);
    let call = processor.send(9, "\nnot JSON\n{\"id\": 9, \"task\": {\"c1out\": {");
    assert!(call.answer().await.unwrap_err().contains("cut short"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_proxys_refusal_is_not_blamed_on_the_input() {
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("--coordinator=http://{}", proxy.local_addr().unwrap());
    let _refusing = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((mut socket, _)) = proxy.accept().await {
            tokio::spawn(async move {
                socket.read_u8().await?;
                let answer = b"HTTP/1.1 413 Too Large\r\ncontent-length: 6\r\n\r\n<html>";
                socket.write_all(answer).await?;
                socket.shutdown().await?;
                tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
            });
        }
    }));
    let rig = Rig::start(SIZE, &[]).await;
    let mut node = Node::start(Kind::Damocles, &rig, &[&url]);
    let call = node.call(&sector(1));
    let is_held = |line: &str| line.contains("holding a call") && line.contains("HTTP 413");
    until("it is held", async || node.log().lines().any(is_held)).await;
    assert!(call.is_pending());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bridge_reports_its_health_and_the_calls_that_it_holds() {
    let (mut rig, port) = (Rig::start(SIZE, &[]).await, free_port());
    let get = async |path: &str| {
        let request = http_client(TIMEOUT).get(format!("http://127.0.0.1:{port}{path}"));
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    };
    let assert_has = async |lines: &[&str]| {
        let (_, metrics) = get("/metrics").await;
        for line in lines {
            assert!(
                metrics.contains(&format!("\ntenfold_bridge_{line}\n")),
                "{metrics}"
            );
        }
    };
    rig.front.kill();
    let flag = format!("--metrics-listen=127.0.0.1:{port}");
    let mut node = Node::start(Kind::Damocles, &rig, &[&flag]);
    let call = node.call(&sector(1));
    node.logs("holding a call").await;
    let says_why =
        async || matches!(get("/readyz").await, (503, why) if why.contains("cannot reach"));
    until("it is not ready", says_why).await;
    assert_eq!(get("/healthz").await.0, 200);
    assert_has(&["ready 0", "calls_held 1", r#"calls_open{kind="porep"} 1"#]).await;

    rig.front.restart();
    assert_proves(&rig, call, &sector(1)).await;
    until("it is ready", async || get("/readyz").await.0 == 200).await;
    let proved = r#"calls_total{kind="porep",outcome="proved"} 1"#;
    assert_has(&[
        "ready 1",
        "calls_held 0",
        r#"calls_open{kind="porep"} 0"#,
        proved,
    ])
    .await;
}
