//! Adopting the jobs from before the feature `accounts` was on, so that they take turns and are counted.
//!
//! Every transition adopts its job. This finds those that nothing else would touch soon.

use tenfold_common::ids::JobId;

use super::Coordinator;
use super::reconcile::BATCH;
use crate::Error;
use crate::job::Job;
use crate::records::{Index, Record};
use crate::state::Range;

impl Coordinator {
    /// Adopts every job in the state, once every coordinator has seen that the feature is on.
    pub(crate) async fn adopt_jobs(&self) -> Result<(), Error> {
        let since = self.adopting_since().await?;
        if since.is_none_or(|since| self.now() < since + self.policy.tick() * 2) {
            return Ok(());
        }
        // The unfinished jobs come first, since they wait behind all that have been adopted.
        for index in [Index::Open, Index::Jobs] {
            let ids: Vec<JobId> = self.records.ids(index, Range::ALL).await?;
            for page in ids.chunks(BATCH) {
                let keys: Vec<_> = page.iter().map(Job::key).collect();
                for job in self.records.get_all::<Job>(&keys).await? {
                    self.adopt(&job).await?;
                }
            }
        }
        tracing::info!("the jobs from before the feature accounts now take turns, and are counted");
        self.end_adoption().await
    }

    /// Adopts a job, if it needs that and the feature is on.
    pub(super) async fn adopt(&self, job: &Job) -> Result<(), Error> {
        if job.terms.is_none() {
            self.transition(&job.id, |_, _| ()).await?;
        }
        Ok(())
    }
}
