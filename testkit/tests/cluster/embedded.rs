//! A coordinator on the embedded parts, with workers in the same process that reach it over HTTP.

use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use tenfold_client::Client;
use tenfold_common::ids::{CircuitId, ProofKind};
use tenfold_common::objects::Bucket;
use tenfold_common::protocol::Dispatcher;
use tenfold_common::queue::MemoryQueue;
use tenfold_common::secret::Secret;
use tenfold_coordinator::state::{FileState, StateStore};
use tenfold_coordinator::tokens::{Role, TokenFile};
use tenfold_coordinator::{Coordinator, Parts, Policy, Server, ServerOptions};
use tenfold_testkit::toy::{ToyCircuits, ToyEngine, unique_circuit, unique_circuit_of};
use tenfold_testkit::{TIMEOUT, until};
use tenfold_worker::{Engine, Worker, WorkerError, WorkerOptions};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub struct Embedded {
    pub url: String,
    /// An admin's client.
    pub client: Client,
    pub tokens: TokenFile,
    pub circuits: Vec<CircuitId>,
    pub queue: MemoryQueue,
    /// Whether the workers that start from now on use `queue`, or else long polls.
    pub has_broker: bool,
    _server: AbortOnDropHandle<()>,
    pub dir: TempDir,
}

pub struct RunningWorker {
    pub stop: CancellationToken,
    pub task: AbortOnDropHandle<Result<(), WorkerError>>,
}

impl Embedded {
    pub async fn start() -> Self {
        Self::start_with(|_, _| {}).await
    }

    pub async fn start_with(adjust: impl FnOnce(&mut Policy, &mut ServerOptions)) -> Self {
        Self::start_in(TempDir::new().unwrap(), adjust).await
    }

    /// With so long a lease that no timer decides anything, and no lost message is made up for.
    pub async fn start_untimed() -> Self {
        Self::start_with(|policy, _| policy.lease = TIMEOUT * 4).await
    }

    /// Starts on whatever state `dir` holds.
    pub async fn start_in(
        dir: TempDir,
        adjust: impl FnOnce(&mut Policy, &mut ServerOptions),
    ) -> Self {
        Self::start_on(dir, |state| Arc::new(state), adjust).await
    }

    /// Like [`Self::start_in`], with the state store that `wrap` makes of the file.
    pub async fn start_on(
        dir: TempDir,
        wrap: impl FnOnce(FileState) -> Arc<dyn StateStore>,
        adjust: impl FnOnce(&mut Policy, &mut ServerOptions),
    ) -> Self {
        Self::serve(vec![unique_circuit(), unique_circuit()], dir, wrap, adjust).await
    }

    /// Serves a toy circuit of each kind.
    pub async fn start_for_every_kind(
        adjust: impl FnOnce(&mut Policy, &mut ServerOptions),
    ) -> Self {
        let circuits = ProofKind::ALL.iter().copied().map(unique_circuit_of);
        let dir = TempDir::new().unwrap();
        Self::serve(circuits.collect(), dir, |state| Arc::new(state), adjust).await
    }

    async fn serve(
        circuits: Vec<CircuitId>,
        dir: TempDir,
        wrap: impl FnOnce(FileState) -> Arc<dyn StateStore>,
        adjust: impl FnOnce(&mut Policy, &mut ServerOptions),
    ) -> Self {
        let tokens = TokenFile::new(dir.path().join("tokens"));
        let admin = tokens
            .create("admin".parse().unwrap(), Role::Admin)
            .unwrap();
        let mut policy = Policy::default();
        policy.lease = Duration::from_secs(4);
        policy.straggler_factor = 100_000;
        let mut options = ServerOptions::new(([127, 0, 0, 1], 0).into());
        options.tokens = Some(tokens.clone());
        adjust(&mut policy, &mut options);

        let queue = MemoryQueue::default();
        let parts = Parts {
            state: wrap(FileState::open(&dir.path().join("state")).unwrap()),
            queue: Arc::new(queue.clone()),
            objects: Arc::new(Bucket::folder(&dir.path().join("objects")).unwrap()),
            circuits: Arc::new(ToyCircuits::new(circuits.clone())),
        };
        let coordinator = Arc::new(Coordinator::new(parts, policy).unwrap());
        let server = Server::bind(coordinator, options).await.unwrap();
        let url = server.url();
        Self {
            client: Client::new(&url, Some(admin)).unwrap(),
            url,
            tokens,
            circuits,
            queue,
            has_broker: true,
            _server: AbortOnDropHandle::new(tokio::spawn(server.run(CancellationToken::new()))),
            dir,
        }
    }

    /// New tokens, once the coordinator has seen them.
    pub async fn secrets<const N: usize>(&self, holders: [(&str, Role); N]) -> [Secret; N] {
        let create = |(name, role): (&str, Role)| self.tokens.create(name.parse().unwrap(), role);
        let secrets = holders.map(|holder| create(holder).unwrap());
        let last = Client::new(&self.url, secrets.last().cloned()).unwrap();
        let is_known = async || !last.queue().await.is_err_and(|e| e.status() == Some(401));
        until("the tokens are known", is_known).await;
        secrets
    }

    pub async fn clients<const N: usize>(&self, holders: [(&str, Role); N]) -> [Client; N] {
        let secrets = self.secrets(holders).await;
        secrets.map(|secret| Client::new(&self.url, Some(secret)).unwrap())
    }

    pub fn engine(&self) -> ToyEngine {
        ToyEngine::new(&self.circuits[0])
    }

    /// Starts a worker with the admin's token.
    pub fn worker(&self, name: &str, engine: ToyEngine) -> RunningWorker {
        self.worker_as(&self.client, name, engine)
    }

    pub fn worker_as(&self, client: &Client, name: &str, engine: ToyEngine) -> RunningWorker {
        self.worker_with(client, name, engine, |_| {})
    }

    pub fn worker_with(
        &self,
        client: &(impl Dispatcher + Clone + 'static),
        name: &str,
        engine: impl Engine,
        adjust: impl FnOnce(&mut WorkerOptions),
    ) -> RunningWorker {
        let (client, queue) = (Arc::new(client.clone()), Arc::new(self.queue.clone()));
        let mut options = WorkerOptions::new(name.parse().unwrap());
        options.grace = TIMEOUT;
        adjust(&mut options);
        let worker = match self.has_broker {
            true => Worker::new(Arc::new(engine), client, queue, options),
            false => Worker::without_broker(Arc::new(engine), client, options),
        };
        let stop = CancellationToken::new();
        RunningWorker {
            task: AbortOnDropHandle::new(tokio::spawn(worker.run(stop.clone()))),
            stop,
        }
    }
}

/// Runs without tokens.
pub fn open(_: &mut Policy, options: &mut ServerOptions) {
    options.tokens = None;
}
