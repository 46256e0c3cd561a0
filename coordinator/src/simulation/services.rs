//! The state store, the queue and the object store as a simulated coordinator reaches them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tenfold_common::api::SubmitOptions;
use tenfold_common::codec;
use tenfold_common::ids::{CircuitId, Lane, PartitionId};
use tenfold_common::objects::{Access, ObjectError, ObjectKey, Objects};
use tenfold_common::protocol::ObjectLocation;
use tenfold_common::queue::{Publisher, QueueError, QueueId};
use tenfold_common::time::Timestamp;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use super::world::World;
use crate::job::Job;
use crate::state::{Range, StateError, StateStore, Stored, Swap, Write};
use crate::{Circuits, ReadError, Submission, VerifyError};

/// A circuit whose input is one byte, and then any bytes that make it another job. A proof is that byte, the partition, and a random byte.
pub struct Sums;

/// Inputs from this one on are WindowPoSts.
pub const WINDOW_POST: u8 = 100;

/// Inputs from this one on are WinningPoSts.
pub const WINNING_POST: u8 = 200;

/// The circuit is served under several ids: as if it had two keys for sealing, and as each PoSt.
pub fn circuits() -> Vec<CircuitId> {
    let names = ["even", "snap-odd", "window-post-0", "winning-post-0"];
    names.map(|name| name.parse().unwrap()).into()
}

/// The circuits of one lane.
pub fn circuits_in(lane: Lane) -> Vec<CircuitId> {
    let circuits = circuits().into_iter();
    circuits.filter(|it| it.lane() == lane).collect()
}

fn is_valid(statement: &str, partition: usize, proof: &[u8]) -> bool {
    matches!(proof, &[content, index, _] if content.to_string() == statement && usize::from(index) == partition)
}

/// Whether `proof` is valid for the job, whose record may hold only its statement's digest.
pub fn proves(job: &Job, partition: usize, proof: &[u8]) -> bool {
    let claimed = proof.first().map(u8::to_string).unwrap_or_default();
    let kept = match job.lane() {
        Lane::WindowPost => blake3::hash(claimed.as_bytes()).to_string(),
        _ => claimed.clone(),
    };
    kept == job.statement && is_valid(&claimed, partition, proof)
}

/// The input `content`, as a job of its own for each `salt`.
pub fn salted(content: u8, salt: u64) -> Submission {
    let body = [&[content][..], &salt.to_le_bytes()].concat();
    Sums.read(&body, &Default::default()).unwrap()
}

impl Circuits for Sums {
    fn served(&self) -> Vec<CircuitId> {
        circuits()
    }

    fn read(&self, body: &[u8], _: &SubmitOptions) -> Result<Submission, ReadError> {
        let content = body[0];
        let (circuit, last) = match content {
            WINNING_POST.. => (3, 0),
            WINDOW_POST.. => (2, content % 5),
            _ => (content % 2, content % 5),
        };
        let inputs = (0..=last).map(|index| vec![content, index].into());
        Ok(Submission {
            circuit: circuits().swap_remove(usize::from(circuit)),
            test_key: true,
            kind: String::new(),
            digest: blake3::hash(body).into(),
            statement: content.to_string(),
            inputs: inputs.collect(),
        })
    }

    fn verify(
        &self,
        _: &CircuitId,
        statement: &str,
        partition: usize,
        proof: &[u8],
    ) -> Result<(), VerifyError> {
        let valid = is_valid(statement, partition, proof).then_some(());
        valid.ok_or_else(|| VerifyError::Invalid("wrong".to_owned()))
    }
}

#[derive(Default)]
pub struct Tables {
    records: BTreeMap<String, Stored>,
    pub indexes: BTreeMap<String, BTreeMap<String, u64>>,
    pub tallies: BTreeMap<String, BTreeMap<String, i64>>,
}

impl Tables {
    /// Makes this the state of an older release, in which every feature is off.
    pub fn start_without_features(&mut self) {
        let bytes = codec::encode(&serde_json::json!({ "names": [] }));
        self.records
            .insert("features/enabled".to_owned(), Stored { revision: 0, bytes });
    }
}

#[derive(Default)]
pub struct Broker {
    pub queues: BTreeMap<QueueId, VecDeque<PartitionId>>,
    pub published: usize,
}

impl Broker {
    pub fn queue(&mut self, queue: &QueueId) -> &mut VecDeque<PartitionId> {
        self.queues.entry(queue.clone()).or_default()
    }

