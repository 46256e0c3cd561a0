//! Counts the calls that wait for each job, and cancels a job that has had none for a grace period.
//!
//! A node that restarts or times out sends the same input again. The grace period lets that call
//! continue with the job, so that the finished partitions are not lost.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use backon::Retryable;
use tenfold_client::{Client, ClientError};
use tenfold_common::ids::JobId;
use tenfold_common::retry::backoff;
use tokio::task::AbortHandle;

/// Enough for an outage of about an hour. There is a limit because a proxy may forbid DELETE for good.
const CANCEL_RETRIES: usize = 1600;

pub(crate) struct Callers {
    client: Client,
    grace: Duration,
    jobs: Mutex<HashMap<JobId, Waiting>>,
}

#[derive(Default)]
struct Waiting {
    callers: usize,
    /// The task that cancels the job after the grace period. It runs only while `callers` is 0.
    countdown: Option<AbortHandle>,
}

/// A guard for one call that waits for a job. Dropping a job's last guard starts its grace period.
pub(crate) struct Caller {
    callers: Arc<Callers>,
    job: JobId,
    job_has_ended: bool,
}

impl Callers {
    pub fn new(client: Client, grace: Duration) -> Arc<Self> {
        Arc::new(Self {
            client,
            grace,
            jobs: Mutex::default(),
        })
    }

    fn jobs(&self) -> MutexGuard<'_, HashMap<JobId, Waiting>> {
        self.jobs.lock().expect("nothing panics under this lock")
    }

    /// Registers a call that waits for `job`, and stops the grace period if one is running.
    pub fn join(self: &Arc<Self>, job: JobId) -> Caller {
        let mut jobs = self.jobs();
        let waiting = jobs.entry(job.clone()).or_default();
        waiting.callers += 1;
        if let Some(countdown) = waiting.countdown.take() {
            countdown.abort();
        }
        Caller {
            callers: self.clone(),
            job,
            job_has_ended: false,
        }
    }

    async fn abandon_after_grace(self: Arc<Self>, job: JobId) {
        tokio::time::sleep(self.grace).await;
        let abandon = || self.client.abandon(&job);
        match abandon
            .retry(backoff().with_max_times(CANCEL_RETRIES))
            .when(ClientError::is_transient)
            .await
        {
            Ok(_) => tracing::info!(%job, "cancelled, since no caller came back for it"),
            Err(error) => tracing::debug!(%job, "not cancelled: {error}"),
        }
        let mut jobs = self.jobs();
        if jobs.get(&job).is_some_and(|waiting| waiting.callers == 0) {
            jobs.remove(&job);
        }
    }
}

impl Caller {
    /// Drops the guard without starting a grace period, because the job has ended or is gone.
    pub fn job_ended(mut self) {
        self.job_has_ended = true;
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        let (callers, job) = (&self.callers, &self.job);
        let mut jobs = callers.jobs();
        let Some(waiting) = jobs.get_mut(job) else {
            return;
        };
        waiting.callers -= 1;
        if waiting.callers > 0 {
            return;
        }
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) if !self.job_has_ended => {
                tracing::info!(%job, "its caller has left, and the job keeps running for {:?}", callers.grace);
                let countdown = callers.clone().abandon_after_grace(job.clone());
                waiting.countdown = Some(runtime.spawn(countdown).abort_handle());
            }
            _ => drop(jobs.remove(job)),
        }
    }
}
