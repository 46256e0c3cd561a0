//! Who waits for which job, so that a job is cancelled only once nobody has for a while.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tenfold_client::Client;
use tenfold_common::backoff::Backoff;
use tenfold_common::ids::JobId;
use tokio::task::AbortHandle;

pub(crate) struct Callers {
    client: Client,
    grace: Duration,
    jobs: Mutex<HashMap<JobId, Interest>>,
}

#[derive(Default)]
struct Interest {
    callers: usize,
    /// Runs only while there are none.
    countdown: Option<AbortHandle>,
}

/// One caller's wait. Dropping it, as a dropped call does, starts the grace period if it was the
/// last.
pub(crate) struct Wait {
    callers: Arc<Callers>,
    pub job: JobId,
    has_ended: bool,
}

impl Callers {
    pub fn new(client: Client, grace: Duration) -> Arc<Self> {
        Arc::new(Self {
            client,
            grace,
            jobs: Mutex::default(),
        })
    }

    fn jobs(&self) -> MutexGuard<'_, HashMap<JobId, Interest>> {
        self.jobs.lock().expect("nothing panics under this lock")
    }

    pub fn join(self: &Arc<Self>, job: JobId) -> Wait {
        let mut jobs = self.jobs();
        let interest = jobs.entry(job.clone()).or_default();
        interest.callers += 1;
        if let Some(countdown) = interest.countdown.take() {
            countdown.abort();
        }
        Wait {
            callers: self.clone(),
            job,
            has_ended: false,
        }
    }

    async fn abandon_after_grace(self: Arc<Self>, job: JobId) {
        tokio::time::sleep(self.grace).await;
        let mut backoff = Backoff::default();
        loop {
            match self.client.abandon(&job).await {
                Ok(_) => break tracing::info!(%job, "cancelled, since nobody came back for it"),
                Err(error) if error.is_transient() => backoff.wait().await,
                Err(error) => break tracing::debug!(%job, "not cancelled: {error}"),
            }
        }
        let mut jobs = self.jobs();
        if jobs.get(&job).is_some_and(|interest| interest.callers == 0) {
            jobs.remove(&job);
        }
    }
}

impl Wait {
    /// Leaves a job that has ended or is gone, so that there is nothing to cancel.
    pub fn end(mut self) {
        self.has_ended = true;
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        let (callers, job) = (&self.callers, &self.job);
        let mut jobs = callers.jobs();
        let Some(interest) = jobs.get_mut(job) else {
            return;
        };
        interest.callers -= 1;
        if interest.callers > 0 {
            return;
        }
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) if !self.has_ended => {
                tracing::info!(%job, "its caller has left, and it runs on for {:?}", callers.grace);
                let countdown = callers.clone().abandon_after_grace(job.clone());
                interest.countdown = Some(runtime.spawn(countdown).abort_handle());
            }
            _ => drop(jobs.remove(job)),
        }
    }
}
