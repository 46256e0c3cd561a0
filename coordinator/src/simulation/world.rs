//! The simulated world: its randomness, its clock, its coordinators and the network to them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tenfold_common::objects::ObjectKey;
use tenfold_common::time::Timestamp;
use tokio::sync::{broadcast, mpsc};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::oracle::Oracle;
use super::services::{Broker, Connection, Service, Sums, Tables};
use crate::pool::Pool;
use crate::service::Environment;
use crate::{Coordinator, Error, Parts, Policy};

pub const COORDINATORS: usize = 2;

const EPOCH: Timestamp = Timestamp(1_800_000_000_000);

type Late = BoxFuture<'static, ()>;

/// A coordinator, and what is cancelled when it crashes.
type Process = (Arc<Coordinator>, CancellationToken);

pub struct World {
    pub policy: Policy,
    pub announcements: broadcast::Sender<String>,
    began: Instant,
    random: Mutex<StdRng>,
    /// Scales every chance of a fault, so that some seeds have few faults and some many.
    severity: f64,
    faulty: AtomicBool,
    down: Mutex<Option<Service>>,
    coordinators: Mutex<[Option<Process>; COORDINATORS]>,
    late: mpsc::UnboundedSender<Late>,
    in_transit: tokio::sync::Mutex<(mpsc::UnboundedReceiver<Late>, FuturesUnordered<Late>)>,
    late_count: AtomicUsize,
    tables: Mutex<Tables>,
    broker: Mutex<Broker>,
    objects: Mutex<BTreeMap<ObjectKey, Bytes>>,
    oracle: Mutex<Oracle>,
}

impl World {
    pub fn new(seed: u64, verbose: bool) -> Arc<Self> {
        Self::with_policy(seed, verbose, |random| Policy {
            attempt_limit: Duration::from_secs(30),
            job_deadline: Duration::from_secs(3 * 3600),
            retention: Duration::from_secs(random.gen_range(20..7200)),
            quarantine_after: random.gen_range(1..=5),
            max_open_jobs: random.gen_range(2..=6),
            max_key_wait: Duration::from_secs(20),
            ..Policy::default()
        })
    }

    pub fn with_policy(
        seed: u64,
        verbose: bool,
        policy: impl FnOnce(&mut StdRng) -> Policy,
    ) -> Arc<Self> {
        let mut random = StdRng::seed_from_u64(seed);
        let policy = policy(&mut random);
        let (late, arrivals) = mpsc::unbounded_channel();
        Arc::new(Self {
            oracle: Mutex::new(Oracle::new(policy.clone(), verbose)),
            policy,
            announcements: broadcast::Sender::new(4),
            began: Instant::now(),
            severity: random.gen_range(0.1..2.0),
            random: Mutex::new(random),
            faulty: AtomicBool::new(false),
            down: Mutex::default(),
            coordinators: Mutex::default(),
            late,
            in_transit: tokio::sync::Mutex::new((arrivals, FuturesUnordered::new())),
            late_count: AtomicUsize::new(0),
            tables: Mutex::default(),
            broker: Mutex::default(),
            objects: Mutex::default(),
        })
    }

    /// Drops the coordinators, which would otherwise keep the world alive in a cycle, and
    /// returns the oracle's summary.
    pub fn end(&self) -> (BTreeSet<&'static str>, blake3::Hash) {
        *self.coordinators.lock().unwrap() = Default::default();
        self.oracle().summary()
    }

    pub fn tables(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock().unwrap()
    }

