//! A cluster of real processes.

use std::process::Command;
use std::time::Duration;

use tenfold_client::Client;
use tenfold_common::api::WorkerStatus;
use tenfold_common::ids::CircuitId;
use tenfold_common::queue::{AmqpQueue, Publisher, QueueId};
use tenfold_testkit::node::{CoordinatorNode, Node, VARIABLE, WorkerNode};
use tenfold_testkit::services::{Minio, PASSWORD, Rabbit, Redis};
use tenfold_testkit::toy::{ToyEngine, unique_circuit};
use tenfold_testkit::{Process, TIMEOUT, free_port, until};

use crate::checks;

pub struct Deployment {
    pub coordinator: Process,
    pub node: CoordinatorNode,
    pub client: Client,
    pub redis: Redis,
    pub minio: Minio,
    worker_amqp_url: String,
}

pub fn command(node: &Node) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_toy-node"));
    command
        .env_clear()
        .env(VARIABLE, serde_json::to_string(node).unwrap());
    command
}

pub fn start_coordinator(node: &CoordinatorNode, minio: &Minio) -> Process {
    let mut command = command(&Node::Coordinator(node.clone()));
    command.envs(minio.settings());
    Process::start("coordinator", command)
}

/// On a busy machine, making a quorum queue can take longer than a coordinator waits to publish. A test
/// with a long lease would then wait for minutes until the messages are republished.
pub async fn create_queues(rabbit: &Rabbit, circuit: &CircuitId) {
    let broker = AmqpQueue::new(&rabbit.coordinator_url().into()).unwrap();
    for queue in QueueId::all(std::slice::from_ref(circuit)) {
        until("the queue exists", async || {
            broker.depth(&queue).await.is_ok()
        })
        .await;
    }
}

pub fn url(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}

#[track_caller]
pub fn assert_no_secrets(text: &str) {
    for secret in [PASSWORD, "X-Amz-Signature"] {
        assert!(!text.contains(secret), "a secret shows in:\n{text}");
    }
}

impl Deployment {
    pub async fn start(rabbit: &Rabbit) -> Self {
        Self::start_with(rabbit, |_| {}).await
    }

    /// One coordinator with its own Redis and MinIO, ready, and no workers.
    pub async fn start_with(rabbit: &Rabbit, adjust: impl FnOnce(&mut CoordinatorNode)) -> Self {
        let (redis, minio) = (Redis::start(), Minio::start(None));
        let mut node = CoordinatorNode {
            port: free_port(),
            circuit: unique_circuit(),
            amqp_url: rabbit.coordinator_url(),
            redis_url: redis.url.clone(),
            store_url: Minio::BUCKET.to_owned(),
            lease: Duration::from_secs(2),
            tls: None,
        };
        adjust(&mut node);
        if node.lease > TIMEOUT {
            create_queues(rabbit, &node.circuit).await;
        }
        let deployment = Self {
            coordinator: start_coordinator(&node, &minio),
            client: Client::new(&url(node.port), None).unwrap(),
            node,
            redis,
            minio,
            worker_amqp_url: rabbit.worker_url(),
        };
        deployment.ready().await;
        deployment
    }

    pub async fn ready(&self) {
        until("the coordinator is ready", async || {
            self.client.ready().await.is_ok()
        })
        .await;
    }

    pub fn engine(&self) -> ToyEngine {
        ToyEngine::new(&self.node.circuit)
    }

    pub fn worker_node(&self, name: &str, engine: ToyEngine) -> WorkerNode {
        WorkerNode {
            name: name.to_owned(),
            coordinator: url(self.node.port),
            amqp_url: self.worker_amqp_url.clone(),
            engine,
        }
    }

    /// Starts a worker, and waits until it is enrolled.
    pub async fn start_worker(&self, node: WorkerNode) -> Process {
        let name = node.name.clone();
        let process = Process::start(&name, command(&Node::Worker(node)));
        checks::worker(&self.client, &name, WorkerStatus::Active).await;
        process
    }

    pub async fn worker(&self, name: &str, engine: ToyEngine) -> Process {
        self.start_worker(self.worker_node(name, engine)).await
    }
}
