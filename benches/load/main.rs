//! The coordinator under load, on real RabbitMQ, Redis and MinIO. `docs/load.md` has the results.
//!
//! `cargo bench --bench load [-- throughput | latency | recovery | backlog | https | churn | accounts]`.
//! The workers run the real loop in this process, with the prover replaced by a replay after a fixed wait.

mod accounts;
mod backlog;
mod https;
mod latency;
mod recovery;
mod throughput;
mod toy_cluster;

use std::path::Path;
use std::time::Duration;

use tenfold_client::Client;
use tenfold_common::api::{JobState, JobView};
use tenfold_common::ids::JobId;
use tenfold_testkit::services::{Certificates, Rabbit, RabbitVersion};
use tenfold_testkit::{Cluster, Replay};

const PROGRAM: &str = env!("CARGO_BIN_EXE_tenfold");

/// What a replayed proof takes: about what a partition takes on an H100.
const PROOF_TIME: Duration = Duration::from_secs(1);

#[allow(unsafe_code)]
fn main() {
    if let Ok(settings) = std::env::var(toy_cluster::VARIABLE) {
        return toy_cluster::coordinate(&settings);
    }
    let tls = Certificates::generate();
    // SAFETY: No other thread has started yet.
    unsafe { std::env::set_var("SSL_CERT_FILE", tls.authority()) };
    run(&tls);
}

#[tokio::main]
async fn run(tls: &Certificates) {
    let names: Vec<_> = std::env::args()
        .skip(1)
        .filter(|a| !a.starts_with('-'))
        .collect();
    let is_chosen = |name: &str| names.is_empty() || names.iter().any(|chosen| chosen == name);
    let rabbit = Rabbit::start(RabbitVersion::Current);
    if is_chosen("throughput") {
        throughput::run(&rabbit).await;
    }
    if is_chosen("latency") {
        latency::run(&rabbit).await;
    }
    if is_chosen("recovery") {
        recovery::run(&rabbit).await;
    }
    if is_chosen("backlog") {
        backlog::run(&rabbit).await;
    }
    let is_small = names.iter().any(|name| name == "small");
    if is_chosen("https") {
        https::compare(&rabbit, tls, is_small).await;
    }
    if is_chosen("churn") {
        https::churn(&rabbit, tls, is_small).await;
    }
    if is_chosen("accounts") {
        accounts::run(&rabbit).await;
    }
}

async fn start<'a>(rabbit: &'a Rabbit, replay: &Replay) -> Cluster<'a> {
    Cluster::start(Path::new(PROGRAM), replay.keys.path(), rabbit).await
}

/// Waits for a job, which must end with the recorded proof.
async fn proved(client: &Client, id: &JobId, replay: &Replay) -> JobView {
    let job = client.job(id, Duration::from_secs(300)).await.unwrap();
    assert_eq!(job.state, JobState::Done, "{job:#?}");
    assert_eq!(client.proof(id).await.unwrap(), replay.proof);
    job
}

fn median<T: Ord + Copy>(values: impl IntoIterator<Item = T>) -> T {
    let mut values: Vec<T> = values.into_iter().collect();
    values.sort_unstable();
    values[values.len() / 2]
}

fn report(what: &str, figure: std::fmt::Arguments) {
    println!("{what:<58} {figure}");
}
