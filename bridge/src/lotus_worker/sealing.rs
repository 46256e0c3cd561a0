//! A Commit2 or ProveReplicaUpdate2 call, from its arrival until the miner has its result.
//!
//! Lotus waits for a result for ever, even across its own restart, and reseals a sector after three
//! errors. An error in place of the acknowledgement is worse: Lotus remembers that work as done, and
//! fails each retry of it. So every call that names a sector is saved and acknowledged, whatever else
//! it holds, and gets its result later.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use bytes::Bytes;
use serde::de::IgnoredAny;
use serde_json::json;
use tenfold_circuit::{Claims, Kind, Miner, ProofType, Request};
use tenfold_common::retry::{backoff, upload_backoff};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use tracing::Instrument;
use uuid::Uuid;

use super::store::{CallStore, OpenCall, SealTask};
use super::wire::{Base64, CallId, Cid, RpcRequest, SectorRef};
use super::{MinerError, Worker};
use crate::task::Task;
use crate::{Failure, ProofRequest};

/// A disk that takes longer to tell its free space counts as unusable.
const DISK_TIMEOUT: Duration = Duration::from_secs(5);

/// The sealing calls under way.
pub(super) struct Sealing {
    store: CallStore,
    /// The calls that the miner has no result for yet.
    open: TaskTracker,
    /// The calls that wait because they cannot be saved.
    unsaved: TaskTracker,
}

impl Sealing {
    pub fn new(store: CallStore) -> Self {
        Self {
            store,
            open: TaskTracker::new(),
            unsaved: TaskTracker::new(),
        }
    }

    pub fn open_calls(&self) -> usize {
        self.open.len()
    }
}

impl Worker {
    /// Says why a further call could not be saved, if it could not.
    pub(super) async fn check_disk(self: &Arc<Self>) -> Result<(), String> {
        if !self.sealing.unsaved.is_empty() {
            return Err("a call cannot be saved".to_owned());
        }
        let late = |_| Err("the disk does not answer".to_owned());
        let checking = timeout(DISK_TIMEOUT, self.with_store(CallStore::check));
        checking.await.unwrap_or_else(late)
    }

    /// Saves a call, however long the disk takes to allow that, and starts on it.
    pub(super) async fn accept(self: &Arc<Self>, call: OpenCall, body: Bytes) -> CallId {
        let (hold, mut unsaved) = (self.bridge.metrics.hold(), None);
        let save = || {
            let body = body.clone();
            self.with_store(move |store| store.save(&call, &body))
        };
        let saving = save.retry(backoff()).notify(|error, _| {
            unsaved.get_or_insert_with(|| self.sealing.unsaved.token());
            let path = self.sealing.store.path(&call);
            hold.record(format!("cannot write {}: {error}", path.display()));
        });
        saving.await.expect("saving is retried without limit");
        self.start(call);
        call.id
    }

    /// Starts on the calls that an earlier run left open.
    pub(super) fn resume(self: &Arc<Self>, calls: Vec<OpenCall>) {
        let is_ours = |call: &OpenCall| Miner(call.id.sector.miner) == self.identity.actor;
        let (ours, others): (Vec<_>, Vec<_>) = calls.into_iter().partition(is_ours);
        if !ours.is_empty() {
            tracing::info!(calls = ours.len(), "finishing the calls of the last run");
        }
        ours.into_iter().for_each(|call| self.start(call));
        // This miner would take such a result without a word, and the right one would wait for ever.
        for call in others {
            let path = self.sealing.store.path(&call);
            tracing::warn!("{} is another miner's call, so it stays", path.display());
        }
    }

    fn start(self: &Arc<Self>, call: OpenCall) {
        let span = tracing::info_span!("call", sector = call.id.sector.number);
        let finishing = self.clone().finish(call).instrument(span);
        self.sealing.open.spawn(finishing);
    }

    async fn finish(self: Arc<Self>, call: OpenCall) {
        let (kind, method) = match call.task {
            SealTask::Commit2 => (Kind::PoRep, "ReturnSealCommit2"),
            SealTask::ProveReplicaUpdate2 => (Kind::Snap, "ReturnProveReplicaUpdate2"),
        };
        let (path, hold) = (self.sealing.store.path(&call), self.bridge.metrics.hold());
        let prove = || {
            let path = path.clone();
            (self.bridge).prove_task(kind, None, move || task_of(call.task, &read(&path)?))
        };
        let proving = (prove.retry(upload_backoff()))
            .when(|failure| matches!(failure, Failure::Unavailable(_)))
            .notify(|failure, _| hold.record(failure));
        let result = match proving.await {
            Ok(proved) => json!([call.id, Base64(proved.proof), null]),
            Err(failure) => json!([call.id, null, {"Code": 0, "Message": failure.to_string()}]),
        };

        let give = || async {
            match self.miner.call::<()>(method, result.clone()).await {
                Err(MinerError::Answer { message, .. }) if has_a_result(&message) => Ok(()),
                outcome => outcome,
            }
        };
        let giving = give.retry(backoff()).notify(|error, _| hold.record(error));
        giving.await.expect("returning is retried without limit");
        match tokio::fs::remove_file(&path).await {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                tracing::warn!("cannot delete {}: {error}", path.display());
            }
            _ => tracing::debug!("the miner has the result"),
        }
    }

    async fn with_store<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&CallStore) -> T + Send + 'static,
    ) -> T {
        let worker = self.clone();
        let working = spawn_blocking(move || work(&worker.sealing.store));
        working.await.expect("the store does not panic")
    }
}

