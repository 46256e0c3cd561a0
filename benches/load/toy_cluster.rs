//! A coordinator of the toy circuit in a process of its own, whose CPU time can be read. It has tokens
//! and real services, except that its objects are in memory, which lets it take 100,000 jobs in minutes.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tenfold_client::Client;
use tenfold_common::api::{NewToken, Role, SubmitOptions};
use tenfold_common::ids::{CircuitId, ProofKind};
use tenfold_common::objects::{Access, ObjectError, ObjectKey, Objects};
use tenfold_common::protocol::ObjectLocation;
use tenfold_common::queue::{AmqpQueue, MemoryQueue, Publisher};
use tenfold_coordinator::state::RedisState;
use tenfold_coordinator::tokens::TokenFile;
use tenfold_coordinator::{Coordinator, Parts, Policy, Server, ServerOptions};
use tenfold_testkit::services::{Rabbit, Redis};
use tenfold_testkit::toy::{self, Task, ToyCircuits, ToyEngine, unique_circuit_of};
use tenfold_testkit::{Process, free_port, until};
use tenfold_worker::{Device, Engine, EngineError, Proved, Worker, WorkerOptions};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// With its [`Settings`] in this variable, the benchmark's program is such a coordinator.
pub const VARIABLE: &str = "LOAD_COORDINATOR";

#[derive(Serialize, Deserialize)]
struct Settings {
    port: u16,
    circuits: Vec<CircuitId>,
    redis_url: String,
    amqp_url: Option<String>,
    tokens: PathBuf,
}

#[tokio::main]
pub async fn coordinate(settings: &str) {
    let settings: Settings = serde_json::from_str(settings).unwrap();
    let queue: Arc<dyn Publisher> = match settings.amqp_url {
        Some(url) => Arc::new(AmqpQueue::new(&url.into()).unwrap()),
        None => Arc::new(MemoryQueue::default()),
    };
    let parts = Parts {
        state: Arc::new(RedisState::new(&settings.redis_url.into()).unwrap()),
        queue,
        objects: Arc::new(InMemory::default()),
        circuits: Arc::new(ToyCircuits::new(settings.circuits)),
    };
    let mut policy = Policy::default();
    policy.max_open_jobs = u32::MAX.into();
    let mut options = ServerOptions::new(([127, 0, 0, 1], settings.port).into());
    options.tokens = Some(TokenFile::new(settings.tokens));
    let coordinator = Arc::new(Coordinator::new(parts, policy).unwrap());
    let server = Server::bind(coordinator, options).await.unwrap();
    server.run(CancellationToken::new()).await;
}

pub struct ToyCluster<'a> {
    pub coordinator: Process,
    pub admin: Client,
    url: String,
    circuits: Vec<CircuitId>,
    rabbit: Option<&'a Rabbit>,
    _kept: (Redis, TempDir),
}

impl<'a> ToyCluster<'a> {
    /// It serves PoRep and SnapDeals. Without `rabbit`, it can have no worker, and Redis syncs nothing.
    pub async fn start(rabbit: Option<&'a Rabbit>) -> Self {
        let redis = Redis::with(
            if rabbit.is_some() {
                &[]
            } else {
                &["--appendonly", "no"]
            },
            None,
        );
        let folder = TempDir::new().unwrap();
        let settings = Settings {
            port: free_port(),
            circuits: [ProofKind::PoRep, ProofKind::Snap]
                .map(unique_circuit_of)
                .into(),
            redis_url: redis.url.clone(),
            amqp_url: rabbit.map(Rabbit::coordinator_url),
            tokens: folder.path().join("tokens"),
        };
        let secret =
            TokenFile::new(settings.tokens.clone()).create("admin".parse().unwrap(), Role::Admin);
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.env(VARIABLE, serde_json::to_string(&settings).unwrap());
        let url = format!("http://127.0.0.1:{}", settings.port);
        let cluster = Self {
            coordinator: Process::start("coordinator", command),
            admin: Client::new(&url, Some(secret.unwrap())).unwrap(),
            url,
            circuits: settings.circuits,
            rabbit,
            _kept: (redis, folder),
        };
        until("it is ready", async || cluster.admin.ready().await.is_ok()).await;
        cluster
    }

