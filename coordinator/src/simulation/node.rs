//! A worker that is timed like the real one, for runs that measure what a fleet gets done.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tenfold_common::api::WorkerStatus;
use tenfold_common::ids::{Lane, PartitionId};
use tenfold_common::protocol::{Claim, Ending, Grant, Heartbeat, Lease, Report, Verdict};
use tenfold_common::queue::QueueId;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep};

use super::SECOND;
use super::oracle::Said;
use super::services::{Service, circuits_in, target};
use super::world::World;
use crate::Coordinator;
use crate::fleet::Identity;

/// How long a device takes for one proof.
pub const PROOF_TIME: Duration = Duration::from_secs(2);

/// What a node does with a partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Proves,
    /// Holds it for this long, and then reports an error.
    FailsAfter(Duration),
    /// Holds it for this long, and then hands it back.
    ReturnsAfter(Duration),
    /// Renews its lease for ever.
    Hoards,
    /// Proves this many partitions, to earn credit, and hoards all later ones.
    PaysThenHoards(u32),
    /// Never claims, so that it looks idle, and throws away the messages that it can get.
    Idles,
}

pub struct Node<'a> {
    world: &'a Arc<World>,
    pub who: Identity,
    pub way: Cell<Way>,
    slots: Semaphore,
    device: Mutex<()>,
    leases: RefCell<Vec<Lease>>,
    /// What the last heartbeat was answered with.
    pub status: Cell<WorkerStatus>,
    /// Whether it claims whatever it is told, and keeps the messages.
    is_hostile: bool,
    /// How many valid proofs it has made.
    pub proofs: Cell<u32>,
}

impl<'a> Node<'a> {
    pub fn new(world: &'a Arc<World>, account: &str, slots: usize, way: Way) -> Self {
        let name = format!("{:x}", world.below(u64::MAX)).parse().unwrap();
        Self {
            world,
            who: Identity::new(account.parse().unwrap(), name),
            way: Cell::new(way),
            slots: Semaphore::new(slots),
            device: Mutex::new(()),
            leases: RefCell::default(),
            status: Cell::new(WorkerStatus::Gone),
            is_hostile: false,
            proofs: Cell::new(0),
        }
    }

    pub fn hostile(mut self) -> Self {
        self.is_hostile = true;
        self
    }

    /// Works until the future is dropped, which is how a machine vanishes.
    pub async fn run(&self) {
        let mut attempts = FuturesUnordered::new();
        let mut next = Box::pin(self.next());
        let work = async {
            loop {
                tokio::select! {
                    biased;
                    Some(()) = attempts.next() => {}
                    (slot, grant) = &mut next => {
                        self.leases.borrow_mut().push(grant.lease.clone());
                        attempts.push(async move {
                            self.attempt(&grant).await;
                            self.leases.borrow_mut().retain(|it| *it != grant.lease);
                            drop(slot);
                        });
                        next = Box::pin(self.next());
                    }
                }
            }
        };
        tokio::join!(biased; self.send_heartbeats(), work);
    }

    /// Hands back all that it holds, as a worker does that is told to stop.
    pub async fn leave(&self) {
        for lease in self.leases.take() {
            self.report(&lease, Ending::HandedBack("stopping".to_owned()))
                .await;
        }
    }

    async fn send_heartbeats(&self) {
        loop {
            let beat = Heartbeat {
                worker: self.who.name.clone(),
                version: String::new(),
                circuits: circuits_in(Lane::Sealing),
                devices: Vec::new(),
                leases: self.leases.borrow().clone(),
                leaving: false,
            };
            for lease in &beat.leases {
                self.world.oracle().said(lease, Said::Renew);
            }
            let who = self.who.clone();
            let send = |c: Arc<Coordinator>| async move { c.heartbeat(&who, &beat.into()).await };
            if let Some(answer) = self.world.call(send).await {
                self.status.set(answer.standing);
                let mut leases = self.leases.borrow_mut();
                leases.retain(|lease| !answer.revoked.contains(lease));
            }
            sleep(self.world.policy.heartbeat()).await;
        }
    }

