//! The times and counts that the coordinator decides by.

use std::ops::Deref;
use std::time::Duration;

use tenfold_common::ids::{Lane, ProofKind};

/// The coordinator's timeouts and limits. All coordinators of a cluster should have the same one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Policy {
    /// How long a lease lasts without a heartbeat. The shorter times below follow from it.
    pub lease: Duration,
    /// How long an attempt may run, heartbeats or not. Its presigned URLs last as long.
    pub attempt_limit: Duration,
    /// How long a PoRep may take in all.
    pub job_deadline: Duration,
    /// The same for SnapDeals, if that differs.
    pub snap_deadline: Option<Duration>,
    /// The same for a WindowPoSt. By default it is the length of a deadline on the chain.
    pub window_post_deadline: Duration,
    /// The same for a WinningPoSt. By default it is the length of an epoch.
    pub winning_post_deadline: Duration,
    /// How long a finished job stays readable.
    pub retention: Duration,
    /// An attempt is a straggler after this many times the fleet's usual time. An idle worker is then
    /// given the same partition, and the first proof wins.
    pub straggler_factor: u32,
    /// How many failures in a row put a worker on probation.
    pub quarantine_after: u32,
    /// How many unfinished jobs a submitter may have. A PoSt is accepted somewhat beyond that.
    pub max_open_jobs: u64,
    /// The workers of how many tokens must keep failing a partition before its job fails.
    ///
    /// With two or more, one bad worker cannot fail a job, under however many names.
    pub accounts_to_fail: u32,
    /// The wanted workers are those that would clear the backlog in this time.
    pub clear_within: Duration,
    /// The time between the samples of the queue's history.
    pub history_step: Duration,
    /// How long a worker keeps to the key that it has loaded while equally urgent work waits for
    /// another key. Loading a large key takes as long as several proofs, and far longer from a disk.
    pub max_key_wait: Duration,
    /// The kinds that the fleet is meant to prove. The metrics count their workers, so that an alert
    /// can tell a PoSt that nobody serves from a verifying key that merely lies in the folder.
    pub expected_kinds: Vec<ProofKind>,
    /// The most workers that one token may have on record.
    pub(crate) workers_per_account: u64,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            lease: Duration::from_secs(12),
            attempt_limit: Duration::from_secs(30 * 60),
            job_deadline: Duration::from_secs(24 * 3600),
            snap_deadline: None,
            window_post_deadline: Duration::from_secs(30 * 60),
            winning_post_deadline: Duration::from_secs(30),
            retention: Duration::from_secs(24 * 3600),
            straggler_factor: 3,
            quarantine_after: 5,
            max_open_jobs: 1000,
            accounts_to_fail: 2,
            clear_within: Duration::from_secs(10 * 60),
            history_step: Duration::from_secs(10),
            max_key_wait: Duration::from_secs(5 * 60),
            expected_kinds: vec![ProofKind::PoRep],
            workers_per_account: 4096,
        }
    }
}

impl Policy {
    /// The most failures of one partition that count from the workers of one token.
    pub(crate) const FAILURES_PER_ACCOUNT: u32 = 3;

    /// The same for lost leases, which rented machines cause through no fault of the job.
    pub(crate) const LOSSES_PER_ACCOUNT: u32 = 10;

    /// How long a silent worker stays in the list, and a folder without a job in the store.
    pub(crate) const FORGET_AFTER: Duration = Duration::from_secs(3600);

    /// How long the queue's history is kept.
    pub(crate) const HISTORY_KEPT: Duration = Duration::from_secs(24 * 3600);