    pub async fn submitter(&self, name: &str, weight: u32) -> Client {
        let mut token = NewToken::new(name.parse().unwrap(), Role::Submitter);
        token.limits.weight = Some(weight);
        let secret = self.admin.create_token(&token).await.unwrap();
        Client::new(&self.url, Some(secret)).unwrap().patient(None)
    }

    /// Starts workers on RabbitMQ that hold both keys. A PoRep's partition takes `time`, and a
    /// SnapDeals' a third of that.
    pub fn workers(&self, count: usize, time: Duration) -> Vec<AbortOnDropHandle<()>> {
        let worker = |number: usize| {
            let engine = Timed {
                toy: ToyEngine::new(&self.circuits[0]),
                circuits: self.circuits.clone(),
                time,
            };
            let queue = AmqpQueue::new(&self.rabbit.unwrap().worker_url().into()).unwrap();
            let options = WorkerOptions::new(number.to_string().parse().unwrap());
            let worker = Worker::new(
                Arc::new(engine),
                Arc::new(self.admin.clone()),
                Arc::new(queue),
                options,
            );
            AbortOnDropHandle::new(tokio::spawn(async {
                worker.run(CancellationToken::new()).await.unwrap()
            }))
        };
        (0..count).map(worker).collect()
    }
}

/// Submits these sectors of a miner. Their kinds take turns.
pub async fn submit(
    client: &Client,
    miner: usize,
    sectors: std::ops::Range<u32>,
    kinds: &[ProofKind],
) {
    let submit = async |sector: u32| {
        let options = SubmitOptions {
            miner: Some(miner.to_string()),
            sector: Some(sector.into()),
            ..Default::default()
        };
        let input = toy::input_of(kinds[sector as usize % kinds.len()], sector);
        client.submit(&input, &options).await.unwrap();
    };
    stream::iter(sectors).for_each_concurrent(16, submit).await;
}

struct Timed {
    toy: ToyEngine,
    circuits: Vec<CircuitId>,
    time: Duration,
}

impl Engine for Timed {
    type Witness = (Task, Duration);
    type Check = ();

    fn circuits(&self) -> Vec<CircuitId> {
        self.circuits.clone()
    }

    fn devices(&self) -> Vec<Device> {
        self.toy.devices()
    }

    fn loaded(&self, _: usize) -> Vec<CircuitId> {
        self.circuits()
    }

    fn prepare(
        &self,
        circuit: &CircuitId,
        input: &[u8],
    ) -> Result<(Self::Witness, ()), EngineError> {
        let time = self.time
            / if circuit.kind() == ProofKind::Snap {
                3
            } else {
                1
            };
        Ok(((self.toy.prepare(circuit, input)?.0, time), ()))
    }

    fn prove(&self, device: usize, (task, time): Self::Witness) -> Result<Proved, EngineError> {
        let proved = self.toy.prove(device, task)?;
        std::thread::sleep(time.saturating_sub(proved.device_time));
        Ok(proved)
    }

    fn verify(&self, (): &(), _: &[u8]) -> Result<(), EngineError> {
        Ok(())
    }
}

#[derive(Default)]
struct InMemory(Mutex<HashMap<String, HashMap<String, Bytes>>>);

#[async_trait]
impl Objects for InMemory {
    async fn put(&self, key: &ObjectKey, bytes: Bytes) -> Result<(), ObjectError> {
        let mut folders = self.0.lock().unwrap();
        folders
            .entry(key.folder.clone())
            .or_default()
            .insert(key.name.clone(), bytes);
        Ok(())
    }

    async fn get(&self, key: &ObjectKey, _: usize) -> Result<Bytes, ObjectError> {
        let folders = self.0.lock().unwrap();
        let found = folders.get(&key.folder).and_then(|it| it.get(&key.name));
        found.cloned().ok_or(ObjectError::Missing)
    }

    async fn presign(
        &self,
        _: &ObjectKey,
        _: Access,
        _: Duration,
    ) -> Result<Option<ObjectLocation>, ObjectError> {
        Ok(None)
    }

    async fn folders(&self) -> Result<Vec<String>, ObjectError> {
        Ok(self.0.lock().unwrap().keys().cloned().collect())
    }

    async fn delete_folder(&self, folder: &str) -> Result<(), ObjectError> {
        self.0.lock().unwrap().remove(folder);
        Ok(())
    }

    async fn check(&self) -> Result<(), ObjectError> {
        Ok(())
    }
}
