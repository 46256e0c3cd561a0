//! The queue on RabbitMQ: one quorum queue for each lane.
//!
//! Every operation has a channel of its own. An error closes only that channel, and closing a
//! channel puts back whatever was delivered on it, which makes every future here safe to drop.
//! A subscriber needs only the permission to read.

use std::collections::HashSet;
use std::future::Future;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::future::{select_all, try_join_all};
use lapin::options::{BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::uri::AMQPUri;
use lapin::{Acker, BasicProperties, Channel, Confirmation, Connection, Consumer};

use super::{Appetite, Delivery, Hold, Lane, Publisher, QueueError, Subscriber};
use crate::backoff::Reconnecting;
use crate::codec;
use crate::ids::PartitionId;
use crate::secret::Secret;
use crate::text::describe;

/// A broker with a resource alarm blocks publishers for ever, without an error.
const TIMEOUT: Duration = Duration::from_secs(5);

/// RabbitMQ waits five seconds for a dead queue before it deletes it by force.
const REPAIR_TIMEOUT: Duration = Duration::from_secs(20);

const HEARTBEAT_SECONDS: u16 = 10;

/// Every lost connection spends one delivery of each message held, and RabbitMQ 4 allows only 20.
const DELIVERY_LIMIT: i32 = 1_000_000;

/// A connection to RabbitMQ that mends itself.
pub struct AmqpQueue {
    uri: AMQPUri,
    connection: Reconnecting<Arc<Broker>>,
}

struct Broker {
    connection: Connection,
    /// Set by a timeout, which may leave channels half open.
    stuck: AtomicBool,
    /// The lanes whose queues have answered on this connection.
    alive: Mutex<HashSet<Lane>>,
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
        tokio::time::timeout(limit, run).await.unwrap_or_else(|_| {
            self.stuck.store(true, Ordering::Relaxed);
            Err(QueueError("RabbitMQ did not answer in time".into()))
        })
    }
}

impl From<lapin::Error> for QueueError {
    fn from(error: lapin::Error) -> Self {
        Self(describe(&error))
    }
}

fn queue_name(lane: &Lane) -> ShortString {
    format!("tenfold.v1.{lane}").into()
}

impl AmqpQueue {
    /// Checks an `amqp://` or `amqps://` URL. The first use connects.
    pub fn new(url: &Secret) -> Result<Self, QueueError> {
        // The parser's own message quotes the URL, password and all.
        let mut uri: AMQPUri = url.expose().parse().map_err(|_| {
            QueueError("the URL is not of the form amqp[s]://USER:PASSWORD@HOST:PORT/VHOST".into())
        })?;
        if uri.vhost.is_empty() {
            uri.vhost = "/".to_owned();
        }
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        Ok(Self {
            uri,
            connection: Reconnecting::new("RabbitMQ"),
        })
    }

