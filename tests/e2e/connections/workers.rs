//! `tenfold workers`, on workers that share names.

use std::sync::Arc;

use tenfold_client::Client;
use tenfold_common::api::WorkerStatus::{Active, Drained, Gone};
use tenfold_common::ids::WorkerId;
use tenfold_common::queue::MemoryQueue;
use tenfold_coordinator::tokens::Role;
use tenfold_testkit::until;
use tenfold_worker::{Worker, WorkerOptions};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::run;
use super::site::Site;

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_is_drained_by_its_name_unless_another_has_it_too() {
    let mut site = Site::new();
    let admin = site.token("root", Role::Admin);
    site.write("token", admin.expose());
    let tokens = ["a", "b"].map(|account| site.token(account, Role::Worker));
    site.start().await;
    let [first, _second] = tokens.map(|token| {
        let client = Arc::new(Client::new(&site.url(), Some(token)).unwrap());
        let mut options = WorkerOptions::new("gpu-1".parse().unwrap());
        (options.exit.when_asked, options.price_per_hour) = (true, "0.35".parse().ok());
        let queue = Arc::new(MemoryQueue::default());
        let worker = Worker::new(site.prover.clone(), client, queue, options);
        AbortOnDropHandle::new(tokio::spawn(worker.run(CancellationToken::new())))
    });
    let admin = Client::new(&site.url(), Some(admin)).unwrap();
    let statuses = async || {
        let workers = admin.workers().await.unwrap().into_iter();
        workers.map(|it| it.standing).collect::<Vec<_>>()
    };
    until("all have joined", async || statuses().await.len() == 3).await;
    let workers =
        async |words: &str| run(site.command(&site.url(), &format!("workers {words}"))).await;

    let id = WorkerId::derive(&"a".parse().unwrap(), &"gpu-1".parse().unwrap());
    let (code, log) = workers("drain gpu-1").await;
    assert!(
        code == 1 && log.contains(&format!("{id} on the token a")),
        "{log}"
    );
    let (code, log) = workers("drain gpu-2").await;
    assert!(
        code == 1 && log.contains("there is no worker gpu-2"),
        "{log}"
    );
    assert_eq!(statuses().await, [Active; 3]);

    assert_eq!(workers(&format!("drain {id} --exit")).await.0, 0);
    first.await.unwrap().unwrap();
    let (code, log) = workers("drain gpu-1").await;
    assert!(
        code == 0 && log.contains("drained") && log.contains("0.350"),
        "{log}"
    );
    assert_eq!(statuses().await, [Gone, Drained, Active]);
    assert_eq!(workers("release gpu-1").await.0, 0);
    assert_eq!(statuses().await, [Gone, Active, Active]);
}
