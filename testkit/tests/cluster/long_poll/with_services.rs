//! A worker's process behind real proxies, and beside one on RabbitMQ.

use std::time::{Duration, Instant};

use tenfold_common::protocol::LONGEST_POLL;
use tenfold_coordinator::Policy;
use tenfold_testkit::node::{Node, WorkerNode};
use tenfold_testkit::services::{Certificates, Nginx, Rabbit, RabbitVersion};
use tenfold_testkit::{Process, TIMEOUT, eventually, until};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::assert_nothing_was_wasted;
use crate::checks::{Brake, outcomes, submit};
use crate::deployment::{Deployment, command};
use crate::embedded::Embedded;

/// A forward proxy, for a name that no resolver knows. Every tunnel leads to `port` on loopback.
async fn tunnel(listener: TcpListener, port: u16) {
    let mut tunnels = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        tunnels.spawn(async move {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while client.read_line(&mut head).await? > "\r\n".len() {}
            assert!(head.starts_with("CONNECT prover.invalid:443 "), "{head}");
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
            copy_bidirectional(&mut client, &mut server).await
        });
    }
}

/// Leaves a worker `idle` behind a forward proxy and nginx, gives it a job, and stops it.
async fn works_through_both_proxies(idle: Duration) {
    let server = Embedded::start_with(|policy, options| {
        (policy.lease, options.tokens) = (Policy::default().lease, None);
    });
    let (server, tls) = (server.await, Certificates::generate());
    let nginx = Nginx::start(&server.url, &tls);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut command = command(&Node::Worker(WorkerNode {
        name: "rented".to_owned(),
        coordinator: "https://prover.invalid".to_owned(),
        amqp_url: String::new(),
        engine: server.engine(),
    }));
    command.env("SSL_CERT_FILE", tls.authority());
    let proxy = format!("http://{}", listener.local_addr().unwrap());
    command.env("https_proxy", proxy);
    tokio::spawn(tunnel(listener, nginx.port));

    let (began, mut worker) = (Instant::now(), Process::start("worker", command));
    let polls = || nginx.statuses("/v1/work/poll");
    let idle_polls = idle.div_duration_f64(LONGEST_POLL) as usize;
    until("its polls end empty", async || polls().len() >= idle_polls).await;
    assert!(began.elapsed() >= idle, "the polls did not wait");
    let job = submit(&server.client, 1).await;
    assert_nothing_was_wasted(&job.proved(&server.client).await);

    worker.signal("TERM");
    let status = eventually("it exits", async || worker.exit_status()).await;
    assert!(status.success() && polls().iter().all(|&status| status == 200));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_worker_needs_only_https_through_a_forward_proxy_and_nginx() {
    works_through_both_proxies(LONGEST_POLL).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "slow: idles beyond nginx's timeouts of 60 and 75 s"]
async fn an_idle_worker_outlasts_the_timeouts_of_nginx() {
    works_through_both_proxies(27 * LONGEST_POLL).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_worker_that_polls_shares_jobs_with_one_on_rabbitmq() {
    let (rabbit, brake) = (Rabbit::shared(RabbitVersion::Current), Brake::new());
    let cluster = Deployment::start_with(rabbit, |node| node.lease = TIMEOUT * 4).await;
    let mut node = cluster.worker_node("polling", brake.on(cluster.engine()));
    node.amqp_url.clear();
    let _polling = cluster.start_worker(node).await;
    let _queued = cluster.worker("queued", brake.on(cluster.engine())).await;

    let jobs = [
        submit(&cluster.client, 1).await,
        submit(&cluster.client, 2).await,
    ];
    let are_full = |job: &_| ["polling", "queued"].map(|it| outcomes(job, it).len()) == [2, 2];
    jobs[0]
        .when(&cluster.client, "each holds two", are_full)
        .await;
    drop(brake);
    for job in jobs {
        assert_nothing_was_wasted(&job.proved(&cluster.client).await);
    }
}
