//! Coordinators that share one in-process queue, state file and object folder, and workers that reach them over HTTP.

use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use tenfold_client::Client;
use tenfold_common::api::{JobState, SubmitOptions};
use tenfold_common::ids::{CircuitId, JobId, Priority};
use tenfold_common::net::http_client;
use tenfold_common::objects::Bucket;
use tenfold_common::queue::MemoryQueue;
use tenfold_common::secret::Secret;
use tenfold_coordinator::state::{FileState, StateStore};
use tenfold_coordinator::tokens::{Role, TokenFile};
use tenfold_coordinator::{Coordinator, Parts, Policy, Server, ServerOptions};
use tenfold_testkit::toy::{self, ToyCircuits, ToyEngine, unique_circuit};
use tenfold_testkit::{TIMEOUT, free_port};
use tenfold_worker::{Engine, Worker, WorkerMetrics, WorkerOptions};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub struct Rig {
    pub circuit: CircuitId,
    /// Further circuits that the coordinators serve.
    pub other_circuits: Vec<CircuitId>,
    pub policy: Policy,
    pub state: Arc<dyn StateStore>,
    pub tokens: Option<TokenFile>,
    pub hide_cluster: bool,
    pub admin: Secret,
    pub viewer: Secret,
    pub submitter: Secret,
    /// There are two, so that quarantining one worker's token does not affect the other.
    pub workers: [Secret; 2],
    queue: MemoryQueue,
    dir: TempDir,
}

/// A background task, which runs until it is stopped or dropped.
pub struct Running {
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Running {
    pub fn start<F: Future<Output = ()> + Send + 'static>(
        run: impl FnOnce(CancellationToken) -> F,
    ) -> Self {
        let stop = CancellationToken::new();
        let task = AbortOnDropHandle::new(tokio::spawn(run(stop.clone())));
        Self { stop, task }
    }

    pub async fn stop(self) {
        self.stop.cancel();
        self.task.await.unwrap();
    }
}

/// A coordinator.
pub struct Node {
    pub port: u16,
    pub url: String,
    /// A client with an admin's token.
    pub client: Client,
    pub running: Running,
}

impl Rig {
    pub fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let tokens = TokenFile::new(dir.path().join("tokens"));
        let create = |name: &str, role| tokens.create(name.parse().unwrap(), role).unwrap();
        let mut policy = Policy::default();
        policy.straggler_factor = 100_000;
        policy.history_step = Duration::from_millis(200);
        Self {
            circuit: unique_circuit(),
            other_circuits: Vec::new(),
            policy,
            state: Arc::new(FileState::open(&dir.path().join("state")).unwrap()),
            admin: create("admin", Role::Admin),
            viewer: create("viewer", Role::Viewer),
            submitter: create("submitter", Role::Submitter),
            workers: ["own", "rented"].map(|name| create(name, Role::Worker)),
            tokens: Some(tokens),
            hide_cluster: false,
            queue: MemoryQueue::default(),
            dir,
        }
    }

    pub async fn coordinator(&self) -> Node {
        self.coordinator_on(free_port()).await
    }

    pub async fn coordinator_on(&self, port: u16) -> Node {
        let circuits = [&self.circuit].into_iter().chain(&self.other_circuits);
        let parts = Parts {
            state: self.state.clone(),
            queue: Arc::new(self.queue.clone()),
            objects: Arc::new(Bucket::folder(&self.dir.path().join("objects")).unwrap()),
            circuits: Arc::new(ToyCircuits::new(circuits.cloned().collect())),
        };
        let coordinator = Arc::new(Coordinator::new(parts, self.policy.clone()).unwrap());
        let mut options = ServerOptions::new(([127, 0, 0, 1], port).into());
        (options.tokens, options.hide_cluster) = (self.tokens.clone(), self.hide_cluster);
        let server = Server::bind(coordinator, options).await.unwrap();
        let url = server.url();
        Node {
            client: Client::new(&url, Some(self.admin.clone())).unwrap(),
            port,
            url,
            running: Running::start(|stop| server.run(stop)),
        }
    }

    pub fn engine(&self) -> ToyEngine {
        ToyEngine::new(&self.circuit)
    }

    /// Starts a worker with one of the two workers' tokens.
    pub fn worker(&self, node: &Node, token: usize, name: &str, engine: impl Engine) -> Running {
        self.metered_worker(node, token, name, engine).0
    }

    pub fn metered_worker(
        &self,
        node: &Node,
        token: usize,
        name: &str,
        engine: impl Engine,
    ) -> (Running, Arc<WorkerMetrics>) {
        let options = WorkerOptions::new(name.parse().unwrap());
        let metrics = options.metrics.clone();
        let worker = self.unstarted_worker(node, token, options, engine);
        let running = Running::start(|stop| async { worker.run(stop).await.unwrap() });
        (running, metrics)
    }

    pub fn unstarted_worker<E: Engine>(
        &self,
        node: &Node,
        token: usize,
        options: WorkerOptions,
        engine: E,
    ) -> Worker<E> {
        let client = Client::new(&node.url, Some(self.workers[token].clone())).unwrap();
        let queue = Arc::new(self.queue.clone());
        Worker::new(Arc::new(engine), Arc::new(client), queue, options)
    }
}

impl Node {
    pub async fn submit(&self, root: u32, priority: Priority) -> JobId {
        let mut options = SubmitOptions::default();
        options.priority.replace(priority);
        let submitted = self.client.submit(&toy::input(root), &options).await;
        submitted.unwrap().job.id
    }

    pub async fn wait_until_done(&self, id: &JobId) {
        let job = self.client.job(id, TIMEOUT).await.unwrap();
        assert_eq!(job.state, JobState::Done, "{job:#?}");
    }

    pub async fn get(&self, path: &str, token: Option<&Secret>) -> reqwest::Response {
        let client = http_client(TIMEOUT);
        let request = client.get(format!("{}{path}", self.url));
        let request = match token {
            Some(token) => request.bearer_auth(token.expose()),
            None => request,
        };
        request.send().await.unwrap()
    }
}
