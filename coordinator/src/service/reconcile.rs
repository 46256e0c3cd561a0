//! The reconciler, which makes the world agree with the state: it ends leases, doubles stragglers
//! and mends the queue. Every coordinator runs one, and they need not know of each other.

use std::collections::BTreeMap;
use std::time::Duration;

use tenfold_common::ids::JobId;
use tenfold_common::queue::{Lane, QueueError};
use tokio::sync::Mutex;

use super::Coordinator;
use crate::Error;
use crate::job::Job;
use crate::records::{Index, Tally};
use crate::state::Range;

/// The most jobs that one step of one pass takes on.
pub(super) const BATCH: usize = 256;

const COLLECT_ORPHANS_EVERY: Duration = Duration::from_secs(600);

/// Each lane as the last pass found it.
pub(crate) type Readings = BTreeMap<Lane, Reading>;

#[derive(Clone, Copy)]
pub(crate) struct Reading {
    /// Messages in the queue.
    depth: u64,
    /// Partitions that should have one.
    owed: u64,
}

#[derive(Debug, PartialEq)]
enum Repair {
    Republish(u64),
    Purge,
}

/// Messages are counted, not tracked, so a long backlog costs nothing and is never republished.
///
/// If the wrong partition gets the new message, the shortfall shows again once a worker has thrown
/// the double away, and by then the right one is older. A message on its way to a claim also looks
/// like a shortfall, so two readings must agree.
fn repair(earlier: Reading, later: Reading) -> Option<Repair> {
    let shortfall = |reading: Reading| reading.owed.saturating_sub(reading.depth);
    let is_bloated = |reading: Reading| reading.depth > 2 * reading.owed;
    match shortfall(earlier).min(shortfall(later)) {
        0 => (is_bloated(earlier) && is_bloated(later)).then_some(Repair::Purge),
        missing => Some(Repair::Republish(missing)),
    }
}

/// Repeats `step` for ever, and logs when it starts and stops failing.
async fn repeat<F>(what: &str, pause: Duration, step: impl Fn() -> F)
where
    F: Future<Output = Result<(), Error>>,
{
    let mut failing = false;
    loop {
        let outcome = step().await;
        match (&outcome, failing) {
            (Err(error), false) => tracing::warn!("cannot {what} for now: {error}"),
            (Ok(()), true) => tracing::info!("can {what} again"),
            _ => {}
        }
        failing = outcome.is_err();
        tokio::time::sleep(pause).await;
    }
}

impl Coordinator {
    /// Runs the reconciler until the future is dropped.
    ///
    /// Its duties run side by side, so that a slow broker or store delays no lease.
    pub(crate) async fn reconcile(&self) {
        let tick = self.policy.tick();
        let readings = Mutex::new(Readings::new());
        let mend = || async { self.mend_queue(&mut *readings.lock().await).await };
        tokio::join!(
            biased;
            repeat("end leases", tick, || self.advance_jobs()),
            repeat("look for stragglers", tick, || self.double_stragglers()),
            repeat("mend the queue", tick, mend),
            repeat("collect finished jobs", tick * 4, || self.collect()),
            repeat("collect stray objects", COLLECT_ORPHANS_EVERY, || self.collect_orphans()),
        );
    }

    /// Ends the leases and jobs whose time is up.
    pub(crate) async fn advance_jobs(&self) -> Result<(), Error> {
        let due = Range::up_to(self.now().0, BATCH);
        let mut outcome = Ok(());
        for id in self.records.ids(Index::Due, due).await? {
            let advanced = self.transition(&id, |job, now| job.advance(now, &self.policy));
            // One unreadable record must not stop the others.
            outcome = outcome.and(advanced.await.map(drop));
        }
        outcome
    }

    pub(crate) async fn double_stragglers(&self) -> Result<(), Error> {
        let fleet = self.fleet().await?;
        for circuit in &self.served {
            let Some(usual) = fleet.usual_time(circuit) else {
                continue;
            };
            let held = self.records.counts(Tally::Held).await?;
            let idle = fleet.able(circuit).filter(|w| held.of(&w.identity.id) == 0);
            let cutoff = self.now() - self.policy.straggler_after(usual);
            let slowest = Range::up_to(cutoff.0, idle.count());
            if slowest.limit == 0 {
                continue;
            }
            for id in self.records.ids(Index::Alone(circuit), slowest).await? {
                let double = |job: &mut Job, now| job.double_stragglers(cutoff, now, &self.policy);
                self.transition(&id, double).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn mend_queue(&self, readings: &mut Readings) -> Result<(), Error> {
        let unreachable = |error: QueueError| Error::Unable(error.to_string());
        let mut earlier = std::mem::take(readings);
        // Depths first. A job is recorded before it is published, so a new one never looks like bloat.
        let mut depths = Vec::new();
        for lane in Lane::all(&self.served) {
            depths.push((self.queue.depth(&lane).await.map_err(unreachable)?, lane));
        }
        let owed = self.records.counts(Tally::Owed).await?;
        for (depth, lane) in depths {
            let owed = owed.of(&lane);
            let later = Reading { depth, owed };
            match earlier
                .remove(&lane)
                .and_then(|earlier| repair(earlier, later))
            {
                None => {
                    readings.insert(lane, later);
                }
                Some(Repair::Republish(missing)) => self.republish(&lane, missing).await?,
                Some(Repair::Purge) => {
                    tracing::debug!(%lane, depth, owed, "purging stale messages");
                    self.queue.purge(&lane).await.map_err(unreachable)?;
                }
            }
        }
        Ok(())
    }

    async fn republish(&self, lane: &Lane, mut missing: u64) -> Result<(), Error> {
        let due = Range::up_to(self.now().0, BATCH.min(missing as usize));
        for id in self
            .records
            .ids::<JobId>(Index::Republish(lane), due)
            .await?
        {
            let mark =
                |job: &mut Job, now| job.republish(lane.priority, missing, now, &self.policy);
            if let Some((_, count @ 1..)) = self.transition(&id, mark).await? {
                tracing::info!(job = %id, partitions = count, "republished");
                missing -= count;
            }
        }
        Ok(())
    }

    /// Ends every lease and fills the queue anew, in order.
    ///
    /// Only for a start at which the queue is empty, and no worker can have outlived the last run.
    pub async fn recover(&self) -> Result<(), Error> {
        let open = self.records.ids::<JobId>(Index::Open, Range::ALL).await?;
        for id in &open {
            let restart = |slot: &mut Option<Job>| {
                if let Some(job) = slot {
                    job.restart(self.now(), &self.policy);
                }
            };
            if let Some(job) = self.records.update(id, None, restart).await?.after {
                self.publish(None, &job).await;
            }
        }
        if !open.is_empty() {
            tracing::info!(jobs = open.len(), "resuming unfinished jobs");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_queue_is_mended_only_when_two_readings_agree() {
        let read = |depth, owed| Reading { depth, owed };
        assert_eq!(repair(read(500, 500), read(510, 510)), None);
        assert_eq!(repair(read(9, 10), read(10, 10)), None);
        assert_eq!(repair(read(0, 10), read(3, 10)), Some(Repair::Republish(7)));
        assert_eq!(repair(read(20, 10), read(20, 10)), None);
        assert_eq!(repair(read(21, 10), read(21, 10)), Some(Repair::Purge));
        assert_eq!(repair(read(0, 0), read(10, 0)), None);
    }
}
