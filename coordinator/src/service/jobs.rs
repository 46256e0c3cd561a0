//! What submitters ask for: submitting, reading, waiting and cancelling.

use std::time::Duration;

use tenfold_common::api::{Feature, JobDetails, JobState, ProofFormat, TokenLimits};
use tenfold_common::ids::{Account, JobId, Lane, ProofKind};
use tokio::time::Instant;

use super::collect::FolderName;
use super::{Coordinator, sector_span};
use crate::job::{Job, JobRequest, Terms};
use crate::records::{Index, Quota, Record};
use crate::state::Range;
use crate::{Error, Submission, accounts};

/// How often a waiter reads the job anyway, since announcements can be missed.
const WAIT_POLL: Duration = Duration::from_secs(2);

/// Whose jobs a caller may touch.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    All,
    Own(&'a Account),
}

impl Scope<'_> {
    pub(super) fn includes(self, job: &Job) -> bool {
        self.covers(&job.submitter)
    }

    pub(super) fn covers(self, submitter: &Account) -> bool {
        match self {
            Self::All => true,
            Self::Own(account) => submitter == account,
        }
    }
}

impl Coordinator {
    /// Finds or makes the job for `submission`. The flag says whether it is new.
    pub(crate) async fn submit(
        &self,
        request: &JobRequest,
        submission: &Submission,
    ) -> Result<(JobDetails, bool), Error> {
        self.sync_clock().await?;
        let first = JobId::first(&request.submitter, &submission.circuit, &submission.digest);
        // Another round is needed only if the id is taken: by a concurrent submission, or by a job
        // that the index has lost.
        let mut taken = None;
        for _ in 0..8 {
            let latest = Range::down_from(Range::MAX_SCORE, 1);
            let latest: Vec<JobId> = match taken.take() {
                Some(id) => vec![id],
                None => self.records.ids(Index::Family(&first), latest).await?,
            };
            let id = match latest.first() {
                None => first.clone(),
                Some(id) => {
                    let repeat = |job: &mut Job, now| {
                        job.raise_priority(request.priority);
                        job.add_terms(request, now);
                    };
                    match self.transition(id, repeat).await? {
                        Some((job, ())) if !job.is_given_up() => {
                            let job = self.restore_inputs(job, submission).await?;
                            return Ok((self.view(&job).await?, false));
                        }
                        Some(_) => id.next(),
                        // Its record is lost, or has just expired.
                        None => id.clone(),
                    }
                }
            };
            if let Some(job) = self.create(id.clone(), request, submission).await? {
                return Ok((self.view(&job).await?, true));
            }
            taken = Some(id);
        }
        Err(Error::Unable(
            "too many submissions of this input at once".into(),
        ))
    }

