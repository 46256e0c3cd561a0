//! Garbage collection: finished jobs, their objects, stray folders and workers that are long gone.

use tenfold_common::ids::JobId;
use tenfold_common::objects::ObjectError;
use tenfold_common::time::Timestamp;

use super::Coordinator;
use super::reconcile::BATCH;
use crate::job::Job;
use crate::records::Index;
use crate::state::Range;
use crate::{Error, Policy};

/// A folder is called `JOB.TIME.RANDOM`, so that a stray one can be told from an upload under way.
pub(super) struct FolderName {
    job: JobId,
    made_at: Timestamp,
}

impl FolderName {
    pub fn format(job: &JobId, now: Timestamp, random: u64) -> String {
        format!("{job}.{}.{random:016x}", now.0)
    }

    fn parse(name: &str) -> Option<Self> {
        let mut parts = name.split('.');
        Some(Self {
            job: parts.next()?.parse().ok()?,
            made_at: Timestamp(parts.next()?.parse().ok()?),
        })
    }
}

impl Coordinator {
    /// One pass. What cannot be deleted holds up nothing else, and the first error is returned.
    pub(crate) async fn collect(&self) -> Result<(), Error> {
        let (jobs, workers, uploads) = tokio::join!(
            biased;
            self.collect_jobs(),
            self.forget_workers(),
            self.collect_abandoned(),
        );
        jobs.and(workers).and(uploads)
    }

    async fn collect_jobs(&self) -> Result<(), Error> {
        let now = self.agreed_time().await?;
        let due = Range::up_to(now.0, BATCH);
        let mut outcome = Ok(());
        for job in self.records.list::<Job>(Index::Finished, due).await? {
            outcome = outcome.and(self.collect_job(&job, now).await);
        }
        outcome
    }

    /// Deletes a finished job's objects, and its record if that has expired.
    ///
    /// If the objects cannot be deleted, the job moves back in the index, so that such jobs never fill
    /// a batch. Its record still expires on time, and its folder is then a stray one.
    async fn collect_job(&self, job: &Job, now: Timestamp) -> Result<(), Error> {
        let Some(end) = &job.end else {
            return Ok(());
        };
        // Its proofs must be counted before they are forgotten.
        self.adopt(job).await?;
        // Objects first. After a crash here the record is still due, so this is repeated.
        let deleted = self.objects.delete_folder(&job.folder).await;
        let keep = self.policy.keep_objects();
        if let Err(error) = &deleted
            && end.delete_objects_at.is_some_and(|at| at <= end.at + keep)
        {
            self.warn_undeleted(&job.folder, error).await;
        }
        // Each pause is as long as all those before it.
        let retry_at = now + now.since(end.at).min(Policy::FORGET_AFTER);
        let expire = |slot: &mut Option<Job>| {
            let same = slot.as_mut().filter(|current| current.folder == job.folder);
            match same.and_then(|job| job.end.as_mut()) {
                Some(end) if end.forget_at <= now => *slot = None,
                Some(end) if deleted.is_ok() => end.delete_objects_at = None,
                Some(end) => end.delete_objects_at = Some(retry_at.min(end.forget_at)),
                None => {}
            }
        };
        self.update(&job.id, None, expire).await.map(drop)
    }

    /// Names a folder that cannot be deleted, unless an outage of the whole store explains that.
    async fn warn_undeleted(&self, folder: &str, error: &ObjectError) {
        if !self.health.objects.is_down().await {
            tracing::warn!(
                folder,
                "cannot delete a folder, and will try again later: {error}"
            );
        }
    }

    /// Deletes what a crash during intake, or an upload after a job's end, left behind.
    pub(crate) async fn collect_orphans(&self) -> Result<(), Error> {
        let cutoff = self.agreed_time().await? - Policy::FORGET_AFTER;
        let (mut outcome, mut undeleted) = (Ok(()), None);
        for folder in self.objects.folders().await? {
            let Some(name) = FolderName::parse(&folder).filter(|name| name.made_at <= cutoff)
            else {
                continue;
            };
            match self.records.get::<Job>(&name.job).await {
                Ok(Some(job)) if job.folder == folder => {}
                Ok(_) => match self.objects.delete_folder(&folder).await {
                    Ok(()) => tracing::info!(folder, "deleted objects that belong to no job"),
                    Err(error) => undeleted = undeleted.or(Some((folder, error))),
                },
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        if let Some((folder, error)) = undeleted {
            self.warn_undeleted(&folder, &error).await;
        }
        outcome
    }
}
