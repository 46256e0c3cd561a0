//! Whose fault a failure is: a worker's, a card's, a partition's or the object store's.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::join_all;
use tenfold_client::Client;
use tenfold_common::api::{JobDetails, JobView, Outcome, WorkerStatus};
use tenfold_common::ids::{CircuitId, PartitionId};
use tenfold_common::net::http_client;
use tenfold_common::protocol::{Claim, Dispatcher, Heartbeat, MAX_HELD, Verdict};
use tenfold_coordinator::tokens::Role;
use tenfold_testkit::toy::{PARTITIONS, Task, ToyEngine};
use tenfold_testkit::{TIMEOUT, until};
use tenfold_worker::{Device, Engine, EngineError, Proved};

use crate::checks::{Brake, attempts, files, outcomes, submit, worker};
use crate::embedded::{Embedded, open};

/// An honest engine, whose proofs are spoilt while `spoils` says so of their task.
struct Spoilt {
    engine: ToyEngine,
    spoils: Box<dyn Fn(&Task) -> bool + Send + Sync>,
}

impl Engine for Spoilt {
    type Witness = Task;
    type Check = Task;

    fn circuits(&self) -> Vec<CircuitId> {
        self.engine.circuits()
    }

    fn devices(&self) -> Vec<Device> {
        self.engine.devices()
    }

    fn sample(&self, circuit: &CircuitId) -> Option<Vec<u8>> {
        self.engine.sample(circuit)
    }

    fn prepare(&self, circuit: &CircuitId, input: &[u8]) -> Result<(Task, Task), EngineError> {
        self.engine.prepare(circuit, input)
    }

    fn prove(&self, device: usize, task: Task) -> Result<Proved, EngineError> {
        let mut proved = self.engine.prove(device, task)?;
        proved.proof[0] ^= u8::from((self.spoils)(&task));
        Ok(proved)
    }

    fn verify(&self, task: &Task, proof: &[u8]) -> Result<(), EngineError> {
        self.engine.verify(task, proof)
    }
}

fn root_of(task: &Task) -> u64 {
    serde_json::to_value(task).unwrap()["root"]
        .as_u64()
        .unwrap()
}

#[tokio::test]
async fn a_job_that_no_card_can_prove_ends_no_worker() {
    let server = Embedded::start().await;
    let client = &server.client;
    let engine = Spoilt {
        engine: server.engine(),
        spoils: Box::new(|task| root_of(task) == 13),
    };
    let unprovable = submit(client, 13).await;
    let running = server.worker_with(client, "worker", engine, |_| {});
    let has_failed_often =
        |job: &JobView| attempts(job).filter(|it| it.outcome.is_some()).count() > PARTITIONS;
    unprovable
        .when(client, "it has failed often", has_failed_often)
        .await;

    submit(client, 1).await.proved(client).await;
    assert!(!running.task.is_finished());
    assert_eq!(
        worker(client, "worker", WorkerStatus::Active).await.devices,
        ["toy"]
    );
}

#[tokio::test]
async fn a_bad_machine_is_on_probation_alone_and_earns_its_way_back() {
    let server = Embedded::start_with(|policy, _| policy.quarantine_after = 2).await;
    let admin = &server.client;
    let [fleet] = server.clients([("fleet", Role::Worker)]).await;
    let is_broken = Arc::new(AtomicBool::new(true));
    let flag = is_broken.clone();
    // Its card proves the sample, and nothing else.
    let engine = Spoilt {
        engine: server.engine(),
        spoils: Box::new(move |task| root_of(task) != 0 && flag.load(SeqCst)),
    };
    let _bad = server.worker_with(&fleet, "bad", engine, |it| it.lookahead = Some(0));
    let sound = server.worker_as(&fleet, "sound", server.engine());
    let mut root = 0;
    let mut work_until_suspects_are = async |count| {
        until("the fleet is judged", async || {
            root += 1;
            submit(admin, root).await.proved(admin).await;
            let workers = admin.workers().await.unwrap();
            workers
                .iter()
                .filter(|it| it.standing == WorkerStatus::Quarantined)
                .count()
                == count
        })
        .await;
    };
    work_until_suspects_are(1).await;
    let suspect = worker(admin, "bad", WorkerStatus::Quarantined).await;
    assert!(suspect.detail.unwrap().contains("0 of the 3 valid proofs"));

    drop(sound);
    let _newcomer = server.worker_as(&fleet, "newcomer", server.engine());
    let job = submit(admin, 1000).await.proved(admin).await;
    assert!(outcomes(&job, "newcomer").contains(&Some(Outcome::Proved)));

    is_broken.store(false, SeqCst);
    work_until_suspects_are(0).await;
    worker(admin, "bad", WorkerStatus::Active).await;
}

#[tokio::test]
async fn a_worker_that_leaves_with_many_partitions_is_not_suspected() {
    let server = Embedded::start_untimed().await;
    let (client, brake) = (&server.client, Brake::new());
    let jobs = join_all((1..=3).map(|root| submit(client, root))).await;
    let engine = ToyEngine {
        concurrency: 12,
        ..brake.on(server.engine())
    };
    let witnesses = engine.witnesses.clone();
    let leaver = server.worker_with(client, "pod", engine, |it| it.grace = Duration::ZERO);
    until("it holds 24", async || witnesses.load(SeqCst) == 24).await;
    leaver.stop.cancel();
    leaver.task.await.unwrap().unwrap();

    let _successor = server.worker("successor", server.engine());
    for job in jobs {
        job.proved(client).await;
    }
    let _returned = server.worker("pod", server.engine());
    worker(client, "pod", WorkerStatus::Active).await;
}

