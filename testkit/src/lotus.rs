//! A stand-in for `lotus-miner`, as its workers see it. It is written from Lotus's API reference, and
//! shares no code with the bridge.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use serde_json::{Value, json};
use tenfold_common::net::http_client;
use tokio::runtime::{Builder, Runtime};

use crate::{TIMEOUT, eventually, free_port};

/// The token in `MINER_API_INFO`.
const OPERATORS_TOKEN: &str = "admin.for.operator";
/// The token with which the miner calls its workers.
pub const MINERS_TOKEN: &str = "admin.for.workers";
/// A token that the miner made, and that may only read.
pub const READERS_TOKEN: &str = "read.only.token";

/// Lotus's is 10 s.
const HEARTBEAT: Duration = Duration::from_millis(200);

/// Answers a request for a vanilla proof.
pub type Storage = Arc<dyn Fn(&Value) -> Result<Vec<u8>, String> + Send + Sync>;

/// A miner that a test can kill. Like Lotus, it then forgets its workers, and keeps its results.
pub struct Miner {
    shared: Arc<Shared>,
    /// Ending it closes all the miner's connections.
    runtime: Option<Runtime>,
}

struct Shared {
    actor: u64,
    sector_size: u64,
    port: u16,
    state: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    runs: u64,
    /// The workers that answered their last heartbeat, by session.
    workers: BTreeMap<String, Worker>,
    /// The parameters of each `Return…` call, by its method and its call's id.
    results: BTreeMap<(String, String), Value>,
    storage: Option<(String, Storage)>,
}

/// A worker that has joined.
#[derive(Clone, Debug)]
pub struct Worker {
    /// Where it is called.
    pub url: String,
    /// Its answer to `Session` when it joined.
    pub session: String,
    /// Its answer to `Info` then.
    pub info: Value,
}

/// The body of a JSON-RPC call.
pub fn request(method: &str, params: Value) -> Bytes {
    let method = format!("Filecoin.{method}");
    let call = json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params, "meta": {}});
    call.to_string().into()
}

impl Worker {
    /// Calls a method as the miner does.
    pub async fn call(&self, method: &str, params: Value) -> Result<Value, String> {
        self.send(MINERS_TOKEN, request(method, params)).await
    }

    /// Sends a [`request`] with any token.
    pub async fn send(&self, token: &str, request: Bytes) -> Result<Value, String> {
        static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| http_client(TIMEOUT));
        // A pooled connection would die with the runtime of the miner that made it.
        let post = HTTP.post(&self.url).header("connection", "close");
        let response = post.bearer_auth(token).body(request).send().await;
        let response = response.and_then(|it| it.error_for_status());
        let answer = response.map_err(|it| it.to_string())?.json::<Value>().await;
        let mut answer = answer.map_err(|it| it.to_string())?;
        assert_eq!(
            (&answer["jsonrpc"], &answer["id"]),
            (&json!("2.0"), &json!(7))
        );
        match answer["error"]["message"].as_str() {
            Some(message) => Err(message.to_owned()),
            None => Ok(answer["result"].take()),
        }
    }

    async fn tasks(&self) -> BTreeMap<String, Value> {
        let tasks = self.call("TaskTypes", json!([])).await;
        tasks.map_or(BTreeMap::new(), |it| serde_json::from_value(it).unwrap())
    }
}

impl Miner {
    /// Starts the miner with this actor id, whose sectors have this many bytes.
    pub fn start(actor: u64, sector_size: u64) -> Self {
        let shared = Arc::new(Shared {
            actor,
            sector_size,
            port: free_port(),
            state: Mutex::default(),
        });
        let mut miner = Self {
            shared,
            runtime: None,
        };
        miner.restart();
        miner
    }

    /// The value of `MINER_API_INFO`.
    pub fn api_info(&self) -> String {
        format!(
            "{OPERATORS_TOKEN}:/ip4/127.0.0.1/tcp/{}/http",
            self.shared.port
        )
    }

    /// Ends the miner without a word to its workers.
    pub fn kill(&mut self) {
        let runtime = self.runtime.take();
        // A runtime cannot wait for its end inside another one.
        std::thread::spawn(move || drop(runtime)).join().unwrap();
        self.shared.books().workers.clear();
    }

