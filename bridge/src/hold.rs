//! Holding a node's call: which failed requests to the cluster are retried, and how soon.

use std::fmt::Display;
use std::sync::Mutex;
use std::time::Duration;

use backon::{BackoffBuilder, Retryable};
use prometheus_client::metrics::gauge::Gauge;
use tenfold_client::ClientError;
use tenfold_common::retry::{backoff, upload_backoff};

use crate::metrics::Counted;

/// The pause after an upload that will keep failing until a quota frees up or an operator acts.
/// Each upload makes the coordinator check the whole input. Its `Retry-After` for a quota is the same.
const LONG_PAUSE: Duration = Duration::from_secs(10);

/// Retries `upload` until it succeeds, or fails with an error that `is_final`.
///
/// An upload is large, so after a failure the small request `probe` is retried until it succeeds,
/// and only then is the upload sent again.
pub(crate) async fn retry_upload<T, U, P>(
    upload: impl Fn() -> U,
    probe: impl Fn() -> P,
    is_final: impl Fn(&ClientError) -> bool,
    hold: Hold,
) -> Result<T, ClientError>
where
    U: Future<Output = Result<T, ClientError>>,
    P: Future<Output = Result<(), ClientError>>,
{
    let mut pauses = upload_backoff().build();
    loop {
        let error = match upload().await {
            Err(error) if !is_final(&error) => error,
            outcome => return outcome,
        };
        hold.record(&error);
        let mut may_pass_soon = matches!(error.status(), None | Some(408 | 500..));
        let probing = (&probe).retry(backoff()).notify(|error, _| {
            // Whatever stopped the probe stopped the upload too, and is over once the probe succeeds.
            may_pass_soon = true;
            hold.record(error);
        });
        probing.await?;
        let pause = pauses.next().filter(|_| may_pass_soon);
        tokio::time::sleep(pause.unwrap_or(LONG_PAUSE)).await;
    }
}

/// Retries a request about a job until it succeeds. Returns `None` if the cluster has no such job.
pub(crate) async fn retry_while_job_exists<T, F>(request: impl Fn() -> F, hold: Hold) -> Option<T>
where
    F: Future<Output = Result<T, ClientError>>,
{
    request
        .retry(backoff())
        .when(|error| !error.is_not_found())
        .notify(|error, _| hold.record(error))
        .await
        .ok()
}

/// Logs why a call is held, without repeating the same line at every retry. From the first reason until
/// this is dropped, the call counts as held.
#[derive(Default)]
pub(crate) struct Hold {
    held_calls: Gauge,
    last_line: Mutex<Option<(String, Counted)>>,
}

impl Hold {
    pub fn new(held_calls: Gauge) -> Self {
        Self {
            held_calls,
            last_line: Mutex::default(),
        }
    }

    pub fn record(&self, reason: impl Display) {
        let line = format!("holding a call: {reason}");
        let mut last_line = self.last_line.lock().expect("logging does not panic");
        if last_line.as_ref().is_none_or(|(last, _)| *last != line) {
            tracing::warn!("{line}");
            *last_line = Some((line, Counted::new(&self.held_calls)));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::future::ready;

    use tokio::time::Instant;

    use super::*;

    fn answer(status: u16) -> ClientError {
        let detail = String::new();
        ClientError::Answer { status, detail }
    }

    fn proxys(status: u16) -> ClientError {
        ClientError::Foreign {
            peer: String::new(),
            status,
            detail: String::new(),
        }
    }

    /// The first upload fails with `status`, and any later one succeeds. The probe fails for
    /// `outage_seconds`. Returns the second of each upload, or the status that ended the call.
    async fn uploads(
        status: u16,
        is_from_proxy: bool,
        outage_seconds: u64,
    ) -> Result<Vec<u64>, u16> {
        let (started, uploads) = (Instant::now(), RefCell::new(Vec::new()));
        let upload = || {
            uploads.borrow_mut().push(started.elapsed().as_secs());
            ready(match uploads.borrow().len() {
                1 if is_from_proxy => Err(proxys(status)),
                1 => Err(answer(status)),
                _ => Ok(()),
            })
        };
        let probe = || {
            let is_back = started.elapsed().as_secs() >= outage_seconds;
            ready(is_back.then_some(()).ok_or(answer(503)))
        };
        let outcome = retry_upload(upload, probe, ClientError::is_refusal, Hold::default()).await;
        outcome.map_err(|error| error.status().unwrap())?;
        Ok(uploads.take())
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_coordinators_refusal_of_the_input_ends_a_call() {
        for status in [400, 413, 422] {
            assert_eq!(uploads(status, false, 0).await, Err(status));
            assert_eq!(uploads(status, true, 0).await, Ok(vec![0, 10]));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_quota_or_a_bad_token_gets_the_long_pause() {
        assert_eq!(uploads(503, false, 0).await, Ok(vec![0, 0]));
        assert_eq!(uploads(429, false, 0).await, Ok(vec![0, 10]));
        assert_eq!(uploads(401, false, 0).await, Ok(vec![0, 10]));
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_is_uploaded_during_an_outage() {
        for (status, is_from_proxy) in [(503, false), (401, false), (404, true)] {
            let seconds = uploads(status, is_from_proxy, 3600).await.unwrap();
            assert!(matches!(seconds[..], [0, 3600..=3603]), "{seconds:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_job_is_asked_for_until_it_is_found_or_known_to_be_gone() {
        for (last, expected) in [(Ok(7), Some(7)), (Err(answer(404)), None)] {
            let answers = [Err(answer(503)), Err(answer(401)), Err(proxys(404)), last];
            let answers = RefCell::new(answers.into_iter());
            let request = || ready(answers.borrow_mut().next().unwrap());
            assert_eq!(
                retry_while_job_exists(request, Hold::default()).await,
                expected
            );
            assert_eq!(answers.borrow().len(), 0);
        }
    }
}
