//! The checks that a fixture passes after an upgrade, whether its state is in a file or in Redis.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};
use tenfold_circuit::Partition;
use tenfold_testkit::{Clock, until};

use crate::support::answers::{self, Answer, differences};
use crate::support::fixture::{Coordinator, Fixture, Recording};
use crate::support::http::{ScriptedWorker, items, text};
use crate::support::simulator::Simulator;

pub struct Upgrade {
    pub fixture: Fixture,
    pub recording: Recording,
    /// It starts at the time at which the release was stopped.
    pub clock: Clock,
    pub simulator: Simulator,
    /// The objects as the release left them.
    pub objects: BTreeMap<String, Vec<u8>>,
    answers: Vec<Answer>,
}

/// The different values that `objects` have under `key`.
fn values<'a>(objects: impl IntoIterator<Item = &'a Value>, key: &str) -> BTreeSet<String> {
    let values = objects.into_iter().map(|object| object[key].to_string());
    values.collect()
}

fn attempts(job: &Value) -> impl Iterator<Item = &Value> {
    (items(&job["partitions"]).iter()).flat_map(|partition| items(&partition["attempts"]))
}

/// The body of what the release answered an admin.
fn answer<'a>(answers: &'a mut [Answer], path: &str) -> &'a mut Value {
    let is_it = |answer: &&mut Answer| answer.token == "admin" && answer.path == path;
    &mut answers.iter_mut().find(is_it).unwrap().body
}

/// An answer that is meant to differ. The release counted a partition that awaits a retry as
/// critical. Today it counts at its job's priority, which is where it waits.
fn count_retries_at_their_jobs_priority(answers: &mut [Answer]) {
    let jobs = answer(answers, "/v1/jobs")["jobs"].clone();
    let counts = &mut answer(answers, "/v1/queue")["circuits"][0]["queued_by_priority"];
    for (priority, count) in counts.as_object_mut().unwrap() {
        let jobs = (items(&jobs).iter()).filter(|job| job["priority"] == *priority);
        let partitions = jobs.flat_map(|job| items(&job["partitions"]));
        *count = partitions.filter(|p| p["state"] == "queued").count().into();
    }
}

/// Another. When the release's `serve` restarted, it ended the leases of workers on other machines
/// too. Today those go on, as they do in a cluster.
fn keep_the_other_machines_leases(answers: &mut [Answer], restarted_at_ms: u64) {
    let mut holders = BTreeSet::new();
    for answer in &mut *answers {
        let jobs = match answer.body.get("jobs") {
            Some(_) => answer.body["jobs"].as_array_mut().unwrap(),
            None => std::slice::from_mut(&mut answer.body),
        };
        let partitions =
            (jobs.iter_mut()).filter_map(|it| it.get_mut("partitions")?.as_array_mut());
        for partition in partitions.flatten() {
            let last = partition["attempts"].as_array_mut().unwrap().last_mut();
            let is_cut = |it: &&mut Value| {
                it["ended_at_ms"] == restarted_at_ms && it["outcome"] == "lease_lost"
            };
            if let Some(attempt) = last.filter(is_cut) {
                holders.insert(attempt["worker"].to_string());
                for field in ["ended_at_ms", "outcome", "detail"] {
                    attempt[field] = Value::Null;
                }
                partition["state"] = "proving".into();
            }
        }
    }
    let lists = (answers.iter_mut()).filter_map(|it| it.body.get_mut("workers")?.as_array_mut());
    for worker in lists.flatten() {
        if holders.contains(&worker["id"].to_string()) {
            worker["running"] = 1.into();
        }
    }
    let queue = &mut answer(answers, "/v1/queue")["circuits"][0];
    for (count, change) in [("running", 1), ("queued", -1)] {
        queue[count] = (queue[count].as_i64().unwrap() + change * holders.len() as i64).into();
    }
}

/// The last. The release barred a healthy worker because another with its token had failed.
fn clear_the_newcomer(answers: &mut [Answer]) {
    let lists = (answers.iter_mut()).filter_map(|it| it.body.get_mut("workers")?.as_array_mut());
    for worker in lists.flatten().filter(|it| it["name"] == "newcomer") {
        (worker["standing"], worker["detail"]) = ("active".into(), Value::Null);
    }
    let active = &mut answer(answers, "/v1/queue")["circuits"][0]["workers"];
    *active = (active.as_u64().unwrap() + 1).into();
}

impl Upgrade {
    /// Unpacks the committed fixture with this name.
    pub fn of(name: &str) -> Self {
        let fixture = Fixture::committed(name);
        let recording: Recording = fixture.read_json("recording.json");
        let mut answers: Vec<Answer> = fixture.read_json("answers.json");
        keep_the_other_machines_leases(&mut answers, recording.stopped_at_ms);
        count_retries_at_their_jobs_priority(&mut answers);
        clear_the_newcomer(&mut answers);
        Self {
            clock: Clock::at(recording.stopped_at_ms),
            simulator: Simulator::new(&fixture.path("keys")),
            objects: fixture.objects(),
            answers,
            recording,
            fixture,
        }
    }

    /// The `jobs` or the `workers`, as the release listed them for an admin.
    fn released(&self, list: &str) -> &[Value] {
        let is_it = |a: &&Answer| a.token == "admin" && a.path == format!("/v1/{list}");
        items(&self.answers.iter().find(is_it).unwrap().body[list])
    }

