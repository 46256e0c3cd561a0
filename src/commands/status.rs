//! `tenfold status`: one job, or the queue and the latest jobs.

use std::io;
use std::path::PathBuf;

use tenfold_client::Client;
use tenfold_common::api::{
    CircuitQueue, JobDetails, JobQuery, JobView, PartitionState, PartitionView, Stages,
};
use tenfold_common::ids::JobId;

use super::submit::{collect, wait};
use crate::flags::ClientFlags;
use crate::output::{self, line, seconds, table};
use crate::runtime::block_on;

#[derive(clap::Args)]
pub struct Args {
    /// The job [default: show the queue and the latest jobs]
    job: Option<JobId>,

    /// Wait until the job ends
    #[arg(long, requires = "job")]
    wait: bool,

    /// Wait, and write the job's proof to this file
    #[arg(short, long, value_name = "PROOF", requires = "job")]
    output: Option<PathBuf>,

    /// How many of the latest jobs to show
    #[arg(long, value_name = "N", default_value_t = 20, conflicts_with = "job")]
    limit: usize,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    client: ClientFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let client = args.client.client()?;
    block_on(async {
        let Some(id) = &args.job else {
            return overview(&client, &args).await;
        };
        let waits = args.wait || args.output.is_some();
        if waits {
            wait(&client, id).await?;
        }
        let details = client.job_details(id).await?;
        match args.json {
            true => output::json(&details)?,
            false => print_job(&details)?,
        }
        match waits {
            true => collect(&client, &details.job, args.output.as_deref()).await,
            false => Ok(()),
        }
    })
}

async fn overview(client: &Client, args: &Args) -> anyhow::Result<()> {
    let mut latest = JobQuery::default();
    latest.limit = Some(args.limit);
    let (queue, page) = tokio::try_join!(client.queue(), client.find_job_details(&latest))?;
    if args.json {
        return Ok(output::json(
            &serde_json::json!({ "queue": queue, "jobs": page.jobs }),
        )?);
    }
    let circuit = |queue: &CircuitQueue| {
        [
            queue.circuit.to_string(),
            queue.queued.to_string(),
            queue.running.to_string(),
            queue.workers.to_string(),
            queue.wanted_workers.to_string(),
            queue.pace_ms.map_or("-".to_owned(), seconds),
            queue.clear_ms.map_or("-".to_owned(), roughly),
            format!("{:.0}", queue.sectors_per_hour),
        ]
    };
    let header = [
        "CIRCUIT",
        "QUEUED",
        "RUNNING",
        "WORKERS",
        "WANTED",
        "PER PARTITION",
        "CLEAR IN",
        "SECTORS/H",
    ];
    table(header, queue.circuits.iter().map(circuit))?;
    line("")?;
    if page.jobs.is_empty() {
        return Ok(line("There are no jobs.")?);
    }
    let job = |JobDetails { job, .. }: &JobDetails| {
        let done = job
            .partitions
            .iter()
            .filter(|p| p.state == PartitionState::Done);
        [
            job.id.to_string(),
            job.state.to_string(),
            format!("{}/{}", done.count(), job.partitions.len()),
            seconds(job.timings.total_ms),
            job.priority.to_string(),
            job.circuit.kind().to_string(),
            proof_type(job),
        ]
    };
    let header = ["JOB", "STATE", "PROVED", "TIME", "PRIORITY", "KIND", "TYPE"];
    Ok(table(header, page.jobs.iter().map(job))?)
}

/// An estimated time, rounded to seconds, minutes or hours.
fn roughly(millis: u64) -> String {
    match millis.div_ceil(1000) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds.div_ceil(60)),
        seconds => format!("{:.1} h", seconds as f64 / 3600.0),
    }
}

fn proof_type(job: &JobView) -> String {
    let mark = if job.test_key { " (test key)" } else { "" };
    format!("{}{mark}", job.kind)
}

/// Prints a job, with the time that each partition spent in each stage.
fn print_job(JobDetails { job, label, .. }: &JobDetails) -> io::Result<()> {
    line(format!("job       {}", job.id))?;
    if let Some(label) = label {
        line(format!("label     {label}"))?;
    }
    match &job.detail {
        Some(detail) => line(format!("state     {}: {detail}", job.state))?,
        None => line(format!("state     {}", job.state))?,
    }
    line(format!("kind      {}", job.circuit.kind()))?;
    line(format!("type      {}", proof_type(job)))?;
    line(format!("priority  {}", job.priority))?;
    line(format!(
        "time      {} at intake, {} queued, {} proving\n",
        seconds(job.timings.intake_ms),
        seconds(job.timings.queued_ms),
        seconds(job.timings.proving_ms),
    ))?;
    let header = [
        "PARTITION",
        "STATE",
        "ATTEMPTS",
        "DOWNLOAD",
        "WITNESS",
        "WAIT",
        "PROVE",
        "DEVICE",
        "VERIFY",
        "WORKER",
    ];
    table(header, job.partitions.iter().map(partition))
}

fn partition(partition: &PartitionView) -> [String; 10] {
    let last = partition.attempts.last();
    let shown = partition.winner().or(last);
    let stages = shown.and_then(|attempt| attempt.stages);
    let stage = |millis: fn(Stages) -> u64| stages.map(millis).map_or("-".to_owned(), seconds);
    [
        partition.index.to_string(),
        partition.state.to_string(),
        last.map_or(0, |attempt| attempt.number).to_string(),
        stage(|stages| stages.download_ms),
        stage(|stages| stages.witness_ms),
        stage(|stages| stages.wait_ms),
        stage(|stages| stages.prove_ms),
        stage(|stages| stages.device_ms),
        stage(|stages| stages.verify_ms),
        shown.map_or("-".to_owned(), |attempt| attempt.worker_name.to_string()),
    ]
}
