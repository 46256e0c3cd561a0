//! The service side under test, on the toy circuit: in one process, and as real processes against
//! real RabbitMQ, Redis and MinIO.

/// Runs each scenario on RabbitMQ 4, and among the slow tests on 3.10.
macro_rules! on_each_broker {
    ($($scenario:ident),* $(,)?) => {
        mod rabbitmq_4 {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $scenario() {
                super::$scenario(super::RabbitVersion::Current).await;
            }
        )*}
        mod rabbitmq_3_10 {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "slow: repeats the scenario on a second broker"]
            async fn $scenario() {
                super::$scenario(super::RabbitVersion::Old).await;
            }
        )*}
    };
}

mod access;
mod accounts;
mod api;
mod cards;
mod checks;
mod clocks;
mod conformance;
mod deployment;
mod embedded;
mod faults;
mod features;
mod health;
mod keys;
mod kinds;
mod limits;
mod listing;
mod long_poll;
mod outages;
mod probation;
mod scheduling;
mod sharing;
mod starting;
mod stepping_clock;
mod tokens;
