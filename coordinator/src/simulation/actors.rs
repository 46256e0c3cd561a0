//! Those who act on the simulated cluster: submitters, workers, an operator and a saboteur.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tenfold_common::api::{Feature, JobState, UsageBy, UsageQuery};
use tenfold_common::ids::{CircuitId, Lane, MinerId, PartitionId, Priority};
use tenfold_common::protocol::{
    Claim, ClaimRequest, Ending, Grant, Heartbeat, HeartbeatRequest, Lease, Report, Verdict,
};
use tenfold_common::queue::QueueId;
use tenfold_common::time::Moment;
use tokio::time::{Instant, sleep, sleep_until};

use super::SECOND;
use super::oracle::Said;
use super::services::{Service, Sums, WINDOW_POST, WINNING_POST, circuits, proves, target};
use super::world::{COORDINATORS, World};
use crate::fleet::Identity;
use crate::job::JobRequest;
use crate::service::Scope;
use crate::{Circuits, Coordinator, Origin};

/// Their tokens have no limits of their own.
pub const SUBMITTERS: [&str; 2] = ["alice", "bob"];

/// What each machine costs: a millionth for each millisecond.
pub const PRICE_PER_HOUR: f64 = 3.6;

/// While there are faults, no worker can prove the first partition of this input.
const POISON: u8 = 5;

pub async fn reconciler(world: &Arc<World>, index: usize, period: Duration) {
    let mut readings = Default::default();
    loop {
        sleep(period / 2).await;
        world.pause(period.as_millis() as u64).await;
        let readings = &mut readings;
        let pass = |coordinator: Arc<Coordinator>| async move {
            let (leases, stragglers, queue, finished, adopted) = tokio::join!(
                biased;
                coordinator.advance_jobs(),
                coordinator.hedge_stragglers(),
                coordinator.repair_queues(readings),
                coordinator.collect(),
                coordinator.adopt_jobs(),
            );
            if world.chance(0.1) || period.as_secs() > 60 {
                let before = world.objects().len();
                coordinator.collect_orphans().await?;
                if !world.is_faulty() && world.objects().len() < before {
                    world.oracle().reached("a stray folder was collected");
                }
            }
            leases.and(stragglers).and(queue).and(finished).and(adopted)
        };
        let passed = world.on(index, pass).await;
        assert!(
            passed.is_some() || world.is_faulty() || world.has_late() || world.has_outage(),
            "a pass failed without a fault"
        );
    }
}

/// Wakes each coordinator's long polls, from its start to its crash.
pub async fn waker(world: &Arc<World>) {
    let wake = |coordinator: Arc<Coordinator>| async move {
        coordinator.wake_polls().await;
        Ok(())
    };
    let keep_waking = async |index| {
        loop {
            world.on(index, wake).await;
            sleep(world.policy.tick()).await;
        }
    };
    join_all((0..COORDINATORS).map(keep_waking)).await;
}

pub async fn submitter(world: &Arc<World>) {
    loop {
        submit(world).await;
        world.pause(14_000).await;
    }
}

/// Submits one of a few inputs, twice at once, and sometimes cancels it.
pub async fn submit(world: &Arc<World>) {
    let account = world.pick(&SUBMITTERS);
    let content = match world.below(8) {
        6 => WINDOW_POST + world.below(2) as u8,
        7 => WINNING_POST + world.below(2) as u8,
        sealing => sealing as u8,
    };
    let wanted_by = world
        .chance(0.3)
        .then(|| Moment::FromNow(SECOND * world.below(60) as u32));
    let send = async |priority| {
        let request = move |coordinator: Arc<Coordinator>| async move {
            let mut request = JobRequest::plain(account, priority);
            request.origin = Origin::new(Some(MinerId(1000)), Some(content.into()));
            request.wanted_by = wanted_by;
            let submission = Sums.read(&[content], &Default::default()).unwrap();
            coordinator.submit(&request, &submission).await
        };
        let job = world.call(request).await?.0.job;
        world.oracle().accepted(account, content, priority, &job);
        Some(job.id)
    };
    let priorities = [
        world.pick(&Priority::ALL),
        world.pick(&[Priority::Low, Priority::Normal]),
    ];
    let (first, second) = tokio::join!(biased; send(priorities[0]), send(priorities[1]));
    if let Some(id) = first.or(second).filter(|_| world.chance(0.2)) {
        world.pause(6000).await;
        world
            .call(|c| async move { c.cancel(&id, Scope::All, false).await })
            .await;
    }
}

/// Asks for the proof of every job, as a client would.
pub async fn fetch_proofs(world: &Arc<World>) {
    let jobs = world.oracle().jobs();
    for job in jobs {
        let id = job.id.clone();
        let proof = world
            .call(|c| async move { c.proof(&id, Scope::All, Default::default()).await })
            .await;
        assert_eq!(
            proof.is_some(),
            job.state() == JobState::Done,
            "invariant 1"
        );
        if let Some(proof) = proof {
            assert_eq!(proof.len(), 3 * job.partitions.len(), "invariant 1");
            let mut parts = proof.chunks(3).enumerate();
            assert!(parts.all(|(k, part)| proves(&job, k, part)), "invariant 1");
        }
    }
}

