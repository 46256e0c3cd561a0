//! A PoSt in a cluster that still has a released coordinator: each row of the table in
//! `docs/upgrades.md`.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tenfold_circuit::{AnyInput, CircuitSpec, KeyDir, Kind};
use tenfold_client::Client;
use tenfold_common::api::Stages;
use tenfold_common::protocol::{Dispatcher, Grant};
use tenfold_worker::Engine;

use super::site::Site;
use crate::e2e::SIZE;
use crate::e2e_simulator::Simulator;
use crate::support::http::Api;
use crate::support::version::Version::{Released, Today};

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
#[ignore = "needs the released binary: run scripts/check-compat"]
async fn released_binary_serves_no_post_and_damages_none() {
    let simulator = Simulator::of_kinds(SIZE, &[Kind::PoRep, Kind::WindowPost]);
    let circuits = simulator.circuits();
    let site = Site::start(simulator.keys.path(), &circuits[0]).await;
    let token = site.admin_token(Released);
    let (_released, released_url) = site.coordinator(Released);
    let released = Api::when_ready(&released_url, &token).await;
    let (_today, todays_url) = site.coordinator(Today);
    let today = Api::when_ready(&todays_url, &token).await;

    let circuit = CircuitSpec::new(Kind::WindowPost, SIZE);
    let post = AnyInput::sample(circuit, 1);
    let submission = released
        .request(Method::POST, "/v1/jobs")
        .body(post.to_json());
    assert_eq!(status(submission).await, 400);
    let job = today.submit(post.to_json(), "normal").await;

    // A worker can take a PoSt only while today's coordinator has had its last heartbeat.
    let heartbeat_and_claim = async |api: &Api, leases: Value| {
        let heartbeat = json!({
            "worker": "gpu",
            "version": "0.2.0",
            "circuits": circuits,
            "devices": ["simulator"],
            "leases": leases,
            "leaving": false,
        });
        let answer = api.post("/v1/work/heartbeat", heartbeat).await;
        let (partition, nonce) = (json!({"job": job, "index": 0}), rand::random::<u64>());
        let claim = json!({"worker": "gpu", "partition": partition, "nonce": nonce});
        (answer, today.post("/v1/work/claim", claim).await)
    };
    let (answer, verdict) = heartbeat_and_claim(&released, json!([])).await;
    assert_eq!(answer["circuits"], json!(circuits[..1]));
    assert_ne!(verdict["verdict"], "granted");
    let (answer, verdict) = heartbeat_and_claim(&today, json!([])).await;
    assert_eq!(answer["circuits"], json!(circuits));
    let grant: Grant = serde_json::from_value(verdict).unwrap();

    // The released one renews the lease, and so rewrites the job's record.
    let (answer, _) = heartbeat_and_claim(&released, json!([grant.lease])).await;
    assert_eq!(answer["revoked"], json!([]));

    let client = Client::new(&todays_url, Some(token.into())).unwrap();
    let input = client.download(&grant.input).await.unwrap();
    let (partition, ()) = simulator.prepare(&grant.circuit, &input).unwrap();
    let proof = simulator.prove(0, partition).unwrap().proof;
    client.upload(&grant.output, proof.into()).await.unwrap();
    let report = json!({"lease": grant.lease, "ending": {"proved": Stages::default()}});
    let refused = released
        .request(Method::POST, "/v1/work/report")
        .json(&report);
    assert_eq!(status(refused).await, 503);
    assert_eq!(
        today.post("/v1/work/report", report).await["receipt"],
        "recorded"
    );

    assert_eq!(released.job(&job).await["state"], "done");
    let download = released.request(Method::GET, &format!("/v1/jobs/{job}/proof"));
    assert_eq!(status(download).await, 503);
    let keys = KeyDir::new(simulator.keys.path().into(), true);
    let (verifier, proof) = (
        keys.load_verifier(circuit).unwrap(),
        today.proof(&job).await,
    );
    verifier.verify_all(&post.statement(), &proof).unwrap();
}
