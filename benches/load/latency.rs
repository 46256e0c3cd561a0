//! One job at a time on an idle cluster, with one worker and with ten.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tenfold_client::Input;
use tenfold_common::api::{JobView, PartitionView};
use tenfold_testkit::Replay;
use tenfold_testkit::services::Rabbit;

use crate::{PROOF_TIME, median, proved, report, start};

/// Workers, and jobs to take the median of.
const ROUNDS: [(usize, usize); 2] = [(1, 3), (10, 15)];

pub async fn run(rabbit: &Rabbit) {
    let replay = Arc::new(Replay::new(PROOF_TIME));
    let cluster = start(rabbit, &replay).await;
    let input = Input::from(Replay::c1().to_json());
    let mut medians = Vec::new();
    for (count, jobs) in ROUNDS {
        let worker = |n| cluster.local_worker(&format!("{n}-of-{count}"), replay.clone());
        let workers: Vec<_> = (0..count).map(worker).collect();
        cluster.wait_for_workers(count).await;

        let (mut whole, mut views) = (Vec::new(), Vec::new());
        for client in cluster.submitters(jobs).await {
            tokio::time::sleep(Duration::from_millis(500)).await;
            let began = Instant::now();
            let job = client
                .submit(&input, &Default::default())
                .await
                .unwrap()
                .job;
            views.push(proved(&client, &job.id, &replay).await);
            whole.push(began.elapsed());
        }
        let total = median(views.iter().map(|job| job.timings.total_ms));
        println!("One job at a time on {count} idle worker(s), median of {jobs}");
        report(
            "  from the start of the upload to the proof",
            format_args!("{:.2?}", median(whole)),
        );
        report("  from acceptance to done", format_args!("{total} ms"));
        if count > 1 {
            let overhead = median(views.iter().map(overhead_ms));
            report(
                "  of that, beyond the slowest partition",
                format_args!("{overhead} ms"),
            );
        }
        medians.push(total as f64);
        join_all(workers.into_iter().map(|worker| worker.stop())).await;
    }
    report(
        "  sooner than with one worker",
        format_args!("{:.1} times", medians[0] / medians[1]),
    );
}

/// A job's time less that of its slowest partition, from download to upload.
fn overhead_ms(job: &JobView) -> u64 {
    let own_time = |partition: &PartitionView| {
        let stages = partition.winner().unwrap().stages.unwrap();
        stages.download_ms
            + stages.witness_ms
            + stages.prove_ms
            + stages.verify_ms
            + stages.upload_ms
    };
    job.timings.total_ms - job.partitions.iter().map(own_time).max().unwrap()
}
