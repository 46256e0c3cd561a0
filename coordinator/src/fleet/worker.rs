//! A worker's record: what its heartbeats say, its speed and its status.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenfold_common::api::{Price, Startup, WorkerDetails, WorkerStatus, WorkerView};
use tenfold_common::ids::{Account, CircuitId, JobId, Lane, WorkerId, WorkerName};
use tenfold_common::protocol::{HeartbeatRequest, MAX_HELD};
use tenfold_common::text::plain;
use tenfold_common::time::{Timestamp, millis};

use super::blame::{Conduct, TRIALS_TO_PASS};
use crate::Policy;
use crate::demand::ProofInterval;
use crate::records::{Counts, Entries, Index, Record, Tally};
use crate::schedule::KeyUse;

/// What a quarantined worker adds to its token's penalty: more than any limit.
const QUARANTINE_PENALTY: i64 = 1 << 40;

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

/// A worker's record. Its fields' names are a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Worker {
    pub identity: Identity,
    pub version: String,
    /// The served circuits that it has proving keys for.
    pub circuits: Vec<CircuitId>,
    pub devices: Vec<String>,
    pub last_seen: Timestamp,
    /// When it arrived, or was last known to hold a partition.
    pub last_worked: Timestamp,
    /// Whether it has said that it is shutting down.
    pub left: bool,
    pub drained: bool,
    /// Whether it is on probation. A coordinator of release 0.1.0 then gives it no work at all.
    pub quarantined: bool,
    /// Whether it has delivered a proof, or an operator has released it. Only release 0.1.0 asks.
    pub known_good: bool,
    #[serde(rename = "suspicion")]
    pub penalty: u32,
    pub proved: u64,
    pub failed: u64,
    /// A moving average of its time from claim to proof.
    pub usual_ms: BTreeMap<CircuitId, u64>,
    #[serde(default, rename = "pace")]
    pub proof_intervals: BTreeMap<CircuitId, ProofInterval>,
    #[serde(default)]
    pub last_proved: Timestamp,
    // A coordinator of release 0.1.0 drops the fields below. That costs at most the loading of a key,
    // one lease, a few trials, a mark on the dashboard, a few seconds of usage or the exit after a drain, so they need no
    // `Feature`.
    /// The indices in `devices` of those that it has disabled.
    #[serde(default)]
    pub failed_devices: Vec<usize>,
    #[serde(default)]
    pub keys: KeyUse,
    /// The job that the scheduler last chose for it in place of the one that its message named. A
    /// repeated claim looks for its grant there.
    #[serde(default)]
    pub offered: Option<JobId>,
    #[serde(default)]
    pub conduct: Conduct,
    /// Whether its drain ends in an exit.
    #[serde(default)]
    pub exiting: bool,
    #[serde(default)]
    pub price_per_hour: Option<Price>,
    #[serde(default)]
    pub starting: Option<Startup>,
    /// Its time at sealing that no proof has been billed for yet.
    #[serde(default)]
    pub unbilled_ms: i64,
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
            penalty: 0,
            proved: 0,
            failed: 0,
            usual_ms: BTreeMap::new(),
            proof_intervals: BTreeMap::new(),
            last_proved: Timestamp::default(),
            failed_devices: Vec::new(),
            keys: KeyUse::new(now),
            offered: None,
            conduct: Conduct::default(),
            exiting: false,
            price_per_hour: None,
            starting: None,
            unbilled_ms: 0,
        }
    }

    /// Takes in a heartbeat. `working` says whether it renewed any lease.
    pub fn record_heartbeat(
        &mut self,
        request: &HeartbeatRequest,
        served: &[CircuitId],
        working: bool,
        now: Timestamp,
    ) {
        let beat = &request.heartbeat;
        self.version = plain(&beat.version, 32);
        let devices = beat.devices.iter().take(MAX_HELD);
        self.devices = devices.map(|device| plain(device, 128)).collect();
        let indices = 0..self.devices.len();
        self.failed_devices = indices
            .filter(|it| request.failed_devices.contains(it))
            .collect();
        let served_among = |circuits: &[CircuitId]| {
            let shared = served.iter().filter(|circuit| circuits.contains(circuit));
            shared.cloned().collect()
        };
        self.circuits = served_among(&beat.circuits);
        self.keys.report(served_among(&request.loaded));
        if working || self.left || self.starting.is_some() {
            self.last_worked = now;
        }
        self.starting = (request.starting.as_ref()).map(|it| Startup::new(&it.step, it.percent));
        if self.exiting && beat.leaving {
            // If a supervisor starts it again, it should neither exit in a loop nor sit idle.
            (self.drained, self.exiting) = (false, false);
        }
        self.price_per_hour = request.price_per_hour;
        self.left = beat.leaving;
        self.last_seen = now;
    }

    /// Notes how long an accepted proof took from its claim.
    pub(super) fn note_speed(&mut self, circuit: &CircuitId, took: Duration, now: Timestamp) {
        self.last_worked = now;
        let own = self.own_time(circuit, took, now);
        if circuit.lane() != Lane::WinningPost {
            self.last_proved = self.last_proved.max(now);
        }
        self.proof_intervals
            .entry(circuit.clone())
            .or_default()
            .note(own);
        let took = millis(took);
        let usual = self.usual_ms.entry(circuit.clone()).or_insert(took);
        *usual = (*usual * 3 + took) / 4;
    }

    /// The part of a proof's time from its claim that did not go to other proofs.
    ///
    /// A worker holds several partitions at once, so only the time since its last proof counts. A
    /// WinningPoSt runs beside those, so it neither waits for them nor ends their time.
    pub(super) fn own_time(&self, circuit: &CircuitId, took: Duration, now: Timestamp) -> Duration {
        match circuit.lane() {
            Lane::WinningPost => took,
            _ => took.min(now.since(self.last_proved)),
        }
    }

    /// Begins a drain that ends in an exit. A worker that is gone already is left as it is, since the
    /// request would otherwise stop the next process of that name.
    pub fn ask_to_exit(&mut self, now: Timestamp, policy: &Policy) {
        if self.is_present(now, policy) {
            (self.drained, self.exiting) = (true, true);
        }
    }

    /// Lifts a drain or a probation.
    pub fn release(&mut self) {
        (self.drained, self.exiting, self.known_good) = (false, false, true);
        self.end_probation();
    }

    /// Whether release 0.1.0 quarantined it, and it has had no trial since. It then stays listed until
    /// it returns or an admin releases it, as that release promised.
    pub fn is_kept(&self) -> bool {
        self.quarantined && self.conduct.probation.is_none()
    }

    pub fn is_present(&self, now: Timestamp, policy: &Policy) -> bool {
        // Its last heartbeat lies ahead if the clock has stepped back.
        !self.left && now.since(self.last_seen).max(self.last_seen.since(now)) < policy.lease
    }

    /// Whether it has the key of `circuit` loaded, and has lately delivered a proof or turned to that
    /// key. Its own word is not enough, since other workers then leave the circuit to it.
    pub fn is_proving(&self, circuit: &CircuitId, now: Timestamp, policy: &Policy) -> bool {
        let active_at = self
            .last_proved
            .max(self.keys.changed_at().unwrap_or_default());
        !self.keys.needs_loading(circuit) && now.since(active_at) < policy.reserve()
    }

    /// Whether it may ask for work. On probation, it gets only trials.
    pub fn may_claim(&self, now: Timestamp, policy: &Policy) -> bool {
        self.is_present(now, policy) && !self.drained
    }

    pub fn status(&self, now: Timestamp, policy: &Policy) -> WorkerStatus {
        if !self.is_present(now, policy) && !self.is_kept() {
            WorkerStatus::Gone
        } else if self.drained && !self.is_kept() {
            WorkerStatus::Drained
        } else if self.quarantined {
            WorkerStatus::Quarantined
        } else {
            WorkerStatus::Active
        }
    }

    /// The status for the worker itself, which claims only while it is told that it is active.
    pub fn status_for_itself(
        &self,
        is_busy: bool,
        now: Timestamp,
        policy: &Policy,
    ) -> WorkerStatus {
        if self.exiting {
            return WorkerStatus::Gone;
        }
        match self.may_claim(now, policy) && !is_busy && self.is_due_for_trial(now) {
            true => WorkerStatus::Active,
            false => self.status(now, policy),
        }
    }

    fn describe_probation(&self) -> String {
        let passed = self.conduct.probation.as_ref().map_or(0, |it| it.passed);
        format!(
            "it kept failing partitions that other workers then proved, so it is on probation; it \
             has made {passed} of the {TRIALS_TO_PASS} valid proofs that end it"
        )
    }

    /// `held` is [`Tally::Held`].
    pub fn view(&self, held: &Counts, now: Timestamp, policy: &Policy) -> WorkerDetails {
        let standing = self.status(now, policy);
        let mut details = WorkerDetails::from(WorkerView {
            id: self.identity.id.clone(),
            name: self.identity.name.clone(),
            account: self.identity.account.clone(),
            standing,
            detail: (standing == WorkerStatus::Quarantined).then(|| self.describe_probation()),
            circuits: self.circuits.clone(),
            devices: self.devices.clone(),
            version: self.version.clone(),
            running: held.of(&self.identity.id),
            proved: self.proved,
            failed: self.failed,
            last_seen_ms: self.last_seen,
            pace_ms: (self.proof_intervals.iter())
                .map(|(circuit, interval)| (circuit.clone(), interval.millis()))
                .collect(),
        });
        details.failed_devices.clone_from(&self.failed_devices);
        (details.exiting, details.price_per_hour) = (self.exiting, self.price_per_hour);
        details.starting = (self.starting.clone()).filter(|_| self.is_present(now, policy));
        details
    }
}

