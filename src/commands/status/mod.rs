//! `tenfold status`: one job, the jobs that a search finds, or the queue and the latest jobs.

mod job;
mod list;

use std::path::PathBuf;

use tenfold_client::Client;
use tenfold_common::api::CircuitQueue;
use tenfold_common::ids::ShortJobId;

use self::list::SearchFlags;
use super::submit::{collect, wait};
use crate::flags::ClientFlags;
use crate::output::{self, line, roughly, seconds, table};
use crate::runtime::block_on;

#[derive(clap::Args)]
pub struct Args {
    /// The job's id, or its start as the dashboard shows it [default: show the queue and the latest jobs]
    #[arg(conflicts_with = "search")]
    job: Option<ShortJobId>,

    /// Wait until the job ends
    #[arg(long, requires = "job")]
    wait: bool,

    /// Wait, and write the job's proof to this file
    #[arg(short, long, value_name = "PROOF", requires = "job")]
    output: Option<PathBuf>,

    /// How many of the latest jobs to show [default: 20, but all for a search and for --csv]
    #[arg(long, value_name = "N", conflicts_with = "job")]
    limit: Option<usize>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Print only the list of jobs, as CSV
    #[arg(long, conflicts_with_all = ["job", "json"])]
    csv: bool,

    #[command(flatten)]
    search: SearchFlags,
    #[command(flatten)]
    client: ClientFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let client = args.client.client()?;
    block_on(async {
        let Some(id) = &args.job else {
            return overview(&client, &args).await;
        };
        let id = &client.resolve(id).await?;
        let waits = args.wait || args.output.is_some();
        if waits {
            wait(&client, id).await?;
        }
        let details = client.job_details(id).await?;
        match args.json {
            true => output::json(&details)?,
            false => job::print(&details)?,
        }
        match waits {
            true => collect(&client, &details.job, args.output.as_deref()).await,
            false => Ok(()),
        }
    })
}

async fn overview(client: &Client, args: &Args) -> anyhow::Result<()> {
    let wants_all = args.csv || args.search.is_given();
    let limit = args
        .limit
        .unwrap_or(if wants_all { usize::MAX } else { 20 });
    let (queue, jobs) = tokio::try_join!(client.queue(), args.search.find(client, limit))?;
    if args.json {
        return Ok(output::json(
            &serde_json::json!({ "queue": queue, "jobs": jobs }),
        )?);
    } else if args.csv {
        return Ok(line(list::csv(&jobs).trim_end())?);
    } else if args.search.is_given() {
        return Ok(list::print(&jobs)?);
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
    Ok(list::print(&jobs)?)
}
