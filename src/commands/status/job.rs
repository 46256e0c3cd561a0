//! Printing one job.

use std::io;

use tenfold_common::api::{JobDetails, JobView, PartitionView, Stages};
use tenfold_common::ids::Label;
use tenfold_common::time::Moment;

use crate::output::{line, roughly, seconds, table};

/// The estimated time until a waiting job is done, by the coordinator's clock.
pub(super) fn time_left(
    JobDetails {
        job,
        estimated_end_ms,
        ..
    }: &JobDetails,
) -> Option<String> {
    let now = job.submitted_at_ms.0 + job.timings.total_ms;
    estimated_end_ms.map(|end| roughly(end.0.saturating_sub(now)))
}

pub(super) fn proof_type(job: &JobView) -> String {
    let mark = if job.test_key { " (test key)" } else { "" };
    format!("{}{mark}", job.kind)
}

/// Prints a job, with the time that each partition spent in each stage.
pub(super) fn print(details @ JobDetails { job, .. }: &JobDetails) -> io::Result<()> {
    line(format!("job       {}", job.id))?;
    let is_open = !job.state.is_final();
    let known = [
        ("miner", details.miner.map(|it| it.to_string())),
        ("sector", details.sector.map(|it| it.to_string())),
        ("label", details.label.as_ref().map(Label::to_string)),
        (
            "wanted by",
            details
                .wanted_by_ms
                .filter(|_| is_open)
                .map(|it| Moment::At(it).to_string()),
        ),
        (
            "place",
            details
                .place
                .map(|it| format!("{it} in its submitter's line")),
        ),
        (
            "done in",
            time_left(details).map(|it| format!("about {it}")),
        ),
    ];
    for (name, value) in known {
        value.map_or(Ok(()), |value| line(format!("{name:9} {value}")))?;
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
