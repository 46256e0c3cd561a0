//! The worker record and its transitions, and the fleet as a whole. All of it is pure.
//!
//! Trust is kept as suspicion points. A failure adds four, a lost or returned attempt one, and a
//! proof takes one away. So a card that errs now and then works on, and one that often does stops.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenfold_common::api::{Standing, WorkerView};
use tenfold_common::ids::{Account, CircuitId, WorkerId, WorkerName};
use tenfold_common::protocol::{Heartbeat, MAX_HELD};
use tenfold_common::text::plain;
use tenfold_common::time::{Timestamp, millis};

use crate::Policy;
use crate::demand::Pace;
use crate::job::{Rival, Setbacks};
use crate::records::{Counts, Entries, Index, Record, Tally};

const POINTS_PER_FAILURE: u32 = 4;

/// What a quarantined worker adds to the doubt about its account: more than any limit.
const QUARANTINE_DOUBT: i64 = 1 << 40;

/// Who a worker is. Only the name is its own choice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub id: WorkerId,
    pub account: Account,
    pub name: WorkerName,
}

impl Identity {
    pub fn new(account: Account, name: WorkerName) -> Self {
        Self {
            id: WorkerId::derive(&account, &name),
            account,
            name,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Worker {
    pub identity: Identity,
    pub version: String,
    pub circuits: Vec<CircuitId>,
    pub devices: Vec<String>,
    pub last_seen: Timestamp,
    /// When it arrived, or was last known to hold a partition.
    pub last_worked: Timestamp,
    pub left: bool,
    pub drained: bool,
    pub quarantined: bool,
    /// Whether it has delivered a proof, or an operator has released it.
    pub known_good: bool,
    pub suspicion: u32,
    pub proved: u64,
    pub failed: u64,
    /// A moving average of its time from claim to proof.
    pub usual_ms: BTreeMap<CircuitId, u64>,
    #[serde(default)]
    pub pace: BTreeMap<CircuitId, Pace>,
    #[serde(default)]
    pub last_proved: Timestamp,
}

impl Worker {
    pub fn new(identity: Identity, now: Timestamp) -> Self {
        Self {
            identity,
            version: String::new(),
            circuits: Vec::new(),
            devices: Vec::new(),
            last_seen: now,
            last_worked: now,
            left: false,
            drained: false,
            quarantined: false,
            known_good: false,
            suspicion: 0,
            proved: 0,
            failed: 0,
            usual_ms: BTreeMap::new(),
            pace: BTreeMap::new(),
            last_proved: Timestamp::default(),
        }
    }

    /// Takes in a heartbeat. `working` says whether it renewed any lease.
    pub fn hear(&mut self, beat: &Heartbeat, served: &[CircuitId], working: bool, now: Timestamp) {
        self.version = plain(&beat.version, 32);
        let devices = beat.devices.iter().take(MAX_HELD);
        self.devices = devices.map(|device| plain(device, 128)).collect();
        let shared = served.iter().filter(|c| beat.circuits.contains(c));
        self.circuits = shared.cloned().collect();
        if working || self.left {
            self.last_worked = now;
        }
        self.left = beat.leaving;
        self.last_seen = self.last_seen.max(now);
    }

    /// Notes a proof of its that was taken.
    pub fn credit(&mut self, circuit: &CircuitId, took: Duration, now: Timestamp) {
        self.proved += 1;
        self.known_good = true;
        self.suspicion = self.suspicion.saturating_sub(1);
        self.last_worked = now;
        // It holds several partitions at once, so only the time since its last proof is this one's.
        let own = took.min(now.since(self.last_proved));
        self.pace.entry(circuit.clone()).or_default().note(own);
        self.last_proved = self.last_proved.max(now);
        let took = millis(took);
        let usual = self.usual_ms.entry(circuit.clone()).or_insert(took);
        *usual = (*usual * 3 + took) / 4;
    }

    /// Notes its setbacks on a partition that another worker has proved.
    pub fn blame(&mut self, setbacks: Setbacks, policy: &Policy) {
        // One partition counts once, so that one hard input cannot condemn a worker.
        let failed = setbacks.failures > 0;
        self.failed += u64::from(failed);
        self.suspicion += if failed { POINTS_PER_FAILURE } else { 1 };
        self.quarantined |= self.suspicion >= suspicion_limit(policy);
    }

    /// Lifts a drain or a quarantine.
    pub fn release(&mut self) {
        self.drained = false;
        self.quarantined = false;
        self.known_good = true;
        self.suspicion = 0;
    }

    pub fn is_present(&self, now: Timestamp, policy: &Policy) -> bool {
        !self.left && now.since(self.last_seen) < policy.lease
    }

    /// Why it is in quarantine, if it is. `doubts` is [`Tally::Doubt`].
    fn quarantine(&self, doubts: &Counts, policy: &Policy) -> Option<&'static str> {
        let doubt = doubts.of(&self.identity.account);
        if self.quarantined {
            Some("it kept failing partitions that other workers then proved")
        } else if !self.known_good && doubt >= suspicion_limit(policy).into() {
            Some("it has delivered no proof, and workers with its token kept failing")
        } else {
            None
        }
    }

    pub fn standing(&self, doubts: &Counts, now: Timestamp, policy: &Policy) -> Standing {
        if self.quarantine(doubts, policy).is_some() {
            Standing::Quarantined
        } else if !self.is_present(now, policy) {
            Standing::Gone
        } else if self.drained {
            Standing::Drained
        } else {
            Standing::Active
        }
    }

    pub fn view(
        &self,
        doubts: &Counts,
        held: &Counts,
        now: Timestamp,
        policy: &Policy,
    ) -> WorkerView {
        WorkerView {
            id: self.identity.id.clone(),
            name: self.identity.name.clone(),
            account: self.identity.account.clone(),
            standing: self.standing(doubts, now, policy),
            detail: self.quarantine(doubts, policy).map(str::to_owned),
            circuits: self.circuits.clone(),
            devices: self.devices.clone(),
            version: self.version.clone(),
            running: held.of(&self.identity.id),
            proved: self.proved,
            failed: self.failed,
            last_seen_ms: self.last_seen,
            pace_ms: (self.pace.iter())
                .map(|(circuit, pace)| (circuit.clone(), pace.millis()))
                .collect(),
        }
    }
}

fn suspicion_limit(policy: &Policy) -> u32 {
    policy.quarantine_after.saturating_mul(POINTS_PER_FAILURE)
}

impl Record for Worker {
    const KIND: &'static str = "worker";

    fn entries(&self) -> Entries {
        let account = &self.identity.account;
        let mut entries = Entries::default();
        entries.index(Index::Workers, self.last_seen.0);
        entries.count(Tally::Workers, account, 1);
        // Names are free, so the suspicion of workers that never delivered is pooled by token.
        if self.quarantined {
            entries.count(Tally::Doubt, account, QUARANTINE_DOUBT);
        } else {
            entries.index(Index::Forgettable, self.last_seen.0);
            if !self.known_good {
                entries.count(Tally::Doubt, account, self.suspicion.into());
            }
        }
        entries
    }
}

/// The active workers, as they were a moment ago.
#[derive(Clone)]
pub(crate) struct Fleet {
    pub read_at: Timestamp,
    pub workers: Vec<Worker>,
}

impl Fleet {
    /// Those that hold the key of `circuit`.
    pub fn able(&self, circuit: &CircuitId) -> impl Iterator<Item = &Worker> {
        let workers = self.workers.iter();
        workers.filter(move |worker| worker.circuits.contains(circuit))
    }

    /// Those that could have a partition of `circuit` instead of `bidder`.
    pub fn rivals(&self, circuit: &CircuitId, bidder: &WorkerId, held: &Counts) -> Vec<Rival<'_>> {
        let workers = self.workers.iter();
        workers
            .filter(|worker| worker.circuits.contains(circuit) && worker.identity.id != *bidder)
            .map(|worker| Rival {
                worker: &worker.identity,
                idle_since: (held.get(worker.identity.id.as_str()) == 0)
                    .then_some(worker.last_worked),
            })
            .collect()
    }

    /// The median of the workers' usual times, so that no one worker can stretch it.
    pub fn usual_time(&self, circuit: &CircuitId) -> Option<Duration> {
        let times = self.able(circuit).filter_map(|w| w.usual_ms.get(circuit));
        median(times.copied().collect()).map(Duration::from_millis)
    }

    /// The pace of each worker that holds the key, in milliseconds, if it has proved anything.
    pub fn paces(&self, circuit: &CircuitId) -> Vec<Option<u64>> {
        let pace = |worker: &Worker| worker.pace.get(circuit).map(Pace::millis);
        self.able(circuit).map(pace).collect()
    }
}

/// The middle value, or the lower of two.
pub(crate) fn median(mut values: Vec<u64>) -> Option<u64> {
    values.sort_unstable();
    Some(values[values.len().checked_sub(1)? / 2])
}

#[cfg(test)]
mod tests {
    use tenfold_common::codec;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn worker() -> (Worker, CircuitId) {
        let identity = Identity::new("a".parse().unwrap(), "b".parse().unwrap());
        (Worker::new(identity, Timestamp(0)), "c".parse().unwrap())
    }

    #[test]
    fn the_pace_counts_neither_waiting_behind_other_partitions_nor_idleness() {
        let (mut worker, circuit) = worker();
        for burst in [Timestamp(10_000), Timestamp(900_000)] {
            // Four are claimed at once, and proved in turn.
            for turn in 1..=4 {
                worker.credit(&circuit, SECOND * turn, burst + SECOND * turn);
            }
        }
        assert_eq!(worker.pace[&circuit].millis(), 1000);
        assert!(worker.usual_ms[&circuit] > 2000);
    }

    #[test]
    fn a_record_without_a_pace_is_readable() {
        let (worker, _) = worker();
        let mut stored = serde_json::to_value(&worker).unwrap();
        for field in ["pace", "last_proved"] {
            stored.as_object_mut().unwrap().remove(field).unwrap();
        }
        let read: Worker = codec::decode(&codec::encode(&stored)).unwrap();
        assert_eq!(read, worker);
    }
}
