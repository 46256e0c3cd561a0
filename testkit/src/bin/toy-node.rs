//! A coordinator, a worker or both on the toy circuit, as a process that tests can kill.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use tenfold_client::Client;
use tenfold_common::objects::{Bucket, BucketOptions};
use tenfold_common::queue::{AmqpQueue, MemoryQueue};
use tenfold_coordinator::state::{FileState, RedisState};
use tenfold_coordinator::{
    Coordinator, LocalDispatcher, Parts, Policy, Server, ServerOptions, TlsFiles,
};
use tenfold_testkit::node::{
    CoordinatorNode, Node, SERVE_VARIABLE, ServeNode, VARIABLE, WorkerNode,
};
use tenfold_testkit::toy::ToyCircuits;
use tenfold_worker::{Worker, WorkerOptions};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

fn main() -> Result<(), Box<dyn Error>> {
    tracing_subscriber::fmt()
        .with_env_filter("tenfold=debug")
        .with_ansi(false)
        .init();
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        let stop = CancellationToken::new();
        let (mut terminate, signalled) = (signal(SignalKind::terminate())?, stop.clone());
        tokio::spawn(async move {
            terminate.recv().await;
            signalled.cancel();
        });
        if let Ok(node) = std::env::var(SERVE_VARIABLE) {
            return serve(serde_json::from_str(&node)?, stop).await;
        }
        match serde_json::from_str(&std::env::var(VARIABLE)?)? {
            Node::Coordinator(node) => coordinate(node, stop).await,
            Node::Worker(node) => work(node, stop).await,
        }
    });
    runtime.shutdown_background();
    outcome
}

async fn coordinate(node: CoordinatorNode, stop: CancellationToken) -> Result<(), Box<dyn Error>> {
    let parts = Parts {
        state: Arc::new(RedisState::new(&node.redis_url.into())?),
        queue: Arc::new(AmqpQueue::new(&node.amqp_url.into())?),
        objects: Arc::new(Bucket::open(
            &node.store_url.into(),
            &BucketOptions::default(),
        )?),
        circuits: Arc::new(ToyCircuits::new(vec![node.circuit])),
    };
    let mut policy = Policy::default();
    policy.lease = node.lease;
    // Turn hedged attempts off. One could finish a partition whose lease failed to expire, and so hide
    // that fault from a test.
    policy.straggler_factor = 100_000;
    let mut options = ServerOptions::new(([127, 0, 0, 1], node.port).into());
    options.tls = node
        .tls
        .map(|(certificate, key)| TlsFiles { certificate, key });
    let coordinator = Arc::new(Coordinator::new(parts, policy)?);
    Server::bind(coordinator, options).await?.run(stop).await;
    Ok(())
}

async fn work(node: WorkerNode, stop: CancellationToken) -> Result<(), Box<dyn Error>> {
    let client = Arc::new(Client::new(&node.coordinator, None)?);
    let mut options = WorkerOptions::new(node.name.parse()?);
    options.grace = Duration::from_secs(1);
    let engine = Arc::new(node.engine);
    let worker = if node.amqp_url.is_empty() {
        Worker::without_broker(engine, client, options)
    } else {
        let queue = Arc::new(AmqpQueue::new(&node.amqp_url.into())?);
        Worker::new(engine, client, queue, options)
    };
    Ok(worker.run(stop).await?)
}

async fn serve(node: ServeNode, stop: CancellationToken) -> Result<(), Box<dyn Error>> {
    let queue = Arc::new(MemoryQueue::default());
    let parts = Parts {
        objects: Arc::new(Bucket::folder(&node.folder.join("objects"))?),
        state: Arc::new(FileState::open(&node.folder.join("state.redb"))?),
        queue: queue.clone(),
        circuits: Arc::new(ToyCircuits::new(vec![node.engine.circuit.clone()])),
    };
    let mut policy = Policy::default();
    (policy.lease, policy.own_account) = (Duration::from_secs(2), Some("worker".parse()?));
    let mut options = ServerOptions::new(([127, 0, 0, 1], node.port).into());
    options.limits.spool_dir = node.folder;
    let coordinator = Arc::new(Coordinator::new(parts, policy)?);
    let server = Server::bind(coordinator.clone(), options).await?;
    coordinator.recover().await?;
    tokio::spawn(server.run(stop.clone()));
    let dispatcher = Arc::new(LocalDispatcher::new(coordinator, "worker".parse()?));
    let options = WorkerOptions::new("worker".parse()?);
    let worker = Worker::new(Arc::new(node.engine), dispatcher, queue, options);
    Ok(worker.run(stop).await?)
}
