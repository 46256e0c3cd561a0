//! Workers that have no broker, and reach only the coordinator.

mod with_services;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tenfold_client::Client;
use tenfold_common::api::{JobState, JobView, SubmitOptions, Via, WorkerStatus};
use tenfold_common::ids::Priority;
use tenfold_common::protocol::{
    CallError, Claim, ClaimRequest, ClaimResponse, Dispatcher, Heartbeat, HeartbeatResponse,
    ObjectLocation, Receipt, Report, Verdict,
};
use tenfold_common::queue::{Publisher, QueueId};
use tenfold_coordinator::tokens::Role;
use tenfold_testkit::toy::{Conduct, PARTITIONS, ToyEngine};
use tenfold_testkit::{TIMEOUT, free_port, until};

use crate::checks::{Brake, attempts, outcomes, submit, submit_with, worker};
use crate::embedded::Embedded;

type Answer = Result<ClaimResponse, CallError>;

/// A client whose polls' answers pass through `meddle`.
#[derive(Clone)]
struct Meddled {
    client: Client,
    meddle: Arc<dyn Fn(ClaimResponse) -> Answer + Send + Sync>,
    /// How many transfers have been tried at a presigned URL.
    at_the_store: Arc<AtomicUsize>,
    /// Whether it acts as release 0.1.0, which has no long poll.
    is_released: Arc<AtomicBool>,
}

impl Meddled {
    fn new(
        server: &Embedded,
        meddle: impl Fn(ClaimResponse) -> Answer + Send + Sync + 'static,
    ) -> Self {
        Self {
            client: server.client.clone(),
            meddle: Arc::new(meddle),
            at_the_store: Arc::default(),
            is_released: Arc::default(),
        }
    }

    fn count(&self, location: &ObjectLocation) {
        let is_presigned = matches!(location, ObjectLocation::Presigned { .. });
        self.at_the_store.fetch_add(is_presigned.into(), SeqCst);
    }
}

#[async_trait]
impl Dispatcher for Meddled {
    async fn heartbeat(&self, heartbeat: &Heartbeat) -> Result<HeartbeatResponse, CallError> {
        self.client.heartbeat(heartbeat).await
    }

    async fn claim(&self, claim: &Claim) -> Result<Verdict, CallError> {
        self.client.claim(claim).await
    }

    async fn long_poll(&self, request: &ClaimRequest) -> Answer {
        if self.is_released.load(SeqCst) {
            return Err(CallError::Unsupported("it has no long poll".to_owned()));
        }
        (self.meddle)(self.client.long_poll(request).await?)
    }

    async fn download(&self, input: &ObjectLocation) -> Result<Bytes, CallError> {
        self.count(input);
        self.client.download(input).await
    }

    async fn upload(&self, output: &ObjectLocation, proof: Bytes) -> Result<(), CallError> {
        self.count(output);
        self.client.upload(output, proof).await
    }

    async fn report(&self, report: &Report) -> Result<Receipt, CallError> {
        self.client.report(report).await
    }
}

/// No lease ends here, and the polling fallback gets nothing.
async fn untimed() -> Embedded {
    let mut server = Embedded::start_untimed().await;
    server.has_broker = false;
    server
}

#[track_caller]
fn assert_nothing_was_wasted(job: &JobView) {
    let ways: Vec<_> = attempts(job).map(|attempt| attempt.via).collect();
    assert_eq!(ways, [Via::Queue; PARTITIONS], "{job:#?}");
}

#[tokio::test]
async fn both_sorts_of_worker_share_one_backlog_in_one_order() {
    let (mut server, brake) = (untimed().await, Brake::new());
    let low = submit(&server.client, 1).await;
    let options = SubmitOptions {
        priority: Some(Priority::High),
        ..Default::default()
    };
    let high = submit_with(&server.client, 2, &options).await;
    let queue = QueueId {
        circuit: server.circuits[0].clone(),
        priority: Priority::High,
    };
    let mut workers = Vec::new();
    for (name, has_broker) in [("polling", false), ("queued", true)] {
        server.has_broker = has_broker;
        workers.push(server.worker(name, brake.on(server.engine())));
        let looks_ahead = |job: &_| outcomes(job, name).len() == 2;
        high.when(&server.client, "it holds two", looks_ahead).await;
        // The polls' messages go, and all the others stay. That is awaited before the next worker
        // starts, because a message that it is still claiming hides one of the surplus.
        let pending = (PARTITIONS - 2 * workers.len()) as u64;
        until("each pending partition has one message", async || {
            server.queue.depth(&queue).await.unwrap() == pending
        })
        .await;
    }
    assert_eq!(attempts(&low.view(&server.client).await).count(), 0);
    drop(brake);
    for job in [high, low] {
        assert_nothing_was_wasted(&job.proved(&server.client).await);
    }
}

#[tokio::test]
async fn idle_workers_that_poll_get_one_partition_each_before_any_gets_two() {
    let (server, brake) = (untimed().await, Brake::new());
    let (names, mut workers) = ((0..PARTITIONS).map(|n| n.to_string()), Vec::new());
    for name in names.clone() {
        workers.push(server.worker(&name, brake.on(server.engine())));
        worker(&server.client, &name, WorkerStatus::Active).await;
    }
    let job = submit(&server.client, 1).await;
    let is_taken = |job: &_| attempts(job).count() == PARTITIONS;
    let view = job.when(&server.client, "all is held", is_taken).await;
    assert!(names.into_iter().all(|it| outcomes(&view, &it).len() == 1));
    drop(brake);
    assert_nothing_was_wasted(&job.proved(&server.client).await);
}

