//! `tenfold workers`: list the fleet, and drain or release a worker.

use anyhow::{bail, ensure};
use tenfold_client::Client;
use tenfold_common::api::{WorkerDetails, WorkerStatus, WorkerView};
use tenfold_common::ids::{WorkerId, WorkerName};

use crate::flags::ClientFlags;
use crate::output;
use crate::runtime::block_on;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,

    /// Print JSON
    #[arg(long, global = true)]
    json: bool,

    #[command(flatten)]
    client: ClientFlags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the workers (the default)
    List,
    /// Let a worker finish its partitions, and give it no more
    Drain {
        /// The worker's name or id
        worker: WorkerName,
        /// Have the worker exit then, which ends the drain
        #[arg(long)]
        exit: bool,
    },
    /// End a worker's drain or probation
    Release {
        /// The worker's name or id
        worker: WorkerName,
    },
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let client = args.client.client()?;
    let workers = block_on(act(&client, args.action.unwrap_or(Action::List)))?;
    if args.json {
        return Ok(output::json(&workers)?);
    }
    let header = [
        "ID",
        "STATUS",
        "RUNNING",
        "PROVED",
        "FAILED",
        "PER PARTITION",
        "PER HOUR",
        "TOKEN NAME",
        "NAME",
        "DEVICES",
    ];
    output::table(header, workers.iter().map(row))?;
    for details @ WorkerDetails { worker, .. } in &workers {
        let progress = details.starting.as_ref().map(ToString::to_string);
        if let Some(detail) = worker.detail.clone().or(progress) {
            output::line(format!("{} is {}: {detail}", worker.id, details.status()))?;
        }
    }
    Ok(())
}

/// Returns the workers to show.
async fn act(client: &Client, action: Action) -> anyhow::Result<Vec<WorkerDetails>> {
    let mut workers = client.worker_details().await?;
    let (Action::Drain { worker, .. } | Action::Release { worker }) = &action else {
        return Ok(workers);
    };
    let id = identify(workers.iter().map(|it| &it.worker), worker)?;
    match action {
        Action::Drain { exit: true, .. } => {
            let asked = client.drain_and_exit(&id).await?;
            ensure!(
                asked.exiting || asked.worker.standing == WorkerStatus::Gone,
                "the worker is drained, but this coordinator is too old to make it exit"
            );
            return Ok(vec![asked]);
        }
        Action::Drain { .. } => client.drain(&id).await?,
        _ => client.release(&id).await?,
    };
    workers = client.worker_details().await?;
    workers.retain(|it| it.worker.id == id);
    Ok(workers)
}

/// The worker that `typed` stands for. An id beats a name, which any worker may choose.
fn identify<'a>(
    workers: impl Iterator<Item = &'a WorkerView> + Clone,
    typed: &WorkerName,
) -> anyhow::Result<WorkerId> {
    if let Some(worker) = workers.clone().find(|it| it.id.as_str() == typed.as_str()) {
        return Ok(worker.id.clone());
    }
    let mut named: Vec<_> = workers.filter(|it| it.name == *typed).collect();
    if named.iter().any(|it| it.standing != WorkerStatus::Gone) {
        named.retain(|it| it.standing != WorkerStatus::Gone);
    }
    match named[..] {
        [worker] => Ok(worker.id.clone()),
        [] => bail!("there is no worker {typed}: `tenfold workers` lists their names and ids"),
        _ => {
            let describe = |it: &&WorkerView| format!("{} on the token {}", it.id, it.account);
            let choices: Vec<_> = named.iter().map(describe).collect();
            bail!(
                "several workers are called {typed}, so give an id: {}",
                choices.join(", ")
            )
        }
    }
}

fn row(details: &WorkerDetails) -> [String; 10] {
    let worker = &details.worker;
    // The mean time between its proofs, for each circuit.
    let times = worker.pace_ms.values().copied().map(output::seconds);
    let times = times.reduce(|all, time| format!("{all}, {time}"));
    [
        worker.id.to_string(),
        details.status(),
        worker.running.to_string(),
        worker.proved.to_string(),
        worker.failed.to_string(),
        times.unwrap_or_else(|| "-".to_owned()),
        (details.price_per_hour).map_or_else(|| "-".to_owned(), |price| price.to_string()),
        worker.account.to_string(),
        worker.name.to_string(),
        worker.devices.join(", "),
    ]
}