    fn take_message(&self) -> Option<(PartitionId, QueueId)> {
        let pop = |queue: QueueId| Some((self.world.broker().queue(&queue).pop_front()?, queue));
        let queues = QueueId::all(&circuits_in(Lane::Sealing)).into_iter();
        queues
            .filter(|_| !self.world.is_down(Service::Broker))
            .find_map(pop)
    }

    /// Waits for a free slot, and then for a grant.
    async fn next(&self) -> (impl Drop + '_, Grant) {
        let (world, slot) = (self.world, self.slots.acquire().await.unwrap());
        let mut poll_at = Instant::now();
        loop {
            let may_claim = self.is_hostile || self.status.get() == WorkerStatus::Active;
            let message = may_claim.then(|| self.take_message()).flatten();
            let is_due = message.is_some() || Instant::now() >= poll_at;
            if may_claim && is_due && self.way.get() != Way::Idles {
                poll_at = Instant::now() + world.policy.heartbeat();
                match (self.claim(message.as_ref()).await, message) {
                    (Some(Verdict::Granted(grant)), _) => return (slot, *grant),
                    (Some(Verdict::Yield) | None, Some((ticket, queue))) if !self.is_hostile => {
                        world.broker().queue(&queue).push_front(ticket);
                    }
                    _ => {}
                }
            }
            world.pause(if self.is_hostile { 3000 } else { 500 }).await;
        }
    }

    async fn claim(&self, message: Option<&(PartitionId, QueueId)>) -> Option<Verdict> {
        let (world, who) = (self.world, self.who.clone());
        let claim = Claim {
            worker: who.name.clone(),
            partition: message.map(|(ticket, _)| ticket.clone()),
            nonce: world.below(u64::MAX),
        };
        world.oracle().claiming(&who, &claim, world.now());
        let send = |c: Arc<Coordinator>| async move { c.claim(&who, &claim.into()).await };
        Some(world.call(send).await?.verdict)
    }

    async fn attempt(&self, grant: &Grant) {
        let ending = match self.way.get() {
            Way::Proves => self.prove(grant).await,
            Way::PaysThenHoards(left @ 1..) => {
                self.way.set(Way::PaysThenHoards(left - 1));
                self.prove(grant).await
            }
            Way::FailsAfter(time) => {
                sleep(time).await;
                Ending::Failed("error".to_owned())
            }
            Way::ReturnsAfter(time) => {
                sleep(time).await;
                Ending::HandedBack("not today".to_owned())
            }
            Way::Hoards | Way::PaysThenHoards(0) | Way::Idles => {
                while self.leases.borrow().contains(&grant.lease) {
                    sleep(self.world.policy.heartbeat()).await;
                }
                return;
            }
        };
        self.report(&grant.lease, ending).await;
    }

    /// Waits for the object store, and returns whether it came back within `seconds`.
    async fn reaches_store(&self, seconds: u32) -> bool {
        for _ in 0..seconds {
            if !self.world.is_down(Service::Objects) {
                return true;
            }
            sleep(SECOND).await;
        }
        false
    }

    async fn prove(&self, grant: &Grant) -> Ending {
        let world = self.world;
        let is_reached = self.reaches_store(15).await;
        let input = world.objects().get(&target(&grant.input)).cloned();
        let Some(input) = input.filter(|_| is_reached) else {
            return Ending::HandedBack("cannot fetch the input".to_owned());
        };
        let device = self.device.lock().await;
        sleep(PROOF_TIME).await;
        drop(device);
        if !self.reaches_store(300).await {
            return Ending::HandedBack("cannot store the proof".to_owned());
        }
        let proof = [&input[..], &[0]].concat().into();
        world.objects().insert(target(&grant.output), proof);
        self.proofs.set(self.proofs.get() + 1);
        Ending::Proved(Default::default())
    }

    async fn report(&self, lease: &Lease, ending: Ending) {
        let lease = lease.clone();
        self.world.oracle().said(&lease, (&ending).into());
        let send = |c: Arc<Coordinator>| async move { c.report(&Report { lease, ending }).await };
        while self.world.call(send.clone()).await.is_none() {
            sleep(3 * SECOND).await;
        }
    }
}
