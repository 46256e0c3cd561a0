//! Heartbeats, and the workers' status.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use tenfold_common::api::{WorkerDetails, WorkerDetailsList, WorkerStatus};
use tenfold_common::ids::{Account, CircuitId, JobId, WorkerId};
use tenfold_common::protocol::{HeartbeatRequest, HeartbeatResponse, Lease, MAX_HELD};
use tenfold_common::time::millis;

use super::Coordinator;
use super::reconcile::BATCH;
use crate::fleet::{Fleet, Identity, Worker};
use crate::job::{AcceptedProof, Job};
use crate::records::{Index, Quota, Record, Tally};
use crate::schedule::KeyUse;
use crate::state::Range;
use crate::{Error, Policy};

impl Coordinator {
    pub(crate) async fn heartbeat(
        &self,
        who: &Identity,
        request: &HeartbeatRequest,
    ) -> Result<HeartbeatResponse, Error> {
        let beat = &request.heartbeat;
        let leases = &beat.leases[..beat.leases.len().min(2 * MAX_HELD)];
        let mut by_job = BTreeMap::<_, Vec<_>>::new();
        for lease in leases {
            by_job.entry(&lease.partition.job).or_default().push(lease);
        }
        let fleet = match leases {
            [] => None,
            _ => Some(self.fleet().await?),
        };
        let renewals =
            (by_job.iter()).map(|(job, leases)| self.renew(job, leases, fleet.as_deref()));
        let revoked = try_join_all(renewals).await?.concat();
        let working = revoked.len() < leases.len();

        let quota = Quota {
            tally: Tally::Workers,
            field: who.account.to_string(),
            limit: self.policy.workers_per_account,
            what: "workers",
        };
        let record = |slot: &mut Option<Worker>| {
            let now = self.now();
            let was_present = slot
                .as_ref()
                .is_some_and(|w| w.is_present(now, &self.policy));
            let worker = slot.get_or_insert_with(|| Worker::new(who.clone(), now));
            if !was_present {
                // It may be a new process under the old name.
                worker.keys = KeyUse::new(now);
            }
            worker.record_heartbeat(request, &self.served, working, now);
            (was_present, worker.clone())
        };
        let mut updated = self.update(&who.id, Some(&quota), &record).await;
        if matches!(updated, Err(Error::Quota { .. })) {
            self.make_room(&who.account).await?;
            updated = self.update(&who.id, Some(&quota), &record).await;
        }
        let (was_present, worker) = updated?.value;
        if beat.leaving {
            self.polls.end_those_of(&who.id);
        }
        if was_present == beat.leaving {
            let event = if beat.leaving { "leaving" } else { "joined" };
            tracing::info!(worker = %who.id, name = who.name.as_str(), "worker {event}");
            self.update_fleet(&worker).await;
        }
        Ok(HeartbeatResponse {
            id: who.id.clone(),
            standing: worker.status_for_itself(working, worker.last_seen, &self.policy),
            circuits: worker.circuits,
            revoked,
            interval_ms: millis(self.policy.heartbeat()),
        })
    }

    /// Forgets the token's longest silent worker that holds nothing, and is gone or has never
    /// delivered. So names that are only enrolled cannot keep a newcomer out.
    async fn make_room(&self, account: &Account) -> Result<(), Error> {
        const PAGE: usize = 64;
        let held = self.records.counts(Tally::Held).await?;
        let is_spare = |worker: &Worker| {
            let is_needed = worker.proved > 0 && worker.is_present(self.now(), &self.policy);
            worker.identity.account == *account && held.of(&worker.identity.id) == 0 && !is_needed
        };
        let ids: Vec<WorkerId> = self.records.ids(Index::Workers, Range::ALL).await?;
        for page in ids.chunks(PAGE) {
            let keys: Vec<_> = page.iter().map(Worker::key).collect();
            let workers: Vec<Worker> = self.records.get_all(&keys).await?;
            if let Some(spare) = workers.iter().find(|it| is_spare(it)) {
                let forget = |slot: &mut Option<Worker>| drop(slot.take_if(|it| is_spare(it)));
                return self
                    .update(&spare.identity.id, None, forget)
                    .await
                    .map(drop);
            }
        }
        Ok(())
    }

    /// Renews `leases` of one job, and returns those that have ended.
    async fn renew(
        &self,
        job: &JobId,
        leases: &[&Lease],
        fleet: Option<&Fleet>,
    ) -> Result<Vec<Lease>, Error> {
        let renew = |job: &mut Job, now| {
            let usual = fleet.and_then(|fleet| fleet.usual_time(&job.circuit));
            for lease in leases {
                job.renew(lease, usual, now, &self.policy);
            }
        };
        let renewed = self.transition(job, renew).await?;
        let is_wanted = |lease| renewed.as_ref().is_some_and(|(job, ())| job.wants(lease));
        let ended = leases.iter().filter(|lease| !is_wanted(lease));
        Ok(ended.map(|&lease| lease.clone()).collect())
    }

    /// Credits the worker that proved a partition, and blames those that failed it.
    pub(super) async fn score_workers(
        &self,
        circuit: &CircuitId,
        accepted: &AcceptedProof,
    ) -> Result<(), Error> {
        let credit = |worker: &mut Worker| {
            let (took, now) = (accepted.took, self.now());
            worker.note_bill(
                circuit,
                took,
                accepted.winner.bill().unwrap_or_default(),
                now,
            );
            worker.note_proof(circuit, took, now);
        };
        self.judge(&accepted.winner.worker.id, credit).await?;
        for fault in &accepted.faults {
            self.judge(&fault.worker, |worker| worker.blame(fault, &self.policy))
                .await?;
        }
        Ok(())
    }

