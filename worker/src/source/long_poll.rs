//! Getting work from the coordinator alone, by a claim that waits there until a partition is free.

use tenfold_common::protocol::{CallError, Verdict};
use tokio::time::sleep;

use super::{Pauses, Vacancy, Work, yield_after};
use crate::Engine;

#[derive(Default)]
pub(crate) struct LongPoll {
    pauses: Pauses,
    /// Whether the last poll reached a coordinator that has no long poll.
    is_unsupported: bool,
}

impl LongPoll {
    /// Sends one poll.
    pub(super) async fn try_next<E: Engine>(&mut self, vacancy: Vacancy<'_, E>) -> Option<Work> {
        let (shared, request) = (vacancy.shared, vacancy.request(None));
        let answer = vacancy.until_answered(|| shared.dispatcher.long_poll(&request));
        let answer = answer.await;
        let was_unsupported = std::mem::take(&mut self.is_unsupported);
        let (work, should_pause) = match answer {
            Err(CallError::Unsupported(detail)) => {
                if !was_unsupported {
                    tracing::warn!(
                        "{detail}, so this worker gets only partitions that have waited for a whole \
                         lease: upgrade the coordinator, or give the worker --amqp-url"
                    );
                }
                self.is_unsupported = true;
                let work = vacancy.claim_overdue().await;
                let should_pause = work.is_none();
                (work, should_pause)
            }
            answer => {
                let response = answer.unwrap_or_else(yield_after);
                let should_pause = matches!(response.verdict, Verdict::Yield);
                (Work::granted_by(response), should_pause)
            }
        };
        if should_pause {
            let pause = sleep(self.pauses.next(request.lane));
            shared.stop.run_until_cancelled(pause).await;
        } else {
            self.pauses = Pauses::default();
        }
        work
    }
}
