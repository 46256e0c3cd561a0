//! Waiting for a job to end, through outages of the coordinators.

use std::time::Duration;

use backon::Retryable;
use tenfold_common::api::JobView;
use tenfold_common::retry::backoff;
use tokio::time::Instant;

use crate::ClientError;

/// Waiting fails once the coordinators have given no answer for this long.
const LONGEST_OUTAGE: Duration = Duration::from_secs(300);

/// Calls `poll` until the job that it returns is final, and shows each answer to `progress`.
pub(crate) async fn poll_until_final<F>(
    poll: impl Fn() -> F,
    mut progress: impl FnMut(&JobView),
) -> Result<JobView, ClientError>
where
    F: Future<Output = Result<JobView, ClientError>>,
{
    loop {
        let last_answer = Instant::now();
        let job = (&poll)
            .retry(backoff())
            .when(|error| error.is_transient() && last_answer.elapsed() < LONGEST_OUTAGE)
            .await?;
        progress(&job);
        if job.state.is_final() {
            return Ok(job);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tenfold_common::api::JobState;

    use super::*;

    /// Waits on a coordinator whose answer, a job's state or an error status, depends on the
    /// seconds since the start. Returns the outcome, and the seconds that it took.
    async fn wait(answer: fn(u64) -> Result<JobState, u16>) -> (Result<JobState, u16>, u64) {
        let started = Instant::now();
        let poll = || async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let detail = String::new();
            let state = answer(started.elapsed().as_secs());
            let state = state.map_err(|status| ClientError::Answer { status, detail })?;
            let job = json!({
                "id": format!("{:024}-1", 0), "state": state, "priority": "low", "submitter": "a",
                "kind": "toy", "circuit": "toy", "test_key": true, "partitions": [],
                "submitted_at_ms": 0, "deadline_ms": 0,
                "timings": {"intake_ms": 0, "queued_ms": 0, "proving_ms": 0, "total_ms": 0},
            });
            Ok(serde_json::from_value(job).unwrap())
        };
        let outcome = poll_until_final(poll, |_| {}).await;
        let outcome = outcome
            .map(|job| job.state)
            .map_err(|e| e.status().unwrap());
        (outcome, started.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn each_outage_may_last_five_minutes() {
        let two_outages = |second| match second {
            0..280 | 290..570 => Err(503),
            280..290 => Ok(JobState::Proving),
            _ => Ok(JobState::Done),
        };
        assert_eq!(wait(two_outages).await.0, Ok(JobState::Done));

        let (outcome, seconds) = wait(|_| Err(503)).await;
        assert_eq!(outcome, Err(503));
        assert!((300..=304).contains(&seconds), "{seconds} s");
    }

    #[tokio::test(start_paused = true)]
    async fn a_permanent_error_is_not_retried() {
        assert_eq!(wait(|_| Err(404)).await, (Err(404), 1));
    }
}
