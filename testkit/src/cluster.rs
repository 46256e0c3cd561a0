//! The `tenfold coordinator` program on real services, with tokens.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;
use tenfold_client::Client;
use tenfold_common::api::WorkerStatus;
use tenfold_common::queue::AmqpQueue;
use tenfold_common::secret::Secret;
use tenfold_coordinator::tokens::{Role, TokenFile};
use tenfold_worker::{Engine, Worker, WorkerOptions};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::services::{Certificates, Minio, Rabbit, Redis};
use crate::{Process, free_port, until};

/// A coordinator with a Redis and a MinIO of its own.
pub struct Cluster<'a> {
    /// Its process.
    pub coordinator: Process,
    /// Its URL.
    pub url: String,
    /// An admin's client.
    pub admin: Client,
    program: PathBuf,
    keys: PathBuf,
    tokens: TokenFile,
    worker_token: Secret,
    rabbit: &'a Rabbit,
    _services: (Redis, Minio, TempDir),
}

/// A worker in this process. Dropping it stops it, and [`stop`](Self::stop) also waits for that.
pub struct LocalWorker {
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl LocalWorker {
    fn run<E: Engine>(worker: Worker<E>) -> Self {
        let stop = CancellationToken::new();
        let running = worker.run(stop.clone());
        let task = AbortOnDropHandle::new(tokio::spawn(async { running.await.unwrap() }));
        Self { stop, task }
    }

    /// Stops it in order.
    pub async fn stop(self) {
        self.stop.cancel();
        self.task.await.unwrap();
    }
}

impl<'a> Cluster<'a> {
    /// Runs `program` on the test keys in `keys`, and waits until it is ready.
    pub async fn start(program: &Path, keys: &Path, rabbit: &'a Rabbit) -> Self {
        Self::start_with(program, keys, rabbit, None).await
    }

    /// The same, on HTTPS if there is `tls`, which this process must then trust.
    pub async fn start_with(
        program: &Path,
        keys: &Path,
        rabbit: &'a Rabbit,
        tls: Option<&Certificates>,
    ) -> Self {
        let (redis, minio, dir) = (Redis::start(), Minio::start(None), TempDir::new().unwrap());
        let tokens_path = dir.path().join("tokens");
        let tokens = TokenFile::new(tokens_path.clone());
        let admin = tokens
            .create("admin".parse().unwrap(), Role::Admin)
            .unwrap();
        let worker_token = tokens
            .create("fleet".parse().unwrap(), Role::Worker)
            .unwrap();

        let address = format!("127.0.0.1:{}", free_port());
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(minio.settings())
            .env("TENFOLD_AMQP_URL", rabbit.coordinator_url())
            .env("TENFOLD_REDIS_URL", &redis.url)
            .env("TENFOLD_TOKENS", tokens_path)
            .env("TENFOLD_KEYS", keys)
            .args(["coordinator", "--test-keys", "--listen", &address])
            .args(["--store-url", Minio::BUCKET]);
        if let Some(tls) = tls {
            command.env("TENFOLD_TLS_CERT", tls.certificate());
            command.env("TENFOLD_TLS_KEY", tls.key());
        }
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{address}");
        let cluster = Self {
            coordinator: Process::start("coordinator", command),
            admin: Client::new(&url, Some(admin)).unwrap(),
            url,
            program: program.to_owned(),
            keys: keys.to_owned(),
            tokens,
            worker_token,
            rabbit,
            _services: (redis, minio, dir),
        };
        until("the coordinator is ready", async || {
            cluster.admin.ready().await.is_ok()
        })
        .await;
        cluster
    }

    /// Clients of `count` new submitters, for each of whom the same C1 is a new job.
    pub async fn submitters(&self, count: usize) -> Vec<Client> {
        let create = |_| {
            let name = format!("submitter-{:x}", rand::random::<u64>())
                .parse()
                .unwrap();
            Client::new(
                &self.url,
                Some(self.tokens.create(name, Role::Submitter).unwrap()),
            )
            .unwrap()
        };
        let clients: Vec<_> = (0..count).map(create).collect();
        until("the tokens are known", async || {
            clients[count - 1].queue().await.is_ok()
        })
        .await;
        clients
    }

    /// The command of a `tenfold worker` for this cluster.
    pub fn worker_command(&self, name: &str) -> Command {
        let mut command = Command::new(&self.program);
        command
            .env_clear()
            .env("TENFOLD_AMQP_URL", self.rabbit.worker_url())
            .env("TENFOLD_TOKEN", self.worker_token.expose())
            .env("TENFOLD_KEYS", &self.keys)
            .args([
                "worker",
                "--test-keys",
                "--name",
                name,
                "--coordinator",
                &self.url,
            ]);
        command
    }

    /// Starts the real worker loop on `engine`, with connections of its own.
    pub fn local_worker<E: Engine>(&self, name: &str, engine: Arc<E>) -> LocalWorker {
        let queue = AmqpQueue::new(&self.rabbit.worker_url().into()).unwrap();
        let options = WorkerOptions::new(name.parse().unwrap());
        LocalWorker::run(Worker::new(
            engine,
            self.worker_client(),
            Arc::new(queue),
            options,
        ))
    }

    /// The same, for a worker that reaches neither RabbitMQ nor the object store.
    pub fn polling_worker<E: Engine>(&self, name: &str, engine: Arc<E>) -> LocalWorker {
        let mut options = WorkerOptions::new(name.parse().unwrap());
        options.relay_objects = true;
        LocalWorker::run(Worker::without_broker(
            engine,
            self.worker_client(),
            options,
        ))
    }

    fn worker_client(&self) -> Arc<Client> {
        Arc::new(Client::new(&self.url, Some(self.worker_token.clone())).unwrap())
    }

    /// Waits until exactly `count` workers are active, and have started.
    pub async fn wait_for_workers(&self, count: usize) {
        until("the workers are active", async || {
            let workers = self.admin.workers().await.unwrap_or_default();
            workers
                .iter()
                .filter(|w| w.standing == WorkerStatus::Active && !w.circuits.is_empty())
                .count()
                == count
        })
        .await;
    }
}