    pub fn broker(&self) -> MutexGuard<'_, Broker> {
        self.broker.lock().unwrap()
    }

    pub fn objects(&self) -> MutexGuard<'_, BTreeMap<ObjectKey, Bytes>> {
        self.objects.lock().unwrap()
    }

    pub fn oracle(&self) -> MutexGuard<'_, Oracle> {
        self.oracle.lock().unwrap()
    }

    pub fn now(&self) -> Timestamp {
        EPOCH + self.began.elapsed()
    }

    pub fn below(&self, limit: u64) -> u64 {
        self.random.lock().unwrap().gen_range(0..limit)
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    pub fn chance(&self, probability: f64) -> bool {
        self.random.lock().unwrap().gen_bool(probability)
    }

    pub fn is_faulty(&self) -> bool {
        self.faulty.load(Ordering::Relaxed)
    }

    pub fn set_faulty(&self, faulty: bool) {
        self.faulty.store(faulty, Ordering::Relaxed);
    }

    /// Begins an outage of one service, or ends it. Coordinators come back as new processes.
    pub fn set_down(&self, service: Option<Service>) {
        *self.down.lock().unwrap() = service;
        if service == Some(Service::Coordinators) {
            let coordinators = self.coordinators.lock().unwrap();
            coordinators
                .iter()
                .flatten()
                .for_each(|(_, life)| life.cancel());
        }
    }

    pub fn is_down(&self, service: Service) -> bool {
        *self.down.lock().unwrap() == Some(service)
    }

    pub fn has_outage(&self) -> bool {
        self.down.lock().unwrap().is_some()
    }

    /// Whether a fault with about this probability happens now.
    pub fn fault(&self, probability: f64) -> bool {
        self.is_faulty() && self.chance((probability * self.severity).min(1.0))
    }

    /// Sleeps for up to this many milliseconds.
    pub async fn pause(&self, millis: u64) {
        sleep(Duration::from_millis(self.below(millis))).await;
    }

    /// Has `message` arrive a long time from now, whatever becomes of its sender.
    pub fn send_late(self: &Arc<Self>, message: impl Future<Output = ()> + Send + 'static) {
        let world = self.clone();
        self.late_count.fetch_add(1, Ordering::Relaxed);
        let delayed = async move {
            world.pause(40_000).await;
            message.await;
            world.late_count.fetch_sub(1, Ordering::Relaxed);
        };
        self.late.send(delayed.boxed()).unwrap();
    }

    pub fn has_late(&self) -> bool {
        self.late_count.load(Ordering::Relaxed) > 0
    }

    /// Delivers late messages. Those still on their way when it is dropped wait for the next call.
    pub async fn deliver_late(&self) {
        let (arrivals, on_their_way) = &mut *self.in_transit.lock().await;
        loop {
            tokio::select! {
                biased;
                Some(message) = arrivals.recv() => on_their_way.push(message),
                Some(()) = on_their_way.next() => {}
            }
        }
    }

    /// The coordinator with this index, started anew if it has crashed.
    fn process(self: &Arc<Self>, index: usize) -> Process {
        let slot = &mut self.coordinators.lock().unwrap()[index];
        slot.take_if(|(_, life)| life.is_cancelled());
        let start = || {
            let (life, world) = (CancellationToken::new(), self.clone());
            let connection = Arc::new(Connection {
                world: self.clone(),
                life: life.clone(),
            });
            let parts = Parts {
                state: connection.clone(),
                queue: connection.clone(),
                objects: connection,
                circuits: Arc::new(Sums),
            };
            // The first coordinator's clock is right, and the others' may be a day off.
            let skew = self.pick(&[0, 25 * 3_600_000, -25 * 3_600_000]) * index.min(1) as i64;
            let environment = Environment {
                clock: Box::new(move || Timestamp(world.now().0.saturating_add_signed(skew))),
                seed: self.random.lock().unwrap().r#gen(),
                verifiers: Pool::Inline,
                urgent_verifiers: Pool::Inline,
            };
            let coordinator = Coordinator::within(parts, self.policy.clone(), environment);
            (Arc::new(coordinator), life)
        };
        slot.get_or_insert_with(start).clone()
    }

    /// Runs `operation` on one coordinator. There is no result if that fails or crashes.
    pub async fn on<T, F>(
        self: &Arc<Self>,
        index: usize,
        operation: impl FnOnce(Arc<Coordinator>) -> F,
    ) -> Option<T>
    where
        F: Future<Output = Result<T, Error>>,
    {
        if self.is_down(Service::Coordinators) {
            return None;
        }
        let (coordinator, life) = self.process(index);
        tokio::select! {
            biased;
            () = life.cancelled() => None,
            outcome = operation(coordinator) => outcome.ok(),
        }
    }

    /// Sends a request to any coordinator, over a network that loses, duplicates and delays.
    pub async fn call<T, R, F>(self: &Arc<Self>, request: R) -> Option<T>
    where
        T: Send,
        R: FnOnce(Arc<Coordinator>) -> F + Clone + Send + 'static,
        F: Future<Output = Result<T, Error>> + Send,
    {
        let any = || self.below(COORDINATORS as u64) as usize;
        if self.fault(0.05) {
            let (world, index, copy) = (self.clone(), any(), request.clone());
            self.send_late(async move { drop(world.on(index, copy).await) });
        }
        if self.fault(0.04) {
            self.pause(4000).await;
            return None;
        }
        let answer = self.on(any(), request).await;
        answer.filter(|_| !self.fault(0.04))
    }
}
