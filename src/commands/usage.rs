//! `tenfold usage`: what was proved for each submitter or by each worker, by day.

use tenfold_common::api::{UsageBy, UsageQuery, UsageRow};
use tenfold_common::ids::Account;
use tenfold_common::time::Day;

use crate::flags::{ClientFlags, one_of};
use crate::output::{self, line, seconds, table};
use crate::runtime::block_on;

#[derive(clap::Args)]
pub struct Args {
    /// The first day, in UTC [default: 31 days before --to]
    #[arg(long, value_name = "DATE")]
    from: Option<Day>,

    /// The day after the last [default: tomorrow]
    #[arg(long, value_name = "DATE")]
    to: Option<Day>,

    /// Whom to count for
    #[arg(long, default_value_t, value_parser = one_of([("submitter", UsageBy::Submitter), ("worker", UsageBy::Worker)]))]
    by: UsageBy,

    /// Show only the usage of the token with this name
    #[arg(long, value_name = "NAME")]
    submitter: Option<Account>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,

    #[command(flatten)]
    client: ClientFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (client, mut query) = (args.client.client()?, UsageQuery::default());
    (query.from, query.to, query.by) = (args.from, args.to, Some(args.by));
    query.submitter = args.submitter;
    let usage = block_on(async { Ok(client.usage(&query).await?) })?;
    let whose = args.by.to_string().to_uppercase();
    let header = ["DAY", "KIND", "JOBS", "PARTITIONS", "TIME", "COST", &whose];
    Ok(match &usage.rows[..] {
        _ if args.json => output::json(&usage),
        _ if args.csv => line(usage.to_csv().trim_end()),
        [] => line(format!(
            "Nothing was proved from {} up to {}.",
            usage.from, usage.to
        )),
        rows => table(header, rows.iter().map(row)),
    }?)
}

fn row(row: &UsageRow) -> [String; 7] {
    [
        row.day.to_string(),
        row.proof_kind.to_string(),
        row.jobs.to_string(),
        row.partitions.to_string(),
        seconds(row.time_ms),
        row.cost.map_or("-".to_owned(), |cost| format!("{cost:.4}")),
        match &row.worker {
            Some(worker) => format!("{worker} ({})", row.account),
            None => row.account.to_string(),
        },
    ]
}