/// Purges queues, and holds messages to release them later.
pub async fn saboteur(world: &Arc<World>) {
    loop {
        world.pause(20_000).await;
        let queue = QueueId {
            circuit: circuits().swap_remove(world.below(4) as usize),
            priority: world.pick(&Priority::ALL),
        };
        let taken = std::mem::take(world.broker().queue(&queue));
        if world.chance(0.5) {
            let later = world.clone();
            world.send_late(async move { later.broker().queue(&queue).extend(taken) });
        }
    }
}

/// Takes one service down at a time.
pub async fn outages(world: &Arc<World>) {
    use Service::{Broker, Coordinators, Objects, State};
    loop {
        world.pause(200_000).await;
        world.set_down(Some(world.pick(&[State, Broker, Objects, Coordinators])));
        sleep(world.policy.lease).await;
        world
            .oracle()
            .reached("a service was down for longer than a lease");
        world.pause(30_000).await;
        world.set_down(None);
    }
}

/// Turns the feature `accounts` on, as the last step of an upgrade.
pub async fn upgrade(world: &Arc<World>) {
    let enable = |c: Arc<Coordinator>| async move { c.enable(Feature::Accounts).await };
    while world.call(enable).await.is_none() {
        sleep(SECOND).await;
    }
}

/// Reads the usage as an operator would, and has the oracle compare it with the proofs.
pub async fn check_usage(world: &Arc<World>) {
    for by in [UsageBy::Submitter, UsageBy::Worker] {
        let mut query = UsageQuery::default();
        query.by = Some(by);
        let usage = world
            .on(0, async |c| c.usage(&query, Scope::All).await)
            .await;
        world.oracle().check_usage(&usage.unwrap());
    }
}

