//! A worker that is still fetching or loading its keys.

use std::convert::Infallible;

use tenfold_common::api::Startup;
use tenfold_testkit::until;
use tenfold_worker::{WorkerOptions, while_starting};
use tokio_util::sync::CancellationToken;

use crate::checks::submit;
use crate::embedded::Embedded;

#[tokio::test]
async fn a_worker_is_listed_as_starting_until_it_is_ready_or_has_failed() {
    let (server, stop) = (Embedded::start_untimed().await, CancellationToken::new());
    let (client, options) = (&server.client, WorkerOptions::new("new".parse().unwrap()));
    let progress = || Startup::new("fetching", Some(40));
    let becomes = async |status: &str, starting: Option<Startup>| {
        until(status, async || {
            let mut workers = client.worker_details().await.unwrap().into_iter();
            workers.any(|it| it.status() == status && it.starting == starting)
        })
        .await;
    };

    let failing = async {
        becomes("starting", Some(progress())).await;
        Err::<Infallible, _>("the disk is full")
    };
    let outcome = while_starting(client, &options, progress, &stop, failing).await;
    assert_eq!(outcome, Err("the disk is full"));
    becomes("gone", None).await;

    let loading = async {
        becomes("starting", Some(progress())).await;
        // No node should count on it for a PoSt yet.
        let queue = client.queue().await.unwrap();
        assert!(queue.circuits.iter().all(|it| it.workers == 0));
        Ok::<_, Infallible>(server.engine())
    };
    let engine = while_starting(client, &options, progress, &stop, loading).await;
    let _worker = server.worker("new", engine.unwrap().unwrap());
    becomes("active", None).await;
    submit(client, 1).await.proved(client).await;
}
