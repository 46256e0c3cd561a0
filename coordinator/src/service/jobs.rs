//! What submitters ask for: submitting, reading, waiting and cancelling.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tenfold_common::api::{JobPage, JobState, JobView};
use tenfold_common::ids::{Account, JobId};
use tokio::time::Instant;

use super::Coordinator;
use super::collect::FolderName;
use crate::job::{Job, Order, input_key};
use crate::records::{Index, Quota, Record, Tally};
use crate::state::Range;
use crate::{Error, Submission};

const PARALLEL_UPLOADS: usize = 16;

/// How often a waiter reads the job anyway, since announcements can be missed.
const WAIT_POLL: Duration = Duration::from_secs(2);

/// Whose jobs a caller may touch.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    All,
    Own(&'a Account),
}

impl Scope<'_> {
    fn includes(self, job: &Job) -> bool {
        match self {
            Self::All => true,
            Self::Own(account) => job.submitter == *account,
        }
    }
}

/// The last job of a page. It stays good when that job is collected.
#[derive(Clone)]
pub(crate) struct Cursor {
    submitted_at: u64,
    job: JobId,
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

impl Coordinator {
    /// Finds or makes the job for `submission`. The flag says whether it is new.
    pub(crate) async fn submit(
        &self,
        order: &Order,
        submission: &Submission,
    ) -> Result<(JobView, bool), Error> {
        let first = JobId::first(&order.submitter, &submission.circuit, &submission.digest);
        // Each further round means that a rival has just made the generation that this one tried.
        for _ in 0..8 {
            let latest = Range::down_from(Range::MAX_SCORE, 1);
            let latest: Vec<Job> = self.records.list(Index::Family(&first), latest).await?;
            let id = match latest.first() {
                None => first.clone(),
                Some(job) => {
                    let raise = |job: &mut Job, _| job.raise_priority(order.priority);
                    match self.transition(&job.id, raise).await? {
                        Some((job, ())) if !job.is_given_up() => {
                            return Ok((self.view(&job).await?, false));
                        }
                        _ => job.id.next(),
                    }
                }
            };
            if let Some(job) = self.create(id, order, submission).await? {
                return Ok((self.view(&job).await?, true));
            }
        }
        Err(Error::Unable(
            "too many submissions of this input at once".into(),
        ))
    }

    /// Stores the inputs and then the record, unless the id is taken by then.
    async fn create(
        &self,
        id: JobId,
        order: &Order,
        submission: &Submission,
    ) -> Result<Option<Job>, Error> {
        let quota = Quota {
            tally: Tally::OpenJobs,
            account: &order.submitter,
            limit: self.policy.max_open_jobs,
            what: "unfinished jobs",
        };
        // The write checks again. This spares the upload.
        if self.records.counts(quota.tally).await?.of(quota.account) >= quota.limit {
            return Err(quota.exceeded());
        }

        let folder = FolderName::format(&id, self.now(), self.records.random() as u64);
        let upload = |index: usize| {
            let (key, input) = (input_key(&folder, index), submission.inputs[index].clone());
            async move { self.objects.put(&key, input).await }
        };
        let uploads = stream::iter(0..submission.inputs.len()).map(upload);
        uploads
            .buffer_unordered(PARALLEL_UPLOADS)
            .try_collect::<()>()
            .await?;

        let job = Job::new(id, order, submission, folder, self.now(), &self.policy);
        let insert = |slot: &mut Option<Job>| {
            slot.get_or_insert_with(|| job.clone());
        };
        let outcome = match self.records.update(&job.id, Some(&quota), insert).await {
            Ok(updated) if updated.before.is_none() => {
                let (submitter, partitions) = (&job.submitter, job.partitions.len());
                tracing::info!(job = %job.id, %submitter, kind = %job.kind, partitions, "job accepted");
                self.events.accepted(&job);
                self.publish(None, &job).await;
                return Ok(Some(job));
            }
            Ok(_) => Ok(None),
            Err(error @ Error::Quota { .. }) => Err(error),
            // The record may exist, so the inputs stay. If it does not, they are collected.
            Err(error) => return Err(error),
        };
        if let Err(error) = self.objects.delete_folder(&job.folder).await {
            tracing::debug!("unused inputs will be collected later: {error}");
        }
        outcome
    }

