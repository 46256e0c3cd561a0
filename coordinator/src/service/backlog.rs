//! Reading the front of the backlog, from which the scheduler chooses.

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
            let jobs = self.listed_as_critical(&queue.circuit).await?;
            let mut candidates: Vec<_> = jobs.iter().flat_map(Job::candidates).collect();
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
            since,
        };
        Ok(entries.into_iter().map(candidate).collect())
    }

    /// Critical jobs and jobs with retries, which share one index and differ only in their records.
    ///
    /// Both ends of the index are read. Otherwise old retries of a low priority could hide a new
    /// critical job, and a critical backlog could hide a new retry.
    pub(super) async fn listed_as_critical(&self, circuit: &CircuitId) -> Result<Vec<Job>, Error> {
        let queue = QueueId {
            circuit: circuit.clone(),
            priority: Priority::Critical,
        };
        let read = |range| self.records.ids::<JobId>(Index::Waiting(&queue), range);
        let mut ids = read(Range::up_to(Range::MAX_SCORE, PAGE)).await?;
        if ids.len() == PAGE {
            ids.extend(read(Range::down_from(Range::MAX_SCORE, PAGE)).await?);
            ids.sort();
            ids.dedup();
        }
        let keys: Vec<_> = ids.iter().map(Job::key).collect();
        self.records.get_all(&keys).await
    }
}
