//! Counters and histograms of what this coordinator has done. Only the coordinator whose write succeeds counts a change.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use tenfold_common::api::{JobState, Outcome, Stages, Via};
use tenfold_common::ids::{CircuitId, Lane};
use tenfold_common::time::millis;

use super::{Labels, labels};
use crate::job::{Attempt, Job, Partition};

/// From a stage of a small sector on a GPU to a job that waits for hours.
const BUCKETS: [f64; 20] = [
    0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 1.5, 2.5, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0,
    600.0, 1800.0, 3600.0, 14400.0,
];

const FAILURES: [Outcome; 5] = [
    Outcome::Invalid,
    Outcome::Failed,
    Outcome::TimedOut,
    Outcome::LeaseLost,
    Outcome::HandedBack,
];

/// The cause of a second attempt beside a slow one.
const STRAGGLER: &str = "straggler";

type Counters = Family<Labels, Counter>;
type Histograms = Family<Labels, Histogram>;

pub(crate) struct Events {
    accepted: Counters,
    finished: Counters,
    proved: Counters,
    retries: Counters,
    invalid: Counters,
    polled: Counters,
    responses: Counters,
    device_busy: Family<Labels, Counter<f64, AtomicU64>>,
    stages: Histograms,
    jobs: Histograms,
}

fn of(circuit: &CircuitId) -> Labels {
    labels([("circuit", circuit)])
}

fn with(circuit: &CircuitId, name: &'static str, value: impl ToString) -> Labels {
    labels([("circuit", circuit), (name, &value)])
}

fn named(stages: Stages) -> [(&'static str, u64); 7] {
    [
        ("download", stages.download_ms),
        ("witness", stages.witness_ms),
        ("wait", stages.wait_ms),
        ("prove", stages.prove_ms),
        ("device", stages.device_ms),
        ("verify", stages.verify_ms),
        ("upload", stages.upload_ms),
    ]
}

impl Events {
    pub fn new(served: &[CircuitId]) -> Self {
        let histograms = || Histograms::new_with_constructor(|| Histogram::new(BUCKETS));
        let events = Self {
            accepted: Family::default(),
            finished: Family::default(),
            proved: Family::default(),
            retries: Family::default(),
            invalid: Family::default(),
            polled: Family::default(),
            responses: Family::default(),
            device_busy: Family::default(),
            stages: histograms(),
            jobs: histograms(),
        };
        served.iter().for_each(|circuit| events.start(circuit));
        events
    }

    /// Starts each series at zero, since `increase()` cannot see the first event of a new one.
    fn start(&self, circuit: &CircuitId) {
        for family in [&self.accepted, &self.proved, &self.invalid, &self.polled] {
            family.get_or_create_owned(&of(circuit));
        }
        for state in [JobState::Done, JobState::Failed, JobState::Cancelled] {
            self.finished
                .get_or_create_owned(&with(circuit, "state", state));
        }
        let causes = FAILURES.iter().map(Outcome::to_string);
        for cause in causes.chain([STRAGGLER.to_owned()]) {
            self.retries
                .get_or_create_owned(&with(circuit, "cause", cause));
        }
        for (stage, _) in named(Stages::default()) {
            self.stages
                .get_or_create_owned(&with(circuit, "stage", stage));
        }
        self.device_busy.get_or_create_owned(&of(circuit));
        self.jobs.get_or_create_owned(&of(circuit));
    }

    pub fn register(&self, registry: &mut Registry) {
        for (name, help, family) in [
            ("jobs_accepted", "New jobs", &self.accepted),
            (
                "jobs_finished",
                "Jobs that ended, by their final state",
                &self.finished,
            ),
            (
                "partitions_proved",
                "Proofs that were verified and accepted",
                &self.proved,
            ),
            (
                "retries",
                "Further attempts that were asked for, by cause",
                &self.retries,
            ),
            (
                "invalid_proofs",
                "Proofs that were missing or did not verify",
                &self.invalid,
            ),
            (
                "safety_net_claims",
                "Partitions granted without a message",
                &self.polled,
            ),
            ("http_responses", "Answers, by status", &self.responses),
        ] {
            registry.register(name, help, family.clone());
        }
        let help = "Time on a GPU or CPU for proofs that were accepted, as the workers report it";
        registry.register("device_busy_seconds", help, self.device_busy.clone());
        let help =
            "A job's intake, and the stages of a proved partition as its worker reports them";
        registry.register("stage_duration_seconds", help, self.stages.clone());
        let help = "The time from a job's acceptance to its proof";
        registry.register("job_duration_seconds", help, self.jobs.clone());
    }

    pub fn answered(&self, status: u16) {
        self.responses
            .get_or_create(&labels([("code", &status)]))
            .inc();
    }

    pub fn accepted(&self, job: &Job) {
        self.accepted.get_or_create(&of(&job.circuit)).inc();
        self.stage(&job.circuit, "intake", job.intake_ms);
    }

    pub fn invalid_proof(&self, circuit: &CircuitId) {
        self.invalid.get_or_create(&of(circuit)).inc();
    }

    /// Counts what a stored transition did.
    pub fn changed(&self, before: &Job, job: &Job) {
        if before.end.is_some() {
            return;
        }
        let circuit = &job.circuit;
        for (old, new) in before.partitions.iter().zip(&job.partitions) {
            self.partition_changed(circuit, old, new);
        }
        if let Some(end) = &job.end {
            self.finished
                .get_or_create(&with(circuit, "state", end.state))
                .inc();
            if end.state == JobState::Done {
                let took = end.at.since(job.submitted_at).as_secs_f64();
                self.jobs.get_or_create(&of(circuit)).observe(took);
            }
        }
    }

    fn partition_changed(&self, circuit: &CircuitId, old: &Partition, new: &Partition) {
        let mut failure = None;
        for attempt in &new.attempts {
            let was = old.attempts.iter().find(|was| was.number == attempt.number);
            if was.is_none() && attempt.via == Via::SafetyNet {
                self.polled.get_or_create(&of(circuit)).inc();
            }
            match attempt.outcome() {
                same if same == was.and_then(Attempt::outcome) => {}
                Some(Outcome::Proved) => self.proved(circuit, attempt),
                outcome => failure = outcome,
            }
        }
        // A WinningPoSt is pending beside its attempts too.
        let has_lost_racer = circuit.lane() == Lane::WinningPost && failure.is_some();
        if (old.pending.is_none() || has_lost_racer) && new.pending.is_some() {
            let cause = failure.map_or(STRAGGLER.to_owned(), |outcome| outcome.to_string());
            self.retries
                .get_or_create(&with(circuit, "cause", cause))
                .inc();
        }
    }

    fn proved(&self, circuit: &CircuitId, attempt: &Attempt) {
        self.proved.get_or_create(&of(circuit)).inc();
        let Some((at, Some(stages))) = attempt.end.as_ref().map(|end| (end.at, end.stages)) else {
            return;
        };
        // A worker's times are capped, since one absurd value would spoil a sum until the next restart.
        let most = millis(at.since(attempt.started_at));
        for (stage, millis) in named(stages) {
            self.stage(circuit, stage, millis.min(most));
        }
        let busy = stages.device_ms.min(most) as f64 / 1000.0;
        self.device_busy.get_or_create(&of(circuit)).inc_by(busy);
    }

    fn stage(&self, circuit: &CircuitId, stage: &str, millis: u64) {
        let histogram = self.stages.get_or_create(&with(circuit, "stage", stage));
        histogram.observe(millis as f64 / 1000.0);
    }
}
