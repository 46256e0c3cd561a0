//! Finding jobs by the start of their id or by their sector's number, whatever the backlog.

use tenfold_common::api::Feature;
use tenfold_common::ids::{JobId, ShortJobId};

use super::{Filter, MAX_EXAMINED};
use crate::job::{Job, id_scores};
use crate::records::{Index, Record};
use crate::service::Scope;
use crate::state::Range;
use crate::{Coordinator, Error};

fn scores(min: u64, max: u64) -> Range {
    Range {
        min,
        ..Range::up_to(max, MAX_EXAMINED)
    }
}

impl Coordinator {
    /// The few jobs that may pass a filter, in no order, if it names an id or a sector.
    pub(super) async fn look_up(&self, filter: &Filter<'_>) -> Result<Option<Vec<Job>>, Error> {
        if let Some(id) = &filter.query.id {
            return self.jobs_like(id, filter.scope).await.map(Some);
        }
        let Some(sector) = filter.query.sector.map(|it| it.min(Range::MAX_SCORE)) else {
            return Ok(None);
        };
        let index = Index::Sectors(filter.query.miner);
        self.records
            .list(index, scores(sector, sector))
            .await
            .map(Some)
    }

    async fn jobs_like(&self, id: &ShortJobId, scope: Scope<'_>) -> Result<Vec<Job>, Error> {
        let is_indexed =
            self.is_on(Feature::Accounts).await? && self.adopting_since().await?.is_none();
        let (min, max) = id_scores(id.digits()).into_inner();
        let (index, range) = match scope {
            _ if is_indexed => (Index::Ids, scores(min, max)),
            Scope::Own(account) => (Index::JobsOf(account), Range::ALL),
            Scope::All => (Index::Jobs, Range::ALL),
        };
        let ids: Vec<JobId> = self.records.ids(index, range).await?;
        let keys: Vec<_> = ids
            .iter()
            .filter(|it| id.matches(it))
            .map(Job::key)
            .collect();
        let mut jobs: Vec<Job> = self.records.get_all(&keys).await?;
        jobs.retain(|job| scope.includes(job));
        Ok(jobs)
    }

    /// The job that `id` stands for. With no generation it is the earliest, as on the dashboard.
    pub(crate) async fn resolve(&self, id: &ShortJobId, scope: Scope<'_>) -> Result<JobId, Error> {
        if let Some(whole) = id.whole() {
            return Ok(whole);
        }
        let mut ids = Vec::from_iter(
            self.jobs_like(id, scope)
                .await?
                .into_iter()
                .map(|job| job.id),
        );
        ids.sort_by_key(JobId::generation);
        let first = ids
            .first()
            .ok_or_else(|| Error::Missing(format!("job {id}")))?;
        match ids.iter().find(|other| other.family() != first.family()) {
            None => Ok(first.clone()),
            Some(other) => Err(Error::Conflict(format!(
                "{id} could be {first} or {other}: give more digits"
            ))),
        }
    }
}
