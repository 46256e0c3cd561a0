//! Storing a submission's inputs, so that refused submissions do not fill the object store.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::Coordinator;
use crate::Error;
use crate::job::input_key;

pub(crate) const PARALLEL_UPLOADS: usize = 16;

/// The most abandoned folders that are remembered. Others are found among the stray ones later.
const MAX_ABANDONED: usize = 4096;

/// The folders of uploads that did not end, and so belong to no job.
#[derive(Default)]
pub(super) struct Abandoned(Mutex<VecDeque<String>>);

impl Abandoned {
    fn folders(&self) -> MutexGuard<'_, VecDeque<String>> {
        self.0.lock().expect("no holder panics")
    }

    fn add(&self, folder: String) {
        let mut folders = self.folders();
        if folders.len() < MAX_ABANDONED {
            folders.push_back(folder);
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
            self.abandoned.add(folder.to_owned());
        }
    }
}

impl Coordinator {
    /// Stores the inputs of a new job. If that does not succeed, `folder` is deleted, so it must be
    /// one that no job has.
    pub(super) async fn store_inputs(&self, folder: &str, inputs: &[Bytes]) -> Result<(), Error> {
        // If the job's write then fails, it may still have happened, and the inputs must stay for an
        // hour. Submitters keep trying, so none are stored while that write is sure to fail.
        self.check_features().await?;
        let writable = self.records.store.check_writes().await;
        writable.inspect_err(|_| self.health.state.refused(()))?;

        let mut unfinished = Unfinished {
            folder: Some(folder),
            abandoned: &self.abandoned,
        };
        let all = inputs.iter().cloned().enumerate().collect();
        self.upload_inputs(folder, all).await?;
        unfinished.folder = None;
        Ok(())
    }

    /// Stores inputs, each under its partition's index.
    pub(super) async fn upload_inputs(
        &self,
        folder: &str,
        inputs: Vec<(usize, Bytes)>,
    ) -> Result<(), Error> {
        let size = inputs.iter().map(|(_, input)| input.len() as u64).sum();
        let upload = |(index, input)| async move {
            self.objects.put(&input_key(folder, index), input).await
        };
        let uploads = stream::iter(inputs).map(upload);
        let uploaded = uploads.buffer_unordered(PARALLEL_UPLOADS).try_collect();
        let refused = |_: &_| self.health.objects.refused(size);
        Ok(uploaded.await.inspect_err(refused)?)
    }

    /// Deletes the abandoned folders. One that cannot be deleted goes behind the others.
    pub(super) async fn collect_abandoned(&self) -> Result<(), Error> {
        loop {
            let Some(folder) = self.abandoned.folders().pop_front() else {
                return Ok(());
            };
            if let Err(error) = self.objects.delete_folder(&folder).await {
                self.abandoned.add(folder);
                return Err(error.into());
            }
        }
    }
}
