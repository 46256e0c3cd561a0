//! The order in which the real coordinators hand out a backlog when nothing goes wrong.
//!
//! The worker here is no help to them. It takes its message from a random queue, and like a worker of
//! release 0.1.0 it does not say which key it has loaded.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use tenfold_common::api::JobDetails;
use tenfold_common::ids::{JobId, Lane, Priority, ProofKind};
use tenfold_common::protocol::{Claim, Ending, Grant, Heartbeat, Lease, Report, Verdict};
use tenfold_common::queue::QueueId;
use tokio::time::sleep;

use super::oracle::Said;
use super::services::{WINDOW_POST, WINNING_POST, circuits, salted, target};
use super::world::{COORDINATORS, World};
use super::{SECOND, in_simulated_time};
use crate::Coordinator;
use crate::fleet::Identity;
use crate::job::{Job, JobRequest};
use crate::schedule::MAX_PASSED_OVER;

const SEEDS: u64 = 8;

/// The contents of jobs with five partitions, on the first circuit and on the second.
const CONTENTS: [u8; 2] = [4, 9];

/// Submits the input `content` as a new job. All such jobs have one submitter.
pub async fn submit(world: &Arc<World>, content: u8, priority: Priority) -> JobId {
    submit_as(world, JobRequest::plain("node", priority), content)
        .await
        .job
        .id
}

pub async fn submit_as(world: &Arc<World>, mut request: JobRequest, content: u8) -> JobDetails {
    request.limits.max_open_jobs = NonZeroU64::new(1_000_000);
    let submission = salted(content, world.below(u64::MAX));
    let submit = |c: Arc<Coordinator>| async move { c.submit(&request, &submission).await };
    world.on(0, submit).await.unwrap().0
}

/// Sends the heartbeat of a worker that has every key.
pub async fn heartbeat(world: &Arc<World>, who: &Identity, leases: Vec<Lease>) {
    (leases.iter()).for_each(|lease| world.oracle().said(lease, Said::Renew));
    let heartbeat = Heartbeat {
        worker: who.name.clone(),
        version: String::new(),
        circuits: circuits(),
        devices: Vec::new(),
        leases,
        leaving: false,
    };
    let send = async |c: Arc<Coordinator>| c.heartbeat(who, &heartbeat.into()).await;
    world.on(0, send).await.unwrap();
}

pub async fn report(world: &Arc<World>, grant: Grant, ending: Ending) {
    world.oracle().said(&grant.lease, (&ending).into());
    let lease = grant.lease;
    let send = async |c: Arc<Coordinator>| c.report(&Report { lease, ending }).await;
    world.on(0, send).await.unwrap();
}

/// Uploads a valid proof, and reports it.
pub async fn deliver(world: &Arc<World>, grant: Grant) {
    let input = world.objects()[&target(&grant.input)].clone();
    let proof = [&input[..], &[0]].concat().into();
    world.objects().insert(target(&grant.output), proof);
    report(world, grant, Ending::Proved(Default::default())).await;
}

struct Cluster {
    world: Arc<World>,
    worker: Identity,
}

impl Cluster {
    fn new(seed: u64) -> Self {
        Self {
            world: World::new(seed, false),
            worker: Identity::new("fleet".parse().unwrap(), "worker".parse().unwrap()),
        }
    }

    /// Submits `jobs` jobs of five partitions.
    async fn submit(&self, jobs: usize, circuit: usize, priority: Priority) {
        for _ in 0..jobs {
            self.submit_content(CONTENTS[circuit], priority).await;
        }
    }

    async fn submit_content(&self, content: u8, priority: Priority) {
        submit(&self.world, content, priority).await;
        sleep(Duration::from_millis(1)).await;
    }

    /// Takes a message and claims with it. The claim is sent twice, the second time to any
    /// coordinator, and must get the same grant. No reconciler runs, so a missing message would show.
    async fn claim(&self) -> (Grant, Job) {
        let (world, who) = (&self.world, &self.worker);
        heartbeat(world, who, Vec::new()).await;

        let mut queues = QueueId::all(&circuits());
        queues.retain(|queue| !world.broker().queue(queue).is_empty());
        let queue = &queues[world.below(queues.len() as u64) as usize];
        let claim = Claim {
            worker: who.name.clone(),
            partition: world.broker().queue(queue).pop_front(),
            nonce: world.below(u64::MAX),
        };
        world.oracle().claiming(who, &claim, world.now());
        let claim_on = async |index| {
            let send = async |c: Arc<Coordinator>| c.claim(who, &claim.clone().into()).await;
            match world.on(index, send).await.map(|it| it.verdict) {
                Some(Verdict::Granted(grant)) => *grant,
                other => panic!("the only worker got {other:?}"),
            }
        };
        let grant = claim_on(0).await;
        let repeated = claim_on(world.below(COORDINATORS as u64) as usize).await;
        assert_eq!(grant.lease, repeated.lease);

        let jobs = world.oracle().jobs();
        for circuit in circuits() {
            let own = jobs.iter().filter(|job| job.circuit == circuit);
            let queues = QueueId::all(std::slice::from_ref(&circuit));
            let messages: usize = queues.iter().map(|it| world.broker().queue(it).len()).sum();
            assert!(
                messages >= own.flat_map(Job::pending).count(),
                "invariant 6"
            );
        }
        let mut jobs = jobs.into_iter();
        let job = jobs.find(|job| job.id == grant.lease.partition.job);
        (grant, job.unwrap())
    }