    /// Applies a `change` that may begin or end a worker's probation.
    pub(super) async fn judge(
        &self,
        id: &WorkerId,
        change: impl Fn(&mut Worker),
    ) -> Result<(), Error> {
        if let Some((before, worker)) = self.update_worker(id, change).await?
            && before.quarantined != worker.quarantined
        {
            let (name, failed) = (worker.identity.name.as_str(), worker.failed);
            match worker.quarantined {
                true => tracing::warn!(worker = %id, name, failed, "worker put on probation"),
                false => tracing::info!(worker = %id, name, "worker has passed its probation"),
            }
            self.update_fleet(&worker).await;
        }
        Ok(())
    }

    /// Deletes the records of the workers that have long been silent.
    pub(super) async fn forget_workers(&self) -> Result<(), Error> {
        let cutoff = self.agreed_time().await? - Policy::FORGET_AFTER;
        let is_gone = |worker: &Worker| worker.last_seen <= cutoff && !worker.is_kept();
        // The newest first, so that those that are kept do not fill the page.
        let silent = Range::down_from(cutoff.0, BATCH);
        let silent: Vec<Worker> = self.records.list(Index::Workers, silent).await?;
        for worker in silent.iter().filter(|it| is_gone(it)) {
            let forget = |slot: &mut Option<Worker>| drop(slot.take_if(|it| is_gone(it)));
            self.update(&worker.identity.id, None, forget).await?;
        }
        Ok(())
    }

    /// Changes a worker's record, if it has one. Returns the record before and after.
    pub(super) async fn update_worker(
        &self,
        id: &WorkerId,
        change: impl Fn(&mut Worker),
    ) -> Result<Option<(Worker, Worker)>, Error> {
        let change = |slot: &mut Option<Worker>| slot.iter_mut().for_each(&change);
        let updated = self.update(id, None, change).await?;
        Ok(updated.before.zip(updated.after))
    }

    /// Lets a worker finish what it holds, and gives it no more.
    pub(crate) async fn drain(&self, id: &WorkerId) -> Result<WorkerDetails, Error> {
        self.administer(id, |worker| worker.drained = true).await
    }

    /// The same, and asks the worker to exit then.
    pub(crate) async fn drain_and_exit(&self, id: &WorkerId) -> Result<WorkerDetails, Error> {
        let ask = |worker: &mut Worker| worker.ask_to_exit(self.now(), &self.policy);
        self.administer(id, ask).await
    }

    /// Lifts a drain or a probation.
    pub(crate) async fn release(&self, id: &WorkerId) -> Result<WorkerDetails, Error> {
        self.administer(id, Worker::release).await
    }

    /// Applies an admin's `change` to a worker.
    async fn administer(
        &self,
        id: &WorkerId,
        change: impl Fn(&mut Worker),
    ) -> Result<WorkerDetails, Error> {
        let worker = self.update_worker(id, change).await?;
        let (_, worker) = worker.ok_or_else(|| Error::NoWorker(id.clone()))?;
        self.update_fleet(&worker).await;
        Ok(self.worker_views(&[worker]).await?.remove(0))
    }

    pub(crate) async fn workers(&self) -> Result<WorkerDetailsList, Error> {
        let mut workers: Vec<Worker> = self.records.list(Index::Workers, Range::ALL).await?;
        workers.sort_by_cached_key(|it| (it.identity.account.clone(), it.identity.name.clone()));
        let mut list = WorkerDetailsList::default();
        list.workers = self.worker_views(&workers).await?;
        Ok(list)
    }

    async fn worker_views(&self, workers: &[Worker]) -> Result<Vec<WorkerDetails>, Error> {
        let held = self.records.counts(Tally::Held).await?;
        let view = |worker: &Worker| worker.view(&held, self.now(), &self.policy);
        Ok(workers.iter().map(view).collect())
    }

    /// The active workers. Reading them all for each claim would cost too much, and they only
    /// decide who is preferred, so this may be one tick old.
    pub(super) async fn fleet(&self) -> Result<Arc<Fleet>, Error> {
        let mut cache = self.fleet.lock().await;
        let now = self.now();
        let is_fresh = |fleet: &&Arc<Fleet>| {
            (fleet.read_at..fleet.read_at + self.policy.tick()).contains(&now)
        };
        if let Some(fleet) = cache.as_ref().filter(is_fresh) {
            return Ok(fleet.clone());
        }
        let recent = Range {
            min: (now - self.policy.lease).0,
            ..Range::ALL
        };
        let mut workers: Vec<Worker> = self.records.list(Index::Workers, recent).await?;
        workers.retain(|worker| worker.status(now, &self.policy) == WorkerStatus::Active);
        let fleet = Fleet {
            read_at: now,
            workers: workers.into_iter().map(Arc::new).collect(),
        };
        Ok(cache.insert(Arc::new(fleet)).clone())
    }

    /// Changes one worker in the cached fleet. Reading the whole fleet again for each arrival would
    /// make a large fleet's start quadratic.
    pub(super) async fn update_fleet(&self, worker: &Worker) {
        let is_active = worker.status(self.now(), &self.policy) == WorkerStatus::Active;
        if let Some(fleet) = self.fleet.lock().await.as_mut() {
            let workers = &mut Arc::make_mut(fleet).workers;
            workers.retain(|other| other.identity.id != worker.identity.id);
            workers.extend(is_active.then(|| Arc::new(worker.clone())));
        }
    }
}
