//! The runbook's upgrade from the release, step by step, with jobs open throughout.

use tempfile::NamedTempFile;
use tenfold_common::api::{Feature, PartitionState};
use tenfold_common::ids::Priority;
use tenfold_testkit::toy::PARTITIONS;
use tenfold_testkit::until;

use super::toy_cluster::ToyCluster;
use crate::support::version::Version::{Released, Today};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs the released binary: run scripts/check-compat"]
async fn released_binary_is_upgraded_with_jobs_open_and_every_proof_is_counted() {
    const JOBS: u32 = 30;
    let (cluster, brake) = (
        ToyCluster::start(),
        NamedTempFile::new().unwrap().into_temp_path(),
    );
    let mut released = cluster.coordinator(Released).await;
    let mut jobs = Vec::new();
    for root in 0..JOBS {
        jobs.push(released.submit(root, Priority::Normal).await);
    }
    let today = cluster.coordinator(Today).await;
    let both = format!("{},{}", released.url, today.url);
    let mut old_worker = cluster.worker(Released, "old", &both, "Honest", Some(&brake));
    let proved = async || {
        let jobs = today.client.jobs(100, None).await.unwrap().jobs;
        let partitions = jobs.iter().flat_map(|job| &job.partitions);
        partitions
            .filter(|it| it.state == PartitionState::Done)
            .count()
    };
    let prove_some = async || {
        let before = proved().await;
        std::fs::remove_file(&brake).unwrap();
        until("some are proved", async || proved().await >= before + 5).await;
        std::fs::write(&brake, "").unwrap();
    };

    prove_some().await;
    released.process.kill();
    prove_some().await;
    for feature in Feature::ALL {
        today.client.enable_feature(feature.name()).await.unwrap();
    }
    prove_some().await;
    assert!(
        proved().await < JOBS as usize * PARTITIONS,
        "no job is open"
    );
    let _new_worker = cluster.worker(Today, "new", &today.url, "Honest", None);
    old_worker.kill();
    for job in &jobs {
        today.proved(job).await;
    }

    until("every proof is counted once", async || {
        let rows = today.client.usage(&Default::default()).await.unwrap().rows;
        let sums = rows
            .iter()
            .fold((0, 0), |sum, it| (sum.0 + it.jobs, sum.1 + it.partitions));
        sums == (JOBS.into(), u64::from(JOBS) * PARTITIONS as u64)
    })
    .await;
}
