//! Faults of real servers.

mod audit;
mod failover;
mod grid;
mod redis;
mod site;
mod soak;

use tenfold_testkit::Process;

use crate::checks::{Brake, Job, submit};
use crate::deployment::Deployment;

/// The number in an environment variable.
fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| {
        let number = text.parse();
        number.unwrap_or_else(|_| panic!("{name} must be a whole number"))
    })
}

/// Jobs that a worker has begun, and cannot finish until the brake is dropped.
async fn backlog(cluster: &Deployment, jobs: u32) -> (Vec<Job>, Process, Brake) {
    let brake = Brake::new();
    let worker = cluster.worker("worker", brake.on(cluster.engine())).await;
    let mut submitted = Vec::new();
    for root in 1..=jobs {
        submitted.push(submit(&cluster.client, root).await);
    }
    submitted[0].held_by(&cluster.client, "worker").await;
    (submitted, worker, brake)
}
