//! Counting what was proved, and reading that back.
//!
//! Each day has a tally by submitter, with fields `MEASURE/KIND/SUBMITTER`, and one by worker, with
//! fields `MEASURE/KIND/TOKEN/NAME`. They change in the write that stores a proof, and no write takes
//! that back.

use std::collections::BTreeMap;

use tenfold_common::api::{JobState, UsageBy, UsageRow};
use tenfold_common::time::{Day, millis};

use crate::job::{Attempt, Job};
use crate::records::{Counts, Entries, Tally};

// These names are a stored format.
const JOBS: &str = "jobs";
const PARTITIONS: &str = "partitions";
const TIME_MS: &str = "ms";
const WAITED_MS: &str = "waited";
const NANOS: &str = "nanos";

/// Counts the proofs that `job` has and `before` had not. Those of a job that has just been adopted
/// are all new.
pub(crate) fn count(before: &Job, job: &Job, entries: &mut Entries) {
    if job.terms.is_none() {
        return;
    }
    let counted = Some(before).filter(|before| before.terms.is_some());
    let mut add = |winner: &Attempt, measures: &[(&str, u64)]| {
        let (day, kind) = (
            Day::of(winner.ended_at().unwrap_or_default()),
            job.circuit.kind(),
        );
        let worker = format!("{}/{}", winner.worker.account, winner.worker.name);
        for (by, whose) in [
            (UsageBy::Submitter, job.submitter.as_str()),
            (UsageBy::Worker, &worker),
        ] {
            for (measure, amount) in measures {
                let field = format!("{measure}/{kind}/{whose}");
                entries.count(Tally::Usage(by, day), &field, *amount as i64);
            }
        }
    };
    let is_new = |index: &usize| counted.is_none_or(|it| it.partitions[*index].proof.is_none());
    let new = (0..job.partitions.len()).filter(is_new);
    let winners: Vec<_> = new
        .filter_map(|index| job.partitions[index].winner())
        .collect();
    for winner in &winners {
        let bill = winner.bill().unwrap_or_default();
        add(
            winner,
            &[
                (PARTITIONS, 1),
                (TIME_MS, bill.time_ms),
                (NANOS, bill.nanos),
            ],
        );
    }
    let last = winners.into_iter().max_by_key(|winner| winner.ended_at());
    if let Some(last) = last.filter(|_| job.state() == JobState::Done) {
        let waited = job.started_at.unwrap_or_default().since(job.submitted_at);
        add(last, &[(JOBS, 1), (WAITED_MS, millis(waited))]);
    }
}

/// The rows of one day's tally, in order.
pub(crate) fn rows(day: Day, counts: &Counts) -> Vec<UsageRow> {
    let mut rows = BTreeMap::new();
    let mut add = |field: &str, count: u64| {
        let mut parts = field.splitn(4, '/');
        let (measure, kind) = (parts.next()?, parts.next()?.parse().ok()?);
        let account = parts.next()?.parse().ok()?;
        let worker = parts.next().map(str::parse).transpose().ok()?;
        let new = UsageRow::new(day, account, worker, kind);
        let row = rows
            .entry((new.account.clone(), new.worker.clone(), kind))
            .or_insert(new);
        match measure {
            JOBS => row.jobs = count,
            PARTITIONS => row.partitions = count,
            TIME_MS => row.time_ms = count,
            WAITED_MS => row.waited_ms = count,
            NANOS => row.cost = Some(count as f64 / 1e9),
            _ => {}
        }
        Some(())
    };
    for (field, count) in counts.iter() {
        // A later release may count what this one does not know.
        let _ = add(field, count);
    }
    rows.into_values().collect()
}
