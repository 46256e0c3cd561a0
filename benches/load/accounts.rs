//! Many submitters on one cluster: turns, shares, their cost, and finding a sector.

use std::time::{Duration, Instant};

use tenfold_client::Client;
use tenfold_common::api::{JobQuery, JobState, UsageRow};
use tenfold_common::ids::MinerId;
use tenfold_common::ids::ProofKind::{PoRep, Snap};
use tenfold_testkit::services::Rabbit;
use tenfold_testkit::toy;
use tokio::time::sleep;

use crate::throughput::cpu_time;
use crate::toy_cluster::{ToyCluster, submit};
use crate::{median, report};

const PROOF_TIME: Duration = Duration::from_millis(150);

pub async fn run(rabbit: &Rabbit) {
    next_slot(rabbit).await;
    shares(rabbit).await;
    println!("Coordinator CPU for a partition, with ten workers");
    let (few, many) = (cpu(rabbit, 1, 100).await, cpu(rabbit, 200, 50).await);
    report(
        "  the second against the first",
        format_args!("{:.2}", many.div_duration_f64(few)),
    );
    search().await;
}

async fn usage(admin: &Client) -> Vec<UsageRow> {
    admin.usage(&Default::default()).await.unwrap().rows
}

/// Waits until this many partitions are proved, and returns how many are by then.
async fn until_proved(admin: &Client, count: u64) -> u64 {
    loop {
        match usage(admin).await.iter().map(|row| row.partitions).sum() {
            proved if proved >= count => return proved,
            _ => sleep(Duration::from_secs(1)).await,
        }
    }
}

async fn next_slot(rabbit: &Rabbit) {
    println!("One job behind another submitter's 1,000, with one worker");
    let cluster = ToyCluster::start(Some(rabbit)).await;
    let (large, small) = (
        cluster.submitter("large", 1).await,
        cluster.submitter("small", 1).await,
    );
    submit(&large, 1, 0..1000, &[PoRep]).await;
    let _workers = cluster.workers(1, PROOF_TIME);
    until_proved(&cluster.admin, 15).await;
    let id = small
        .submit(&toy::input(0), &Default::default())
        .await
        .unwrap()
        .job
        .id;
    let job = small.wait(&id, |_| {}).await.unwrap();
    let waited =
        job.submitted_at_ms..job.submitted_at_ms + Duration::from_millis(job.timings.queued_ms);

    let mut begun = JobQuery::default();
    begun.state = vec![JobState::Proving, JobState::Done];
    let (mut passed_by, mut pages) = (0, true);
    while pages {
        let page = large.find_jobs(&begun).await.unwrap();
        let attempts = page
            .jobs
            .iter()
            .flat_map(|it| &it.partitions)
            .flat_map(|it| &it.attempts);
        passed_by += attempts
            .filter(|it| waited.contains(&it.started_at_ms))
            .count();
        (pages, begun.after) = (page.next.is_some(), page.next);
    }
    report(
        "  until its first claim",
        format_args!("{} ms", job.timings.queued_ms),
    );
    report(
        "  the other's partitions granted meanwhile",
        format_args!("{passed_by}"),
    );
}

async fn shares(rabbit: &Rabbit) {
    println!("Weights 1, 2 and 4, with PoRep, both kinds and SnapDeals, on twelve workers");
    let cluster = ToyCluster::start(Some(rabbit)).await;
    for (weight, kinds) in [(1, &[PoRep][..]), (2, &[PoRep, Snap]), (4, &[Snap])] {
        let client = cluster.submitter(&weight.to_string(), weight).await;
        submit(&client, 1, 0..50 * weight, kinds).await;
    }
    // A shorter proof would end before the worker has its next partition, and its device would idle.
    let _workers = cluster.workers(12, Duration::from_millis(900));
    until_proved(&cluster.admin, 1500).await;
    // The workers' real time follows from the counts, whatever the coordinator took it to be.
    let thirds =
        |row: &UsageRow| row.partitions as f64 * if row.proof_kind == Snap { 1.0 } else { 3.0 };
    let rows = usage(&cluster.admin).await;
    for kind in [PoRep, Snap] {
        let of_kind = || rows.iter().filter(|row| row.proof_kind == kind);
        let mean = of_kind().map(|it| it.time_ms).sum::<u64>()
            / of_kind().map(|it| it.partitions).sum::<u64>();
        report(
            &format!("  billed for a partition of {kind}"),
            format_args!("{mean} ms"),
        );
    }
    for weight in [1, 2, 4] {
        let own = rows
            .iter()
            .filter(|row| row.account.as_str() == weight.to_string());
        let share = own.map(thirds).sum::<f64>() / rows.iter().map(thirds).sum::<f64>();
        let error = 100.0 * (share * 7.0 / f64::from(weight) - 1.0);
        report(
            &format!("  weight {weight}"),
            format_args!(
                "{:.1}% of the time, {error:+.1}% off its share",
                100.0 * share
            ),
        );
    }
}

async fn cpu(rabbit: &Rabbit, submitters: usize, jobs_each: u32) -> Duration {
    let cluster = ToyCluster::start(Some(rabbit)).await;
    for number in 0..submitters {
        let client = cluster.submitter(&number.to_string(), 1).await;
        submit(&client, number, 0..jobs_each, &[PoRep]).await;
    }
    let _workers = cluster.workers(10, PROOF_TIME);
    let (first, before) = (
        until_proved(&cluster.admin, 50).await,
        cpu_time(&cluster.coordinator),
    );
    let (last, after) = (
        until_proved(&cluster.admin, 850).await,
        cpu_time(&cluster.coordinator),
    );
    let each = (after - before) / (last - first) as u32;
    let jobs = submitters as u32 * jobs_each;
    report(
        &format!("  {submitters} submitting, with {jobs} open jobs"),
        format_args!("{each:.2?}"),
    );
    each
}

/// Two coordinators are asked in turn, so that whatever else the machine does falls on both alike.
async fn search() {
    const MINERS: usize = 10;
    println!("Median time of a search by miner and sector");
    let mut sides = Vec::new();
    for sectors in [100, 10_000] {
        let cluster = ToyCluster::start(None).await;
        for miner in 0..MINERS {
            submit(
                &cluster.submitter(&miner.to_string(), 1).await,
                miner,
                0..sectors,
                &[PoRep],
            )
            .await;
        }
        sides.push((cluster, sectors, Vec::new()));
    }
    for round in 0..501 {
        for (cluster, sectors, times) in &mut sides {
            let mut query = JobQuery::default();
            query.miner = Some(MinerId(round % MINERS as u64));
            query.sector = Some(round * 7919 % u64::from(*sectors));
            let sent = Instant::now();
            let found = cluster.admin.find_job_details(&query).await.unwrap().jobs;
            times.push(sent.elapsed());
            assert!(
                matches!(&found[..], [job] if (job.miner, job.sector) == (query.miner, query.sector))
            );
        }
    }
    for (_, sectors, times) in sides {
        report(
            &format!("  among {} jobs", sectors * MINERS as u32),
            format_args!("{:.2?}", median(times)),
        );
    }
}
