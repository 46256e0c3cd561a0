//! Storing a submission's inputs, so that refused submissions do not fill the object store.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use tenfold_common::ids::Lane;
use tenfold_common::objects::{ObjectError, ObjectKey};
use tenfold_common::time::Timestamp;

use super::Coordinator;
use crate::job::input_key;
use crate::{Error, Submission};

pub(crate) const PARALLEL_UPLOADS: usize = 16;

/// The most abandoned folders that are remembered. Others are found among the stray ones later.
const MAX_ABANDONED: usize = 4096;

/// The folders of uploads that did not end, and so belong to no job.
#[derive(Default)]
pub(super) struct Abandoned(Mutex<VecDeque<Folder>>);

struct Folder {
    name: String,
    /// When it was first deleted, if it has been.
    deleted_at: Option<Timestamp>,
}

impl Abandoned {
    fn folders(&self) -> MutexGuard<'_, VecDeque<Folder>> {
        self.0.lock().expect("no holder panics")
    }

    fn add(&self, name: String, deleted_at: Option<Timestamp>) {
        let mut folders = self.folders();
        if folders.len() < MAX_ABANDONED {
            folders.push_back(Folder { name, deleted_at });
        }
    }
}

/// Abandons a folder when it is dropped: after an error, or because the submitter has hung up.
struct Unfinished<'a> {
    folder: Option<&'a str>,
    abandoned: &'a Abandoned,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if let Some(folder) = self.folder {
            self.abandoned.add(folder.to_owned(), None);
        }
    }
}

impl Coordinator {
    /// Stores the inputs of a new job. If that does not succeed, `folder` is deleted, so it must be
    /// one that no job has.
    pub(super) async fn store_inputs(
        &self,
        folder: &str,
        submission: &Submission,
    ) -> Result<(), Error> {
        // If the job's write then fails, it may still have happened, and the inputs must stay for an
        // hour. Submitters keep trying, so none are stored while that write is sure to fail.
        self.check_features().await?;
        // A frozen store would carry out every upload when it wakes, long after its submitter has left.
        if let Some(fault) = self.health.objects.last_fault() {
            return Err(Error::Unable(fault));
        }
        // A WinningPoSt is small and rare, and that check can be a write to the disk.
        let lane = submission.circuit.lane();
        if lane != Lane::WinningPost {
            let writable = self.records.store.check_writes().await;
            writable.inspect_err(|_| self.health.state.refused(()))?;
        }

        let mut unfinished = Unfinished {
            folder: Some(folder),
            abandoned: &self.abandoned,
        };
        let all = submission.inputs.iter().cloned().enumerate().collect();
        self.upload_inputs(lane, folder, all).await?;
        self.store_statement(folder, submission).await?;
        unfinished.folder = None;
        Ok(())
    }

    /// Stores inputs, each under its partition's index.
    pub(super) async fn upload_inputs(
        &self,
        lane: Lane,
        folder: &str,
        inputs: Vec<(usize, Bytes)>,
    ) -> Result<(), Error> {
        let size = inputs.iter().map(|(_, input)| input.len() as u64).sum();
        let upload =
            |(index, input)| async move { self.put(lane, &input_key(folder, index), input).await };
        let uploads = stream::iter(inputs).map(upload);
        let uploaded = uploads.buffer_unordered(PARALLEL_UPLOADS).try_collect();
        let refused = |_: &_| self.health.objects.refused(size);
        Ok(uploaded.await.inspect_err(refused)?)
    }

    /// Stores an object of a job in `lane`. A WinningPoSt does not wait for the disk, since it would be
    /// too late after a crash anyway.
    pub(super) async fn put(
        &self,
        lane: Lane,
        key: &ObjectKey,
        bytes: Bytes,
    ) -> Result<(), ObjectError> {
        match lane {
            Lane::WinningPost => self.objects.put_unsynced(key, bytes).await,
            _ => self.objects.put(key, bytes).await,
        }
    }

    /// Deletes each abandoned folder, and again a lease later: a store that was frozen may carry out an
    /// upload after the deletion. One that cannot be deleted goes behind the others.
    pub(super) async fn collect_abandoned(&self) -> Result<(), Error> {
        let count = self.abandoned.folders().len();
        for _ in 0..count {
            let Some(Folder { name, deleted_at }) = self.abandoned.folders().pop_front() else {
                break;
            };
            if deleted_at.is_some_and(|at| self.now().since(at) < self.policy.lease) {
                self.abandoned.add(name, deleted_at);
            } else if let Err(error) = self.objects.delete_folder(&name).await {
                self.abandoned.add(name, deleted_at);
                return Err(error.into());
            } else if deleted_at.is_none() {
                self.abandoned.add(name, Some(self.now()));
            }
        }
        Ok(())
    }
}
