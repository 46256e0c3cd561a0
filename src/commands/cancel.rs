//! `tenfold cancel`: drop a job's queued partitions, and stop its running ones.

use tenfold_common::ids::ShortJobId;

use crate::flags::ClientFlags;
use crate::output;
use crate::runtime::block_on;

#[derive(clap::Args)]
pub struct Args {
    /// The job's id, or its start as the dashboard shows it
    job: ShortJobId,

    #[command(flatten)]
    client: ClientFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let client = args.client.client()?;
    let job = block_on(async { Ok(client.cancel(&client.resolve(&args.job).await?).await?) })?;
    Ok(output::line(format!("{} {}", job.id, job.state))?)
}
