//! Workers with several devices, and with one that proves in batches.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use tenfold_common::api::{Outcome, SubmitOptions, WorkerDetailsList, WorkerStatus};
use tenfold_common::ids::{CircuitId, PartitionId, Priority};
use tenfold_common::net::http_client;
use tenfold_common::queue::{Publisher, QueueId};
use tenfold_testkit::toy::{Conduct, PARTITIONS, Task, ToyEngine};
use tenfold_testkit::{TIMEOUT, until};
use tenfold_worker::{Device, Engine, EngineError, Proved, WorkerMetrics, WorkerOptions};

use crate::checks::{Brake, attempts, submit, submit_with};
use crate::embedded::{Embedded, RunningWorker, open};

/// An engine for each device.
struct Cards {
    cards: Vec<ToyEngine>,
    /// If the devices batch, the engine that proves outside a batch.
    urgent: Option<ToyEngine>,
    /// The engine that makes witnesses and checks proofs, as a real worker does.
    honest: ToyEngine,
}

impl Engine for Cards {
    type Witness = Task;
    type Check = Task;

    fn circuits(&self) -> Vec<CircuitId> {
        self.honest.circuits()
    }

    fn devices(&self) -> Vec<Device> {
        self.cards.iter().flat_map(ToyEngine::devices).collect()
    }

    fn batches(&self, _: usize) -> bool {
        self.urgent.is_some()
    }

    fn sample(&self, circuit: &CircuitId) -> Option<Vec<u8>> {
        self.honest.sample(circuit)
    }

    fn prepare(&self, circuit: &CircuitId, input: &[u8]) -> Result<(Task, Task), EngineError> {
        self.honest.prepare(circuit, input)
    }

    fn prove(&self, device: usize, task: Task) -> Result<Proved, EngineError> {
        self.cards[device].prove(0, task)
    }

    fn prove_urgently(&self, device: usize, task: Task) -> Result<Proved, EngineError> {
        let engine = self.urgent.as_ref().unwrap_or(&self.cards[device]);
        engine.prove(0, task)
    }

    fn verify(&self, task: &Task, proof: &[u8]) -> Result<(), EngineError> {
        self.honest.verify(task, proof)
    }
}

fn start(
    server: &Embedded,
    cards: &[ToyEngine],
    urgent: Option<ToyEngine>,
) -> (RunningWorker, Arc<WorkerMetrics>) {
    let engine = Cards {
        cards: cards.to_vec(),
        urgent,
        honest: server.engine(),
    };
    let metrics = Arc::<WorkerMetrics>::default();
    let share_metrics = |options: &mut WorkerOptions| options.metrics = metrics.clone();
    let worker = server.worker_with(&server.client, "cards", engine, share_metrics);
    (worker, metrics)
}

#[tokio::test]
async fn a_card_that_fails_is_disabled_and_the_other_goes_on() {
    for conduct in [Conduct::DeadDevice, Conduct::Junk] {
        let (server, brake) = (Embedded::start_with(open).await, Brake::new());
        let is_dead = conduct == Conduct::DeadDevice;
        let cards = [
            brake.on(server.engine()),
            ToyEngine {
                conduct,
                ..server.engine()
            },
        ];
        let job = submit(&server.client, 1).await;
        let (worker, metrics) = start(&server, &cards, None);
        let view = async || server.client.workers().await.unwrap().pop();
        until("the card is reported", async || {
            view()
                .await
                .is_some_and(|view| view.devices == ["toy", "toy, failed"])
        })
        .await;
        let request = http_client(TIMEOUT).get(format!("{}/v1/workers", server.url));
        let fleet: WorkerDetailsList = request.send().await.unwrap().json().await.unwrap();
        assert_eq!(fleet.workers[0].failed_devices, [1]);
        let given_to_the_bad_card = cards[1].proofs.load(SeqCst);
        drop(brake);

        let job = job.proved(&server.client).await;
        assert_eq!(cards[0].proofs.load(SeqCst), PARTITIONS);
        assert_eq!(cards[1].proofs.load(SeqCst), given_to_the_bad_card);
        let lost = if is_dead {
            Outcome::HandedBack
        } else {
            Outcome::Failed
        };
        assert!(attempts(&job).all(|it| [Some(Outcome::Proved), Some(lost)].contains(&it.outcome)));
        assert_eq!(view().await.unwrap().standing, WorkerStatus::Active);
        assert!(!worker.task.is_finished());
        let text = metrics.render();
        for line in [
            "tenfold_worker_ready 1",
            "tenfold_worker_device_up{device=\"0\"} 1",
            "tenfold_worker_device_up{device=\"1\"} 0",
            "tenfold_worker_attempts_total{outcome=\"proved\"} 10",
            "tenfold_worker_stage_duration_seconds_count{stage=\"prove\"} 10",
        ] {
            assert!(text.lines().any(|it| it == line), "{line} is not in {text}");
        }
    }
}

#[tokio::test]
async fn a_critical_job_does_not_wait_for_a_batch() {
    critical_job_passes_a_batch(true).await;
}

#[tokio::test]
async fn a_critical_job_does_not_wait_for_a_batch_by_long_poll() {
    critical_job_passes_a_batch(false).await;
}

async fn critical_job_passes_a_batch(has_broker: bool) {
    let (mut server, brake) = (Embedded::start().await, Brake::new());
    server.has_broker = has_broker;
    let client = &server.client;
    let card = brake.on(ToyEngine {
        concurrency: 4,
        ..server.engine()
    });
    let urgent = server.engine();
    let backlog = submit(client, 1).await;
    let _worker = start(&server, std::slice::from_ref(&card), Some(urgent.clone()));
    until("the batch has begun", async || {
        card.proofs.load(SeqCst) == 4
    })
    .await;

    // A message is a ticket for any job, but the spare slot takes only critical work.
    let queue = QueueId {
        circuit: server.circuits[0].clone(),
        priority: Priority::Critical,
    };
    let stray = [PartitionId {
        job: backlog.id.clone(),
        index: 9,
    }];
    server.queue.publish(&queue, &stray).await.unwrap();
    until("the spare slot has taken the message", async || {
        !has_broker || server.queue.depth(&queue).await.unwrap() == 0
    })
    .await;

    let options = SubmitOptions {
        priority: Some(Priority::Critical),
        ..Default::default()
    };
    submit_with(client, 2, &options).await.proved(client).await;
    assert_eq!(urgent.proofs.load(SeqCst), PARTITIONS);
    assert_eq!(
        client
            .queue()
            .await
            .unwrap()
            .circuits
            .iter()
            .map(|it| it.running)
            .sum::<u64>(),
        4
    );
    drop(brake);
    backlog.proved(client).await;
}
