//! What tests do and check through a client.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use tenfold_client::{Client, ClientError, Input};
use tenfold_common::api::{
    AttemptView, JobState, JobView, Outcome, SubmitOptions, WorkerStatus, WorkerView,
};
use tenfold_common::ids::{JobId, ProofKind};
use tenfold_testkit::toy::{self, ToyEngine};
use tenfold_testkit::{TIMEOUT, eventually};

/// An accepted job.
pub struct Job {
    pub id: JobId,
    root: u32,
}

pub async fn submit(client: &Client, root: u32) -> Job {
    submit_with(client, root, &SubmitOptions::default()).await
}

pub async fn submit_with(client: &Client, root: u32, options: &SubmitOptions) -> Job {
    submit_input(client, root, toy::input(root), options).await
}

pub async fn submit_kind(
    client: &Client,
    kind: ProofKind,
    root: u32,
    options: &SubmitOptions,
) -> Job {
    submit_input(client, root, toy::input_of(kind, root), options).await
}

async fn submit_input(client: &Client, root: u32, input: Input, options: &SubmitOptions) -> Job {
    let id = eventually("the job is accepted", async || {
        match client.submit(&input, options).await {
            Err(error) if error.is_transient() => None,
            outcome => Some(outcome.unwrap().job.id),
        }
    });
    Job { id: id.await, root }
}

impl Job {
    pub async fn view(&self, client: &Client) -> JobView {
        self.when(client, "the job can be read", |_| true).await
    }

    /// The job, as soon as `holds`.
    pub async fn when(
        &self,
        client: &Client,
        what: &str,
        holds: impl Fn(&JobView) -> bool,
    ) -> JobView {
        let read = async || {
            client
                .job(&self.id, Duration::ZERO)
                .await
                .ok()
                .filter(&holds)
        };
        eventually(what, read).await
    }

    /// Waits until the worker with this name holds a partition.
    pub async fn held_by(&self, client: &Client, worker: &str) -> JobView {
        let holds = |job: &JobView| outcomes(job, worker).contains(&None);
        self.when(client, "the worker holds a partition", holds)
            .await
    }

    pub async fn ended(&self, client: &Client) -> JobView {
        let ended = tokio::time::timeout(TIMEOUT, client.wait(&self.id, |_| {})).await;
        match ended {
            Ok(job) => job.unwrap(),
            Err(_) => panic!("the job does not end: {:#?}", self.view(client).await),
        }
    }

    /// Waits for the job to be done, and verifies its proof.
    pub async fn proved(&self, client: &Client) -> JobView {
        let job = self.ended(client).await;
        assert_eq!(job.state, JobState::Done, "{job:#?}");
        let proof = client.proof(&self.id).await.unwrap();
        assert!(toy::verifies_as(job.circuit.kind(), self.root, &proof));
        job
    }
}

pub fn attempts(job: &JobView) -> impl Iterator<Item = &AttemptView> {
    job.partitions.iter().flat_map(|p| &p.attempts)
}

/// How each attempt of the worker with this name ended, if it has.
pub fn outcomes(job: &JobView, worker: &str) -> Vec<Option<Outcome>> {
    let own = attempts(job).filter(|a| a.worker_name.as_str() == worker);
    own.map(|attempt| attempt.outcome).collect()
}

/// The worker with this name, as soon as it has this status.
pub async fn worker(client: &Client, name: &str, status: WorkerStatus) -> WorkerView {
    eventually(&format!("{name} is {status}"), async || {
        let mut workers = client.workers().await.ok()?.into_iter();
        workers.find(|w| w.name.as_str() == name && w.standing == status)
    })
    .await
}

/// The status and the text of a request's error.
#[track_caller]
pub fn refusal<T>(outcome: Result<T, ClientError>) -> (u16, String) {
    let error = outcome.err().expect("the request should be refused");
    (
        error.status().unwrap_or_else(|| panic!("{error}")),
        error.to_string(),
    )
}

/// Keeps engines from proving until it is dropped.
pub struct Brake(TempDir);

impl Brake {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn on(&self, engine: ToyEngine) -> ToyEngine {
        let brake = Some(self.0.path().to_owned());
        ToyEngine { brake, ..engine }
    }
}

/// Every file under `folder`.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let within = |path: PathBuf| {
        if path.is_dir() {
            files(&path)
        } else {
            vec![path]
        }
    };
    entries.flat_map(|entry| within(entry.path())).collect()
}