    /// Stores the inputs and then the record, unless the id is taken by then.
    async fn create(
        &self,
        id: JobId,
        request: &JobRequest,
        submission: &Submission,
    ) -> Result<Option<Job>, Error> {
        let has_accounts = self.is_on(Feature::Accounts).await?;
        let token = (&request.submitter, &request.limits);
        let quota = accounts::quota(token, submission.circuit.kind(), has_accounts, &self.policy);
        // The write enforces the quota. Checking it early only saves the upload.
        if self.is_used_up(&quota).await? {
            return Err(quota.exceeded());
        }

        let folder = FolderName::format(&id, self.now(), self.records.random() as u64);
        self.store_inputs(&folder, submission).await?;

        let mut job = Job::new(id, request, submission, folder, self.now(), &self.policy);
        job.terms = self.is_on(Feature::Accounts).await?.then(Terms::default);
        job.add_terms(request, job.submitted_at);
        let insert = |slot: &mut Option<Job>| {
            slot.get_or_insert_with(|| job.clone());
        };
        let outcome = match self.update(&job.id, Some(&quota), insert).await {
            Ok(updated) if updated.before.is_none() => {
                let (submitter, partitions) = (&job.submitter, job.partitions.len());
                sector_span(&job).in_scope(|| {
                    tracing::info!(job = %job.id, %submitter, kind = %job.kind, partitions, "job accepted");
                });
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

    async fn is_used_up(&self, quota: &Quota) -> Result<bool, Error> {
        Ok(self.records.counts(quota.tally).await?.get(&quota.field) >= quota.limit)
    }

    /// A token's quota of unfinished jobs for sealing, if it has used that up.
    pub(crate) async fn full_quota(
        &self,
        token: (&Account, &TokenLimits),
    ) -> Result<Option<u64>, Error> {
        let quota = accounts::quota(token, ProofKind::PoRep, false, &self.policy);
        Ok(self.is_used_up(&quota).await?.then_some(quota.limit))
    }

    async fn view(&self, job: &Job) -> Result<JobDetails, Error> {
        Ok(self.views(std::slice::from_ref(job)).await?.remove(0))
    }

    /// Another submitter's job looks the same as a missing one.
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
    ) -> Result<JobDetails, Error> {
        let until = Instant::now() + wait;
        let key = Job::key(id);
        let mut announcements = self.records.store.announcements();
        loop {
            let job = self.load_within(id, scope).await?;
            if job.end.is_some() || Instant::now() >= until {
                return self.view(&job).await;
            }
            let announced = async { while announcements.recv().await.is_ok_and(|k| k != key) {} };
            // Read the record again, whether it was announced or the time has passed.
            let _ = tokio::time::timeout_at(until.min(Instant::now() + WAIT_POLL), announced).await;
        }
    }

    pub(crate) async fn proof(
        &self,
        id: &JobId,
        scope: Scope<'_>,
        format: ProofFormat,
    ) -> Result<Vec<u8>, Error> {
        let job = self.load_within(id, scope).await?;
        let missing = || Error::Conflict(format!("job {id} has no proof: it is {}", job.state()));
        let proofs = job.proof().ok_or_else(missing)?;
        let may_aggregate = format == ProofFormat::Chain && job.lane() == Lane::Sealing;
        match may_aggregate && self.circuits.is_aggregated(&job.statement) {
            true => self.aggregate(job, scope, proofs).await,
            false => Ok(proofs),
        }
    }

    /// An aggregate follows from the proofs alone, so it is made when it is asked for. That keeps it
    /// out of the record, and leaves no step between the last proof and the job's end that could fail.
    async fn aggregate(
        &self,
        job: Job,
        scope: Scope<'_>,
        proofs: Vec<u8>,
    ) -> Result<Vec<u8>, Error> {
        // Callers queue here and not on the pool, so that they delay no worker's proof, and one that
        // disconnects costs nothing.
        let user = matches!(scope, Scope::Own(_)).then(|| job.submitter.clone());
        let turn = self.aggregating.acquire(&user, 1).await;
        let circuits = self.circuits.clone();
        let aggregate = move || {
            let _turn = turn;
            circuits.aggregate(&job.circuit, &job.statement, &proofs)
        };
        match self.verifiers.run(aggregate).await {
            Some(outcome) => outcome.map_err(|error| Error::Unable(error.to_string())),
            None => Err(Error::Unable("aggregating failed unexpectedly".into())),
        }
    }

    /// With `abandoned`, the record says that this is only because nobody waited for the job.
    pub(crate) async fn cancel(
        &self,
        id: &JobId,
        scope: Scope<'_>,
        abandoned: bool,
    ) -> Result<JobDetails, Error> {
        self.load_within(id, scope).await?;
        let cancelled = self.transition(id, |job, now| job.cancel(abandoned, now, &self.policy));
        let (job, ()) = cancelled.await?.ok_or_else(|| Error::NoJob(id.clone()))?;
        match job.state() {
            JobState::Cancelled => self.view(&job).await,
            state => Err(Error::Conflict(format!(
                "job {id} cannot be cancelled: it is {state}"
            ))),
        }
    }
}
