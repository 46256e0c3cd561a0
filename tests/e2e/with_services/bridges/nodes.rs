//! Clients that act as Curio, Lotus and Damocles do. Each is written from the node's protocol alone,
//! and starts a bridge of its own.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use prost::encoding::{string, uint64};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tenfold_circuit::{C1, Claims, Miner, Statement};
use tenfold_common::net::http_client;
use tenfold_testkit::{Process, TIMEOUT, eventually, free_port, until};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tonic::transport::Channel;

use crate::curio_client::{Answer, ask_curio, channel, prove_request};
use crate::with_services::rig::Coordinators;

/// A sector, as its node knows it.
#[derive(Clone)]
pub struct Sector {
    pub c1: String,
    pub statement: Statement,
    pub miner: Miner,
    pub number: u64,
}

impl Sector {
    pub fn new(c1: Vec<u8>, miner: Miner, number: u64) -> Self {
        Self {
            statement: C1::read(&c1, &Claims::default())
                .unwrap()
                .statement()
                .clone(),
            c1: String::from_utf8(c1).unwrap(),
            miner,
            number,
        }
    }

    pub fn proof_type(&self) -> u64 {
        self.statement.proof_type().into()
    }

    pub fn lotus_bench(&self) -> String {
        let (c1, size) = (STANDARD.encode(&self.c1), self.statement.sector_size());
        json!({"SectorNum": self.number, "Phase1Out": c1, "SectorSize": size.bytes()}).to_string()
    }

    pub fn for_curio(&self) -> Bytes {
        let mut submit = Vec::new();
        let request_id = format!("porep-{}-{}", self.miner.0, self.number);
        string::encode(1, &request_id, &mut submit);
        let size = self.statement.sector_size().bytes();
        let numbers = [(2, 1), (3, size), (4, self.proof_type()), (5, 2)];
        for (field, value) in [&numbers[..], &[(20, self.number), (21, self.miner.0)]].concat() {
            uint64::encode(field, &value, &mut submit);
        }
        string::encode(10, &self.lotus_bench(), &mut submit);
        prove_request(submit)
    }

    fn for_lotus(&self) -> String {
        let sector = json!({"Miner": self.miner.0, "Number": self.number});
        let c1 = STANDARD.encode(&self.c1);
        json!({"Sector": sector, "ProofType": self.proof_type(), "Commit1Out": c1}).to_string()
    }

