//! The reconciler, a background loop that ends expired leases, hedges stragglers, repairs the queues
//! and collects finished jobs. Every coordinator runs one, and they need not know of each other.

use std::time::Duration;

use tenfold_common::ids::{JobId, Lane, WorkerId};
use tokio::sync::Mutex;

use super::Coordinator;
use super::repair::Readings;
use crate::Error;
use crate::job::Job;
use crate::records::{Index, Tally};
use crate::state::Range;

/// The most jobs that one step of one pass takes on.
pub(super) const BATCH: usize = 256;

const COLLECT_ORPHANS_EVERY: Duration = Duration::from_secs(600);

impl Coordinator {
    /// Runs the reconciler until the future is dropped.
    ///
    /// Its duties run side by side, so that a slow broker or store delays no lease.
    pub(crate) async fn reconcile(&self) {
        let tick = self.policy.tick();
        let readings = Mutex::new(Readings::new());
        let repair = || async { self.repair_queues(&mut *readings.lock().await).await };
        tokio::join!(
            biased;
            self.repeat("end leases", tick, || self.advance_jobs()),
            self.repeat("look for stragglers", tick, || self.hedge_stragglers()),
            self.repeat("repair the queues", tick, repair),
            self.repeat("collect finished jobs", tick * 4, || self.collect()),
            self.repeat("collect stray objects", COLLECT_ORPHANS_EVERY, || self.collect_orphans()),
            self.repeat("adopt older jobs", tick, || self.adopt_jobs()),
            self.keep_audited(),
            self.wake_polls(),
        );
    }

    /// Ends the leases and jobs whose time is up.
    pub(crate) async fn advance_jobs(&self) -> Result<(), Error> {
        let agreed = self.agreed_time().await?;
        self.follow_step_back().await?;
        let due = Range::up_to(self.now().0, BATCH);
        let due: Vec<JobId> = self.records.ids(Index::Due, due).await?;
        let latest = Range::down_from(Range::MAX_SCORE, 1);
        let heard = self
            .records
            .timed_ids::<WorkerId>(Index::Workers, latest)
            .await?
            .pop();
        let leases_until =
            (self.uptime()).note_pass(heard.map(|(at, _)| at), self.now(), &self.policy);
        let advance = |job: &mut Job, now| {
            job.expire_attempts(leases_until, now, &self.policy);
            job.enforce_deadline(agreed, now, &self.policy);
        };
        let mut outcome = Ok(());
        for id in due {
            let advanced = self.transition(&id, advance);
            // One unreadable record must not stop the others.
            outcome = outcome.and(advanced.await.map(drop));
        }
        outcome
    }

    /// Asks for a second attempt at the slowest partitions, as far as there are workers for them.
    pub(crate) async fn hedge_stragglers(&self) -> Result<(), Error> {
        let fleet = self.fleet().await?;
        if fleet.workers.is_empty() {
            return Ok(());
        }
        let held = self.records.counts(Tally::Held).await?;
        for circuit in &self.served {
            // Until some worker has delivered a proof, a guess must do. Otherwise those that hold
            // partitions and never deliver could leave the rest idle.
            let usual = fleet.usual_time(circuit).unwrap_or(self.policy.lease);
            let workers = fleet.with_key(circuit);
            let takers = match circuit.lane() {
                Lane::Sealing => workers.filter(|w| held.of(&w.identity.id) == 0).count(),
                // Any other worker will put its sealing aside.
                Lane::WindowPost => workers.count().saturating_sub(1),
                // It never stops asking for attempts.
                Lane::WinningPost => 0,
            };
            let cutoff = self.now() - self.policy.of(circuit.lane()).straggler_after(usual);
            let slowest = Range::up_to(cutoff.0, takers);
            if slowest.limit == 0 {
                continue;
            }
            for id in self.records.ids(Index::Unhedged(circuit), slowest).await? {
                let hedge = |job: &mut Job, now| job.hedge_stragglers(cutoff, now, &self.policy);
                self.transition(&id, hedge).await?;
            }
        }
        Ok(())
    }

    /// Ends the leases of [this process's own worker](crate::Policy::own_account), or else every
    /// lease, and fills the queue anew, in order.
    ///
    /// This is for `tenfold serve`, whose queue is empty at start and whose own worker cannot have
    /// outlived the last run.
    pub async fn recover(&self) -> Result<(), Error> {
        let open = self.records.ids::<JobId>(Index::Open, Range::ALL).await?;
        for id in &open {
            let restart = |slot: &mut Option<Job>| {
                if let Some(job) = slot {
                    job.restart(self.now(), &self.policy);
                }
            };
            if let Some(job) = self.update(id, None, restart).await?.after {
                self.publish(None, &job).await;
            }
        }
        if !open.is_empty() {
            tracing::info!(jobs = open.len(), "resuming unfinished jobs");
        }
        Ok(())
    }
}
