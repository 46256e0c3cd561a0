//! The kinds of proof in the API, and how a real worker lets each PoSt past the work that it holds.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use tenfold_common::api::{JobQuery, Outcome, QueueView, SubmitOptions, WorkerStatus};
use tenfold_common::ids::ProofKind::{self, PoRep, Snap, WindowPost, WinningPost};
use tenfold_common::ids::{CircuitId, Priority};
use tenfold_common::net::http_client;
use tenfold_coordinator::tokens::Role;
use tenfold_testkit::toy::{self, Task, ToyEngine};
use tenfold_testkit::{TIMEOUT, until};
use tenfold_worker::{Device, Engine, EngineError, Proved};

use crate::checks::{Brake, Job, attempts, files, outcomes, submit_kind, worker};
use crate::embedded::{Embedded, open};

/// An engine with one device, and a toy for each of its circuits.
#[derive(Clone)]
struct Kinds {
    toys: Vec<ToyEngine>,
    /// The kind of each call on the device, and whether it was urgent.
    calls: Arc<Mutex<Vec<(ProofKind, bool)>>>,
}

impl Kinds {
    fn new(server: &Embedded) -> Self {
        Self {
            toys: server.circuits.iter().map(ToyEngine::new).collect(),
            calls: Arc::default(),
        }
    }

    fn braked(mut self, kind: ProofKind, brake: &Brake) -> Self {
        let toy = self
            .toys
            .iter_mut()
            .find(|it| it.circuit.kind() == kind)
            .unwrap();
        *toy = brake.on(toy.clone());
        self
    }

    fn calls(&self) -> Vec<(ProofKind, bool)> {
        self.calls.lock().unwrap().clone()
    }

    fn call(&self, (toy, task): (usize, Task), is_urgent: bool) -> Result<Proved, EngineError> {
        let toy = &self.toys[toy];
        self.calls
            .lock()
            .unwrap()
            .push((toy.circuit.kind(), is_urgent));
        toy.prove(0, task)
    }
}

impl Engine for Kinds {
    type Witness = (usize, Task);
    type Check = Task;

    fn circuits(&self) -> Vec<CircuitId> {
        self.toys.iter().flat_map(Engine::circuits).collect()
    }

    fn devices(&self) -> Vec<Device> {
        self.toys[0].devices()
    }

    fn prepare(
        &self,
        circuit: &CircuitId,
        input: &[u8],
    ) -> Result<(Self::Witness, Task), EngineError> {
        let toy = self
            .toys
            .iter()
            .position(|it| it.circuit == *circuit)
            .unwrap();
        let (witness, check) = self.toys[toy].prepare(circuit, input)?;
        Ok(((toy, witness), check))
    }

    fn prove(&self, _: usize, witness: Self::Witness) -> Result<Proved, EngineError> {
        self.call(witness, false)
    }

    fn prove_urgently(&self, _: usize, witness: Self::Witness) -> Result<Proved, EngineError> {
        self.call(witness, true)
    }

    fn verify(&self, task: &Task, proof: &[u8]) -> Result<(), EngineError> {
        self.toys[0].verify(task, proof)
    }
}

/// A server on which no timer decides anything.
async fn untimed() -> Embedded {
    Embedded::start_for_every_kind(|policy, _| {
        (policy.lease, policy.winning_post_deadline) = (TIMEOUT * 24, TIMEOUT * 4);
    })
    .await
}

async fn submit(server: &Embedded, kind: ProofKind, priority: Priority) -> Job {
    let options = SubmitOptions {
        priority: Some(priority),
        ..SubmitOptions::default()
    };
    submit_kind(&server.client, kind, 7, &options).await
}

async fn until_held(server: &Embedded, job: &Job, count: usize) {
    let is_held = |job: &_| attempts(job).count() == count;
    job.when(&server.client, "its partitions are held", is_held)
        .await;
}

#[tokio::test]
async fn each_post_passes_the_work_that_a_full_worker_holds() {
    posts_pass_a_full_worker(true).await;
}

#[tokio::test]
async fn each_post_passes_the_work_that_a_full_worker_holds_by_long_poll() {
    posts_pass_a_full_worker(false).await;
}

async fn posts_pass_a_full_worker(has_broker: bool) {
    let (mut server, brake) = (untimed().await, Brake::new());
    server.has_broker = has_broker;
    let engine = Kinds::new(&server).braked(PoRep, &brake);
    let _worker = server.worker_with(&server.client, "worker", engine.clone(), |_| {});
    let sealing = submit(&server, PoRep, Priority::High).await;
    until_held(&server, &sealing, 2).await;
    until("the device is taken", async || engine.calls().len() == 1).await;
    let window = submit(&server, WindowPost, Priority::Low).await;
    until_held(&server, &window, 2).await;

    let winning = submit(&server, WinningPost, Priority::Low).await;
    winning.proved(&server.client).await;
    drop(brake);
    window.proved(&server.client).await;
    sealing.proved(&server.client).await;
    let calls = engine.calls();
    assert_eq!(calls[..2], [(PoRep, false), (WinningPost, true)]);
    assert_eq!(calls[2..4], [(WindowPost, false); 2]);
}