/// Drains and releases workers at random.
pub async fn operator(world: &Arc<World>) {
    loop {
        world.pause(60_000).await;
        let workers = world.call(|c| async move { c.workers().await }).await;
        let mut workers = workers.map(|list| list.workers).unwrap_or_default();
        if !workers.is_empty() {
            let id = workers
                .swap_remove(world.below(workers.len() as u64) as usize)
                .worker
                .id;
            let same = id.clone();
            world.call(|c| async move { c.drain(&same).await }).await;
            world.pause(10_000).await;
            world.call(|c| async move { c.release(&id).await }).await;
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Behaviour {
    Honest,
    /// Reports proofs that are wrong, missing, or replaced afterwards.
    Lies,
    /// Reports errors.
    Errs,
    /// Sends heartbeats, and never finishes.
    Stalls,
    /// Hands everything back.
    Quits,
}

/// A machine that runs one worker after another, each under a new name. Some have no broker.
pub struct Machine {
    account: &'static str,
    behaviour: Behaviour,
    pub circuits: Vec<CircuitId>,
}

impl Machine {
    pub fn new(account: &'static str, behaviour: Behaviour) -> Self {
        Self {
            account,
            behaviour,
            circuits: circuits(),
        }
    }

    pub async fn run(&self, world: &Arc<World>) {
        loop {
            let name = format!("{:x}", world.below(u64::MAX)).parse().unwrap();
            let worker = Worker {
                world,
                who: Identity::new(self.account.parse().unwrap(), name),
                behaviour: self.behaviour,
                has_broker: world.chance(0.6),
                circuits: &self.circuits,
                leases: RefCell::default(),
                frozen_until: Cell::new(Instant::now()),
            };
            let posts = worker.slot(&[Lane::WindowPost, Lane::WinningPost]);
            let sealing = || worker.slot(&[Lane::Sealing]);
            let slots = async { tokio::join!(biased; sealing(), sealing(), posts) };
            tokio::select! {
                biased;
                () = worker.send_heartbeats() => {}
                _ = slots => {}
            }
        }
    }
}

struct Worker<'a> {
    world: &'a Arc<World>,
    who: Identity,
    behaviour: Behaviour,
    /// Without one, it asks for work by long poll.
    has_broker: bool,
    circuits: &'a [CircuitId],
    leases: RefCell<Vec<Lease>>,
    frozen_until: Cell<Instant>,
}

impl Worker<'_> {
    async fn wait_while_frozen(&self) {
        if self.frozen_until.get() > Instant::now() {
            sleep_until(self.frozen_until.get()).await;
        }
    }

    /// Sends heartbeats until the worker dies.
    async fn send_heartbeats(&self) {
        let world = self.world;
        let mortality = if self.behaviour == Behaviour::Honest {
            0.02
        } else {
            0.06
        };
        while !world.fault(mortality) {
            if world.fault(0.03) {
                self.frozen_until
                    .set(Instant::now() + Duration::from_secs(world.below(30)));
            }
            self.wait_while_frozen().await;
            let beat = Heartbeat {
                worker: self.who.name.clone(),
                version: String::new(),
                circuits: self.circuits.to_vec(),
                devices: Vec::new(),
                leases: self.leases.borrow().clone(),
                leaving: false,
            };
            let (who, oracle) = (self.who.clone(), world.clone());
            let request = |coordinator: Arc<Coordinator>| async move {
                for lease in &beat.leases {
                    oracle.oracle().said(lease, Said::Renew);
                }
                let mut beat = HeartbeatRequest::from(beat);
                beat.price_per_hour = PRICE_PER_HOUR.try_into().ok();
                coordinator.heartbeat(&who, &beat).await
            };
            world.call(request).await;
            sleep(world.policy.heartbeat()).await;
        }
    }

    /// Proves one partition after another, each time claiming in one of `lanes`.
    async fn slot(&self, lanes: &[Lane]) {
        let world = self.world;
        loop {
            world.pause(1500).await;
            self.wait_while_frozen().await;
            let pop = |queue: QueueId| Some((world.broker().queue(&queue).pop_front()?, queue));
            let (lane, queues) = (world.pick(lanes), QueueId::all(self.circuits).into_iter());
            let mut queues = queues.filter(|it| self.has_broker && it.circuit.lane() == lane);
            let message = queues.find_map(pop);
            let is_busy = !self.leases.borrow().is_empty();
            if self.has_broker && message.is_none() && world.chance(0.8) {
                continue;
            }
            let partition = message.as_ref().map(|(partition, _)| partition.clone());
            match (self.claim(partition, lane).await, message) {
                (Some(Verdict::Granted(grant)), _) => {
                    assert!(
                        grant.circuit.lane() >= lane,
                        "a slot got what it has no room for"
                    );
                    self.leases.borrow_mut().push(grant.lease.clone());
                    self.attempt(&grant).await;
                    self.leases
                        .borrow_mut()
                        .retain(|lease| *lease != grant.lease);
                }
                (Some(Verdict::Yield) | None, Some((partition, queue))) => {
                    if is_busy {
                        world.oracle().reached("a busy worker yielded");
                    }
                    world.broker().queue(&queue).push_front(partition);
                }
                _ => {}
            }
        }
    }

    async fn claim(&self, partition: Option<PartitionId>, lane: Lane) -> Option<Verdict> {
        let claim = Claim {
            worker: self.who.name.clone(),
            partition,
            nonce: self.world.below(u64::MAX),
        };
        self.world
            .oracle()
            .claiming(&self.who, &claim, self.world.now());
        let (who, ticket) = (self.who.clone(), claim.partition.clone());
        let (mut asked, has_broker) = (ClaimRequest::from(claim), self.has_broker);
        asked.lane = lane;
        let request = move |c: Arc<Coordinator>| async move {
            let response = match has_broker {
                true => c.claim(&who, &asked).await?,
                false => c.poll(&who, &asked, pending()).await?,
            };
            Ok(response.verdict)
        };
        if let Some(verdict) = self.world.call(request.clone()).await {
            return Some(verdict);
        }
        let repeated_at = self.world.now();
        let verdict = self.world.call(request).await?;
        if let Verdict::Granted(grant) = &verdict {
            self.world.oracle().repeated(ticket, grant, repeated_at);
        }
        Some(verdict)
    }

    async fn attempt(&self, grant: &Grant) {
        let world = self.world;
        world.oracle().granted(grant);
        let input = world.objects().get(&target(&grant.input)).cloned();
        let is_slow = self.behaviour == Behaviour::Stalls || world.fault(0.05);
        world.pause(if is_slow { 80_000 } else { 3000 }).await;
        self.wait_while_frozen().await;

        let upload = |proof: Vec<u8>| world.objects().insert(target(&grant.output), proof.into());
        let (salt, proved) = (world.below(256) as u8, Ending::Proved(Default::default()));
        let ending = match (self.behaviour, input.as_deref()) {
            (Behaviour::Errs, _) => Ending::Failed("error".to_owned()),
            (Behaviour::Honest, Some([POISON, 0])) if world.is_faulty() => {
                Ending::Failed("poison".to_owned())
            }
            (Behaviour::Honest, Some(&[content, index])) => {
                upload(vec![content ^ u8::from(world.fault(0.02)), index, salt]);
                proved
            }
            (Behaviour::Lies, Some(&[content, index])) => {
                match world.below(8) {
                    0 => None,
                    1 => upload(vec![content, index, salt]),
                    2 | 3 => upload(vec![content, index]),
                    4 | 5 => upload(vec![content, index + 1, salt]),
                    _ => upload(vec![content + 1, index, salt]),
                };
                proved
            }
            _ => Ending::HandedBack("not today".to_owned()),
        };
        let overwrite = async {
            if self.behaviour == Behaviour::Lies {
                world.pause(100).await;
                upload(vec![0xff; 3]);
            }
        };
        tokio::join!(biased; self.report(&grant.lease, ending), overwrite);
    }

    async fn report(&self, lease: &Lease, ending: Ending) {
        let lease = lease.clone();
        self.world.oracle().said(&lease, (&ending).into());
        let request =
            |c: Arc<Coordinator>| async move { c.report(&Report { lease, ending }).await };
        for _ in 0..3 {
            if self.world.call(request.clone()).await.is_some() {
                return;
            }
        }
    }
}