    /// Proves `count` partitions, one a second. Returns the job of each, as it was just after the grant.
    async fn prove(&self, count: usize) -> Vec<Job> {
        let mut jobs = Vec::new();
        for _ in 0..count {
            let (grant, job) = self.claim().await;
            sleep(SECOND).await;
            deliver(&self.world, grant).await;
            jobs.push(job);
        }
        jobs
    }
}

fn on_each_seed(scenario: impl AsyncFn(&Cluster)) {
    for seed in 0..SEEDS {
        in_simulated_time(async {
            let cluster = Cluster::new(seed);
            scenario(&cluster).await;
            assert_eq!(cluster.world.oracle().unfinished(), 0);
            cluster.world.end();
        });
    }
}

/// The lengths of the runs of jobs with the same `key`.
fn runs<K: PartialEq>(jobs: &[Job], key: impl Fn(&Job) -> K) -> Vec<usize> {
    let runs = jobs.chunk_by(|a, b| key(a) == key(b));
    runs.map(<[Job]>::len).collect()
}

#[test]
fn jobs_are_finished_one_by_one_by_urgency_and_then_by_age() {
    on_each_seed(async |cluster| {
        for priority in [Priority::Low, Priority::High, Priority::Normal] {
            cluster.submit(2, 0, priority).await;
        }
        let jobs = cluster.prove(30).await;
        assert_eq!(runs(&jobs, |job| job.id.clone()), [5; 6]);
        assert!(jobs.is_sorted_by_key(|job| (std::cmp::Reverse(job.priority), job.submitted_at)));
    });
}

#[test]
fn a_retry_waits_for_more_urgent_work_and_then_passes_its_own_priority() {
    on_each_seed(async |cluster| {
        cluster.submit(3, 0, Priority::Normal).await;
        let (grant, _) = cluster.claim().await;
        let retried = grant.lease.partition.clone();
        cluster.submit(1, 0, Priority::High).await;
        report(&cluster.world, grant, Ending::Failed("error".into())).await;

        let queue = async |c: Arc<Coordinator>| c.queue(ProofKind::ALL).await;
        let (view, waits) = cluster.world.on(0, queue).await.unwrap();
        let queued = &view.circuits[0].queued_by_priority;
        assert_eq!(Priority::ALL.map(|it| queued[&it]), [0, 5, 15, 0]);
        assert!(waits.keys().all(|it| it.priority < Priority::Critical));

        let jobs = cluster.prove(20).await;
        assert!(jobs[..5].iter().all(|job| job.priority == Priority::High));
        assert_eq!(jobs[5].id, retried.job);
        assert_eq!(jobs[5].partitions[retried.index].attempts.len(), 2);
    });
}

#[test]
fn retries_of_a_low_priority_do_not_hide_a_critical_job() {
    in_simulated_time(async {
        let cluster = Cluster::new(0);
        // Many jobs get a retry. The critical job arrives when half of them have one.
        let mut grants = Vec::new();
        for _ in 0..40 {
            cluster.submit_content(0, Priority::Low).await;
            grants.push(cluster.claim().await.0);
        }
        for (index, grant) in grants.into_iter().enumerate() {
            if index == 20 {
                cluster.submit(1, 0, Priority::Critical).await;
            }
            report(
                &cluster.world,
                grant,
                Ending::HandedBack("reclaimed".into()),
            )
            .await;
            sleep(Duration::from_millis(1)).await;
        }
        let jobs = cluster.prove(5).await;
        assert!(jobs.iter().all(|job| job.priority == Priority::Critical));
        cluster.world.end();
    });
}

#[test]
fn a_low_priority_gets_one_partition_in_33_under_an_urgent_backlog() {
    on_each_seed(async |cluster| {
        cluster.submit(1, 0, Priority::Low).await;
        cluster.submit(20, 0, Priority::Critical).await;
        let (jobs, passed) = (cluster.prove(105).await, MAX_PASSED_OVER as usize);
        let expected = [passed, 1, passed, 1, passed, 1, 4, 2];
        assert_eq!(runs(&jobs, |job| job.priority), expected);
    });
}

#[test]
fn a_worker_changes_its_key_only_when_the_other_circuit_has_waited_for_the_limit() {
    on_each_seed(async |cluster| {
        for _ in 0..10 {
            cluster.submit(1, 0, Priority::Normal).await;
            cluster.submit(1, 1, Priority::Normal).await;
        }
        assert_eq!(cluster.world.policy.max_key_wait, 20 * SECOND);
        let jobs = cluster.prove(100).await;
        let expected = [20, 20, 20, 20, 10, 10];
        assert_eq!(runs(&jobs, |job| job.circuit.clone()), expected);
    });
}

#[test]
fn each_post_goes_before_all_sealing_which_then_goes_on_with_the_same_key() {
    on_each_seed(async |cluster| {
        cluster.submit(1, 1, Priority::Critical).await;
        cluster.submit(1, 0, Priority::Critical).await;
        let mut jobs = cluster.prove(2).await;
        for content in [WINDOW_POST + 2, WINNING_POST] {
            cluster.submit_content(content, Priority::Low).await;
        }
        jobs.extend(cluster.prove(12).await);
        assert_eq!(runs(&jobs, |job| job.id.clone()), [2, 1, 3, 3, 5]);
        assert_eq!(
            [2, 3].map(|at| jobs[at].lane()),
            [Lane::WinningPost, Lane::WindowPost]
        );
        assert_eq!(jobs[0].id, jobs[6].id);
    });
}
