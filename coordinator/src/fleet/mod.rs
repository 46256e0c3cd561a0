//! The workers: each one's record, and the fleet as a whole. All of it is pure.

mod billing;
mod blame;
mod trust;
mod worker;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tenfold_common::ids::{CircuitId, WorkerId};
use tenfold_common::time::Timestamp;

#[cfg(test)]
pub(crate) use self::trust::ALLOWANCE;
pub(crate) use self::trust::{Trust, drawn};
pub(crate) use self::worker::{Identity, Worker};
use crate::Policy;
use crate::demand::ProofInterval;
use crate::job::OtherWorker;
use crate::records::Counts;

/// The time between proofs that is assumed until one has been timed.
const GUESSED_PACE_MS: u64 = 1000;

/// The active workers, as they were a moment ago.
#[derive(Clone)]
pub(crate) struct Fleet {
    pub read_at: Timestamp,
    /// They are shared, since every arrival copies the list.
    pub workers: Vec<Arc<Worker>>,
}

impl Fleet {
    /// The workers that have the proving key of `circuit`, loaded or not.
    pub fn with_key(&self, circuit: &CircuitId) -> impl Iterator<Item = &Worker> {
        let workers = self.workers.iter().map(Arc::as_ref);
        workers.filter(move |worker| worker.circuits.contains(circuit))
    }

    /// The workers that could prove a partition of `circuit` instead of `claimant`.
    pub fn others(
        &self,
        circuit: &CircuitId,
        claimant: &WorkerId,
        held: &Counts,
    ) -> Vec<OtherWorker<'_>> {
        self.with_key(circuit)
            .filter(|worker| worker.identity.id != *claimant)
            .map(|worker| OtherWorker {
                worker: &worker.identity,
                is_idle: held.get(worker.identity.id.as_str()) == 0,
            })
            .collect()
    }

    /// Those of `claimant`'s circuits that another worker is proving.
    pub fn served_by_others(&self, claimant: &Worker, policy: &Policy) -> BTreeSet<CircuitId> {
        let is_served = |circuit: &&CircuitId| {
            let mut others = self
                .with_key(circuit)
                .filter(|it| it.identity.id != claimant.identity.id);
            others.any(|other| other.is_proving(circuit, self.read_at, policy))
        };
        claimant
            .circuits
            .iter()
            .filter(is_served)
            .cloned()
            .collect()
    }

    /// The usual time from claim to proof. It is a median in which each worker counts by its credit,
    /// so that neither one worker nor many new names can stretch it.
    pub fn usual_time(&self, circuit: &CircuitId) -> Option<Duration> {
        let weighted = |it: &Worker| Some((*it.usual_ms.get(circuit)?, it.credit().max(1)));
        let mut times: Vec<_> = self.with_key(circuit).filter_map(weighted).collect();
        times.sort_unstable();
        let total: u64 = times.iter().map(|(_, weight)| weight).sum();
        let mut so_far = 0;
        let median = times.into_iter().find(|(_, weight)| {
            so_far += weight;
            2 * so_far >= total
        });
        median.map(|(time, _)| Duration::from_millis(time))
    }

    /// A typical worker's milliseconds between proofs, by which the kinds of proof compare.
    pub fn pace_ms(&self, circuit: &CircuitId) -> u64 {
        let known = self.proof_intervals(circuit).into_iter().flatten();
        median(known.collect()).unwrap_or(GUESSED_PACE_MS)
    }

    /// For each worker with the key, its mean milliseconds between proofs, if it has made any.
    pub fn proof_intervals(&self, circuit: &CircuitId) -> Vec<Option<u64>> {
        let interval = |w: &Worker| w.proof_intervals.get(circuit).map(ProofInterval::millis);
        self.with_key(circuit).map(interval).collect()
    }
}

/// The middle value, or the lower of two.
pub(crate) fn median(mut values: Vec<u64>) -> Option<u64> {
    values.sort_unstable();
    Some(values[values.len().checked_sub(1)? / 2])
}
