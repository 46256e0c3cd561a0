//! A cluster of `toy-node` processes of either version: the real coordinator and worker, on a
//! circuit that proves in milliseconds.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tenfold_client::Client;
use tenfold_common::api::{JobState, JobView, SubmitOptions, WorkerStatus, WorkerView};
use tenfold_common::ids::{CircuitId, JobId, Priority};
use tenfold_testkit::services::{Minio, Rabbit, RabbitVersion, Redis};
use tenfold_testkit::{Process, TIMEOUT, eventually, free_port, toy, until};

use crate::support::version::Version;

/// Long enough that a busy machine loses no lease.
const LEASE_SECONDS: u64 = 8;

pub struct ToyCluster {
    circuit: CircuitId,
    rabbit: &'static Rabbit,
    redis: Redis,
    minio: Minio,
}

pub struct Coordinator {
    pub process: Process,
    pub url: String,
    pub client: Client,
}

/// A job, and the number that it proves knowledge of.
pub struct Job {
    pub id: JobId,
    root: u32,
}

/// Both versions get their settings as JSON in the release's form.
fn toy_node(version: Version, node: Value) -> Command {
    let mut command = version.program("toy-node");
    command.env("TOY_NODE", node.to_string());
    command
}

impl ToyCluster {
    /// The services, without any node yet.
    pub fn start() -> Self {
        Self {
            circuit: toy::unique_circuit(),
            rabbit: Rabbit::shared(RabbitVersion::Current),
            redis: Redis::start(),
            minio: Minio::start(None),
        }
    }

    /// Starts a coordinator, and waits until it is ready.
    pub async fn coordinator(&self, version: Version) -> Coordinator {
        let port = free_port();
        let node = json!({
            "port": port,
            "circuit": self.circuit,
            "amqp_url": self.rabbit.coordinator_url(),
            "redis_url": self.redis.url,
            "store_url": Minio::BUCKET,
            "lease": { "secs": LEASE_SECONDS, "nanos": 0 },
            "tls": null,
        });
        let mut command = toy_node(version, json!({ "Coordinator": node }));
        command.envs(self.minio.settings());
        let process = Process::start(&format!("coordinator, {version}"), command);
        let url = format!("http://127.0.0.1:{port}");
        let client = Client::new(&url, None).unwrap();
        until("it is ready", async || client.ready().await.is_ok()).await;
        Coordinator {
            process,
            url,
            client,
        }
    }

    /// Starts a worker of the coordinators at `urls`. `conduct` is `Honest` or `Junk`. It starts no
    /// proof while the file `brake` exists.
    pub fn worker(
        &self,
        version: Version,
        name: &str,
        urls: &str,
        conduct: &str,
        brake: Option<&Path>,
    ) -> Process {
        let node = json!({
            "name": name,
            "coordinator": urls,
            "amqp_url": self.rabbit.worker_url(),
            "engine": { "circuit": self.circuit, "conduct": conduct, "concurrency": 1, "brake": brake },
        });
        Process::start(name, toy_node(version, json!({ "Worker": node })))
    }

    /// Starts one of today's workers that has no broker.
    pub fn polling_worker(&self, name: &str, urls: &str) -> Process {
        let engine = toy::ToyEngine::new(&self.circuit);
        let node = json!({ "name": name, "coordinator": urls, "amqp_url": "", "engine": engine });
        Process::start(name, toy_node(Version::Today, json!({ "Worker": node })))
    }
}

impl Coordinator {
    pub async fn submit(&self, root: u32, priority: Priority) -> Job {
        let options = SubmitOptions {
            priority: Some(priority),
            ..Default::default()
        };
        let submitted = self.client.submit(&toy::input(root), &options).await;
        let id = submitted.unwrap().job.id;
        Job { id, root }
    }

    /// Waits for the job to be done, and verifies its proof.
    pub async fn proved(&self, job: &Job) -> JobView {
        let ended = tokio::time::timeout(TIMEOUT, self.client.wait(&job.id, |_| {})).await;
        let view = ended.expect("the job does not end").unwrap();
        assert_eq!(view.state, JobState::Done, "{view:#?}");
        let proof = self.client.proof(&job.id).await.unwrap();
        assert!(toy::verifies(job.root, &proof));
        view
    }

    pub async fn wait_until_working(&self, name: &str) {
        let what = format!("{name} holds a partition");
        self.wait_for(&what, name, |w| w.running > 0).await;
    }

    pub async fn wait_for_status(&self, name: &str, status: WorkerStatus) {
        let what = format!("{name} is {status}");
        self.wait_for(&what, name, |w| w.standing == status).await;
    }

    async fn wait_for(&self, what: &str, name: &str, holds: impl Fn(&WorkerView) -> bool) {
        eventually(what, async || {
            let mut workers = self.client.workers().await.unwrap().into_iter();
            workers.find(|worker| worker.name.as_str() == name && holds(worker))
        })
        .await;
    }
}
