//! A client and a worker that speak the release's HTTP API.
//!
//! They spell out every route and JSON key, and use none of today's types. So a change that today's
//! client and coordinator make together does not go unnoticed here.

use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tenfold_common::net::http_client;
use tenfold_testkit::{TIMEOUT, until};

use super::simulator::Simulator;

/// One token's access to one coordinator.
#[derive(Clone)]
pub struct Api {
    http: reqwest::Client,
    url: String,
    token: String,
}

/// A JSON string's text.
#[track_caller]
pub fn text(value: &Value) -> &str {
    let text = value.as_str();
    text.unwrap_or_else(|| panic!("{value} is not a string"))
}

/// A JSON array's items.
#[track_caller]
pub fn items(value: &Value) -> &[Value] {
    let items = value.as_array();
    items.unwrap_or_else(|| panic!("{value} is not an array"))
}

/// The body of the answer to a request that must succeed.
async fn bytes(request: RequestBuilder) -> Vec<u8> {
    let response = request.send().await.unwrap();
    let (status, url) = (response.status(), response.url().clone());
    let body = response.bytes().await.unwrap();
    assert!(status.is_success(), "{url}: {status}: {body:?}");
    body.into()
}

async fn json(request: RequestBuilder) -> Value {
    serde_json::from_slice(&bytes(request).await).unwrap()
}

impl Api {
    pub fn new(url: &str, token: &str) -> Self {
        Self {
            http: http_client(TIMEOUT),
            url: url.to_owned(),
            token: token.to_owned(),
        }
    }

    /// Like [`Api::new`], once the coordinator is ready.
    pub async fn when_ready(url: &str, token: &str) -> Self {
        let api = Self::new(url, token);
        until("the coordinator is ready", async || {
            let ready = api.request(Method::GET, "/readyz").send().await;
            ready.is_ok_and(|response| response.status().is_success())
        })
        .await;
        api
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        request.bearer_auth(&self.token)
    }

    pub async fn get(&self, path: &str) -> Value {
        json(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        json(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Value {
        json(self.request(Method::DELETE, path)).await
    }

    /// Submits a C1, and returns its job's id.
    pub async fn submit(&self, c1: Vec<u8>, priority: &str) -> String {
        let path = format!("/v1/jobs?priority={priority}&format=partitions");
        let job = json(self.request(Method::POST, &path).body(c1)).await;
        text(&job["id"]).to_owned()
    }

    pub async fn job(&self, id: &str) -> Value {
        self.get(&format!("/v1/jobs/{id}")).await
    }

    pub async fn jobs(&self) -> Vec<Value> {
        items(&self.get("/v1/jobs").await["jobs"]).to_vec()
    }

    pub async fn proof(&self, id: &str) -> Vec<u8> {
        let path = format!("/v1/jobs/{id}/proof?format=partitions");
        bytes(self.request(Method::GET, &path)).await
    }

    /// Waits until no job is queued or proving.
    pub async fn wait_for_all_jobs(&self, limit: Duration) {
        let open = async || self.get("/v1/jobs?state=queued,proving").await["jobs"].take();
        let waiting = async {
            while open().await != json!([]) {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        };
        if tokio::time::timeout(limit, waiting).await.is_err() {
            panic!("these jobs do not end: {:#}", open().await);
        }
    }

    /// The worker with this name, if it is enrolled.
    pub async fn worker(&self, name: &str) -> Option<Value> {
        let list = self.get("/v1/workers").await;
        let mut workers = items(&list["workers"]).iter();
        workers.find(|worker| worker["name"] == name).cloned()
    }

    /// Does `action`, which is `drain` or `release`, to the worker with this name.
    pub async fn direct(&self, name: &str, action: &str) {
        let worker = self.worker(name).await.unwrap();
        let path = format!("/v1/workers/{}/{action}", text(&worker["id"]));
        bytes(self.request(Method::POST, &path)).await;
    }
}

/// A worker that takes each step when the test says so.
pub struct ScriptedWorker<'a> {
    pub api: Api,
    pub name: &'a str,
    pub simulator: &'a Simulator,
}

impl ScriptedWorker<'_> {
    /// Enrols the worker, and renews `leases`.
    pub async fn heartbeat(&self, leases: &[&Value]) -> Value {
        let heartbeat = json!({
            "worker": self.name,
            "version": "0.1.0",
            "circuits": [self.simulator.circuit],
            "devices": ["simulator"],
            "leases": leases,
            "leaving": false,
        });
        self.api.post("/v1/work/heartbeat", heartbeat).await
    }

    /// Claims a partition as if with its message, and returns the lease.
    pub async fn claim(&self, job: &str, index: usize) -> Value {
        self.send_claim(json!({ "job": job, "index": index })).await
    }

    /// Claims any partition that has waited for a whole lease, and returns the lease.
    pub async fn claim_overdue(&self) -> Value {
        self.send_claim(Value::Null).await
    }

    async fn send_claim(&self, partition: Value) -> Value {
        self.heartbeat(&[]).await;
        let nonce: u64 = rand::random();
        let claim = json!({ "worker": self.name, "partition": partition, "nonce": nonce });
        let mut answer = self.api.post("/v1/work/claim", claim).await;
        assert_eq!(answer["verdict"], "granted", "{}", self.name);
        answer["lease"].take()
    }

    fn object(&self, method: Method, lease: &Value, name: &str) -> RequestBuilder {
        let (job, index) = (&lease["partition"]["job"], &lease["partition"]["index"]);
        let path = format!("/v1/work/{}/{index}/{name}", text(job));
        let request = self.api.request(method, &path);
        request.header("tenfold-lease", text(&lease["token"]))
    }

    /// Downloads the partition's input, and uploads its proof.
    pub async fn upload_proof(&self, lease: &Value) {
        let input = bytes(self.object(Method::GET, lease, "input")).await;
        let request = self.object(Method::PUT, lease, "proof");
        bytes(request.body(self.simulator.proof(&input))).await;
    }

    /// Ends the attempt, and returns the kind of receipt.
    pub async fn report(&self, lease: &Value, ending: Value) -> Value {
        let report = json!({ "lease": lease, "ending": ending });
        self.api.post("/v1/work/report", report).await["receipt"].take()
    }

    /// Says that the proof is uploaded. Each stage has another time, so that a mix-up shows.
    pub async fn report_proved(&self, lease: &Value) -> Value {
        let stages = json!({
            "download_ms": 1,
            "witness_ms": 2,
            "wait_ms": 3,
            "prove_ms": 4,
            "device_ms": 5,
            "verify_ms": 6,
            "upload_ms": 7,
        });
        self.report(lease, json!({ "proved": stages })).await
    }

    pub async fn prove(&self, lease: &Value) {
        self.upload_proof(lease).await;
        assert_eq!(self.report_proved(lease).await, "recorded");
    }
}
