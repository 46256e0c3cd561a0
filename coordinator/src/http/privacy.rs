//! What a submitter sees of its jobs where the cluster is hidden: nothing about the workers.

use tenfold_common::api::{JobDetails, JobState, PartitionState};

use super::access::Caller;

impl Caller {
    /// The job, without whatever is hidden from this caller.
    pub fn may_see(&self, mut details: JobDetails) -> JobDetails {
        if !self.is_kept_apart {
            return details;
        }
        details.workers = details.workers.map(|count| count.min(1));
        details.job.detail = detail(&details);
        for attempt in details
            .job
            .partitions
            .iter_mut()
            .flat_map(|it| &mut it.attempts)
        {
            attempt.worker = "0".repeat(16).parse().expect("a valid id");
            attempt.worker_name = "a worker".parse().expect("a valid name");
            // A worker's own error could say anything about its machine.
            attempt.detail = attempt
                .detail
                .as_ref()
                .map(|_| "it gave no proof".to_owned());
        }
        details
    }
}

/// Why the job waits or has ended, without the worker and the error that the usual text quotes.
fn detail(
    JobDetails {
        job,
        workers,
        inputs_lost,
        ..
    }: &JobDetails,
) -> Option<String> {
    let has_run_out = job.submitted_at_ms.0 + job.timings.total_ms >= job.deadline_ms.0;
    let is_waiting = job
        .partitions
        .iter()
        .any(|it| it.state == PartitionState::Queued);
    let text = match job.state {
        JobState::Failed if has_run_out => "the deadline passed",
        JobState::Failed => "a partition failed too often: the cluster's operator can see why",
        JobState::Cancelled => return job.detail.clone(),
        _ if *inputs_lost => return job.detail.clone(),
        _ if !is_waiting => return None,
        _ if *workers == Some(0) => "no active worker holds its key",
        _ => "waiting for a worker",
    };
    Some(text.to_owned())
}
