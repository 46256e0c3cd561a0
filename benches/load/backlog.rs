//! Every route under a backlog, and under ten times that backlog.
//!
//! Thousands of real C1s would take an hour to check, so these jobs are on the toy circuit, which
//! also has ten partitions. Two coordinators run side by side and are asked in turn, so that
//! whatever else the machine does falls on both alike.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use tenfold_client::Client;
use tenfold_common::api::SubmitOptions;
use tenfold_common::ids::{CircuitId, PartitionId, Priority};
use tenfold_common::objects::{Bucket, BucketOptions};
use tenfold_common::protocol::{Claim, Dispatcher, Ending, Heartbeat, Report, Verdict};
use tenfold_common::queue::AmqpQueue;
use tenfold_coordinator::state::RedisState;
use tenfold_coordinator::{Coordinator, Parts, Policy, Server, ServerOptions};
use tenfold_testkit::services::{Minio, Rabbit, Redis};
use tenfold_testkit::toy::{self, PARTITIONS, ToyCircuits, ToyEngine};
use tenfold_testkit::until;
use tenfold_worker::Engine;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::{median, report};

const BACKLOGS: [u32; 2] = [200, 2000];
const ROUNDS: u32 = 51;

struct Side {
    client: Client,
    circuit: CircuitId,
    times: BTreeMap<&'static str, Vec<Duration>>,
    _server: AbortOnDropHandle<()>,
    _services: (Redis, Minio),
}

pub async fn run(rabbit: &Rabbit) {
    let mut sides = Vec::new();
    for backlog in BACKLOGS {
        sides.push(Side::start(rabbit, backlog).await);
    }
    for round in 0..ROUNDS {
        for side in &mut sides {
            side.round(1_000_000 + 2 * round).await;
        }
    }
    let [small, large] = BACKLOGS;
    println!("Median time of each route, with {small} and with {large} jobs waiting");
    for route in sides[0].times.keys() {
        let [small, large] = [0, 1].map(|side| median(sides[side].times[route].iter().copied()));
        let ratio = large.as_secs_f64() / small.as_secs_f64();
        report(
            &format!("  {route}"),
            format_args!("{small:>8.2?} {large:>8.2?}  {ratio:.2}"),
        );
    }
}

impl Side {
    async fn start(rabbit: &Rabbit, backlog: u32) -> Self {
        let (redis, minio, circuit) = (Redis::start(), Minio::start(None), toy::unique_circuit());
        let mut options = BucketOptions::default();
        options.settings = minio
            .settings()
            .into_iter()
            .map(|(k, v)| (k, v.into()))
            .collect();
        let parts = Parts {
            state: Arc::new(RedisState::new(&redis.url.clone().into()).unwrap()),
            queue: Arc::new(AmqpQueue::new(&rabbit.coordinator_url().into()).unwrap()),
            objects: Arc::new(Bucket::open(&Minio::BUCKET.parse().unwrap(), &options).unwrap()),
            circuits: Arc::new(ToyCircuits::new(vec![circuit.clone()])),
        };
        let mut policy = Policy::default();
        policy.max_open_jobs = u32::MAX.into();
        let coordinator = Arc::new(Coordinator::new(parts, policy).unwrap());
        let options = ServerOptions::new(([127, 0, 0, 1], 0).into());
        let server = Server::bind(coordinator, options).await.unwrap();
        let client = Client::new(&server.url(), None).unwrap();
        let server = AbortOnDropHandle::new(tokio::spawn(server.run(CancellationToken::new())));
        until("it is ready", async || client.ready().await.is_ok()).await;

        let submit = async |root| {
            client
                .submit(&toy::input(root), &Default::default())
                .await
                .unwrap();
        };
        stream::iter(0..backlog)
            .for_each_concurrent(8, submit)
            .await;
        let queued = client.queue().await.unwrap().circuits[0].queued;
        assert_eq!(queued, u64::from(backlog) * PARTITIONS as u64);
        Self {
            client,
            circuit,
            times: BTreeMap::new(),
            _server: server,
            _services: (redis, minio),
        }
    }

    async fn time<T, E: std::fmt::Debug>(
        &mut self,
        route: &'static str,
        call: impl Future<Output = Result<T, E>>,
    ) -> T {
        let sent = Instant::now();
        let answer = call.await.unwrap();
        self.times.entry(route).or_default().push(sent.elapsed());
        answer
    }

    /// Proves one new job as a worker would, cancels another, and reads everything.
    async fn round(&mut self, root: u32) {
        let (client, engine) = (self.client.clone(), ToyEngine::new(&self.circuit));
        let inputs = [root, root + 1].map(toy::input);
        // Urgent, so that it is the job that the claims are granted.
        let options = SubmitOptions {
            priority: Some(Priority::High),
            ..Default::default()
        };
        let job = self
            .time("POST /v1/jobs", client.submit(&inputs[0], &options))
            .await
            .job
            .id;
        let doomed = client.submit(&inputs[1], &options).await.unwrap().job.id;
        self.time("DELETE /v1/jobs/{id}", client.cancel(&doomed))
            .await;

        let heartbeat = Heartbeat {
            worker: "worker".parse().unwrap(),
            version: String::new(),
            circuits: engine.circuits(),
            devices: Vec::new(),
            leases: Vec::new(),
            leaving: false,
        };
        self.time("POST /v1/work/heartbeat", client.heartbeat(&heartbeat))
            .await;
        let mut index = 0;
        while index < PARTITIONS {
            let claim = Claim {
                worker: heartbeat.worker.clone(),
                partition: Some(PartitionId {
                    job: job.clone(),
                    index,
                }),
                nonce: 0,
            };
            let Verdict::Granted(grant) =
                self.time("POST /v1/work/claim", client.claim(&claim)).await
            else {
                panic!("the only worker should get the partition");
            };
            // Now and then the backlog gets its turn.
            index += usize::from(grant.lease.partition.job == job);
            let input = client.download(&grant.input).await.unwrap();
            let (witness, _) = engine.prepare(&self.circuit, &input).unwrap();
            let proof = engine.prove(0, witness).unwrap().proof;
            client.upload(&grant.output, proof.into()).await.unwrap();
            let report = Report {
                lease: grant.lease,
                ending: Ending::Proved(Default::default()),
            };
            self.time("POST /v1/work/report", client.report(&report))
                .await;
        }

        self.time("GET /v1/jobs/{id}", client.job(&job, Duration::ZERO))
            .await;
        let proof = self
            .time("GET /v1/jobs/{id}/proof", client.proof(&job))
            .await;
        assert!(toy::verifies(root, &proof));
        self.time("GET /v1/jobs", client.jobs(50, None)).await;
        self.time("GET /v1/queue", client.queue()).await;
        self.time("GET /v1/workers", client.workers()).await;
        self.time("GET /readyz", client.ready()).await;
    }
}
