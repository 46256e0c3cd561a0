//! Pages of jobs, newest first.

mod proving;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use tenfold_common::api::{JobDetailsPage, JobQuery, JobState};
use tenfold_common::ids::JobId;
use tenfold_common::time::Timestamp;

use super::{Coordinator, Scope};
use crate::Error;
use crate::job::Job;
use crate::records::{Index, Record};
use crate::state::Range;

/// How many jobs a filter is tried on at once.
const BATCH: usize = 100;

/// After this many jobs, the page ends even if it is short, so that no request reads a whole index.
const MAX_EXAMINED: usize = 2000;

/// A search for finished jobs passes over this many unfinished ones besides, reading only their ids.
const MAX_SKIPPED: usize = 100_000;

/// The last job that a page examined. It stays valid when that job is collected.
/// Cursors compare as their jobs are ordered in an index.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cursor {
    submitted_at: u64,
    job: JobId,
}

impl Cursor {
    fn at(job: &Job) -> Self {
        Self {
            submitted_at: job.submitted_at.0,
            job: job.id.clone(),
        }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.submitted_at, self.job)
    }
}

impl FromStr for Cursor {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (submitted_at, job) = text.split_once('.').ok_or(())?;
        Ok(Self {
            submitted_at: submitted_at
                .parse::<u64>()
                .map_err(drop)?
                .min(Range::MAX_SCORE),
            job: job.parse().map_err(drop)?,
        })
    }
}

fn matches(filter: &JobQuery, job: &Job) -> bool {
    fn allows<T: PartialEq>(wanted: &Option<T>, actual: &T) -> bool {
        wanted.as_ref().is_none_or(|wanted| wanted == actual)
    }
    fn allows_any<T: PartialEq>(wanted: &[T], actual: &T) -> bool {
        wanted.is_empty() || wanted.contains(actual)
    }
    allows_any(&filter.state, &job.state())
        && allows(&filter.priority, &job.priority)
        && allows(&filter.submitter, &job.submitter)
        && allows(&filter.kind, &job.kind)
        && allows_any(&filter.proof_kind, &job.circuit.kind())
        && allows(&filter.circuit, &job.circuit)
}

impl Coordinator {
    /// Up to `limit` of the jobs that pass `filter`.
    pub(crate) async fn jobs(
        &self,
        scope: Scope<'_>,
        filter: &JobQuery,
        mut after: Option<Cursor>,
        limit: usize,
    ) -> Result<JobDetailsPage, Error> {
        let states = &filter.state;
        let is_open = !states.is_empty() && states.iter().all(|state| !state.is_final());
        let is_final = !states.is_empty() && states.iter().all(|state| state.is_final());
        // A cursor reveals a job's id, so a submitter's pages must come from its own index.
        let index = match (scope, &filter.submitter) {
            (Scope::Own(account), _) => Index::JobsOf(account),
            (Scope::All, _) if is_open => Index::Open,
            (Scope::All, Some(account)) => Index::JobsOf(account),
            (Scope::All, None) => Index::Jobs,
        };

        let (mut jobs, mut examined, mut skipped) = (Vec::new(), 0, 0);
        let mut batch = limit;
        let mut next = 'page: loop {
            if is_final && skipped < MAX_SKIPPED {
                skipped += self
                    .skip_open(index, &mut after, MAX_SKIPPED - skipped)
                    .await?;
            }
            let mut places = self.places_after(index, after.as_ref(), batch + 1).await?;
            let is_last = places.len() <= batch;
            places.truncate(batch);
            let keys = Vec::from_iter(places.iter().map(|place| Job::key(&place.job)));
            for job in self.records.get_all::<Job>(&keys).await? {
                if jobs.len() == limit {
                    break 'page after;
                }
                after = Some(Cursor::at(&job));
                jobs.extend(Some(job).filter(|job| matches(filter, job)));
            }
            (examined, batch) = (examined + batch, BATCH);
            if is_last || jobs.len() == limit || examined >= MAX_EXAMINED {
                break after.filter(|_| !is_last);
            }
        };

        // The jobs being proved are the oldest, so a long backlog ends the search before it meets one.
        let is_proving = is_open && !states.contains(&JobState::Queued);
        if let Some(end) = next.take_if(|_| is_proving && jobs.len() < limit) {
            let mut older = self.jobs_under_way().await?;
            older
                .retain(|job| Cursor::at(job) < end && scope.includes(job) && matches(filter, job));
            older.sort_by_cached_key(|job| Reverse(Cursor::at(job)));
            jobs.extend(older);
            next = (jobs.len() > limit).then(|| Cursor::at(&jobs[limit - 1]));
            jobs.truncate(limit);
        }

        let mut page = JobDetailsPage::default();
        for job in &jobs {
            page.jobs.push(self.view(job).await?);
        }
        page.next = next.map(|cursor| cursor.to_string());
        Ok(page)
    }

    /// Moves `after` past the unfinished jobs that follow it in `index`, up to about `most` of them.
    /// Returns their number.
    async fn skip_open(
        &self,
        index: Index<'_>,
        after: &mut Option<Cursor>,
        most: usize,
    ) -> Result<usize, Error> {
        let (mut skipped, mut count) = (0, BATCH);
        while skipped < most {
            let places = self.places_after(index, after.as_ref(), count).await?;
            let open = self
                .places_after(Index::Open, after.as_ref(), count)
                .await?;
            let open: HashSet<_> = open.iter().map(|place| &place.job).collect();
            let run = places.iter().take_while(|place| open.contains(&place.job));
            let length = run.clone().count();
            *after = run.last().cloned().or(after.take());
            skipped += length;
            if length < count {
                break;
            }
            count = MAX_EXAMINED;
        }
        Ok(skipped)
    }

    /// The next `count` jobs of an index that is ordered by submission time, or a few more.
    async fn places_after(
        &self,
        index: Index<'_>,
        after: Option<&Cursor>,
        count: usize,
    ) -> Result<Vec<Cursor>, Error> {
        let mut entries = Vec::new();
        let mut below = Range::MAX_SCORE;
        if let Some(Cursor { submitted_at, job }) = after {
            // First, the rest of the cursor's own millisecond.
            let ties = Range {
                min: *submitted_at,
                ..Range::down_from(*submitted_at, Range::ALL.limit)
            };
            entries = self.records.timed_ids::<JobId>(index, ties).await?;
            entries.retain(|(_, id)| id < job);
            below = submitted_at.saturating_sub(1);
        }
        let older = Range::down_from(below, count);
        entries.extend(self.records.timed_ids(index, older).await?);
        let place = |(at, job): (Timestamp, JobId)| Cursor {
            submitted_at: at.0,
            job,
        };
        Ok(entries.into_iter().map(place).collect())
    }
}
