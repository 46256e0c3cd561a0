//! The queues on RabbitMQ: one quorum queue for each circuit and priority.
//!
//! Every operation has a channel of its own. An error closes only that channel, and closing a
//! channel puts back whatever was delivered on it, which makes every future here safe to drop.
//! A subscriber needs only the permission to read.

use std::collections::HashSet;
use std::future::Future;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::future::{select_all, try_join_all};
use lapin::options::{BasicGetOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::uri::AMQPUri;
use lapin::{Acker, BasicProperties, Channel, Confirmation, Connection, Consumer};

use super::{
    ConsumerPriority, Delivery, Publisher, QueueError, QueueId, Subscriber, Unacknowledged,
};
use crate::codec;
use crate::ids::PartitionId;
use crate::retry::Reconnecting;
use crate::secret::Secret;
use crate::text::describe;

/// The limit on every operation.
const TIMEOUT: Duration = Duration::from_secs(5);

/// RabbitMQ waits five seconds for a dead queue before it deletes it by force.
const REPAIR_TIMEOUT: Duration = Duration::from_secs(20);

/// How often an operation looks whether the broker has blocked its connection.
const BLOCKED_POLL: Duration = Duration::from_millis(100);

/// A routing key that no queue has, so that the broker confirms a message and drops it.
const NOWHERE: &str = "tenfold.v1.probe";

const HEARTBEAT_SECONDS: u16 = 10;

/// How often a message may be redelivered. Each lost connection and each message that is put back
/// counts, and RabbitMQ 4 would drop the message after 20.
const DELIVERY_LIMIT: i32 = 1_000_000;

/// A connection to RabbitMQ, which reconnects by itself.
pub struct AmqpQueue {
    /// The nodes of one cluster, which are tried in turn.
    nodes: Vec<AMQPUri>,
    attempts: AtomicUsize,
    connection: Reconnecting<Arc<Broker>>,
}

struct Broker {
    connection: Connection,
    /// Set after a timeout, which may leave channels half open, so that the next call reconnects.
    stuck: AtomicBool,
    /// The queues that have answered on this connection.
    alive: Mutex<HashSet<QueueId>>,
}

impl Broker {
    async fn on_channel<T, F>(
        &self,
        limit: Duration,
        operation: impl FnOnce(Channel) -> F,
    ) -> Result<T, QueueError>
    where
        F: Future<Output = Result<T, QueueError>>,
    {
        let run = async { operation(self.connection.create_channel().await?).await };
        tokio::select! {
            biased;
            // The connection is kept, since the broker will say on it when the alarm ends. It could
            // not be closed anyway, so each new one would cost a socket and a thread until then.
            () = self.blocked() => Err(QueueError(
                "RabbitMQ blocks publishers, because it is short of memory or disk space".into(),
            )),
            outcome = tokio::time::timeout(limit, run) => outcome.unwrap_or_else(|_| {
                self.stuck.store(true, Ordering::Relaxed);
                Err(QueueError("RabbitMQ did not answer in time".into()))
            }),
        }
    }

    /// Returns once the broker has stopped reading this connection, as it does in a resource alarm.
    async fn blocked(&self) {
        while !self.connection.status().blocked() {
            tokio::time::sleep(BLOCKED_POLL).await;
        }
    }
}

impl From<lapin::Error> for QueueError {
    fn from(error: lapin::Error) -> Self {
        Self(describe(&error))
    }
}

fn queue_name(queue: &QueueId) -> ShortString {
    format!("tenfold.v1.{queue}").into()
}

/// Parses URLs that are separated by commas. A password may hold commas too, so only a comma before a
/// scheme separates.
fn parse_nodes(urls: &str) -> Option<Vec<AMQPUri>> {
    let starts_url = |rest: &str| {
        let rest = rest.trim_start();
        rest.starts_with("amqp://") || rest.starts_with("amqps://")
    };
    let commas = urls.match_indices(',').map(|(at, _)| at);
    let ends = commas.filter(|at| starts_url(&urls[at + 1..]));
    let (mut nodes, mut start) = (Vec::new(), 0);
    for end in ends.chain([urls.len()]) {
        let mut uri: AMQPUri = urls[start..end].trim().parse().ok()?;
        if uri.vhost.is_empty() {
            uri.vhost = "/".to_owned();
        }
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        nodes.push(uri);
        start = end + 1;
    }
    Some(nodes)
}

impl AmqpQueue {
    /// Checks an `amqp://` or `amqps://` URL, or those of a cluster's nodes, separated by commas. The
    /// first use connects.
    pub fn new(url: &Secret) -> Result<Self, QueueError> {
        // The parser's own message quotes the URL, password and all.
        let nodes = parse_nodes(url.expose()).ok_or_else(|| {
            QueueError("the URL is not of the form amqp[s]://USER:PASSWORD@HOST:PORT/VHOST".into())
        })?;
        Ok(Self {
            nodes,
            attempts: AtomicUsize::new(0),
            connection: Reconnecting::new("RabbitMQ"),
        })
    }

    async fn broker(&self) -> Result<Arc<Broker>, QueueError> {
        let is_alive = |broker: &Arc<Broker>| {
            broker.connection.status().connected() && !broker.stuck.load(Ordering::Relaxed)
        };
        let connect = async {
            let turn = self.attempts.fetch_add(1, Ordering::Relaxed) % self.nodes.len();
            let uri = self.nodes[turn].clone();
            let connection = Connection::connect_uri(uri, Default::default()).await;
            Ok(Arc::new(Broker {
                connection: connection.map_err(|error| describe(&error))?,
                stuck: AtomicBool::new(false),
                alive: Mutex::default(),
            }))
        };
        let broker = self.connection.get(is_alive, connect).await;
        broker.map_err(|error| QueueError(format!("cannot reach RabbitMQ: {error}")))
    }

    /// Runs `operation` on a new channel, under the timeout.
    async fn on_channel<T, F>(&self, operation: impl FnOnce(Channel) -> F) -> Result<T, QueueError>
    where
        F: Future<Output = Result<T, QueueError>>,
    {
        self.broker().await?.on_channel(TIMEOUT, operation).await
    }

    /// Deletes and declares a queue again if it does not answer.
    ///
    /// A broker that crashes just after making a queue can come back with its name but without its
    /// process. The queue then looks empty, and every other call on it hangs. Deleting one that was
    /// only slow loses nothing, since the coordinator republishes the pending partitions.
    async fn replace_if_dead(&self, queue: &QueueId) -> Result<(), QueueError> {
        let broker = self.broker().await?;
        let alive = || broker.alive.lock().expect("no holder panics");
        if alive().contains(queue) {
            return Ok(());
        }
        let probe = broker.on_channel(REPAIR_TIMEOUT, async |channel| {
            let get = channel.basic_get(queue_name(queue), Default::default());
            Ok(tokio::time::timeout(TIMEOUT, get)
                .await
                .ok()
                .transpose()?
                .is_some())
        });
        if probe.await? {
            alive().insert(queue.clone());
            return Ok(());
        }
        tracing::warn!(%queue, "the queue does not answer, and will be replaced");
        let delete = broker.on_channel(REPAIR_TIMEOUT, async |channel| {
            channel
                .queue_delete(queue_name(queue), Default::default())
                .await?;
            declare(&channel, queue).await
        });
        let deleted = delete.await;
        // The probe still hangs on this connection, so open a new one.
        broker.stuck.store(true, Ordering::Relaxed);
        deleted.map(drop)
    }

    /// Succeeds if the broker answers, and accepts the URL's user.
    pub async fn check(&self) -> Result<(), QueueError> {
        self.on_channel(async |_| Ok(())).await
    }

    /// Takes a message from the first of `queues` that has one, without waiting.
    async fn poll(&self, queues: &[QueueId]) -> Result<Option<Message>, QueueError> {
        self.on_channel(|channel| async move {
            for queue in queues {
                let got = channel.basic_get(queue_name(queue), Default::default());
                if let Some(got) = got.await? {
                    return Ok(Some(Message::new(queue, got.delivery, channel, None)));
                }
            }
            Ok(None)
        })
        .await
    }

    /// Waits for a message on any of `queues`. When one arrives, the other subscriptions close.
    async fn wait(
        &self,
        queues: &[QueueId],
        priority: ConsumerPriority,
    ) -> Result<Message, QueueError> {
        let subscriptions = queues.iter().map(|queue| self.subscribe(queue, priority));
        let subscriptions = try_join_all(subscriptions).await?;
        let arrivals = queues.iter().zip(subscriptions);
        let arrivals = arrivals.map(|(queue, (channel, mut consumer))| {
            Box::pin(async move {
                let ended = || QueueError("RabbitMQ ended the subscription".into());
                let delivery = consumer.next().await.ok_or_else(ended)??;
                Ok(Message::new(queue, delivery, channel, Some(consumer)))
            })
        });
        select_all(arrivals).await.0
    }

    async fn subscribe(
        &self,
        queue: &QueueId,
        priority: ConsumerPriority,
    ) -> Result<(Channel, Consumer), QueueError> {
        let mut arguments = FieldTable::default();
        let rank = i32::from(priority == ConsumerPriority::Idle);
        arguments.insert("x-priority".into(), AMQPValue::LongInt(rank));
        self.on_channel(|channel| async move {
            channel.basic_qos(1, Default::default()).await?;
            // Spawned, so that it is never cancelled. If lapin's call is dropped before the broker answers, the
            // consumer lives on unseen, keeps its channel open and holds a message for ever.
            let name = queue_name(queue);
            let subscribing = tokio::spawn(async move {
                let consumer =
                    channel.basic_consume(name, "".into(), Default::default(), arguments);
                let consumer = consumer.await?;
                Ok((channel, consumer))
            });
            subscribing
                .await
                .map_err(|error| QueueError(describe(&error)))?
        })
        .await
    }
}

/// Creates the queue if it is missing, and returns its depth.
async fn declare(channel: &Channel, queue: &QueueId) -> Result<u64, QueueError> {
    let mut arguments = FieldTable::default();
    let quorum = AMQPValue::LongString("quorum".into());
    arguments.insert("x-queue-type".into(), quorum);
    arguments.insert("x-delivery-limit".into(), DELIVERY_LIMIT.into());
    let declared =
        channel.queue_declare(queue_name(queue), QueueDeclareOptions::durable(), arguments);
    Ok(declared.await?.message_count().into())
}

#[async_trait]
impl Publisher for AmqpQueue {
    async fn publish(&self, queue: &QueueId, partitions: &[PartitionId]) -> Result<(), QueueError> {
        let options = BasicPublishOptions {
            mandatory: true,
            ..Default::default()
        };
        let persistent = BasicProperties::default().with_delivery_mode(2);
        self.on_channel(|channel| async move {
            declare(&channel, queue).await?;
            channel.confirm_select(Default::default()).await?;
            let mut confirms = Vec::new();
            for partition in partitions {
                let (body, properties) = (codec::encode(partition), persistent.clone());
                let sent =
                    channel.basic_publish("".into(), queue_name(queue), options, &body, properties);
                confirms.push(sent.await?);
            }
            for confirm in confirms {
                // A message that was returned as unroutable is acknowledged too.
                if !matches!(confirm.await?, Confirmation::Ack(None)) {
                    return Err(QueueError(format!(
                        "RabbitMQ refused a message for {queue}"
                    )));
                }
            }
            Ok(())
        })
        .await
    }

    async fn depth(&self, queue: &QueueId) -> Result<u64, QueueError> {
        let depth = self.on_channel(|channel| async move { declare(&channel, queue).await });
        let depth = depth.await?;
        if depth == 0 {
            self.replace_if_dead(queue).await?;
        }
        Ok(depth)
    }

    async fn purge(&self, queue: &QueueId) -> Result<(), QueueError> {
        self.on_channel(|channel| async move {
            let purged = channel.queue_purge(queue_name(queue), Default::default());
            Ok(purged.await.map(drop)?)
        })
        .await
    }

    async fn discard(&self, queue: &QueueId, most: u64) -> Result<u64, QueueError> {
        // Each message costs the broker a write to its disk, so a slow one gets fewer.
        let until = Instant::now() + TIMEOUT / 10;
        self.on_channel(|channel| async move {
            let get = || channel.basic_get(queue_name(queue), BasicGetOptions { no_ack: true });
            let mut count = 0;
            while count < most && (count == 0 || Instant::now() < until) && get().await?.is_some() {
                count += 1;
            }
            Ok(count)
        })
        .await
    }

    async fn check_writes(&self) -> Result<(), QueueError> {
        self.on_channel(|channel| async move {
            channel.confirm_select(Default::default()).await?;
            let (options, properties) = Default::default();
            let sent = channel.basic_publish("".into(), NOWHERE.into(), options, b"?", properties);
            Ok(sent.await?.await.map(drop)?)
        })
        .await
    }
}

#[async_trait]
impl Subscriber for AmqpQueue {
    async fn take(
        &self,
        queues: &[QueueId],
        priority: ConsumerPriority,
    ) -> Result<Delivery, QueueError> {
        if queues.is_empty() {
            return std::future::pending().await;
        }
        loop {
            let message = match self.poll(queues).await? {
                Some(message) => message,
                None => self.wait(queues, priority).await?,
            };
            match codec::decode(&message.body) {
                Ok(partition) => {
                    return Ok(Delivery {
                        lane: message.queue.clone(),
                        partition,
                        unacknowledged: Box::new(message),
                    });
                }
                Err(error) => {
                    tracing::warn!(queue = %message.queue, "dropped a message: {}", describe(&error));
                    Box::new(message).acknowledge().await;
                }
            }
        }
    }
}

/// A delivered message, with the channel that holds it.
struct Message {
    queue: QueueId,
    body: Vec<u8>,
    acker: Acker,
    channel: Channel,
    consumer: Option<Consumer>,
}

impl Message {
    fn new(
        queue: &QueueId,
        delivery: lapin::message::Delivery,
        channel: Channel,
        consumer: Option<Consumer>,
    ) -> Self {
        Self {
            queue: queue.clone(),
            body: delivery.data,
            acker: delivery.acker,
            channel,
            consumer,
        }
    }
}

#[async_trait]
impl Unacknowledged for Message {
    async fn acknowledge(self: Box<Self>) {
        let settle = async {
            // Unsubscribe first, or the acknowledgement would make room for another delivery.
            if let Some(consumer) = &self.consumer {
                let cancel = self
                    .channel
                    .basic_cancel(consumer.tag(), Default::default());
                cancel.await?;
            }
            self.acker.ack(Default::default()).await
        };
        if !matches!(tokio::time::timeout(TIMEOUT, settle).await, Ok(Ok(true))) {
            tracing::debug!(queue = %self.queue, "a message was not acknowledged, and will return");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_comma_before_a_scheme_separates_nodes() {
        let nodes = parse_nodes("amqp://u:a,amqp@one, amqps://u:b@two:1/v,amqp://three").unwrap();
        let hosts: Vec<_> = nodes.iter().map(|uri| &uri.authority.host).collect();
        assert_eq!(hosts, ["one", "two", "three"]);
        assert_eq!(nodes[0].authority.userinfo.password, "a,amqp");
        assert_eq!((&*nodes[0].vhost, &*nodes[1].vhost), ("/", "v"));
        assert!(parse_nodes("amqp://one,amqp://two:port").is_none());
    }
}