    async fn broker(&self) -> Result<Arc<Broker>, QueueError> {
        let is_alive = |broker: &Arc<Broker>| {
            broker.connection.status().connected() && !broker.stuck.load(Ordering::Relaxed)
        };
        let connect = async {
            let connection = Connection::connect_uri(self.uri.clone(), Default::default()).await;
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

    /// Makes a lane's queue anew if it is dead.
    ///
    /// A broker that crashes just after making a queue can come back with its name but without its
    /// process. It then looks empty, and every other call on it hangs. Nothing is lost with it, nor
    /// with one that was only slow, since the coordinator republishes what is owed.
    async fn replace_if_dead(&self, lane: &Lane) -> Result<(), QueueError> {
        let broker = self.broker().await?;
        let alive = || broker.alive.lock().expect("no holder panics");
        if alive().contains(lane) {
            return Ok(());
        }
        let probe = broker.on_channel(REPAIR_TIMEOUT, async |channel| {
            let get = channel.basic_get(queue_name(lane), Default::default());
            Ok(tokio::time::timeout(TIMEOUT, get)
                .await
                .ok()
                .transpose()?
                .is_some())
        });
        if probe.await? {
            alive().insert(lane.clone());
            return Ok(());
        }
        tracing::warn!(%lane, "its queue does not answer, and will be replaced");
        let delete = broker.on_channel(REPAIR_TIMEOUT, async |channel| {
            channel
                .queue_delete(queue_name(lane), Default::default())
                .await?;
            declare(&channel, lane).await
        });
        let deleted = delete.await;
        // The probe is still hanging there.
        broker.stuck.store(true, Ordering::Relaxed);
        deleted.map(drop)
    }

    /// Succeeds if the broker answers, and accepts the URL's user.
    pub async fn check(&self) -> Result<(), QueueError> {
        self.on_channel(async |_| Ok(())).await
    }

    /// The first message that is ready now.
    async fn poll(&self, lanes: &[Lane]) -> Result<Option<Message>, QueueError> {
        self.on_channel(|channel| async move {
            for lane in lanes {
                let got = channel.basic_get(queue_name(lane), Default::default());
                if let Some(got) = got.await? {
                    return Ok(Some(Message::new(lane, got.delivery, channel, None)));
                }
            }
            Ok(None)
        })
        .await
    }

    /// The next message to arrive. The channels of the other lanes close when it does.
    async fn wait(&self, lanes: &[Lane], appetite: Appetite) -> Result<Message, QueueError> {
        let subscriptions = lanes.iter().map(|lane| self.subscribe(lane, appetite));
        let subscriptions = try_join_all(subscriptions).await?;
        let arrivals = lanes.iter().zip(subscriptions);
        let arrivals = arrivals.map(|(lane, (channel, mut consumer))| {
            Box::pin(async move {
                let ended = || QueueError("RabbitMQ ended the subscription".into());
                let delivery = consumer.next().await.ok_or_else(ended)??;
                Ok(Message::new(lane, delivery, channel, Some(consumer)))
            })
        });
        select_all(arrivals).await.0
    }

    async fn subscribe(
        &self,
        lane: &Lane,
        appetite: Appetite,
    ) -> Result<(Channel, Consumer), QueueError> {
        let mut arguments = FieldTable::default();
        let rank = i32::from(appetite == Appetite::Idle);
        arguments.insert("x-priority".into(), AMQPValue::LongInt(rank));
        self.on_channel(|channel| async move {
            channel.basic_qos(1, Default::default()).await?;
            // On a task, to run to its end. If lapin's call is dropped before the broker answers, the
            // consumer lives on unseen, keeps its channel open and holds a message for ever.
            let queue = queue_name(lane);
            let subscribing = tokio::spawn(async move {
                let consumer =
                    channel.basic_consume(queue, "".into(), Default::default(), arguments);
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

/// Creates the lane's queue if it is missing, and returns its depth.
async fn declare(channel: &Channel, lane: &Lane) -> Result<u64, QueueError> {
    let mut arguments = FieldTable::default();
    let quorum = AMQPValue::LongString("quorum".into());
    arguments.insert("x-queue-type".into(), quorum);
    arguments.insert("x-delivery-limit".into(), DELIVERY_LIMIT.into());
    let queue = channel.queue_declare(queue_name(lane), QueueDeclareOptions::durable(), arguments);
    Ok(queue.await?.message_count().into())
}

#[async_trait]
impl Publisher for AmqpQueue {
    async fn publish(&self, lane: &Lane, partitions: &[PartitionId]) -> Result<(), QueueError> {
        let options = BasicPublishOptions {
            mandatory: true,
            ..Default::default()
        };
        let persistent = BasicProperties::default().with_delivery_mode(2);
        self.on_channel(|channel| async move {
            declare(&channel, lane).await?;
            channel.confirm_select(Default::default()).await?;
            let mut confirms = Vec::new();
            for partition in partitions {
                let (body, properties) = (codec::encode(partition), persistent.clone());
                let sent =
                    channel.basic_publish("".into(), queue_name(lane), options, &body, properties);
                confirms.push(sent.await?);
            }
            for confirm in confirms {
                // A message that was returned as unroutable is acknowledged too.
                if !matches!(confirm.await?, Confirmation::Ack(None)) {
                    return Err(QueueError(format!("RabbitMQ refused a message for {lane}")));
                }
            }
            Ok(())
        })
        .await
    }

    async fn depth(&self, lane: &Lane) -> Result<u64, QueueError> {
        let depth = self.on_channel(|channel| async move { declare(&channel, lane).await });
        let depth = depth.await?;
        if depth == 0 {
            self.replace_if_dead(lane).await?;
        }
        Ok(depth)
    }

    async fn purge(&self, lane: &Lane) -> Result<(), QueueError> {
        self.on_channel(|channel| async move {
            let purged = channel.queue_purge(queue_name(lane), Default::default());
            Ok(purged.await.map(drop)?)
        })
        .await
    }
}

#[async_trait]
impl Subscriber for AmqpQueue {
    async fn take(&self, lanes: &[Lane], appetite: Appetite) -> Result<Delivery, QueueError> {
        if lanes.is_empty() {
            return std::future::pending().await;
        }
        loop {
            let message = match self.poll(lanes).await? {
                Some(message) => message,
                None => self.wait(lanes, appetite).await?,
            };
            match codec::decode(&message.body) {
                Ok(partition) => {
                    return Ok(Delivery {
                        lane: message.lane.clone(),
                        partition,
                        hold: Box::new(message),
                    });
                }
                Err(error) => {
                    tracing::warn!(lane = %message.lane, "dropped a message: {}", describe(&error));
                    Box::new(message).acknowledge().await;
                }
            }
        }
    }
}

/// A delivered message, with the channel that holds it.
struct Message {
    lane: Lane,
    body: Vec<u8>,
    acker: Acker,
    channel: Channel,
    consumer: Option<Consumer>,
}

impl Message {
    fn new(
        lane: &Lane,
        delivery: lapin::message::Delivery,
        channel: Channel,
        consumer: Option<Consumer>,
    ) -> Self {
        Self {
            lane: lane.clone(),
            body: delivery.data,
            acker: delivery.acker,
            channel,
            consumer,
        }
    }
}

#[async_trait]
impl Hold for Message {
    async fn acknowledge(self: Box<Self>) {
        let settle = async {
            // First, or the acknowledgement would make room for another delivery.
            if let Some(consumer) = &self.consumer {
                let cancel = self
                    .channel
                    .basic_cancel(consumer.tag(), Default::default());
                cancel.await?;
            }
            self.acker.ack(Default::default()).await
        };
        if !matches!(tokio::time::timeout(TIMEOUT, settle).await, Ok(Ok(true))) {
            tracing::debug!(lane = %self.lane, "a message was not acknowledged, and will return");
        }
    }
}