    pub fn depth(&self) -> usize {
        self.queues.values().map(VecDeque::len).sum()
    }
}

/// A part of the cluster that can be down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    State,
    Broker,
    Objects,
    Coordinators,
}

/// One coordinator's connections to the services, from its start to its crash.
pub struct Connection {
    pub world: Arc<World>,
    pub life: CancellationToken,
}

impl Connection {
    /// What happens between two steps: time passes, and the call may fail or the coordinator crash.
    async fn gap(&self) -> Result<(), String> {
        let world = &self.world;
        if !world.is_faulty() {
            return Ok(());
        }
        if world.fault(0.002) {
            world
                .oracle()
                .reached("a coordinator crashed between two steps");
            self.life.cancel();
            return std::future::pending().await;
        }
        if world.fault(0.001) {
            world.pause(15_000).await;
        } else if world.chance(0.25) {
            world.pause(60).await;
        }
        match world.fault(0.004) {
            true => Err("injected".to_owned()),
            false => Ok(()),
        }
    }

    /// One step. After an error, it may or may not have happened.
    async fn step<T>(
        &self,
        service: Service,
        effect: impl FnOnce(&Arc<World>) -> T,
    ) -> Result<T, String> {
        self.gap().await?;
        if self.world.is_down(service) {
            return Err("down".to_owned());
        }
        let outcome = effect(&self.world);
        self.gap().await?;
        Ok(outcome)
    }
}

fn apply(world: &World, write: Write) -> Swap {
    let tables = &mut *world.tables();
    if tables.records.get(&write.key).map(|record| record.revision) != write.expect {
        world.oracle().reached("two writers raced");
        return Swap::Conflict;
    }
    if let Some(ceiling) = &write.ceiling {
        let tally = tables.tallies.get(&ceiling.counter.tally);
        if tally.and_then(|t| t.get(&ceiling.counter.field)) >= Some(&(ceiling.limit as i64)) {
            return Swap::Full;
        }
    }
    for index in write.unindex {
        tables.indexes.entry(index).or_default().remove(&write.key);
    }
    for (index, score) in write.index {
        tables
            .indexes
            .entry(index)
            .or_default()
            .insert(write.key.clone(), score);
    }
    for (counter, change) in write.count {
        let tally = tables.tallies.entry(counter.tally).or_default();
        *tally.entry(counter.field).or_default() += change;
        tally.retain(|_, count| *count != 0);
    }
    let bytes = write.value.as_ref().map(|stored| &stored.bytes[..]);
    world
        .oracle()
        .written(&write.key, bytes, tables, &world.objects(), world.now());
    if write.announce && !world.fault(0.1) {
        let _ = world.announcements.send(write.key.clone());
    }
    match write.value {
        Some(stored) => tables.records.insert(write.key, stored),
        None => tables.records.remove(&write.key),
    };
    Swap::Written
}

#[async_trait]
impl StateStore for Connection {
    async fn get(&self, keys: &[String]) -> Result<Vec<Option<Stored>>, StateError> {
        let read = |world: &Arc<World>| {
            let records = &world.tables().records;
            keys.iter().map(|key| records.get(key).cloned()).collect()
        };
        self.step(Service::State, read).await.map_err(StateError)
    }

    async fn swap(&self, write: Write) -> Result<Swap, StateError> {
        if self.world.fault(0.005) {
            let world = self.world.clone();
            self.world
                .send_late(async move { _ = apply(&world, write) });
            return Err(StateError("timed out, and still on its way".to_owned()));
        }
        self.step(Service::State, |world| apply(world, write))
            .await
            .map_err(StateError)
    }

    async fn range(&self, index: &str, range: Range) -> Result<Vec<(u64, String)>, StateError> {
        let read = |world: &Arc<World>| {
            let tables = world.tables();
            let entries = tables.indexes.get(index).into_iter().flatten();
            let within = entries.filter(|(_, score)| (range.min..=range.max).contains(score));
            let mut entries: Vec<_> = within.map(|(key, score)| (*score, key.clone())).collect();
            entries.sort();
            if range.descending {
                entries.reverse();
            }
            entries.truncate(range.limit);
            entries
        };
        self.step(Service::State, read).await.map_err(StateError)
    }