/// Whether Lotus refuses a result because it has one, from an earlier run or from `sealing abort`.
fn has_a_result(refusal: &str) -> bool {
    refusal.contains("already reported") || refusal.contains("already has a response")
}

/// Gives a request its id. Only its sector is read now.
pub(super) fn name(task: SealTask, request: &RpcRequest) -> Result<OpenCall, Failure> {
    type Any = IgnoredAny;
    let sector: SectorRef = match task {
        SealTask::Commit2 => request.params::<(_, Any)>()?.0,
        SealTask::ProveReplicaUpdate2 => request.params::<(_, Any, Any, Any, Any)>()?.0,
    };
    let (sector, uuid) = (sector.id, Uuid::new_v4());
    let id = CallId { sector, uuid };
    Ok(OpenCall { task, id })
}

/// Only a file that is gone ends its call. Lotus then sends the input again.
fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    fs::read(path).map_err(|error| {
        let reason = format!("cannot read {}: {error}", path.display());
        match error.kind() {
            ErrorKind::NotFound => Failure::Refused(reason),
            _ => Failure::Unavailable(reason),
        }
    })
}

fn task_of(task: SealTask, body: &[u8]) -> Result<Task, Failure> {
    let request = RpcRequest::parse(body)?;
    let seal_type = |sector: &SectorRef| {
        let unknown = |error| Failure::Refused(format!("ProofType: {error}"));
        ProofType::try_from(sector.seal_type).map_err(unknown)
    };
    if task == SealTask::Commit2 {
        let (sector, Base64(c1)): (SectorRef, _) = request.params()?;
        let claims = Claims {
            miner: Some(Miner(sector.id.miner)),
            sector: Some(sector.id.number),
            proof_type: Some(seal_type(&sector)?),
        };
        return Task::of_c1(ProofRequest {
            claims,
            ..Bytes::from(c1).into()
        });
    }
    let (sector, old, new, data, proofs): (SectorRef, Cid, Cid, Cid, Vec<Base64>) =
        request.params()?;
    // The update types are numbered in the order of the sizes.
    let update_type = seal_type(&sector)?.sector_size() as u64;
    let proofs = proofs.into_iter().map(|proof| proof.0).collect();
    let update = Request {
        comm_r_old: Some(old.comm_r()?),
        comm_r_new: Some(new.comm_r()?),
        comm_d_new: Some(data.comm_d()?),
        miner: Some(Miner(sector.id.miner)),
        sector_number: Some(sector.id.number),
        ..Request::new(Kind::Snap, update_type, proofs)
    };
    Ok(Task::of_json(update.circuit()?, update.to_json()))
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use proptest::prelude::*;
    use tenfold_circuit::{SectorSize, sample};

    use super::*;

    static COMMIT2: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let sector = json!({"ID": {"Miner": 1000, "Number": 1}, "ProofType": 5});
        let params = json!([sector, Base64(sample(SectorSize::KiB2, 1).to_json())]);
        let call = json!({"id": 1, "method": "Filecoin.SealCommit2", "params": params});
        call.to_string().into_bytes()
    });

    #[test]
    fn a_call_gets_an_id_whatever_its_input_is() {
        assert!(task_of(SealTask::Commit2, &COMMIT2).is_ok());
        let body = br#"{"method": "", "params": [{"ID": {"Miner": 1, "Number": 2}, "ProofType": 99}, null]}"#;
        let call = name(SealTask::Commit2, &RpcRequest::parse(body).unwrap());
        assert_eq!(call.unwrap().id.sector.number, 2);
        assert!(task_of(SealTask::Commit2, body).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_call_never_panics_and_a_short_one_is_refused(
            place in prop_oneof![0..150_usize, 0..COMMIT2.len()],
            byte: u8,
        ) {
            let mut body = COMMIT2.clone();
            body[place] = byte;
            for task in [SealTask::Commit2, SealTask::ProveReplicaUpdate2] {
                let is_short = matches!(task_of(task, &body[..place]), Err(Failure::Refused(_)));
                prop_assert!(is_short);
                if let Err(failure) = task_of(task, &body) {
                    prop_assert!(failure.to_string().len() < 1000);
                }
            }
        }
    }
}
