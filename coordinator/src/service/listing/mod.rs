//! Pages of jobs, newest first.

mod lookup;
mod proving;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use tenfold_common::api::{Feature, JobDetailsPage, JobQuery, JobState};
use tenfold_common::ids::JobId;
use tenfold_common::time::{Moment, Timestamp};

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

/// A query's filters.
struct Filter<'a> {
    query: &'a JobQuery,
    scope: Scope<'a>,
    /// When a job must have been submitted.
    times: std::ops::Range<Timestamp>,
}

impl Filter<'_> {
    fn matches(&self, job: &Job) -> bool {
        fn allows<T: PartialEq>(wanted: &Option<T>, actual: Option<&T>) -> bool {
            wanted.is_none() || wanted.as_ref() == actual
        }
        fn allows_any<T: PartialEq>(wanted: &[T], actual: &T) -> bool {
            wanted.is_empty() || wanted.contains(actual)
        }
        let query = self.query;
        self.scope.includes(job)
            && self.times.contains(&job.submitted_at)
            && allows_any(&query.state, &job.state())
            && allows(&query.priority, Some(&job.priority))
            && allows(&query.submitter, Some(&job.submitter))
            && allows(&query.kind, Some(&job.kind))
            && allows_any(&query.proof_kind, &job.circuit.kind())
            && allows(&query.circuit, Some(&job.circuit))
            && allows(&query.miner, job.miner().as_ref())
            && allows(&query.sector, job.sector().as_ref())
            && allows(&query.label, job.label.as_ref())
            && query.id.as_ref().is_none_or(|id| id.matches(&job.id))
    }
}

/// An index that is ordered by submission time, and the times in it to look at.
type Span<'a> = (Index<'a>, &'a std::ops::Range<Timestamp>);

/// Some jobs, and where the next page starts if there is one.
type Page = (Vec<Job>, Option<Cursor>);

/// The first `limit` of `jobs`, which are in order.
fn first_page(mut jobs: Vec<Job>, limit: usize) -> Page {
    let next = (jobs.len() > limit).then(|| Cursor::at(&jobs[limit - 1]));
    jobs.truncate(limit);
    (jobs, next)
}

/// Those of `jobs` that pass `filter` and come after `end`, in order.
fn older_than(end: Option<&Cursor>, mut jobs: Vec<Job>, filter: &Filter<'_>) -> Vec<Job> {
    jobs.retain(|job| end.is_none_or(|end| Cursor::at(job) < *end) && filter.matches(job));
    jobs.sort_by_cached_key(|job| Reverse(Cursor::at(job)));
    jobs
}