    async fn tally(&self, tally: &str) -> Result<BTreeMap<String, i64>, StateError> {
        let read = |world: &Arc<World>| world.tables().tallies.get(tally).cloned();
        Ok(self
            .step(Service::State, read)
            .await
            .map_err(StateError)?
            .unwrap_or_default())
    }

    async fn time(&self) -> Result<Option<Timestamp>, StateError> {
        let time = self.step(Service::State, |world| Some(world.now()));
        time.await.map_err(StateError)
    }

    fn announcements(&self) -> broadcast::Receiver<String> {
        self.world.announcements.subscribe()
    }
}

#[async_trait]
impl Publisher for Connection {
    async fn publish(&self, queue: &QueueId, partitions: &[PartitionId]) -> Result<(), QueueError> {
        let publish = |world: &Arc<World>| {
            for partition in partitions {
                world.broker().published += 1;
                if world.fault(0.1) {
                    let (later, queue, copy) = (world.clone(), queue.clone(), partition.clone());
                    world.send_late(async move { later.broker().queue(&queue).push_back(copy) });
                }
                if !world.fault(0.1) {
                    world.broker().queue(queue).push_back(partition.clone());
                }
            }
        };
        self.step(Service::Broker, publish)
            .await
            .map_err(QueueError)
    }

    async fn depth(&self, queue: &QueueId) -> Result<u64, QueueError> {
        let depth = self.step(Service::Broker, |world| {
            world.broker().queue(queue).len() as u64
        });
        depth.await.map_err(QueueError)
    }

    async fn purge(&self, queue: &QueueId) -> Result<(), QueueError> {
        self.world
            .oracle()
            .reached("the queue was purged of stale messages");
        let purge = self.step(Service::Broker, |world| world.broker().queue(queue).clear());
        purge.await.map_err(QueueError)
    }

    async fn discard(&self, queue: &QueueId, most: u64) -> Result<u64, QueueError> {
        let discard = |world: &Arc<World>| {
            world
                .oracle()
                .reached("a long poll's message was discarded");
            let mut broker = world.broker();
            let ready = broker.queue(queue);
            ready.drain(..ready.len().min(most as usize)).count() as u64
        };
        let discarded = self.step(Service::Broker, discard);
        discarded.await.map_err(QueueError)
    }
}

/// The object behind a presigned URL of the simulated store.
pub fn target(location: &ObjectLocation) -> ObjectKey {
    let ObjectLocation::Presigned { url, .. } = location else {
        panic!("the simulated store presigns URLs");
    };
    let (folder, name) = url.expose().split_once('/').unwrap();
    ObjectKey {
        folder: folder.to_owned(),
        name: name.to_owned(),
    }
}

#[async_trait]
impl Objects for Connection {
    async fn put(&self, key: &ObjectKey, bytes: Bytes) -> Result<(), ObjectError> {
        let put = self.step(Service::Objects, |world| {
            drop(world.objects().insert(key.clone(), bytes))
        });
        put.await.map_err(ObjectError::Store)
    }

    async fn get(&self, key: &ObjectKey, _: usize) -> Result<Bytes, ObjectError> {
        let found = self
            .step(Service::Objects, |world| world.objects().get(key).cloned())
            .await;
        found
            .map_err(ObjectError::Store)?
            .ok_or(ObjectError::Missing)
    }

    async fn presign(
        &self,
        key: &ObjectKey,
        _: Access,
        _: Duration,
    ) -> Result<Option<ObjectLocation>, ObjectError> {
        Ok(Some(ObjectLocation::Presigned {
            url: format!("{}/{}", key.folder, key.name).into(),
            headers: Vec::new(),
        }))
    }

    async fn folders(&self) -> Result<Vec<String>, ObjectError> {
        let list = |world: &Arc<World>| world.objects().keys().map(|k| k.folder.clone()).collect();
        let mut folders: Vec<_> = self
            .step(Service::Objects, list)
            .await
            .map_err(ObjectError::Store)?;
        folders.dedup();
        Ok(folders)
    }

    async fn delete_folder(&self, folder: &str) -> Result<(), ObjectError> {
        let delete = |world: &Arc<World>| {
            world.oracle().deleting(folder);
            world.objects().retain(|key, _| key.folder != folder);
        };
        self.step(Service::Objects, delete)
            .await
            .map_err(ObjectError::Store)
    }

    async fn check(&self) -> Result<(), ObjectError> {
        self.step(Service::Objects, |_| ())
            .await
            .map_err(ObjectError::Store)
    }
}
