//! Proxies that answer in the coordinator's place, and those that the environment names.

use std::sync::Arc;

use serde_json::json;
use tenfold_circuit::sample;
use tenfold_client::Client;
use tenfold_common::protocol::{CallError, Claim, ClaimRequest, Dispatcher, ObjectLocation};
use tenfold_common::queue::MemoryQueue;
use tenfold_coordinator::tokens::Role;
use tenfold_testkit::{Process, free_port, until};
use tenfold_worker::{Worker, WorkerOptions};
use tokio_util::sync::CancellationToken;

use super::front::{Canned, Front, page};
use super::site::{Site, call};
use super::{logs, run};
use crate::support::SIZE;

/// A name that no resolver knows. Only a proxy that the test runs is ever asked for it.
const REMOTE: &str = "prover.invalid";

/// What reverse proxies, API gateways and login pages send.
fn foreign_answers() -> Vec<Canned> {
    let problem = |status: u16| {
        let document =
            json!({"type": "about:blank", "status": status, "title": "", "detail": "no"});
        (status, "application/problem+json", document.to_string())
    };
    let others = [
        problem(400),
        problem(403),
        problem(404),
        (401, "application/json", r#"{"message": "no"}"#.into()),
        (
            404,
            "application/json",
            json!({"status": 404, "title": "", "detail": "no"}).to_string(),
        ),
        (200, "application/octet-stream", "maintenance\n".repeat(16)),
        (204, "text/plain", String::new()),
    ];
    let pages = [200, 302, 400, 401, 403, 404, 413, 422, 502].map(page);
    pages.into_iter().chain(others).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn no_answer_of_a_proxy_is_taken_for_the_coordinators() {
    let site = Site::running().await;
    let (front, token) = (Front::of(site.url()).await, site.token("root", Role::Admin));
    let client = |urls: &str| Client::new(urls, Some(token.clone())).unwrap();
    let (direct, proxied) = (client(&site.url()), client(&front.url));
    until("the token is known", async || direct.queue().await.is_ok()).await;
    let (input, options) = (sample(SIZE, 1).to_json().into(), Default::default());
    let id = direct.submit(&input, &options).await.unwrap().job.id;
    direct.wait(&id, |_| {}).await.unwrap();

    for answer in foreign_answers() {
        front.answer(&[("", answer.clone())]);
        let errors = [
            proxied.submit(&input, &options).await.unwrap_err(),
            proxied.job_details(&id).await.unwrap_err(),
            proxied.proof(&id).await.unwrap_err(),
            proxied.features().await.unwrap_err(),
            proxied.ready().await.unwrap_err(),
        ];
        for error in errors {
            let is_judged = error.is_refusal() || error.is_not_found() || error.is_unauthorized();
            assert!(error.is_foreign() && !is_judged, "{answer:?}: {error}");
            assert_eq!(error.status(), Some(answer.0));
            assert!(matches!(error.into(), CallError::Unavailable(_)));
        }
        let with_a_second = client(&format!("{},{}", front.url, site.url()));
        site.verify(1, &with_a_second.proof(&id).await.unwrap());
    }

    front.answer(&[("", page(200))]);
    let presigned = ObjectLocation::Presigned {
        url: format!("{}/input", front.url).into(),
        headers: Default::default(),
    };
    let input = proxied.download(&presigned).await;
    assert!(matches!(input, Err(CallError::Unavailable(_))), "{input:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_command_blames_a_proxys_limit_and_not_its_input() {
    let site = Site::running().await;
    let front = Front::of(site.url()).await;
    site.write("c1", sample(SIZE, 1).to_json());
    front.answer(&[("POST", page(413))]);
    let (code, log) = run(site.command(&front.url, "submit c1")).await;
    assert!(code == 4 && log.contains("raise its limit"), "{log}");
    assert_eq!(front.seen("POST").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_proxys_404_for_a_job_makes_a_bridge_wait_and_not_upload_again() {
    let site = Site::running().await;
    let front = Front::of(site.url()).await;
    front.answer(&[("GET /v1/jobs/", page(404))]);
    let (bridge, url) = site.bridge(&front.url);
    let held = call(&url, sample(SIZE, 1).to_json());
    until("it asks again", async || {
        front.seen("GET /v1/jobs/").len() >= 4
    })
    .await;
    logs(&bridge, "another server answered in its place (HTTP 404)").await;
    front.answer(&[]);
    site.verify(1, &held.await.unwrap());
    assert_eq!(front.seen("POST").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_proxys_403_does_not_end_a_worker() {
    let mut site = Site::new();
    let (front, token) = (Front::of(site.url()).await, site.token("root", Role::Admin));
    site.start().await;
    front.answer(&[("", page(403))]);
    let client = Arc::new(Client::new(&front.url, Some(token)).unwrap());
    let (queue, name) = (Arc::new(MemoryQueue::default()), "proxied".parse().unwrap());
    let worker = Worker::new(
        site.prover.clone(),
        client.clone(),
        queue,
        WorkerOptions::new(name),
    );
    let enrols = async {
        until("it tries again", async || {
            front.seen("heartbeat").len() >= 4
        })
        .await;
        front.answer(&[]);
        until("it enrols", async || {
            client.workers().await.unwrap().len() == 2
        })
        .await;
    };
    tokio::select! {
        ended = worker.run(CancellationToken::new()) => panic!("{ended:?}"),
        () = enrols => {}
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_coordinators_own_404_says_that_it_has_no_long_poll() {
    let front = Front::of(Site::new().url()).await;
    let client = Client::new(&front.url, None).unwrap();
    let request = ClaimRequest::from(Claim {
        worker: "rented".parse().unwrap(),
        partition: None,
        nonce: 0,
    });
    let released = json!({"status": 404, "title": "Not Found", "detail": "there is no such route"});
    front.answer(&[("", (404, "application/problem+json", released.to_string()))]);
    let answer = client.long_poll(&request).await;
    assert!(matches!(&answer, Err(CallError::Unsupported(it)) if it.contains("release 0.1.0")));
    front.answer(&[("", page(404))]);
    let answer = client.long_poll(&request).await;
    assert!(matches!(answer, Err(CallError::Unavailable(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forward_proxy_gets_requests_for_other_machines_and_none_for_this_one() {
    let site = Site::running().await;
    let proxy = Front::of(site.url()).await;
    let status = async |url: &str, variable| {
        let mut command = site.command(url, "status");
        command.env(variable, proxy.url.replace("//", "//me:pa%40ss@"));
        let (code, log) = run(command).await;
        assert_eq!(code, 0, "{log}");
    };
    for (host, variable) in [("127.0.0.1", "http_proxy"), ("localhost", "ALL_PROXY")] {
        status(&format!("http://{host}:{}", site.port), variable).await;
    }
    assert_eq!(proxy.seen(""), []);
    status(&format!("http://{REMOTE}"), "http_proxy").await;
    let headers = &proxy.seen("/v1/queue")[0];
    assert_eq!(headers["proxy-authorization"], "Basic bWU6cGFAc3M=");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_or_refusing_forward_proxy_is_named_without_its_password() {
    let site = Site::new();
    let (refusing, dead) = (
        Front::of(site.url()).await,
        format!("127.0.0.1:{}", free_port()),
    );
    refusing.answer(&[("", page(407))]);
    let alive = refusing.url.trim_start_matches("http://");
    for (scheme, address, words) in [
        ("http", &*dead, "error: cannot reach the proxy"),
        ("https", &dead, "error: cannot reach the proxy"),
        (
            "http",
            alive,
            "error: cannot reach http://prover.invalid: the proxy",
        ),
        (
            "https",
            alive,
            "error: cannot reach https://prover.invalid: through the proxy",
        ),
    ] {
        let mut command = site.command(&format!("{scheme}://{REMOTE}"), "status --retry-for=1ms");
        command.env(
            format!("{scheme}_proxy"),
            format!("http://me:hunter2@{address}"),
        );
        let (code, log) = run(command).await;
        let expected = format!("{words} {address} (from {scheme}_proxy)");
        assert!(code == 4 && log.contains(&expected), "{log}");
        assert!(!log.contains("hunter2"), "{log}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_proxy_is_named_when_it_stands_before_the_object_store() {
    let (site, nobody) = (Site::new(), format!("127.0.0.1:{}", free_port()));
    let services = format!("--amqp-url=amqp://{nobody} --redis-url=redis://{nobody}");
    let words =
        format!("coordinator --listen=127.0.0.1:0 --test-keys --store-url=s3://bucket {services}");
    let mut command = site.command(&site.url(), &words);
    command
        .arg("--keys")
        .arg(site.prover.keys.path())
        .env("http_proxy", format!("http://{nobody}"))
        .env("AWS_ENDPOINT", format!("http://{REMOTE}"))
        .env("AWS_ACCESS_KEY_ID", "key")
        .env("AWS_SECRET_ACCESS_KEY", "secret");
    let coordinator = Process::start("coordinator", command);
    logs(
        &coordinator,
        &format!("through the proxy {nobody} (from http_proxy)"),
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gateway_or_an_object_store_on_this_machine_is_not_reached_through_a_proxy() {
    let site = Site::new();
    let (proxy, server) = (Front::of(site.url()).await, Front::of(site.url()).await);
    server.answer(&[("", page(404))]);
    for (source, path) in [
        (&*format!("{}/ipfs/", server.url), "/ipfs/"),
        ("s3://bucket", "/bucket/"),
    ] {
        let mut command = site.command(&site.url(), "keys fetch --sector-size=2KiB --keys=keys");
        command
            .args(["--key-source", source])
            .env("http_proxy", &proxy.url)
            .env("AWS_ENDPOINT", &server.url)
            .env("AWS_ACCESS_KEY_ID", "key")
            .env("AWS_SECRET_ACCESS_KEY", "secret");
        let _fetch = Process::start("fetch", command);
        until("it asks", async || !server.seen(path).is_empty()).await;
    }
    assert_eq!(proxy.seen(""), []);
}
