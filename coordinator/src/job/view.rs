//! A job as the API shows it, without its leases' secrets.

use tenfold_common::api::{
    AttemptView, JobDetails, JobTimings, JobView, PartitionState, PartitionView,
};
use tenfold_common::time::{Timestamp, millis};

use super::{Attempt, Job, Partition, Reason};

impl Job {
    /// `workers` is the number of active workers that have the job's key.
    pub fn view(&self, workers: usize, now: Timestamp) -> JobDetails {
        let until = self.end.as_ref().map_or(now, |end| end.at);
        let started_at = self.started_at.unwrap_or(until);
        let mut details = JobDetails::from(JobView {
            id: self.id.clone(),
            state: self.state(),
            detail: self.detail(workers),
            abandoned: (self.end.iter()).any(|end| end.reason == Some(Reason::Abandoned)),
            priority: self.priority,
            submitter: self.submitter.clone(),
            kind: self.kind.clone(),
            circuit: self.circuit.clone(),
            test_key: self.test_key,
            submitted_at_ms: self.submitted_at,
            deadline_ms: self.deadline,
            timings: JobTimings {
                intake_ms: self.intake_ms,
                queued_ms: millis(started_at.since(self.submitted_at)),
                proving_ms: millis(until.since(started_at)),
                total_ms: millis(until.since(self.submitted_at)),
            },
            partitions: self.partitions.iter().enumerate().map(partition).collect(),
        });
        details.workers = Some(workers);
        details.label.clone_from(&self.label);
        details.inputs_lost = self.has_lost_inputs();
        (details.miner, details.sector) = (self.miner(), self.sector());
        details.wanted_by_ms = self.wanted_by();
        details
    }

    /// Why the job waits, or why it ended.
    fn detail(&self, workers: usize) -> Option<String> {
        if let Some(end) = &self.end {
            return end.reason.as_ref().map(Reason::to_string);
        }
        if self.has_lost_inputs() {
            return Some(
                "the object store has lost or damaged its inputs: submit it again".to_owned(),
            );
        }
        let is_waiting = |p: &&Partition| state(p) == PartitionState::Queued;
        let waiting = self.partitions.iter().filter(is_waiting).count();
        let cause = match (waiting, workers) {
            (0, _) => return None,
            (_, 0) => format!("no active worker holds the key of {}", self.circuit),
            _ => format!(
                "waiting for a worker: {waiting} of {} partitions",
                self.partitions.len()
            ),
        };
        Some(match self.last_failure() {
            Some(failure) => format!("{cause}; {failure}"),
            None => cause,
        })
    }
}

fn state(partition: &Partition) -> PartitionState {
    if partition.proof.is_some() {
        PartitionState::Done
    } else if partition.running().next().is_some() {
        PartitionState::Proving
    } else if partition.pending.is_some() {
        PartitionState::Queued
    } else {
        PartitionState::Dropped
    }
}

fn partition((index, partition): (usize, &Partition)) -> PartitionView {
    PartitionView {
        index,
        state: state(partition),
        attempts: partition.attempts.iter().map(attempt).collect(),
    }
}

fn attempt(attempt: &Attempt) -> AttemptView {
    AttemptView {
        number: attempt.number,
        worker: attempt.worker.id.clone(),
        worker_name: attempt.worker.name.clone(),
        via: attempt.via,
        started_at_ms: attempt.started_at,
        ended_at_ms: attempt.end.as_ref().map(|end| end.at),
        outcome: attempt.outcome(),
        detail: attempt.detail().map(str::to_owned),
        stages: attempt.end.as_ref().and_then(|end| end.stages),
    }
}
