//! The oracle, which checks the invariants on every write against its own record of what happened.
//!
//! The numbers are those of the invariants in `docs/architecture.md`.

mod attempts;
mod jobs;
mod order;
mod usage;
mod workers;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use tenfold_common::codec;
use tenfold_common::ids::{JobId, WorkerId};
use tenfold_common::objects::ObjectKey;
use tenfold_common::protocol::Claim;
use tenfold_common::time::Timestamp;

pub use self::attempts::Said;
use self::usage::Ledger;
use self::workers::Watched;
use super::services::Tables;
use crate::Policy;
use crate::job::Job;

#[derive(Default)]
pub struct Oracle {
    policy: Policy,
    verbose: bool,
    history: blake3::Hasher,
    reached: BTreeSet<&'static str>,
    jobs: BTreeMap<JobId, Job>,
    /// When each job was stored with its present priority.
    ranked_at: BTreeMap<JobId, Timestamp>,
    /// Every job that was ever done, by its folder: an id returns once its job is collected.
    done: BTreeSet<String>,
    /// The job family of each input of each submitter.
    families: BTreeMap<(&'static str, u8), String>,
    /// For each token, how often its holder has said each thing that is not yet accounted for.
    said: BTreeMap<(String, Said), u32>,
    tokens: BTreeSet<String>,
    /// The token that each output object was granted to.
    outputs: BTreeMap<ObjectKey, String>,
    /// Each worker's claims, with when they were first sent.
    claims: BTreeMap<WorkerId, Vec<(Claim, Timestamp)>>,
    /// The number of attempts that were ever started.
    grants: u32,
    workers: BTreeMap<WorkerId, Watched>,
    ledger: Ledger,
    /// Whether to leave out the checks that read every job at each write.
    pub has_long_backlog: bool,
}

impl Oracle {
    pub fn new(policy: Policy, verbose: bool) -> Self {
        Self {
            policy,
            verbose,
            ..Self::default()
        }
    }

    pub fn reached(&mut self, situation: &'static str) {
        self.reached.insert(situation);
    }

    pub fn summary(&self) -> (BTreeSet<&'static str>, blake3::Hash) {
        (self.reached.clone(), self.history.finalize())
    }

    pub fn jobs(&self) -> Vec<Job> {
        self.jobs.values().cloned().collect()
    }

    pub fn stored(&self) -> usize {
        self.jobs.len()
    }

    pub fn open_jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.values().filter(|job| job.end.is_none())
    }

    pub fn unfinished(&self) -> usize {
        self.open_jobs().count()
    }

    /// Partitions without a proof in unfinished jobs.
    pub fn unproved(&self) -> usize {
        let partitions = self.open_jobs().flat_map(|job| &job.partitions);
        partitions.filter(|p| p.proof.is_none()).count()
    }

    /// A record has been written, or deleted if there are no `bytes`.
    pub fn written(
        &mut self,
        key: &str,
        bytes: Option<&[u8]>,
        tables: &Tables,
        objects: &BTreeMap<ObjectKey, Bytes>,
        now: Timestamp,
    ) {
        self.history.update(bytes.unwrap_or(key.as_bytes()));
        if self.verbose {
            let record = String::from_utf8_lossy(bytes.unwrap_or(b"deleted"));
            println!("{} {key} {record}", now.0);
        }
        match key.split_once('/').unwrap() {
            ("job", id) => {
                let id: JobId = id.parse().unwrap();
                let before = self.jobs.remove(&id);
                match bytes.map(|bytes| codec::decode::<Job>(bytes).unwrap()) {
                    Some(after) => {
                        self.check_job(before.as_ref(), &after, objects, now);
                        self.note_proofs(before.as_ref(), &after, now);
                        self.done
                            .extend(after.proof().map(|_| after.folder.clone()));
                        if before.is_none_or(|before| before.priority != after.priority) {
                            self.ranked_at.insert(id.clone(), now);
                        }
                        self.jobs.insert(id, after);
                    }
                    None => self.check_deletion(&before.unwrap(), now),
                }
                if !self.has_long_backlog {
                    self.check_indexes(tables, now);
                }
            }
            ("features", _) => self.ledger.note_features(bytes.unwrap(), now),
            (_, id) => {
                let worker = bytes.map(|bytes| codec::decode(bytes).unwrap());
                self.check_worker(id.parse().unwrap(), worker, now);
            }
        }
        if !self.has_long_backlog {
            self.watch_workers(now);
        }
    }
}
