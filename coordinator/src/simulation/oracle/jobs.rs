//! The invariants of jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use tenfold_common::api::{JobState, JobView};
use tenfold_common::ids::{Lane, Priority};
use tenfold_common::objects::ObjectKey;
use tenfold_common::time::Timestamp;

use super::Oracle;
use crate::job::{Job, input_key, statement_key};
use crate::simulation::actors::SUBMITTERS;
use crate::simulation::services::{Tables, proves};

/// How far a coordinator's time may be from the state store's.
pub(super) const CLOCK_PRECISION: Duration = Duration::from_millis(100);

impl Oracle {
    /// A submitter has been given `job`.
    pub fn accepted(
        &mut self,
        account: &'static str,
        content: u8,
        priority: Priority,
        job: &JobView,
    ) {
        let family = job.id.family();
        let known = self.families.entry((account, content));
        assert_eq!(
            known.or_insert_with(|| family.to_owned()),
            family,
            "invariant 3"
        );
        assert_eq!(
            self.families.values().filter(|f| *f == family).count(),
            1,
            "invariant 3"
        );
        assert!(
            job.state == JobState::Done || (!job.state.is_final() && job.priority >= priority),
            "invariant 3"
        );
    }

    /// A folder's objects are about to go.
    pub fn deleting(&self, folder: &str) {
        let mut unfinished = self.jobs.values().filter(|job| job.end.is_none());
        assert!(
            unfinished.all(|job| job.folder != folder),
            "invariant 7: inputs deleted early"
        );
    }

    pub(super) fn check_deletion(&mut self, job: &Job, now: Timestamp) {
        let ended_at = job
            .end
            .as_ref()
            .expect("invariant 2: an unfinished job vanished")
            .at;
        assert!(
            now >= ended_at + self.policy.retention,
            "invariant 2: collected early"
        );
        self.ledger.note_deletion(job, ended_at);
    }

    pub(super) fn check_job(
        &mut self,
        before: Option<&Job>,
        job: &Job,
        objects: &BTreeMap<ObjectKey, Bytes>,
        now: Timestamp,
    ) {
        for (index, partition) in job.partitions.iter().enumerate() {
            match &partition.proof {
                Some(proof) => assert!(
                    proves(job, index, proof),
                    "invariant 1: a bad proof was taken"
                ),
                None => assert_ne!(
                    job.state(),
                    JobState::Done,
                    "invariant 1: done without a proof"
                ),
            }
            let has_input = objects.contains_key(&input_key(&job.folder, index));
            assert!(
                has_input || job.end.is_some(),
                "invariant 7: an input is missing"
            );
        }
        if job.lane() == Lane::WindowPost && job.end.is_none() {
            let has_statement = objects.contains_key(&statement_key(&job.folder));
            assert!(has_statement, "invariant 7: a statement is missing");
        }
        match before {
            None => self.check_creation(job),
            Some(before) => self.check_change(before, job, now),
        }
    }

    fn check_creation(&mut self, job: &Job) {
        let mut generations = self
            .jobs
            .values()
            .filter(|other| other.id.family() == job.id.family());
        assert!(
            generations.all(Job::is_given_up),
            "invariant 3: two live jobs for one input"
        );
        let open = self
            .jobs
            .values()
            .filter(|j| j.submitter == job.submitter && j.end.is_none());
        assert!(
            !SUBMITTERS.contains(&job.submitter.as_str())
                || (open.count() as u64) < self.policy.of(job.lane()).open_jobs(None),
            "the cap on jobs was passed"
        );
        if job.id.generation() > 1 {
            self.reached("a next generation began");
        }
    }

    fn check_change(&mut self, before: &Job, job: &Job, now: Timestamp) {
        assert_eq!(
            (&before.folder, &before.statement),
            (&job.folder, &job.statement),
            "invariant 3"
        );
        assert!(
            job.priority >= before.priority,
            "invariant 3: a priority fell"
        );
        if job.priority > before.priority {
            self.reached("a priority was raised");
        }
        if before.end.is_some() {
            assert_eq!(
                before.state(),
                job.state(),
                "invariant 2: a final state changed"
            );
            assert_eq!(
                before.partitions, job.partitions,
                "invariant 2: a finished job changed"
            );
            return;
        }
        for (index, (old, new)) in before.partitions.iter().zip(&job.partitions).enumerate() {
            assert!(
                old.proof.is_none() || old.proof == new.proof,
                "invariant 4: a proof was replaced"
            );
            self.check_attempts((job, index), old, now);
        }
        match job.state() {
            JobState::Done if job.lane() == Lane::WindowPost => {
                self.reached("a WindowPoSt was done")
            }
            JobState::Done => self.reached("a job was done"),
            JobState::Cancelled => self.reached("a job was cancelled"),
            JobState::Failed => {
                self.reached("a job failed");
                let shared = job.partitions.iter().any(|p| p.by_account.len() >= 2);
                assert!(
                    shared || now >= job.deadline,
                    "invariant 8: one account failed a job"
                );
                assert!(
                    job.view(0, now).job.detail.is_some(),
                    "invariant 8: no reason"
                );
            }
            JobState::Queued | JobState::Proving => {}
        }
    }

    /// Every unfinished partition is where the reconciler will find it in time, and is counted.
    pub(super) fn check_indexes(&self, tables: &Tables, now: Timestamp) {
        let earliest = |prefix: &str, key: &str| {
            let indexes = tables.indexes.range(prefix.to_owned()..);
            let indexes = indexes.take_while(|(name, _)| name.starts_with(prefix));
            indexes
                .filter_map(|(_, index)| index.get(key))
                .min()
                .copied()
        };
        let (mut pending, mut held, mut in_line) = (0, 0, 0);
        for job in self.jobs.values().filter(|job| job.end.is_none()) {
            let key = format!("job/{}", job.id);
            in_line += job.in_line().count() as i64;
            for partition in job.partitions.iter().filter(|p| p.proof.is_none()) {
                let workers: BTreeSet<_> = partition.running().map(|a| &a.worker.id).collect();
                let relied_on = partition.relied_on().count();
                let (is_pending, policy) =
                    (partition.pending.is_some(), self.policy.of(job.lane()));
                match job.lane() {
                    Lane::WinningPost => assert!(is_pending, "invariant 14: the race is closed"),
                    _ => assert!(relied_on <= 2),
                }
                assert_eq!(workers.len(), partition.running().count());
                let (index, bound) = match relied_on == 0 {
                    true => ("republish/", policy.republish_after(u32::MAX)),
                    false => ("due", self.policy.lease),
                };
                let is_due =
                    earliest(index, &key).is_some_and(|at| at <= (now + bound + CLOCK_PRECISION).0);
                assert!(
                    is_due && (is_pending || relied_on > 0),
                    "invariant 6: a partition is forgotten"
                );
                let is_first = partition.attempts.is_empty() && job.terms.is_some();
                assert!(
                    !is_first || earliest("line/", &key).is_some(),
                    "a job has lost its turn"
                );
                pending += i64::from(is_pending);
                held += workers.len() as i64;
            }
        }
        let total = |tally: &str| tables.tallies.get(tally).map_or(0, |t| t.values().sum());
        assert_eq!(
            (total("owed"), total("held"), total("lines")),
            (pending, held, in_line),
            "invariant 6: the tallies are off"
        );
        assert_eq!(total("done"), self.done.len() as i64, "a job is miscounted");
    }
}
