//! The conformance suite of the queue.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tenfold_common::ids::PartitionId;
use tenfold_common::queue::{
    AmqpQueue, ConsumerPriority, MemoryQueue, Publisher, QueueId, Subscriber,
};
use tenfold_testkit::services::{Rabbit, RabbitVersion};
use tenfold_testkit::toy::unique_circuit;
use tenfold_testkit::{TIMEOUT, until};
use tokio::time::timeout;

on_each_broker!(on_rabbitmq, a_worker_cannot_publish);

/// Long enough for a subscription to be in place.
const A_WHILE: Duration = Duration::from_secs(1);

fn message(index: usize) -> PartitionId {
    let job = "0123456789abcdef01234567-1".parse().unwrap();
    PartitionId { job, index }
}

async fn conforms(publisher: &dyn Publisher, subscriber: &dyn Subscriber) {
    let queues = QueueId::all(&[unique_circuit()]);
    let (urgent, normal) = (&queues[0], &queues[2]);
    for id in &queues {
        assert_eq!(publisher.depth(id).await.unwrap(), 0);
    }
    let take = async |priority| subscriber.take(&queues, priority).await.unwrap();
    let next = async || {
        timeout(TIMEOUT, take(ConsumerPriority::Idle))
            .await
            .unwrap()
    };
    let depth_becomes = async |depth| {
        until("the depth is right", async || {
            publisher.depth(normal).await.unwrap() == depth
        })
        .await;
    };

    // Queues are taken in the order asked for, and each in the order published.
    publisher
        .publish(normal, &[message(0), message(1)])
        .await
        .unwrap();
    publisher.publish(urgent, &[message(2)]).await.unwrap();
    for (id, index) in [(urgent, 2), (normal, 0), (normal, 1)] {
        let delivery = next().await;
        assert_eq!((&delivery.lane, &delivery.partition), (id, &message(index)));
        delivery.acknowledge().await;
    }

    // What was acknowledged stays away, and a wait that was given up, at any step, takes nothing.
    assert!(
        timeout(A_WHILE, take(ConsumerPriority::Idle))
            .await
            .is_err()
    );
    for mut steps in 0..25 {
        let mut wait = pin!(take(ConsumerPriority::Idle));
        let some_steps = poll_fn(|context| {
            assert!(wait.as_mut().poll(context).is_pending());
            steps -= 1;
            match steps < 0 {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        });
        let _ = timeout(A_WHILE / 10, some_steps).await;
    }
    publisher.publish(normal, &[message(3)]).await.unwrap();
    depth_becomes(1).await;

    // A held message is not counted, survives a purge, and returns more often than 20 times.
    for _ in 0..25 {
        let held = next().await;
        assert_eq!(held.partition, message(3));
        depth_becomes(0).await;
        publisher.purge(normal).await.unwrap();
    }
    depth_becomes(1).await;
    publisher.purge(normal).await.unwrap();
    depth_becomes(0).await;

    // Discarding takes the oldest, and no more than there are.
    let messages = [7, 8, 9, 10].map(message);
    publisher.publish(normal, &messages).await.unwrap();
    assert_eq!(publisher.discard(normal, 1).await.unwrap(), 1);
    let oldest = next().await;
    assert_eq!(oldest.partition, message(8));
    oldest.acknowledge().await;
    let mut discarded = 0;
    while let count @ 1.. = publisher.discard(normal, 5).await.unwrap() {
        discarded += count;
    }
    assert_eq!(discarded, 2);
    depth_becomes(0).await;

    // An idle worker is served before a busy one that has waited longer, and takes only one.
    let mut busy = Box::pin(take(ConsumerPriority::Busy));
    let mut idle = Box::pin(take(ConsumerPriority::Idle));
    assert!(timeout(A_WHILE, &mut busy).await.is_err());
    assert!(timeout(A_WHILE, &mut idle).await.is_err());
    publisher.publish(normal, &[message(4)]).await.unwrap();
    assert!(timeout(A_WHILE, &mut busy).await.is_err());
    let first = timeout(TIMEOUT, idle).await.unwrap();
    publisher
        .publish(normal, &[message(5), message(6)])
        .await
        .unwrap();
    let second = timeout(TIMEOUT, busy).await.unwrap();
    assert_eq!((first.partition.index, second.partition.index), (4, 5));
    depth_becomes(1).await;
}

#[tokio::test]
async fn in_memory() {
    let queue = MemoryQueue::default();
    conforms(&queue, &queue).await;
}

async fn on_rabbitmq(version: RabbitVersion) {
    let rabbit = Rabbit::shared(version);
    let publisher = AmqpQueue::new(&rabbit.coordinator_url().into()).unwrap();
    conforms(
        &publisher,
        &AmqpQueue::new(&rabbit.worker_url().into()).unwrap(),
    )
    .await;
}

async fn a_worker_cannot_publish(version: RabbitVersion) {
    let rabbit = Rabbit::shared(version);
    let [coordinator, worker] = [rabbit.coordinator_url(), rabbit.worker_url()]
        .map(|url| AmqpQueue::new(&url.into()).unwrap());
    let id = &QueueId::all(&[unique_circuit()])[0];
    coordinator.publish(id, &[message(0)]).await.unwrap();
    let refused = worker.publish(id, &[message(1)]).await.unwrap_err();
    assert!(refused.to_string().contains("ACCESS_REFUSED"), "{refused}");
    assert_eq!(coordinator.depth(id).await.unwrap(), 1);
}