/// Enrols `name`, sends many claims at once, and returns how many were granted.
async fn grab(client: &Client, name: &str, circuit: &CircuitId, ticket: &PartitionId) -> usize {
    let heartbeat = Heartbeat {
        worker: name.parse().unwrap(),
        version: String::new(),
        circuits: vec![circuit.clone()],
        devices: Vec::new(),
        leases: Vec::new(),
        leaving: false,
    };
    client.heartbeat(&heartbeat).await.unwrap();
    let claim = async |_| {
        let claim = Claim {
            worker: heartbeat.worker.clone(),
            partition: Some(ticket.clone()),
            nonce: rand::random(),
        };
        usize::from(matches!(
            client.claim(&claim).await,
            Ok(Verdict::Granted(_))
        ))
    };
    join_all((0..20).map(claim)).await.into_iter().sum()
}

#[tokio::test]
async fn the_new_names_of_one_token_hold_64_partitions_between_them() {
    let server = Embedded::start_untimed().await;
    let (admin, circuit) = (&server.client, &server.circuits[0]);
    let [rented, other] = server
        .clients([("rented", Role::Worker), ("other", Role::Worker)])
        .await;
    let jobs = join_all((1..=9).map(|root| submit(admin, root))).await;
    let ticket = &PartitionId {
        job: jobs[0].id.clone(),
        index: 0,
    };
    let running = async || admin.queue().await.unwrap().circuits[0].running;
    until("five names have had their fill", async || {
        let names = ["a", "b", "c", "d", "e"];
        join_all(names.map(|name| grab(&rented, name, circuit, ticket))).await;
        running().await >= MAX_HELD as u64
    })
    .await;
    assert_eq!(grab(&rented, "f", circuit, ticket).await, 0);
    assert_eq!(running().await, 64);
    assert!(grab(&other, "a", circuit, ticket).await > 0);
}

#[tokio::test]
async fn an_idle_worker_takes_over_from_one_that_stalls_before_anybody_has_delivered() {
    let server = Embedded::start_with(|policy, _| policy.straggler_factor = 1).await;
    let (client, brake) = (&server.client, Brake::new());
    let engine = ToyEngine {
        concurrency: PARTITIONS,
        ..brake.on(server.engine())
    };
    let _staller = server.worker("staller", engine);
    let job = submit(client, 1).await;
    job.when(client, "it holds all", |job| {
        attempts(job).count() == PARTITIONS
    })
    .await;
    let _honest = server.worker("honest", server.engine());
    let job = job.proved(client).await;
    assert_eq!(
        outcomes(&job, "honest"),
        [Some(Outcome::Proved); PARTITIONS]
    );
}

#[tokio::test]
async fn lost_inputs_hold_up_no_other_job_and_submitting_again_restores_them() {
    let server = Embedded::start_with(|policy, options| {
        // So no timer wakes the parked partitions.
        policy.lease = TIMEOUT;
        open(policy, options);
    })
    .await;
    let client = &server.client;
    let lost = submit(client, 1).await;
    files(&server.dir.path().join("objects"))
        .iter()
        .for_each(|file| fs::remove_file(file).unwrap());
    let sound = submit(client, 2).await;
    let _worker = server.worker("worker", server.engine());
    sound.proved(client).await;

    let url = format!("{}/v1/jobs/{}", server.url, lost.id);
    let answer = http_client(TIMEOUT).get(url).send().await.unwrap();
    let details: JobDetails = answer.json().await.unwrap();
    assert!(details.inputs_lost);
    until("no worker is wanted for it", async || {
        client.queue().await.unwrap().wanted_workers == 0
    })
    .await;
    assert!(
        details
            .job
            .detail
            .as_ref()
            .unwrap()
            .contains("submit it again")
    );
    assert!(attempts(&details.job).count() <= PARTITIONS);
    let first = attempts(&details.job).next().unwrap();
    assert!(
        first.detail.as_ref().unwrap().contains("has lost it"),
        "it was not retried"
    );

    assert_eq!(submit(client, 1).await.id, lost.id);
    lost.proved(client).await;
}

#[tokio::test]
async fn damaged_inputs_are_named_fail_no_job_and_count_against_nobody() {
    let server = Embedded::start_with(|policy, _| {
        // So no timer wakes the parked partitions, and one token's failures would fail the job.
        (policy.lease, policy.accounts_to_fail) = (TIMEOUT, 1);
    })
    .await;
    let client = &server.client;
    let job = submit(client, 1).await;
    for file in files(&server.dir.path().join("objects")) {
        fs::write(file, "").unwrap();
    }
    let first = server.worker("first", server.engine());
    let is_parked = |job: &JobView| {
        outcomes(job, "first") == [Some(Outcome::Failed); PARTITIONS]
            && job.detail.as_ref().is_some_and(|it| it.contains("damaged"))
    };
    job.when(client, "each partition has failed once", is_parked)
        .await;
    first.stop.cancel();
    first.task.await.unwrap().unwrap();

    assert_eq!(submit(client, 1).await.id, job.id);
    let _second = server.worker("second", server.engine());
    job.proved(client).await;
    assert_eq!(worker(client, "first", WorkerStatus::Gone).await.failed, 0);
}