#[tokio::test]
async fn a_worker_that_holds_a_window_post_leaves_the_sealing_to_others() {
    let (server, brake) = (untimed().await, Brake::new());
    let engine = Kinds::new(&server).braked(WindowPost, &brake);
    let _both = server.worker_with(&server.client, "both", engine, |_| {});
    let window = submit(&server, WindowPost, Priority::Normal).await;
    until_held(&server, &window, 2).await;

    let sealing = submit(&server, PoRep, Priority::Critical).await;
    let _sealer = server.worker("sealer", server.engine());
    assert_eq!(outcomes(&sealing.proved(&server.client).await, "both"), []);
}

#[tokio::test]
async fn two_of_three_workers_race_for_a_winning_post_and_the_first_proof_wins() {
    let server = untimed().await;
    let (client, names) = (&server.client, ["a", "b", "c"]);
    let mut workers = Vec::new();
    for name in names {
        let brake = Brake::new();
        let engine = Kinds::new(&server).braked(WinningPost, &brake);
        workers.push((
            name,
            brake,
            server.worker_with(client, name, engine, |_| {}),
        ));
        worker(client, name, WorkerStatus::Active).await;
    }
    let job = submit(&server, WinningPost, Priority::Normal).await;
    until_held(&server, &job, 2).await;
    let second = attempts(&job.view(client).await).last().unwrap().clone();
    let place = names
        .iter()
        .position(|name| *name == second.worker_name.as_str());
    let (_, brake, _running) = workers.swap_remove(place.unwrap());
    drop(brake);

    let job = job.proved(client).await;
    let outcomes: Vec<_> = attempts(&job).flat_map(|it| it.outcome).collect();
    assert_eq!(outcomes, [Outcome::Superseded, Outcome::Proved]);
}

#[tokio::test]
async fn a_submitter_learns_each_jobs_kind_and_whether_a_live_worker_has_its_key() {
    let server = untimed().await;
    let [client] = server.clients([("curio", Role::Submitter)]).await;
    let (brake, snap) = (Brake::new(), ToyEngine::new(&server.circuits[1]));
    let _worker = server.worker("worker", brake.on(snap));
    worker(&server.client, "worker", WorkerStatus::Active).await;

    for &kind in ProofKind::ALL {
        let (input, workers) = (toy::input_of(kind, 2), usize::from(kind == Snap));
        let submitted = client.submit(&input, &Default::default()).await.unwrap();
        assert_eq!(submitted.workers, Some(workers));
        let queue = client.queue().await.unwrap();
        assert_eq!(
            Vec::from_iter(queue.of_kind(kind).map(|it| it.workers)),
            [workers]
        );

        let mut query = JobQuery::default();
        query.proof_kind = vec![kind];
        let jobs = client.find_job_details(&query).await.unwrap().jobs;
        let found = jobs
            .iter()
            .map(|it| (&it.job.id, it.proof_kind, &it.job.kind[..]));
        assert_eq!(Vec::from_iter(found), [(&submitted.job.id, kind, "toy")]);
    }
    let mut query = JobQuery::default();
    query.proof_kind = vec![ProofKind::WinningPost, ProofKind::Snap];
    let jobs = client.find_job_details(&query).await.unwrap().jobs;
    let found = jobs.iter().map(|it| it.proof_kind);
    assert!(found.eq(query.proof_kind));
}

#[tokio::test]
async fn a_pool_reads_the_workers_wanted_for_its_own_kinds() {
    let server = Embedded::start_for_every_kind(open).await;
    submit(&server, Snap, Priority::Normal).await;
    let get = async |kinds| {
        let url = format!("{}/v1/queue?proof_kind={kinds}", server.url);
        http_client(TIMEOUT).get(url).send().await.unwrap()
    };
    for (kinds, wanted) in [("porep,snap", 1), ("window-post,winning-post", 0)] {
        let queue: QueueView = get(kinds).await.json().await.unwrap();
        assert_eq!((queue.circuits.len(), queue.wanted_workers), (2, wanted));
    }
    assert_eq!(get("post").await.status(), 400);
}

#[tokio::test]
async fn a_window_posts_statement_that_the_store_loses_or_damages_is_asked_for_again() {
    let harms: [fn(&Path) -> io::Result<()>; 2] =
        [|it| fs::remove_file(it), |it| fs::write(it, "64")];
    for harm in harms {
        let server = Embedded::start_for_every_kind(|_, _| {}).await;
        let (client, job) = (
            &server.client,
            submit(&server, WindowPost, Priority::Normal).await,
        );
        let stored = files(&server.dir.path().join("objects"));
        harm(stored.iter().find(|it| it.ends_with("statement")).unwrap()).unwrap();

        let _worker = server.worker_with(client, "worker", Kinds::new(&server), |_| {});
        let handed_back = vec![Some(Outcome::HandedBack); toy::partitions(WindowPost)];
        job.when(client, "no proof is taken", |job| {
            outcomes(job, "worker") == handed_back
        })
        .await;
        assert!(client.job_details(&job.id).await.unwrap().inputs_lost);
        assert_eq!(
            submit(&server, WindowPost, Priority::Normal).await.id,
            job.id
        );
        job.proved(client).await;
    }
}
