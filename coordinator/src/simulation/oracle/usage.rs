//! Invariant 15: the usage equals the proofs that were delivered.

use std::collections::BTreeMap;

use tenfold_common::api::{JobState, Usage, UsageBy};
use tenfold_common::ids::{Account, ProofKind};
use tenfold_common::time::{Timestamp, millis};

use super::Oracle;
use crate::fleet::Identity;
use crate::job::Job;
use crate::simulation::actors::PRICE_PER_HOUR;

/// A proof that the oracle saw being stored.
struct Delivered {
    submitter: Account,
    worker: Identity,
    kind: ProofKind,
    ended_job: bool,
    /// From its claim.
    took_ms: u64,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// By their job's folder, since an id returns once its job is collected.
    proofs: BTreeMap<String, Vec<Delivered>>,
    counting_since: Option<Timestamp>,
}

impl Ledger {
    pub fn note_features(&mut self, record: &[u8], now: Timestamp) {
        if String::from_utf8_lossy(record).contains(r#""accounts""#) {
            self.counting_since.get_or_insert(now);
        }
    }

    /// Only a job that ended before the feature was on may be forgotten uncounted.
    pub fn note_deletion(&mut self, job: &Job, ended_at: Timestamp) {
        if job.terms.is_none() {
            let was_counting = self.counting_since.is_some_and(|since| since < ended_at);
            assert!(!was_counting, "invariant 15: a job was never counted");
            self.proofs.remove(&job.folder);
        }
    }
}

impl Oracle {
    pub(super) fn note_proofs(&mut self, before: Option<&Job>, job: &Job, now: Timestamp) {
        let Some(before) = before else {
            return;
        };
        let has_proofs = before.partitions.iter().any(|it| it.proof.is_some());
        if has_proofs && before.terms.is_none() && job.terms.is_some() {
            self.reached(match before.end {
                None => "an open job was adopted with some of its proofs",
                Some(_) => "a finished job was adopted",
            });
        }
        for (old, new) in before.partitions.iter().zip(&job.partitions) {
            if let Some(winner) = new.winner().filter(|_| old.proof.is_none()) {
                self.ledger
                    .proofs
                    .entry(job.folder.clone())
                    .or_default()
                    .push(Delivered {
                        submitter: job.submitter.clone(),
                        worker: winner.worker.clone(),
                        kind: job.circuit.kind(),
                        ended_job: job.state() == JobState::Done,
                        took_ms: millis(now.since(winner.started_at)),
                    });
            }
        }
    }

    /// The counts must be exact. The time lies within the attempts, and the cost follows from it.
    pub fn check_usage(&self, usage: &Usage) {
        let (mut delivered, mut attempts_ms) = (BTreeMap::<_, (u64, u64)>::new(), 0);
        for proof in self.ledger.proofs.values().flatten() {
            let whose = match usage.by {
                UsageBy::Submitter => (&proof.submitter, None),
                _ => (&proof.worker.account, Some(&proof.worker.name)),
            };
            let (jobs, partitions) = delivered.entry((whose, proof.kind)).or_default();
            (*jobs, *partitions) = (*jobs + u64::from(proof.ended_job), *partitions + 1);
            attempts_ms += proof.took_ms + millis(super::jobs::CLOCK_PRECISION) * 2;
        }
        let (mut counted, mut time_ms, mut cost) = (BTreeMap::<_, (u64, u64)>::new(), 0, 0.0);
        for row in &usage.rows {
            let whose = (&row.account, row.worker.as_ref());
            let (jobs, partitions) = counted.entry((whose, row.proof_kind)).or_default();
            (*jobs, *partitions) = (*jobs + row.jobs, *partitions + row.partitions);
            (time_ms, cost) = (time_ms + row.time_ms, cost + row.cost.unwrap_or(0.0));
        }
        assert_eq!(counted, delivered, "invariant 15");
        assert!(
            time_ms <= attempts_ms && (time_ms > 0) == (attempts_ms > 0),
            "invariant 15: {time_ms} of {attempts_ms} ms"
        );
        let expected = time_ms as f64 * PRICE_PER_HOUR / 3600e3;
        assert!(
            (cost - expected).abs() < 1e-6,
            "invariant 15: {cost} is not {expected}"
        );
    }
}