    /// The policy for the work of one lane.
    pub(crate) fn of(&self, lane: Lane) -> LanePolicy<'_> {
        LanePolicy { lane, policy: self }
    }

    /// How long a job of `kind` may take in all.
    pub(crate) fn deadline(&self, kind: ProofKind) -> Duration {
        match kind {
            ProofKind::WinningPost => self.winning_post_deadline,
            ProofKind::WindowPost => self.window_post_deadline,
            ProofKind::Snap => self.snap_deadline.unwrap_or(self.job_deadline),
            _ => self.job_deadline,
        }
    }

    /// The time between a worker's heartbeats.
    pub(crate) fn heartbeat(&self) -> Duration {
        self.lease / 4
    }

    /// The time between the reconciler's passes.
    pub(crate) fn tick(&self) -> Duration {
        (self.lease / 12).min(Duration::from_millis(500))
    }

    /// How long a worker that is at work may take to come back for more.
    pub(crate) fn reserve(&self) -> Duration {
        self.lease * 3
    }

    /// How long a worker waits to try a partition again after `failed` attempts at it.
    pub(crate) fn retry_pause(&self, failed: u32) -> Duration {
        match failed {
            0 | 1 => Duration::ZERO,
            _ => self.lease / 12 * (1 << (failed - 2).min(6)),
        }
    }

    /// How long a worker on probation waits for a further trial, after `unanswered` earlier ones that
    /// brought no valid proof.
    pub(crate) fn trial_pause(&self, unanswered: u32) -> Duration {
        self.lease * (1 << unanswered.min(5))
    }

    /// How long a finished job's objects stay, so that downloads under way can end.
    pub(crate) fn keep_objects(&self) -> Duration {
        self.retention.min(self.lease * 5)
    }
}

/// A [`Policy`], with the times and counts that differ between sealing and each PoSt.
#[derive(Clone, Copy)]
pub(crate) struct LanePolicy<'a> {
    pub lane: Lane,
    policy: &'a Policy,
}

impl Deref for LanePolicy<'_> {
    type Target = Policy;

    fn deref(&self) -> &Policy {
        self.policy
    }
}

impl LanePolicy<'_> {
    /// This lane's entry of `twelfths`, in twelfths of a lease. Those are seconds by default.
    fn time(&self, twelfths: [u32; Lane::ALL.len()]) -> Duration {
        self.lease * twelfths[self.lane as usize] / 12
    }

    /// A job is accepted while its submitter has fewer unfinished jobs than this. Each lane has some
    /// beyond the last, so that a full backlog keeps out nothing more urgent.
    pub fn open_jobs(&self) -> u64 {
        let beyond = [0, 64, 80][self.lane as usize];
        self.max_open_jobs.saturating_add(beyond)
    }

    /// The time in which a PoSt's backlog should be cleared, whatever [`Policy::clear_within`] says.
    pub fn clear_within_at_most(&self) -> Duration {
        match self.lane {
            Lane::Sealing => Duration::MAX,
            Lane::WindowPost => self.window_post_deadline / 6,
            Lane::WinningPost => self.winning_post_deadline / 6,
        }
    }

    /// How long after its `publishes`th message a partition may get another.
    pub fn republish_after(&self, publishes: u32) -> Duration {
        self.time([4, 4, 1]) * (1 << publishes.saturating_sub(1).min(3))
    }

    /// How long a partition waits before a worker may claim it without a message. This
    /// polling fallback keeps work going while the broker is down.
    pub fn poll_after(&self) -> Duration {
        self.time([12, 4, 1])
    }

    /// How long a partition is kept for a worker that has failed it less often. The limit is needed
    /// because that worker may never come for it.
    pub fn kept_for_better(&self) -> Duration {
        self.time([36, 12, 1])
    }

    /// When an attempt is a straggler, given the fleet's usual time. A WindowPoSt's least time is the
    /// longest, because its partitions differ in size and may have to wait for their key.
    pub fn straggler_after(&self, usual: Duration) -> Duration {
        (usual * self.straggler_factor).max(self.time([6, 24, 1]))
    }

    /// When the job stops relying on a straggler, given the fleet's usual time.
    pub fn overdue_after(&self, usual: Duration) -> Duration {
        self.straggler_after(usual).max(self.time([120, 60, 6]))
    }
}