    fn for_damocles(&self, id: u64) -> String {
        let (c1, number, miner) = (&self.c1, self.number, self.miner.0);
        let prover = json!(self.miner.prover_id());
        let owner = format!(r#""prover_id":{prover},"sector_id":{number},"miner_id":{miner}"#);
        format!(r#"{{"id":{id},"task":{{"c1out":{c1},{owner}}}}}"#)
    }
}

async fn ask_lotus(url: String, request: String) -> Answer {
    let response = http_client(TIMEOUT).post(url).body(request).send().await;
    let response = response.unwrap();
    match response.status().as_u16() {
        200 => Ok(response.bytes().await.unwrap().into()),
        status => Err(format!("{status}: {}", response.text().await.unwrap())),
    }
}

/// A call in progress. Dropping it abandons the call.
pub struct Call(AbortOnDropHandle<Answer>);

impl Call {
    pub fn new(answer: impl Future<Output = Answer> + Send + 'static) -> Self {
        Self(AbortOnDropHandle::new(tokio::spawn(answer)))
    }

    pub fn is_pending(&self) -> bool {
        !self.0.is_finished()
    }

    pub async fn answer(self) -> Answer {
        let answer = tokio::time::timeout(TIMEOUT, self.0).await;
        answer.expect("the call should be answered").unwrap()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Curio,
    Lotus,
    Damocles,
}

pub enum Node {
    Curio(Process, Channel),
    Lotus(Process, String),
    Damocles(Processor),
}

impl Node {
    pub fn start(kind: Kind, rig: &Coordinators, flags: &[&str]) -> Self {
        let port = free_port();
        let listening = |arguments: &[&str]| {
            let mut command = rig.command(["bridge"].iter().chain(arguments).chain(flags));
            command.arg(format!("--listen=127.0.0.1:{port}"));
            let mut bridge = Process::start("bridge", command);
            bridge.wait_for_port(port);
            bridge
        };
        let url = format!("http://127.0.0.1:{port}");
        match kind {
            Kind::Curio => Self::Curio(listening(&["curio", "--porep-only"]), channel(&url)),
            Kind::Lotus => Self::Lotus(listening(&["lotus"]), format!("{url}/commit2")),
            Kind::Damocles => Self::Damocles(Processor::start(rig, flags)),
        }
    }

    /// Asks for a sector's proof. The request's id is derived from the sector's number, as in each node.
    pub fn call(&mut self, sector: &Sector) -> Call {
        match self {
            Self::Curio(_, channel) => Call::new(ask_curio(channel.clone(), sector.for_curio())),
            Self::Lotus(_, url) => Call::new(ask_lotus(url.clone(), sector.for_lotus())),
            Self::Damocles(processor) => {
                processor.send(sector.number, &sector.for_damocles(sector.number))
            }
        }
    }

    pub fn log(&self) -> String {
        match self {
            Self::Curio(bridge, _) | Self::Lotus(bridge, _) => bridge.log(),
            Self::Damocles(processor) => std::fs::read_to_string(&processor.log).unwrap(),
        }
    }

    /// Waits until the bridge has logged `text`.
    pub async fn logs(&self, text: &str) {
        until(text, async || self.log().contains(text)).await;
    }
}

/// Damocles's side of an external processor.
pub struct Processor {
    child: Child,
    log: NamedTempFile,
    waiting: Arc<Mutex<HashMap<u64, oneshot::Sender<Answer>>>>,
}

impl Processor {
    pub fn start(rig: &Coordinators, flags: &[&str]) -> Self {
        Self::of_stage("c2", |output| Ok(&output["proof"]), rig, flags)
    }

    /// `proof_in` finds the proof in the stage's output, or else says what is there.
    pub fn of_stage(
        stage: &str,
        proof_in: fn(&Value) -> Result<&Value, String>,
        rig: &Coordinators,
        flags: &[&str],
    ) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut command = rig.command(["bridge", "damocles"].iter().chain(flags));
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(File::create(&log).unwrap()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(
            lines.next().unwrap().unwrap(),
            format!("{stage} processor ready")
        );

        let waiting = Arc::<Mutex<HashMap<_, oneshot::Sender<_>>>>::default();
        let callers = waiting.clone();
        std::thread::spawn(move || {
            for line in lines {
                let line: Value = serde_json::from_str(&line.unwrap()).unwrap();
                let answer = match (line.get("err_msg").unwrap(), line.get("output").unwrap()) {
                    (Value::String(error), Value::Null) => Err(error.clone()),
                    (Value::Null, output) => {
                        proof_in(output).map(|it| serde_json::from_value(it.clone()).unwrap())
                    }
                    _ => panic!("{line}"),
                };
                let id = line["id"].as_u64().unwrap();
                drop(callers.lock().unwrap().remove(&id).unwrap().send(answer));
            }
        });
        Self {
            child,
            log,
            waiting,
        }
    }

    pub fn send(&mut self, id: u64, line: &str) -> Call {
        let (sender, answer) = oneshot::channel();
        self.waiting.lock().unwrap().insert(id, sender);
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        Call::new(async { answer.await.unwrap() })
    }

    /// Closes the bridge's standard input, as happens when Damocles dies, and waits until it exits.
    pub async fn orphan(&mut self) {
        self.child.stdin = None;
        let status = eventually("it exits", async || self.child.try_wait().unwrap()).await;
        assert!(status.success());
    }
}

impl Drop for Processor {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        if std::thread::panicking() {
            eprintln!("{}", std::fs::read_to_string(&self.log).unwrap());
        }
    }
}
