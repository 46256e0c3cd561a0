//! Which circuits a worker can prove without loading a key.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tenfold_common::ids::CircuitId;
use tenfold_common::time::Timestamp;

/// What the coordinator knows of a worker's keys. It is part of the worker's record.
///
/// A worker reports its loaded keys in each heartbeat, but that report lags behind the grants, and a
/// worker of release 0.1.0 sends none. So the last grant that needed a key counts for more.
///
/// Only the keys for sealing count. A PoSt never waits for its key's turn, and its worker then goes
/// back to the sealing key that it had.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeyUse {
    /// The loaded keys, by the last heartbeat.
    reported: Vec<CircuitId>,
    /// The last circuit that the worker was granted without having its key loaded.
    current: Option<CircuitId>,
    /// When that was, or else when the worker arrived.
    since: Timestamp,
    /// When the worker last had to turn from each circuit to another.
    left_at: BTreeMap<CircuitId, Timestamp>,
}

impl KeyUse {
    /// For a worker that has just started.
    pub fn new(now: Timestamp) -> Self {
        Self {
            since: now,
            ..Self::default()
        }
    }

    /// Takes in the loaded keys from a heartbeat.
    pub fn report(&mut self, mut loaded: Vec<CircuitId>) {
        let has_post = loaded.iter().any(|it| it.kind().is_post());
        loaded.retain(|it| !it.kind().is_post());
        if !(has_post && loaded.is_empty()) {
            self.reported = loaded;
        }
    }

    /// The circuits whose keys are loaded, or will be once the worker has proved what it holds.
    pub fn loaded(&self) -> &[CircuitId] {
        match &self.current {
            Some(current) if !self.reported.contains(current) => std::slice::from_ref(current),
            _ => &self.reported,
        }
    }

    pub fn needs_loading(&self, circuit: &CircuitId) -> bool {
        !circuit.kind().is_post() && !self.loaded().contains(circuit)
    }

    /// Notes that the worker was granted a partition of `circuit`.
    pub fn granted(&mut self, circuit: &CircuitId, now: Timestamp) {
        if self.needs_loading(circuit) {
            let left = self.loaded().to_vec().into_iter();
            self.left_at.extend(left.map(|circuit| (circuit, now)));
            self.reported.clear();
            self.current = Some(circuit.clone());
            self.since = now;
        }
    }

    /// When a grant last made the worker load a key, if one has.
    pub fn changed_at(&self) -> Option<Timestamp> {
        self.current.as_ref().map(|_| self.since)
    }

    pub(super) fn since(&self) -> Timestamp {
        self.since
    }

    pub(super) fn left_at(&self, circuit: &CircuitId) -> Timestamp {
        self.left_at.get(circuit).copied().unwrap_or_default()
    }
}
