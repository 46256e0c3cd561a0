//! The times and counts that the coordinator decides by.

use std::ops::Deref;
use std::time::Duration;

use tenfold_common::ids::{Account, Lane, ProofKind};
use tenfold_common::protocol::LONGEST_POLL;

const DEFAULT_LEASE_SECONDS: u32 = 12;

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
    /// The account of a worker in the coordinator's own process. Its failures alone can fail a job,
    /// and only its leases end when that process restarts.
    pub own_account: Option<Account>,
    /// The wanted workers are those that would clear the backlog in this time.
    pub clear_within: Duration,
    /// Once a backlog has lasted longer than that, enough workers are wanted for its jobs to get their
    /// proofs in this time.
    pub target_wait: Duration,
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
            lease: Duration::from_secs(DEFAULT_LEASE_SECONDS.into()),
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
            own_account: None,
            clear_within: Duration::from_secs(10 * 60),
            target_wait: Duration::from_secs(30),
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

    /// How long a long poll waits for work. It is well within a lease, so that a grant whose answer
    /// was lost is still there for the repeat.
    pub(crate) fn longest_poll(&self) -> Duration {
        self.heartbeat().min(LONGEST_POLL)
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

/// The numbers in which the lanes differ. The times are in seconds at the default lease, and grow and
/// shrink with the lease. The method of [`LanePolicy`] with the same name explains each.
struct LaneNumbers {
    extra_open_jobs: u64,
    republish_after: u32,
    poll_after: u32,
    kept_for_better: u32,
    straggler_after: u32,
    overdue_after: u32,
}

impl LanePolicy<'_> {
    fn numbers(&self) -> LaneNumbers {
        match self.lane {
            Lane::Sealing => LaneNumbers {
                extra_open_jobs: 0,
                republish_after: 4,
                poll_after: 12,
                kept_for_better: 36,
                straggler_after: 6,
                overdue_after: 120,
            },
            Lane::WindowPost => LaneNumbers {
                extra_open_jobs: 64,
                republish_after: 4,
                poll_after: 4,
                kept_for_better: 12,
                straggler_after: 24,
                overdue_after: 60,
            },
            Lane::WinningPost => LaneNumbers {
                extra_open_jobs: 80,
                republish_after: 1,
                poll_after: 1,
                kept_for_better: 1,
                straggler_after: 1,
                overdue_after: 6,
            },
        }
    }

    /// Scales a time from [`LaneNumbers`] to the lease.
    fn scaled(&self, seconds: u32) -> Duration {
        self.lease * seconds / DEFAULT_LEASE_SECONDS
    }

    /// A job is accepted while its submitter has fewer unfinished jobs than this. Each lane has some
    /// beyond the last, so that a full backlog keeps out nothing more urgent. `own` is the token's
    /// limit, in place of [`Policy::max_open_jobs`].
    pub fn open_jobs(&self, own: Option<u64>) -> u64 {
        (own.unwrap_or(self.max_open_jobs)).saturating_add(self.numbers().extra_open_jobs)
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
        self.scaled(self.numbers().republish_after) * (1 << publishes.saturating_sub(1).min(3))
    }

    /// How long a partition waits before a worker may claim it without a message. This
    /// polling fallback keeps work going while the broker is down.
    pub fn poll_after(&self) -> Duration {
        self.scaled(self.numbers().poll_after)
    }

    /// How long a long poll leaves the tickets to others after a refused claim, given its `last` pause.
    pub fn pause_after_refusal(&self, last: Duration) -> Duration {
        let longest = match self.lane {
            Lane::WinningPost => self.tick() / 4,
            _ => self.tick() * 2,
        };
        (last * 3).clamp(self.tick() / 16, longest)
    }

    /// How long a partition is kept for a worker that has failed it less often. The limit is needed
    /// because that worker may never come for it.
    pub fn kept_for_better(&self) -> Duration {
        self.scaled(self.numbers().kept_for_better)
    }

    /// When an attempt is a straggler, given the fleet's usual time. A WindowPoSt's least time is the
    /// longest, because its partitions differ in size and may have to wait for their key.
    pub fn straggler_after(&self, usual: Duration) -> Duration {
        (usual * self.straggler_factor).max(self.scaled(self.numbers().straggler_after))
    }

    /// When the job stops relying on a straggler, given the fleet's usual time.
    pub fn overdue_after(&self, usual: Duration) -> Duration {
        self.straggler_after(usual)
            .max(self.scaled(self.numbers().overdue_after))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lanes_times_grow_with_the_lease() {
        let policy = Policy {
            lease: Duration::from_secs(24),
            ..Policy::default()
        };
        let seconds = Lane::ALL.map(|lane| {
            let (lane, usual) = (policy.of(lane), Duration::ZERO);
            let waits = [
                lane.republish_after(1),
                lane.poll_after(),
                lane.kept_for_better(),
            ];
            let attempts = [lane.straggler_after(usual), lane.overdue_after(usual)];
            (
                waits.map(|it| it.as_secs()),
                attempts.map(|it| it.as_secs()),
            )
        });
        assert_eq!(
            seconds,
            [
                ([8, 24, 72], [12, 240]),
                ([8, 8, 24], [48, 120]),
                ([2, 2, 2], [2, 12])
            ]
        );
    }
}