#[tokio::test]
async fn a_poll_whose_answer_was_lost_finds_its_grant_again() {
    let (server, grants) = (untimed().await, Arc::new(AtomicUsize::new(0)));
    let seen = grants.clone();
    let lossy = Meddled::new(&server, move |response| match response.verdict {
        Verdict::Granted(_) if seen.fetch_add(1, SeqCst).is_multiple_of(2) => {
            Err(CallError::Unavailable("lost".to_owned()))
        }
        _ => Ok(response),
    });
    let jobs = [
        submit(&server.client, 1).await,
        submit(&server.client, 2).await,
    ];
    let _worker = server.worker_with(&lossy, "lossy", server.engine(), |_| {});
    for job in jobs {
        assert_nothing_was_wasted(&job.proved(&server.client).await);
    }
    assert_eq!(grants.load(SeqCst), 2 * 2 * PARTITIONS);
}

#[tokio::test]
async fn a_worker_takes_overdue_work_until_its_coordinator_has_a_long_poll() {
    let (mut server, brake) = (Embedded::start().await, Brake::new());
    server.has_broker = false;
    let upgraded = Meddled::new(&server, Ok);
    upgraded.is_released.store(true, SeqCst);
    let _worker = server.worker_with(&upgraded, "early", brake.on(server.engine()), |_| {});
    let job = submit(&server.client, 1).await;
    let held = job.held_by(&server.client, "early").await;
    assert!(attempts(&held).all(|it| it.via == Via::SafetyNet));
    upgraded.is_released.store(false, SeqCst);
    drop(brake);
    let done = job.proved(&server.client).await;
    assert_eq!(attempts(&done).last().unwrap().via, Via::Queue);
}

#[tokio::test]
async fn objects_go_through_the_coordinator_if_the_store_is_out_of_reach_or_the_worker_says_so() {
    let server = untimed().await;
    let nowhere = ObjectLocation::Presigned {
        url: format!("http://127.0.0.1:{}/object", free_port()).into(),
        headers: Vec::new(),
    };
    for (root, relay_objects, tries) in [(1, false, 1), (2, true, 0)] {
        let nowhere = nowhere.clone();
        let cut_off = Meddled::new(&server, move |mut response| {
            if let Verdict::Granted(grant) = &mut response.verdict {
                (grant.input, grant.output) = (nowhere.clone(), nowhere.clone());
            }
            Ok(response)
        });
        let running = server.worker_with(&cut_off, "cut-off", server.engine(), |options| {
            (options.relay_objects, options.lookahead) = (relay_objects, Some(0));
        });
        let job = submit(&server.client, root).await;
        assert_nothing_was_wasted(&job.proved(&server.client).await);
        assert_eq!(cut_off.at_the_store.load(SeqCst), tries);
        running.stop.cancel();
        running.task.await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn a_token_without_a_place_to_wait_is_told_to_pause_but_still_gets_work() {
    // Two requests may wait, and one of them may be a given token's.
    let server = Embedded::start_with(|policy, options| {
        (policy.lease, options.max_connections) = (TIMEOUT * 4, Some(4));
    });
    let server = server.await;
    let beat = Heartbeat {
        worker: "crowded".parse().unwrap(),
        version: String::new(),
        circuits: vec![server.circuits[0].clone()],
        devices: Vec::new(),
        leases: Vec::new(),
        leaving: false,
    };
    let (client, job) = (&server.client, submit(&server.client, 1).await);
    client.heartbeat(&beat).await.unwrap();
    let poll = async |critical_only| {
        let mut request = ClaimRequest::from(Claim {
            worker: beat.worker.clone(),
            partition: None,
            nonce: rand::random(),
        });
        request.critical_only = critical_only;
        client.long_poll(&request).await
    };
    let takes_the_place = async {
        loop {
            let _ = client.job(&job.id, TIMEOUT).await;
        }
    };
    let is_crowded_out = async {
        let is_refused = async || {
            poll(true)
                .await
                .is_err_and(|it| it.to_string().contains("429"))
        };
        until("the poll has no place", is_refused).await;
        poll(false).await.unwrap().verdict
    };
    tokio::select! {
        biased;
        never = takes_the_place => never,
        verdict = is_crowded_out => assert!(matches!(verdict, Verdict::Granted(_))),
    }
}

#[tokio::test]
async fn only_the_coordinators_own_worker_can_fail_a_job_alone() {
    let mut server = Embedded::start_with(|policy, _| {
        (policy.own_account, policy.quarantine_after) = (Some("own".parse().unwrap()), u32::MAX);
        policy.lease = Duration::from_secs(2);
    })
    .await;
    let holders = [("rented", Role::Worker), ("own", Role::Worker)];
    let [rented, own] = server.clients(holders).await;
    let failing = ToyEngine {
        conduct: Conduct::NoWitness("poison".to_owned()),
        ..server.engine()
    };
    let job = submit(&server.client, 1).await;
    server.has_broker = false;
    let rented = server.worker_as(&rented, "rented", failing.clone());
    let has_failed_often = |job: &JobView| {
        assert_eq!(job.detail.as_ref().filter(|_| job.state.is_final()), None);
        job.partitions.iter().any(|it| it.attempts.len() > 3)
    };
    (job.when(&server.client, "it keeps failing", has_failed_often)).await;
    drop(rented);

    let _own = server.worker_as(&own, "own", failing);
    assert_eq!(job.ended(&server.client).await.state, JobState::Failed);
}
