//! RabbitMQ's queues as raw bytes, under the names and arguments that the release gives them.

use lapin::options::{BasicGetOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection};
use serde::{Deserialize, Serialize};
use tenfold_common::ids::CircuitId;
use tenfold_testkit::services::{Rabbit, RabbitVersion};
use tokio::sync::{Mutex, MutexGuard};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Message {
    pub queue: String,
    pub body: String,
    /// 2 for a message that survives the broker's restart.
    pub delivery_mode: u8,
}

/// Sole use of one circuit's queues on the shared broker.
pub struct Broker {
    pub rabbit: &'static Rabbit,
    queues: [String; 4],
    channel: Channel,
    _connection: Connection,
    _turn: MutexGuard<'static, ()>,
}

impl Broker {
    /// Waits for other tests to finish with the queues, and makes them anew.
    ///
    /// RabbitMQ refuses a coordinator that then declares one of them with other arguments.
    pub async fn with_empty_queues(circuit: &CircuitId) -> Self {
        static TURN: Mutex<()> = Mutex::const_new(());
        let turn = TURN.lock().await;
        let rabbit = Rabbit::shared(RabbitVersion::Current);
        let url = rabbit.coordinator_url();
        let connection = Connection::connect(&url, Default::default()).await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        channel.confirm_select(Default::default()).await.unwrap();

        let queues = ["critical", "high", "normal", "low"];
        let queues = queues.map(|priority| format!("tenfold.v1.{circuit}.{priority}"));
        for queue in &queues {
            let deleted = channel.queue_delete(queue.as_str().into(), Default::default());
            deleted.await.unwrap();
            let mut arguments = FieldTable::default();
            let quorum = AMQPValue::LongString("quorum".into());
            arguments.insert("x-queue-type".into(), quorum);
            arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(1_000_000));
            let durable = QueueDeclareOptions::durable();
            let declared = channel.queue_declare(queue.as_str().into(), durable, arguments);
            declared.await.unwrap();
        }
        Self {
            rabbit,
            queues,
            channel,
            _connection: connection,
            _turn: turn,
        }
    }

    /// Removes and returns every message, the most urgent queue's first.
    pub async fn take_all(&self) -> Vec<Message> {
        let mut messages = Vec::new();
        for queue in &self.queues {
            let options = BasicGetOptions { no_ack: true };
            let get = || self.channel.basic_get(queue.as_str().into(), options);
            while let Some(got) = get().await.unwrap() {
                messages.push(Message {
                    queue: queue.clone(),
                    delivery_mode: got.delivery.properties.delivery_mode().unwrap_or(1),
                    body: String::from_utf8(got.delivery.data).unwrap(),
                });
            }
        }
        messages
    }

    pub async fn publish(&self, messages: &[Message]) {
        for message in messages {
            let sent = self.channel.basic_publish(
                "".into(),
                message.queue.as_str().into(),
                Default::default(),
                message.body.as_bytes(),
                BasicProperties::default().with_delivery_mode(message.delivery_mode),
            );
            assert!(sent.await.unwrap().await.unwrap().is_ack());
        }
    }
}