impl Coordinator {
    /// Up to `limit` of the jobs that pass the filters of `query`.
    pub(crate) async fn jobs(
        &self,
        scope: Scope<'_>,
        query: &JobQuery,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<JobDetailsPage, Error> {
        if query.miner.is_some() || query.sector.is_some() {
            self.require(&[Feature::Accounts]).await?;
        }
        let time = |moment: Option<Moment>| moment.map(|it| it.before(self.now()));
        let times = time(query.from).unwrap_or_default()
            ..time(query.to).unwrap_or(Timestamp(Range::MAX_SCORE));
        if query.from.is_some() && query.to.is_some() && times.is_empty() {
            let why = "to must be later than from, since to itself is left out";
            return Err(Error::Invalid(why.into()));
        }
        let filter = Filter {
            query,
            scope,
            times,
        };
        let (jobs, next) = match self.look_up(&filter).await? {
            Some(few) => first_page(older_than(after.as_ref(), few, &filter), limit),
            None => self.scan(&filter, after, limit).await?,
        };
        let mut page = JobDetailsPage::default();
        page.jobs = self.views(&jobs).await?;
        page.next = next.map(|cursor| cursor.to_string());
        Ok(page)
    }

    /// Goes back in time through the narrowest index that lists every job which may pass.
    async fn scan(
        &self,
        filter: &Filter<'_>,
        mut after: Option<Cursor>,
        limit: usize,
    ) -> Result<Page, Error> {
        let (query, times) = (filter.query, &filter.times);
        let states = &query.state;
        let is_open = !states.is_empty() && states.iter().all(|state| !state.is_final());
        let is_final = !states.is_empty() && states.iter().all(|state| state.is_final());
        // A cursor reveals a job's id, so a submitter's pages must come from its own index.
        let (submitter, is_own) = match filter.scope {
            Scope::Own(account) => (Some(account), true),
            Scope::All => (query.submitter.as_ref(), false),
        };
        let index = match (query.miner, &query.label, submitter) {
            (_, Some(label), _) if self.is_on(Feature::Accounts).await? => {
                Index::Label(submitter, label)
            }
            (Some(miner), ..) => Index::Miner(submitter, miner),
            _ if is_open && !is_own => Index::Open,
            (.., Some(account)) => Index::JobsOf(account),
            (.., None) => Index::Jobs,
        };

        let (mut jobs, mut examined, mut skipped) = (Vec::new(), 0, 0);
        let mut batch = limit;
        let next = 'page: loop {
            if is_final && skipped < MAX_SKIPPED {
                skipped += self
                    .skip_open((index, times), &mut after, MAX_SKIPPED - skipped)
                    .await?;
            }
            let mut places = self
                .places_after((index, times), after.as_ref(), batch + 1)
                .await?;
            let is_last = places.len() <= batch;
            places.truncate(batch);
            let keys = Vec::from_iter(places.iter().map(|place| Job::key(&place.job)));
            for job in self.records.get_all::<Job>(&keys).await? {
                if jobs.len() == limit {
                    break 'page after;
                }
                after = Some(Cursor::at(&job));
                jobs.extend(Some(job).filter(|job| filter.matches(job)));
            }
            (examined, batch) = (examined + batch, BATCH);
            if is_last || jobs.len() == limit || examined >= MAX_EXAMINED {
                break after.filter(|_| !is_last);
            }
        };

        // The jobs being proved are the oldest, so a long backlog ends the search before it meets one.
        let is_proving = is_open && !states.contains(&JobState::Queued);
        if let Some(end) = next.as_ref().filter(|_| is_proving && jobs.len() < limit) {
            jobs.extend(older_than(Some(end), self.jobs_under_way().await?, filter));
            return Ok(first_page(jobs, limit));
        }
        Ok((jobs, next))
    }

    /// Moves `after` past the unfinished jobs that follow it in `index`, up to about `most` of them.
    /// Returns their number.
    async fn skip_open(
        &self,
        (index, times): Span<'_>,
        after: &mut Option<Cursor>,
        most: usize,
    ) -> Result<usize, Error> {
        let (mut skipped, mut count) = (0, BATCH);
        while skipped < most {
            let places = self
                .places_after((index, times), after.as_ref(), count)
                .await?;
            let open = self
                .places_after((Index::Open, times), after.as_ref(), count)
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
        (index, times): Span<'_>,
        after: Option<&Cursor>,
        count: usize,
    ) -> Result<Vec<Cursor>, Error> {
        let mut entries = Vec::new();
        let mut below = times.end.0.saturating_sub(1);
        if let Some(Cursor { submitted_at, job }) = after.filter(|it| it.submitted_at <= below) {
            // First, the rest of the cursor's own millisecond.
            let ties = Range {
                min: *submitted_at,
                ..Range::down_from(*submitted_at, Range::ALL.limit)
            };
            entries = self.records.timed_ids::<JobId>(index, ties).await?;
            entries.retain(|(_, id)| id < job);
            below = submitted_at.saturating_sub(1);
        }
        let older = Range {
            min: times.start.0,
            ..Range::down_from(below, count)
        };
        entries.extend(self.records.timed_ids(index, older).await?);
        let place = |(at, job): (Timestamp, JobId)| Cursor {
            submitted_at: at.0,
            job,
        };
        Ok(entries.into_iter().map(place).collect())
    }
}
