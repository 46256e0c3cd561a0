//! Keeps a lane's slots busy: gets a partition for each free one, and starts an attempt at it.

use std::sync::Arc;

use tenfold_common::api::WorkerStatus;
use tenfold_common::ids::{CircuitId, Lane, PartitionId};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::Engine;
use crate::devices::Turn;
use crate::heartbeat::Enrolment;
use crate::slots::{Slot, Slots};
use crate::source::{Source, Vacancy, Work};
use crate::worker::Shared;

/// Claims a partition whenever a slot of its lane is free, and starts an attempt at it. The
/// coordinator may answer with a partition of a more urgent lane.
pub(crate) struct ClaimLoop<E> {
    shared: Arc<Shared<E>>,
    slots: Slots,
    enrolment: watch::Receiver<Option<Enrolment>>,
    source: Source,
}

impl<E: Engine> ClaimLoop<E> {
    /// The loops for all of a worker's slots, the most urgent first.
    pub fn all(shared: &Arc<Shared<E>>) -> Vec<Self> {
        let of_lane = |lane| Slots::new(lane, shared.devices.clone(), shared.options.lookahead);
        let mut slots: Vec<_> = Lane::ALL.into_iter().rev().map(of_lane).collect();
        if shared.queue.is_none() {
            // A poll is never broken off, so one for the spare slot would keep the others waiting.
            let spares: Vec<_> = slots
                .iter_mut()
                .filter_map(Slots::split_off_spare)
                .collect();
            slots.extend(spares);
        }
        let new = |slots| Self {
            shared: shared.clone(),
            slots,
            enrolment: shared.enrolment.subscribe(),
            source: Source::new(shared.queue.clone()),
        };
        slots.into_iter().map(new).collect()
    }

    /// Keeps every slot busy. Returns when the worker is told to stop and all attempts have ended.
    pub async fn run(mut self) {
        let mut attempts = JoinSet::new();
        while let Some((work, enrolment, slot)) = self.next().await {
            let Work {
                grant,
                delivery,
                is_critical,
            } = work;
            let PartitionId { job, index } = &grant.lease.partition;
            let span =
                tracing::error_span!("attempt", %job, partition = index, worker = %enrolment.id);
            let held = self.shared.leases.hold(&grant.lease);
            let shared = self.shared.clone();
            let turn = match grant.circuit.lane() {
                Lane::Sealing => Turn::Sealing { is_critical },
                Lane::WindowPost => {
                    let has_key = |device| shared.engine.loaded(device).contains(&grant.circuit);
                    Turn::WindowPost(shared.devices.reserve(has_key))
                }
                Lane::WinningPost => Turn::WinningPost,
            };
            let attempt = async move {
                shared.attempt(grant, held, slot, turn).await;
                if let Some(delivery) = delivery {
                    delivery.acknowledge().await;
                }
            };
            attempts.spawn(attempt.instrument(span));
            while attempts.try_join_next().is_some() {}
        }
        while attempts.join_next().await.is_some() {}
    }

    /// The next partition, or none if the worker is told to stop.
    async fn next(&mut self) -> Option<(Work, Enrolment, Slot)> {
        let stop = self.shared.stop.clone();
        while !stop.is_cancelled() {
            let slot = stop.run_until_cancelled(self.slots.take()).await?;
            if self.slots.lane == Lane::Sealing {
                // Sealing that no device would start is better left to other workers.
                let unreserved = self.shared.devices.until_all_reserved(false);
                stop.run_until_cancelled(unreserved).await?;
            }
            let Some((enrolment, circuits)) = self.active_enrolment() else {
                stop.run_until_cancelled(self.enrolment.changed()).await;
                continue;
            };
            let vacancy = Vacancy {
                shared: &self.shared,
                slots: &self.slots,
                slot: &slot,
                circuits: &circuits,
                heartbeat_interval: enrolment.heartbeat_interval,
                changes: self.enrolment.clone(),
            };
            if let Some(work) = self.source.try_next(vacancy).await {
                return Some((work, enrolment, slot));
            }
        }
        None
    }

    /// The latest enrolment and its circuits of this lane, if it allows work there.
    fn active_enrolment(&mut self) -> Option<(Enrolment, Vec<CircuitId>)> {
        let enrolment = self.enrolment.borrow_and_update().clone()?;
        let mut circuits = enrolment.circuits.clone();
        circuits.retain(|circuit| circuit.lane() == self.slots.lane);
        let is_active = enrolment.status == WorkerStatus::Active && !circuits.is_empty();
        is_active.then_some((enrolment, circuits))
    }
}
