//! `tenfold submit`: send a C1, and perhaps wait for its proof.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;
use tenfold_client::{Client, Input};
use tenfold_common::api::{JobState, JobView, PartitionState, SubmitOptions};
use tenfold_common::ids::{JobId, Priority};

use crate::exit::NoProof;
use crate::output;
use crate::service::{ClientOptions, block_on};

#[derive(clap::Args)]
pub struct Args {
    /// The C1, plain or compressed with gzip or zstd; - is standard input
    file: PathBuf,

    /// Wait until the job ends
    #[arg(long)]
    wait: bool,

    /// Wait, and write the proof to this file
    #[arg(short, long, value_name = "PROOF")]
    output: Option<PathBuf>,

    /// low, normal, high or critical. Submitting again may raise it
    #[arg(long, default_value_t)]
    priority: Priority,

    /// With --sector, refuse the C1 unless it is this miner's
    #[arg(long)]
    miner: Option<String>,

    /// With --miner, refuse the C1 unless it is for this sector number
    #[arg(long, value_name = "NUMBER")]
    sector: Option<u64>,

    /// Refuse the C1 unless it has this proof type, by id or name
    #[arg(long, value_name = "TYPE")]
    proof_type: Option<String>,

    /// Print the job as JSON, not only its id
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    client: ClientOptions,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let client = args.client.client()?;
    let input = input(&args.file)?;
    let options = SubmitOptions {
        priority: Some(args.priority),
        miner: args.miner,
        sector: args.sector,
        proof_type: args.proof_type,
    };
    block_on(async {
        let submitted = client.submit(&input, &options).await?;
        let mut job = submitted.job;
        if !submitted.is_new {
            tracing::info!("this C1 was submitted before, and its job is {}", job.state);
        }
        if job.test_key {
            tracing::warn!("the job uses a test key: the chain would reject its proof");
        }
        if !args.json {
            output::line(&job.id)?;
        }
        let waits = args.wait || args.output.is_some();
        if waits {
            job = wait(&client, &job.id).await?;
        }
        if args.json {
            output::json(&job)?;
        }
        match waits {
            true => collect(&client, &job, args.output.as_deref()).await,
            false => Ok(()),
        }
    })
}

fn input(file: &Path) -> anyhow::Result<Input> {
    // A pipe can be read only once, and the request may have to go to a second coordinator.
    let bytes = if file == Path::new("-") {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else if file.is_file() {
        return Ok(Input::File(file.to_owned()));
    } else {
        std::fs::read(file)
    };
    Ok(bytes
        .with_context(|| format!("cannot read {}", file.display()))?
        .into())
}

/// Waits for a job to end, with a progress bar.
pub async fn wait(client: &Client, id: &JobId) -> anyhow::Result<JobView> {
    let bar = output::progress_bar("proving");
    let show = |job: &JobView| {
        let done = job
            .partitions
            .iter()
            .filter(|p| p.state == PartitionState::Done);
        bar.set_length(job.partitions.len() as u64);
        bar.set_position(done.count() as u64);
        bar.set_message(job.detail.clone().unwrap_or_default());
    };
    let job = client.wait(id, show).await;
    bar.finish_and_clear();
    Ok(job?)
}

/// Fails unless a job that has ended is done. Then writes its proof to `path`, if there is one.
pub async fn collect(client: &Client, job: &JobView, path: Option<&Path>) -> anyhow::Result<()> {
    if job.state != JobState::Done {
        return Err(NoProof::of(job).into());
    }
    if let Some(path) = path {
        let proof = client.proof(&job.id).await?;
        std::fs::write(path, proof).with_context(|| {
            let (path, id) = (path.display(), &job.id);
            format!("cannot write {path}; `tenfold status {id} -o FILE` fetches the proof again")
        })?;
    }
    Ok(())
}