impl Record for Worker {
    const KIND: &'static str = "worker";

    fn entries(&self) -> Entries {
        let account = &self.identity.account;
        let mut entries = Entries::default();
        entries.index(Index::Workers, self.last_seen.0);
        entries.count(Tally::Workers, account, 1);
        // A coordinator of release 0.1.0 bars a token's new workers by this tally. Later ones do not.
        if self.quarantined {
            entries.count(Tally::Penalty, account, QUARANTINE_PENALTY);
        } else {
            entries.index(Index::Forgettable, self.last_seen.0);
            if !self.known_good {
                entries.count(Tally::Penalty, account, self.penalty.into());
            }
        }
        entries
    }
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
    fn the_time_between_proofs_counts_neither_waiting_behind_other_partitions_nor_idleness() {
        let (mut worker, circuit) = worker();
        for burst in [Timestamp(10_000), Timestamp(900_000)] {
            // Four are claimed at once, and proved in turn.
            for turn in 1..=4 {
                worker.note_proof(&circuit, SECOND * turn, burst + SECOND * turn);
            }
        }
        assert_eq!(worker.proof_intervals[&circuit].millis(), 1000);
        assert!(worker.usual_ms[&circuit] > 2000);
    }

    #[test]
    fn a_winning_post_leaves_the_time_of_the_partition_that_it_overtook() {
        let (mut worker, circuit) = worker();
        let winning_post = "winning-post-0".parse().unwrap();
        worker.note_proof(&winning_post, SECOND, Timestamp(19_000));
        worker.note_proof(&circuit, 10 * SECOND, Timestamp(20_000));
        assert_eq!(worker.proof_intervals[&circuit].millis(), 10_000);
    }

    #[test]
    fn a_worker_that_only_reports_a_loaded_key_is_not_proving_its_circuit() {
        let ((mut worker, circuit), policy) = (worker(), Policy::default());
        let now = Timestamp(1_000_000);
        worker.keys = KeyUse::new(now);
        worker.keys.report(vec![circuit.clone()]);
        assert!(!worker.is_proving(&circuit, now, &policy));
        worker.note_proof(&circuit, SECOND, now);
        assert!(worker.is_proving(&circuit, now, &policy));
        assert!(!worker.is_proving(&circuit, now + policy.reserve(), &policy));
    }

    #[test]
    fn a_record_without_the_later_fields_is_readable() {
        let (worker, _) = worker();
        let mut stored = serde_json::to_value(&worker).unwrap();
        let later = "pace last_proved failed_devices keys offered conduct exiting price_per_hour starting unbilled_ms";
        for field in later.split(' ') {
            stored.as_object_mut().unwrap().remove(field).unwrap();
        }
        let read: Worker = codec::decode(&codec::encode(&stored)).unwrap();
        assert_eq!(read, worker);
    }
}
