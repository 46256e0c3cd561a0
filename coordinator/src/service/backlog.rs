//! Reading the front of the backlog, from which the scheduler chooses.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use tenfold_common::ids::{CircuitId, JobId, Priority};
use tenfold_common::queue::QueueId;

use super::Coordinator;
use crate::Error;
use crate::job::Job;
use crate::records::{Counts, Index, Record};
use crate::schedule::Candidate;
use crate::state::Range;

/// How many jobs are read from one end of an index, so that a long backlog slows no claim.
const PAGE: usize = 16;

/// The most jobs with retries that are read in search of a critical job. Only work that was running
/// can become a retry, so their number follows the size of the fleet, and not that of the backlog.
const MAX_JOBS_WITH_RETRIES: usize = 1024;

impl Coordinator {
    /// The oldest jobs in each queue of `circuits`. `pending` is [`Tally::Pending`].
    ///
    /// [`Tally::Pending`]: crate::records::Tally::Pending
    pub(super) async fn candidates(
        &self,
        circuits: &[CircuitId],
        pending: &Counts,
    ) -> Result<Vec<Candidate>, Error> {
        let queues = QueueId::all(circuits).into_iter();
        let queues = queues.filter(|queue| pending.of(queue) > 0);
        let pages = try_join_all(queues.map(|queue| self.candidates_under(queue))).await?;
        Ok(pages.concat())
    }

    async fn candidates_under(&self, queue: QueueId) -> Result<Vec<Candidate>, Error> {
        if queue.priority == Priority::Critical {
            // Jobs that are parked lie in the future.
            let until = self.now() + self.policy.tick();
            let jobs = self.listed_as_critical(&queue, until.0).await?;
            let mut candidates: Vec<_> = jobs
                .iter()
                .flat_map(|job| job.candidates(self.now()))
                .collect();
            candidates.retain(|it| it.is_retry || it.queue == queue);
            return Ok(candidates);
        }
        let oldest = Range::up_to(Range::MAX_SCORE, PAGE);
        let entries = self
            .records
            .timed_ids(Index::Waiting(&queue), oldest)
            .await?;
        let candidate = |(since, job)| Candidate {
            job,
            queue: queue.clone(),
            is_retry: false,
            turn: None,
            since,
        };
        Ok(entries.into_iter().map(candidate).collect())
    }

    /// Critical jobs and jobs with retries, which share one index and differ only in their records.
    /// `queue` is the critical one, and only jobs with a score of at most `until` are read.
    ///
    /// The index is read from its oldest end until a critical job is found, so that retries of a low
    /// priority cannot hide one. Its newest page is read too, so that a critical backlog cannot hide a
    /// new retry.
    pub(super) async fn listed_as_critical(
        &self,
        queue: &QueueId,
        until: u64,
    ) -> Result<Vec<Job>, Error> {
        let (mut jobs, mut seen) = (Vec::<Job>::new(), BTreeSet::new());
        let mut range = Range::up_to(until, PAGE);
        loop {
            let ids: Vec<JobId> = self.records.ids(Index::Waiting(queue), range).await?;
            let unseen = ids.iter().filter(|&id| seen.insert(id.clone()));
            let keys: Vec<_> = unseen.map(Job::key).collect();
            jobs.extend(self.records.get_all(&keys).await?);
            if range.descending || ids.len() < range.limit {
                return Ok(jobs);
            }
            let has_critical = jobs.iter().any(|job| job.priority == Priority::Critical);
            range = match has_critical || range.limit >= MAX_JOBS_WITH_RETRIES {
                true => Range::down_from(until, PAGE),
                false => Range::up_to(until, 4 * range.limit),
            };
        }
    }
}