    pub fn worker(&self, coordinator: &Coordinator, name: &'static str) -> ScriptedWorker<'_> {
        ScriptedWorker {
            api: coordinator.api("fleet"),
            name,
            simulator: &self.simulator,
        }
    }

    /// Every job, attempt, proof, worker and token reads as it did in the release.
    pub async fn assert_opens_whole(&self, coordinator: &Coordinator) {
        // The comparison is worth as much as the fixture holds.
        let (jobs, workers) = (self.released("jobs"), self.released("workers"));
        assert_eq!(values(jobs, "state").len(), 5);
        assert_eq!(values(jobs, "priority").len(), 4);
        assert_eq!(values(jobs, "abandoned").len(), 2);
        let ended = (jobs.iter().flat_map(attempts)).filter(|a| !a["outcome"].is_null());
        assert_eq!(values(ended, "outcome").len(), 7);
        assert_eq!(values(workers, "standing").len(), 4);

        answers::assert_same(coordinator, &self.answers).await;

        let features = coordinator.api("admin").get("/v1/features").await;
        let enabled = values(items(&features["features"]), "enabled");
        assert_eq!(
            Vec::from_iter(enabled),
            ["false"],
            "a feature is on in used state"
        );
    }

    /// Submitting an open job's C1 again finds the job, and does not make a second one.
    pub async fn assert_finds_open_jobs(&self, coordinator: &Coordinator) {
        for open in &self.recording.open_jobs {
            let (api, c1) = (coordinator.api(&open.token), self.fixture.read(&open.c1));
            assert_eq!(api.submit(c1, &open.priority).await, open.job);
        }
    }

    /// A proof that was uploaded before the upgrade is found and accepted after it.
    pub async fn report_uploaded_proof(&self, coordinator: &Coordinator) {
        let worker = self.worker(coordinator, "uploading");
        let receipt = worker.report_proved(&self.recording.unreported_lease);
        assert_eq!(receipt.await, "recorded");
    }

    /// The runbook's last step, with the release's jobs still open.
    pub async fn enable_features(&self, coordinator: &Coordinator) {
        for feature in ["labels", "accounts"] {
            let path = format!("/v1/features/{feature}/enable");
            coordinator.api("admin").post(&path, Value::Null).await;
        }
    }

    /// Waits until the usage has these jobs' proofs, whichever release accepted them, and no others.
    pub async fn assert_usage_of(&self, jobs: &[Value], coordinator: &Coordinator) {
        let is_done = |it: &&Value| it["state"] == "done";
        let partitions = jobs.iter().flat_map(|job| items(&job["partitions"]));
        let delivered = [
            jobs.iter().filter(is_done).count(),
            partitions.filter(is_done).count(),
        ];
        let admin = coordinator.api("admin");
        until("the usage equals the proofs", async || {
            let usage = admin.get("/v1/usage").await;
            let sum = |figure| {
                items(&usage["rows"])
                    .iter()
                    .map(|row| row[figure].as_u64().unwrap())
                    .sum::<u64>()
            };
            ["jobs", "partitions"].map(sum) == delivered.map(|it| it as u64)
        })
        .await;
    }

    /// The open jobs have valid proofs, nothing that had ended has changed, and no count is left over.
    pub async fn assert_finished(&self, coordinator: &Coordinator) {
        let admin = coordinator.api("admin");
        for released in self.released("jobs") {
            let id = text(&released["id"]);
            let today = admin.job(id).await;
            if !self.recording.open_jobs.iter().any(|open| open.job == id) {
                assert_eq!(differences(id, released, &today), [""; 0]);
                continue;
            }
            assert_eq!(today["state"], "done", "{today:#}");
            let (statement, proof) = (self.first_partition(id), admin.proof(id).await);
            let verifier = &self.simulator.verifier;
            (verifier.verify_sector(statement.statement(), &proof)).unwrap();
            for (index, before) in items(&released["partitions"]).iter().enumerate() {
                if before["state"] == "done" {
                    assert_eq!(
                        differences(id, before, &today["partitions"][index]),
                        [""; 0]
                    );
                }
            }
        }

        let queue = admin.get("/v1/queue").await;
        let idle = json!({ "circuits": [{ "queued": 0, "running": 0, "oldest_queued_ms": null }] });
        assert_eq!(differences("queue", &idle, &queue), [""; 0]);
        for worker in items(&admin.get("/v1/workers").await["workers"]) {
            assert_eq!(worker["running"], 0, "{worker:#}");
        }
    }

    /// A job's first partition, from the input that the release stored.
    fn first_partition(&self, job: &str) -> Partition {
        let is_it = |path: &str| path.contains(job) && path.ends_with("/input-0");
        let (_, input) = self.objects.iter().find(|(path, _)| is_it(path)).unwrap();
        Partition::decode(input).unwrap()
    }

    /// Two days on, the release's jobs and objects have been collected, and the quarantine remains.
    pub async fn assert_collected_later(&self, coordinator: &Coordinator) {
        let admin = coordinator.api("admin");
        self.clock.advance(Duration::from_secs(48 * 3600));
        until("the old jobs and workers are forgotten", async || {
            admin.jobs().await.is_empty() && admin.worker("reliable").await.is_none()
        })
        .await;
        assert_eq!(self.fixture.objects().keys().next(), None);
        let faulty = admin.worker("faulty").await.unwrap();
        assert_eq!(faulty["standing"], "quarantined");
    }
}