    /// Starts it again, with a new session.
    pub fn restart(&mut self) {
        self.kill();
        self.shared.books().runs += 1;
        let routes = Router::new()
            .route("/rpc/v0", post(rpc))
            .route("/remote/vanilla/single", post(vanilla_proof))
            .route(
                "/remote/stat/disk",
                get(async |headers: HeaderMap| authenticate(&headers)),
            )
            .with_state(self.shared.clone());
        let listener = std::net::TcpListener::bind(("127.0.0.1", self.shared.port)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let mut runtime = Builder::new_multi_thread();
        let runtime = runtime.worker_threads(2).enable_all().build().unwrap();
        runtime.spawn(async {
            axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await
        });
        self.runtime = Some(runtime);
    }

    /// Serves vanilla proofs with `storage`. The index gives `port` as its server's, or else the miner's.
    pub fn set_storage(&self, port: Option<u16>, storage: Storage) {
        let url = format!(
            "http://127.0.0.1:{}/remote",
            port.unwrap_or(self.shared.port)
        );
        self.shared.books().storage = Some((url, storage));
    }

    fn workers(&self) -> Vec<Worker> {
        self.shared.books().workers.values().cloned().collect()
    }

    /// Whether a worker with this session is still one of the miner's.
    pub fn has(&self, worker: &Worker) -> bool {
        self.shared.books().workers.contains_key(&worker.session)
    }

    /// The tasks that its workers offer now.
    pub async fn tasks(&self) -> BTreeSet<String> {
        let mut tasks = BTreeSet::new();
        for worker in self.workers() {
            tasks.extend(worker.tasks().await.into_keys());
        }
        tasks
    }

    /// Waits until a worker offers `task`.
    pub async fn worker_for(&self, task: &str) -> Worker {
        let find = async || {
            for worker in self.workers() {
                if worker.tasks().await.contains_key(task) {
                    return Some(worker);
                }
            }
            None
        };
        eventually(&format!("a worker offers {task}"), find).await
    }

    /// What a worker has returned for the call of `method` that it named `call`: the proof in base64,
    /// or the error's message.
    pub fn result(&self, method: &str, call: &Value) -> Option<Result<String, String>> {
        let key = (format!("Return{method}"), call.to_string());
        let params = self.shared.books().results.get(&key)?.clone();
        Some(match (&params[1], &params[2]["Message"]) {
            (Value::String(proof), Value::Null) => Ok(proof.clone()),
            (Value::Null, Value::String(message)) => Err(message.clone()),
            _ => panic!("{params}"),
        })
    }
}

impl Drop for Miner {
    fn drop(&mut self) {
        self.kill();
    }
}

fn permissions(token: &str) -> Option<Value> {
    match token {
        OPERATORS_TOKEN | MINERS_TOKEN => Some(json!(["read", "write", "sign", "admin"])),
        READERS_TOKEN => Some(json!(["read"])),
        _ => None,
    }
}

fn authenticate(headers: &HeaderMap) -> Result<(), StatusCode> {
    let value = headers.get("authorization").map(|it| it.to_str().unwrap());
    let token = value.and_then(|it| it.strip_prefix("Bearer "));
    (token.and_then(permissions).map(drop)).ok_or(StatusCode::UNAUTHORIZED)
}

async fn rpc(
    State(miner): State<Arc<Shared>>,
    headers: HeaderMap,
    Json(call): Json<Value>,
) -> Result<Json<Value>, StatusCode> {
    authenticate(&headers)?;
    let method = call["method"].as_str().unwrap().strip_prefix("Filecoin.");
    let (key, value) = match miner.answer(method.unwrap(), &call["params"]).await {
        Ok(result) => ("result", result),
        Err(message) => ("error", json!({"code": 1, "message": message})),
    };
    Ok(Json(
        json!({"jsonrpc": "2.0", "id": call["id"], key: value}),
    ))
}

async fn vanilla_proof(
    State(miner): State<Arc<Shared>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Result<Vec<u8>, (StatusCode, String)> {
    authenticate(&headers).map_err(|status| (status, String::new()))?;
    let (_, storage) = miner.books().storage.clone().unwrap();
    storage(&request).map_err(|reason| (StatusCode::INTERNAL_SERVER_ERROR, reason))
}

impl Shared {
    fn books(&self) -> MutexGuard<'_, Books> {
        self.state.lock().unwrap()
    }

    async fn answer(self: Arc<Self>, method: &str, params: &Value) -> Result<Value, String> {
        let text = params[0].as_str().unwrap_or_default();
        Ok(match method {
            "Session" => json!(format!("00000000-0000-4000-8000-{:012}", self.books().runs)),
            "ActorAddress" => json!(format!("t0{}", self.actor)),
            "ActorSectorSize" => json!(self.sector_size),
            "AuthVerify" => permissions(text).ok_or("JWT Verification failed")?,
            "WorkerConnect" => json!(self.connect(text).await?),
            "WorkerStats" => {
                let (workers, mut stats) = (self.books().workers.clone(), json!({}));
                for (session, worker) in workers {
                    let tasks = Vec::from_iter(worker.tasks().await.into_keys());
                    stats[session] = json!({"Info": worker.info, "Tasks": tasks, "Enabled": true});
                }
                stats
            }
            "StorageList" => json!({"disk": []}),
            "StorageInfo" => json!({"URLs": self.books().storage.as_ref().map(|(url, _)| [url])}),
            "StorageFindSector" => {
                let storage = self.books().storage.clone();
                json!(storage.map(|(url, _)| [json!({"ID": "disk", "BaseURLs": [url]})]))
            }
            "ReturnSealCommit2" | "ReturnProveReplicaUpdate2" => {
                let key = (method.to_owned(), params[0].to_string());
                let mut books = self.books();
                if books.results.contains_key(&key) {
                    return Err("result for call already reported".to_owned());
                }
                books.results.insert(key, params.clone());
                Value::Null
            }
            _ => panic!("a miner has no method {method}"),
        })
    }

    /// Adds a worker, and keeps it for as long as it answers with the same session.
    async fn connect(self: Arc<Self>, url: &str) -> Result<(), String> {
        let mut worker = Worker {
            url: url.to_owned(),
            session: String::new(),
            info: Value::Null,
        };
        let version = worker.call("Version", json!([])).await?;
        assert_eq!(version.as_u64().unwrap() >> 8, 0x0107);
        let session = worker.call("Session", json!([])).await?;
        worker.session = session.as_str().unwrap().to_owned();
        worker.info = worker.call("Info", json!([])).await?;
        tokio::spawn(async move {
            loop {
                let answer = worker.call("Session", json!([])).await;
                let id = worker.session.clone();
                match answer {
                    Ok(now) if now == session => {
                        _ = self.books().workers.insert(id, worker.clone())
                    }
                    Ok(_) => return drop(self.books().workers.remove(&id)),
                    Err(_) => _ = self.books().workers.remove(&id),
                }
                tokio::time::sleep(HEARTBEAT).await;
            }
        });
        Ok(())
    }
}
