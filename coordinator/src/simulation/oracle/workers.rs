//! The invariants of workers: who is penalised, who is on probation, and who is served first.
//!
//! A claim is decided on what the coordinator read a moment earlier. So these checks ask that a
//! condition has held from before the claim was sent until its grant was written.

use tenfold_common::api::Outcome;
use tenfold_common::ids::{Lane, WorkerId};
use tenfold_common::protocol::Claim;
use tenfold_common::time::Timestamp;

use super::Oracle;
use crate::fleet::{Identity, Worker};
use crate::job::{Attempt, Job, Partition};

#[derive(Default)]
pub(super) struct Watched {
    record: Option<Worker>,
    /// Partitions that it failed and another worker then proved.
    failed: u64,
    busy_since: Option<Timestamp>,
    /// Present, trusted, and without work.
    idle_since: Option<Timestamp>,
    drained_since: Option<Timestamp>,
    suspect_since: Option<Timestamp>,
}

impl Oracle {
    /// A worker is about to send a claim.
    pub fn claiming(&mut self, who: &Identity, claim: &Claim, now: Timestamp) {
        self.claims
            .entry(who.id.clone())
            .or_default()
            .push((claim.clone(), now));
    }

    pub fn record_of(&self, id: &WorkerId) -> &Worker {
        let record = self.workers[id].record.as_ref();
        record.expect("a worker that gets work is enrolled")
    }

    pub(super) fn note_failed_workers(&mut self, old: &Partition, new: &Partition) {
        let winner = new
            .attempts
            .iter()
            .find(|a| a.outcome() == Some(Outcome::Proved));
        let winner = &winner.expect("a proof has its attempt").worker.id;
        for (id, failed) in old.by_worker.iter().filter(|(id, _)| id != winner) {
            self.workers.entry(id.clone()).or_default().failed += u64::from(failed.failures > 0);
        }
    }

    pub(super) fn check_worker(&mut self, id: WorkerId, worker: Option<Worker>, now: Timestamp) {
        let watched = self.workers.entry(id).or_default();
        let old = std::mem::replace(&mut watched.record, worker);
        if old
            .as_ref()
            .is_none_or(|old| now >= old.last_seen + self.policy.lease)
        {
            watched.idle_since = None;
        }
        let Some(worker) = &watched.record else {
            return;
        };
        assert!(
            worker.failed <= watched.failed,
            "invariant 8: blamed before another succeeded"
        );
        match (old.is_some_and(|old| old.quarantined), worker.quarantined) {
            (false, true) => self.reached("a worker was put on probation"),
            (true, false) if worker.proved > 0 => self.reached("a worker passed its probation"),
            _ => {}
        }
    }

    /// Brings up to date since when each worker has been busy, idle, drained or on probation.
    pub(super) fn watch_workers(&mut self, now: Timestamp) {
        let partitions = self.jobs.values().flat_map(|job| &job.partitions);
        let holders: Vec<_> = partitions
            .flat_map(Partition::running)
            .map(|a| &a.worker.id)
            .collect();
        let track = |since: &mut Option<Timestamp>, holds: bool| {
            *since = holds.then(|| since.unwrap_or(now))
        };
        for (id, watched) in &mut self.workers {
            let (is_busy, record) = (holders.contains(&id), watched.record.as_ref());
            let is_trusted = record.is_some_and(|it| !it.quarantined && !it.drained);
            track(&mut watched.busy_since, is_busy);
            track(&mut watched.idle_since, is_trusted && !is_busy);
            track(
                &mut watched.drained_since,
                record.is_some_and(|it| it.drained),
            );
            track(
                &mut watched.suspect_since,
                record.is_some_and(|it| it.quarantined),
            );
        }
    }

    pub(super) fn check_grant(
        &mut self,
        job: &Job,
        partition: &Partition,
        attempt: &Attempt,
        asked_at: Timestamp,
        now: Timestamp,
    ) {
        let is_before = |since: Option<Timestamp>, time| since.is_some_and(|since| since < time);
        let own = &self.workers[&attempt.worker.id];
        assert!(
            !is_before(own.drained_since, asked_at),
            "a drained worker got work"
        );
        if is_before(own.suspect_since, asked_at) {
            assert!(
                attempt.is_trial(),
                "invariant 11: a job relies on a worker on probation"
            );
            assert!(
                !is_before(own.busy_since, asked_at),
                "invariant 11: two trials at once"
            );
            return self.reached("a worker on probation had a trial");
        }
        if !is_before(own.busy_since, asked_at) || job.lane() == Lane::WinningPost {
            return;
        }
        let pending = partition
            .pending
            .as_ref()
            .expect("only what is pending is granted");
        let is_eligible = |other: &Worker| {
            other.circuits.contains(&job.circuit)
                && now < other.last_seen + self.policy.lease
                && now < pending.since + self.policy.of(job.lane()).republish_after(1)
                && !partition.by_account.contains_key(&other.identity.account)
        };
        let mut idle = self
            .workers
            .values()
            .filter(|w| is_before(w.idle_since, asked_at - self.policy.tick()));
        let passed_over = idle.any(|other| other.record.as_ref().is_some_and(is_eligible));
        assert!(
            !passed_over,
            "invariant 12: a busy worker was served before an idle one"
        );
        self.reached("a busy worker got more");
    }
}
