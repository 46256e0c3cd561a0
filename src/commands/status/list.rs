//! Finding jobs, and printing a list of them.

use std::io;

use tenfold_client::{Client, ClientError};
use tenfold_common::api::{JobDetails, JobQuery, JobView, PartitionState};
use tenfold_common::ids::{Account, Label, MinerId};
use tenfold_common::spreadsheet;
use tenfold_common::time::Moment;

use super::job::{proof_type, time_left};
use crate::output::{line, seconds, table};

/// The most jobs that a coordinator gives at once.
const PAGE: usize = 500;

#[derive(clap::Args, Default, PartialEq)]
#[group(id = "search", multiple = true)]
pub struct SearchFlags {
    /// Find this miner's jobs, such as f01000
    #[arg(long)]
    miner: Option<MinerId>,

    /// Find the jobs for this sector number
    #[arg(long, value_name = "NUMBER")]
    sector: Option<u64>,

    /// Find the jobs with exactly this label
    #[arg(long, value_name = "TEXT")]
    label: Option<Label>,

    /// Find the jobs of the token with this name
    #[arg(long, value_name = "NAME")]
    submitter: Option<Account>,

    /// Find the jobs submitted since then: a date in UTC, a time such as 2027-01-31T12:00:00Z, or 2h for two hours ago
    #[arg(long, value_name = "TIME")]
    from: Option<Moment>,

    /// Find the jobs submitted before then
    #[arg(long, value_name = "TIME")]
    to: Option<Moment>,
}

impl SearchFlags {
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }

    /// The newest `limit` jobs that match, from as many pages as that takes.
    pub async fn find(
        &self,
        client: &Client,
        limit: usize,
    ) -> Result<Vec<JobDetails>, ClientError> {
        let (mut query, mut jobs) = (JobQuery::default(), Vec::new());
        (query.miner, query.sector, query.label) = (self.miner, self.sector, self.label.clone());
        (query.submitter, query.from, query.to) = (self.submitter.clone(), self.from, self.to);
        loop {
            query.limit = Some(PAGE.min(limit - jobs.len()));
            let page = client.find_job_details(&query).await?;
            jobs.extend(page.jobs);
            query.after = page.next;
            if query.after.is_none() || jobs.len() >= limit {
                return Ok(jobs);
            }
        }
    }
}

fn proved(job: &JobView) -> usize {
    let partitions = job.partitions.iter();
    partitions
        .filter(|it| it.state == PartitionState::Done)
        .count()
}

pub fn print(jobs: &[JobDetails]) -> io::Result<()> {
    if jobs.is_empty() {
        return line("There are no jobs.");
    }
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
    let row = |details @ JobDetails { job, .. }: &JobDetails| {
        [
            job.id.to_string(),
            job.state.to_string(),
            format!("{}/{}", proved(job), job.partitions.len()),
            seconds(job.timings.total_ms),
            job.priority.to_string(),
            job.circuit.kind().to_string(),
            proof_type(job),
            or_dash(details.miner.map(|it| it.to_string())),
            or_dash(details.sector.map(|it| it.to_string())),
            or_dash(time_left(details)),
            or_dash(details.label.as_ref().map(Label::to_string)),
        ]
    };
    let header = [
        "JOB", "STATE", "PROVED", "TIME", "PRIORITY", "KIND", "TYPE", "MINER", "SECTOR", "DONE IN",
        "LABEL",
    ];
    table(header, jobs.iter().map(row))
}

pub fn csv(jobs: &[JobDetails]) -> String {
    let row = |details @ JobDetails { job, .. }: &JobDetails| {
        vec![
            job.id.to_string(),
            Moment::At(job.submitted_at_ms).to_string(),
            spreadsheet::text(&job.submitter),
            details.proof_kind.to_string(),
            details.miner.map(|it| it.to_string()).unwrap_or_default(),
            details.sector.map(|it| it.to_string()).unwrap_or_default(),
            details
                .label
                .as_ref()
                .map(spreadsheet::text)
                .unwrap_or_default(),
            job.state.to_string(),
            proved(job).to_string(),
            job.timings.total_ms.to_string(),
        ]
    };
    let header = [
        "id",
        "submitted_at",
        "submitter",
        "proof_kind",
        "miner",
        "sector",
        "label",
        "state",
        "partitions_proved",
        "total_ms",
    ];
    spreadsheet::csv(&header, jobs.iter().map(row))
}