    async fn view(&self, job: &Job) -> Result<JobView, Error> {
        let workers = self.fleet().await?.able(&job.circuit).count();
        Ok(job.view(workers, self.now()))
    }

    /// Another account's job looks the same as a missing one.
    async fn load_within(&self, id: &JobId, scope: Scope<'_>) -> Result<Job, Error> {
        let job = Some(self.load(id).await?).filter(|job| scope.includes(job));
        job.ok_or_else(|| Error::NoJob(id.clone()))
    }

    /// The job, once it is final or `wait` has passed.
    pub(crate) async fn job(
        &self,
        id: &JobId,
        scope: Scope<'_>,
        wait: Duration,
    ) -> Result<JobView, Error> {
        let until = Instant::now() + wait;
        let key = Job::key(id);
        let mut announcements = self.records.store.announcements();
        loop {
            let job = self.load_within(id, scope).await?;
            if job.end.is_some() || Instant::now() >= until {
                return self.view(&job).await;
            }
            let announced = async { while announcements.recv().await.is_ok_and(|k| k != key) {} };
            // Announced or not, the record decides.
            let _ = tokio::time::timeout_at(until.min(Instant::now() + WAIT_POLL), announced).await;
        }
    }

    pub(crate) async fn proof(&self, id: &JobId, scope: Scope<'_>) -> Result<Vec<u8>, Error> {
        let job = self.load_within(id, scope).await?;
        let missing = || Error::Conflict(format!("job {id} has no proof: it is {}", job.state()));
        job.proof().ok_or_else(missing)
    }

    pub(crate) async fn cancel(&self, id: &JobId, scope: Scope<'_>) -> Result<JobView, Error> {
        self.load_within(id, scope).await?;
        let cancelled = self.transition(id, |job, now| job.cancel(now, &self.policy));
        let (job, ()) = cancelled.await?.ok_or_else(|| Error::NoJob(id.clone()))?;
        match job.state() {
            JobState::Cancelled => self.view(&job).await,
            state => Err(Error::Conflict(format!(
                "job {id} cannot be cancelled: it is {state}"
            ))),
        }
    }

    pub(crate) async fn jobs(
        &self,
        scope: Scope<'_>,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<JobPage, Error> {
        let index = match scope {
            Scope::All => Index::Jobs,
            Scope::Own(account) => Index::JobsOf(account),
        };
        let (index, store) = (index.to_string(), &self.records.store);
        let mut entries = Vec::new();
        let mut below = Range::MAX_SCORE;
        if let Some(Cursor { submitted_at, job }) = after {
            // First, the rest of the cursor's own millisecond.
            let ties = Range {
                min: submitted_at,
                ..Range::down_from(submitted_at, Range::ALL.limit)
            };
            entries = store.range(&index, ties).await?;
            entries.retain(|(_, key)| *key < Job::key(&job));
            below = submitted_at.saturating_sub(1);
        }
        entries.extend(
            store
                .range(&index, Range::down_from(below, limit + 1))
                .await?,
        );

        let more = entries.len() > limit;
        let keys: Vec<_> = entries
            .into_iter()
            .take(limit)
            .map(|(_, key)| key)
            .collect();
        let mut jobs = Vec::new();
        for job in self.records.get_all(&keys).await? {
            jobs.push(self.view(&job).await?);
        }
        let next = jobs.last().filter(|_| more).map(|last| Cursor {
            submitted_at: last.submitted_at_ms.0,
            job: last.id.clone(),
        });
        Ok(JobPage {
            jobs,
            next: next.map(|cursor| cursor.to_string()),
        })
    }
}
