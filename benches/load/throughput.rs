//! Fifty submissions at once, and then two hundred workers on the backlog that they leave.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::join_all;
use tenfold_client::Input;
use tenfold_common::api::Via;
use tenfold_common::net::http_client;
use tenfold_common::protocol::{Dispatcher, Heartbeat};
use tenfold_testkit::services::Rabbit;
use tenfold_testkit::{Cluster, Process, Replay, TIMEOUT};

use crate::{PROOF_TIME, proved, report, start};

const SUBMISSIONS: usize = 50;
const WORKERS: usize = 200;

pub async fn run(rabbit: &Rabbit) {
    let replay = Arc::new(Replay::new(PROOF_TIME));
    let cluster = start(rabbit, &replay).await;
    let submitters = cluster.submitters(SUBMISSIONS).await;
    let bare = BASE64_STANDARD.encode(Replay::c1().to_json());
    let body = serde_json::json!({ "SectorNum": 1, "SectorSize": 32u64 << 30, "Phase1Out": bare });
    let body = serde_json::to_vec(&body).unwrap();
    println!(
        "{SUBMISSIONS} submissions of {:.1} MB at once",
        body.len() as f64 / 1e6
    );
    let (input, options) = (Input::from(body), Default::default());

    let (began, cpu_before) = (Instant::now(), cpu_time(&cluster.coordinator));
    let mut slowest = [Duration::ZERO; 2];
    let jobs = tokio::select! {
        jobs = join_all(submitters.iter().map(|client| client.submit(&input, &options))) => jobs,
        () = probe(&cluster, &mut slowest) => unreachable!("probing never ends"),
    };
    let rate = SUBMISSIONS as f64 / began.elapsed().as_secs_f64();
    let cpu = (cpu_time(&cluster.coordinator) - cpu_before) / SUBMISSIONS as u32;
    report("  intake", format_args!("{rate:.2} sectors a second"));
    report("  coordinator CPU for a sector", format_args!("{cpu:.2?}"));
    report(
        "  peak resident memory",
        format_args!("{} MiB", peak_memory_kib(&cluster) >> 10),
    );
    report("  slowest /healthz", format_args!("{:.0?}", slowest[0]));
    report("  slowest heartbeat", format_args!("{:.0?}", slowest[1]));

    println!("{WORKERS} workers on that backlog, from their start to the last proof");
    let (began, cpu_before) = (Instant::now(), cpu_time(&cluster.coordinator));
    let worker = |n| cluster.local_worker(&format!("worker-{n}"), replay.clone());
    let workers: Vec<_> = (0..WORKERS).map(worker).collect();
    let mut partitions = Vec::new();
    for job in jobs {
        partitions.extend(
            proved(&cluster.admin, &job.unwrap().job.id, &replay)
                .await
                .partitions,
        );
    }
    let (took, cpu) = (began.elapsed(), cpu_time(&cluster.coordinator) - cpu_before);
    let attempts = partitions.iter().flat_map(|partition| &partition.attempts);
    let queued = attempts
        .clone()
        .filter(|attempt| attempt.via == Via::Queue)
        .count();
    let (count, attempts) = (partitions.len(), attempts.count());
    report("  partitions", format_args!("{count} in {took:.1?}"));
    report(
        "  attempts",
        format_args!("{attempts}, of which {queued} through the queue"),
    );
    report(
        "  coordinator CPU for a partition",
        format_args!("{:.1?}", cpu / count as u32),
    );
    let verifying = verifying_time(&cluster) / count as u32;
    report("  of that, verifying", format_args!("{verifying:.1?}"));
    join_all(workers.into_iter().map(|worker| worker.stop())).await;
}

/// Keeps the longest times that `/healthz` and a heartbeat take to answer.
async fn probe(cluster: &Cluster<'_>, slowest: &mut [Duration; 2]) {
    let http = http_client(TIMEOUT);
    let heartbeat = Heartbeat {
        worker: "probe".parse().unwrap(),
        version: String::new(),
        circuits: Vec::new(),
        devices: Vec::new(),
        leases: Vec::new(),
        leaving: false,
    };
    loop {
        let sent = Instant::now();
        let health = http.get(format!("{}/healthz", cluster.url)).send().await;
        health.unwrap().error_for_status().unwrap();
        slowest[0] = slowest[0].max(sent.elapsed());
        let sent = Instant::now();
        cluster.admin.heartbeat(&heartbeat).await.unwrap();
        slowest[1] = slowest[1].max(sent.elapsed());
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn process_file(process: &Process, name: &str) -> String {
    std::fs::read_to_string(format!("/proc/{}/{name}", process.id())).unwrap()
}

/// The user and system time in a `stat` file. Linux counts it in hundredths of a second.
fn time_in(stat: &str) -> Duration {
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    let ticks = fields.skip(11).take(2).map(|t| t.parse::<u64>().unwrap());
    Duration::from_millis(ticks.sum::<u64>() * 10)
}

/// The time of all the process's threads.
pub fn cpu_time(process: &Process) -> Duration {
    time_in(&process_file(process, "stat"))
}

/// The time of those that verify proofs.
fn verifying_time(cluster: &Cluster) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{}/task", cluster.coordinator.id()));
    let threads = threads.unwrap().flatten();
    let stats = threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("stat")));
    let verifiers = stats.filter(|stat| stat.contains("(verify-"));
    verifiers.map(|stat| time_in(&stat)).sum()
}

fn peak_memory_kib(cluster: &Cluster) -> u64 {
    let status = process_file(&cluster.coordinator, "status");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    line.unwrap().trim_end_matches("kB").trim().parse().unwrap()
}
