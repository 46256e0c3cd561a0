//! Where work comes from: the broker's messages, or long polls of the coordinator. Either way a claim
//! is never broken off, because a grant that nobody reads would cost a whole lease.

mod broker;
mod long_poll;

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use tenfold_common::ids::{CircuitId, Lane, PartitionId, Priority};
use tenfold_common::protocol::{CallError, Claim, ClaimRequest, ClaimResponse, Grant, Verdict};
use tenfold_common::queue::{Delivery, Subscriber};
use tenfold_common::retry::backoff;
use tokio::sync::watch;
use tokio::time::sleep;

use self::broker::Broker;
use self::long_poll::LongPoll;
use crate::Engine;
use crate::heartbeat::Enrolment;
use crate::slots::{Slot, Slots};
use crate::worker::Shared;

/// The longest that the WinningPoSt's loop rests after a refusal.
const LONGEST_URGENT_PAUSE: Duration = Duration::from_millis(100);

/// One claim loop's source of work.
pub(crate) enum Source {
    Broker(Broker),
    LongPoll(LongPoll),
}

impl Source {
    pub fn new(queue: Option<Arc<dyn Subscriber>>) -> Self {
        match queue {
            Some(queue) => Self::Broker(Broker::new(queue)),
            None => Self::LongPoll(LongPoll::default()),
        }
    }

    /// Waits for a partition. It returns nothing when the caller should look at the worker's state
    /// again, and then ask anew.
    pub async fn try_next<E: Engine>(&mut self, vacancy: Vacancy<'_, E>) -> Option<Work> {
        match self {
            Self::Broker(broker) => broker.try_next(vacancy).await,
            Self::LongPoll(long_poll) => long_poll.try_next(vacancy).await,
        }
    }
}

/// A free slot, and the terms on which it may be filled.
pub(crate) struct Vacancy<'a, E> {
    pub shared: &'a Shared<E>,
    pub slots: &'a Slots,
    pub slot: &'a Slot,
    /// The served circuits of the slot's lane.
    pub circuits: &'a [CircuitId],
    pub heartbeat_interval: Duration,
    /// Changes when those two may have.
    pub changes: watch::Receiver<Option<Enrolment>>,
}

/// A granted partition, with the message that was exchanged for it if there was one.
pub(crate) struct Work {
    pub grant: Grant,
    pub delivery: Option<Delivery>,
    pub is_critical: bool,
}

impl Work {
    /// The work that a claim without a message has brought, if any.
    fn granted_by(response: ClaimResponse) -> Option<Self> {
        let Verdict::Granted(grant) = response.verdict else {
            return None;
        };
        Some(Self {
            grant: *grant,
            delivery: None,
            is_critical: response.priority == Some(Priority::Critical),
        })
    }
}

/// The pauses after refusals. They grow until this is replaced.
struct Pauses(<ExponentialBuilder as BackoffBuilder>::Backoff);

impl Default for Pauses {
    fn default() -> Self {
        Self(backoff().build())
    }
}

impl Pauses {
    fn next(&mut self, lane: Lane) -> Duration {
        let pause = self.0.next().expect("the schedule has no end");
        match lane {
            Lane::WinningPost => pause.min(LONGEST_URGENT_PAUSE),
            _ => pause,
        }
    }
}

impl<E: Engine> Vacancy<'_, E> {
    /// A claim for this slot, with a new nonce.
    fn request(&self, ticket: Option<PartitionId>) -> ClaimRequest {
        let mut request = ClaimRequest::from(Claim {
            worker: self.shared.options.name.clone(),
            partition: ticket,
            nonce: rand::random(),
        });
        (request.lane, request.critical_only) = (self.slots.lane, self.slot.is_spare);
        request
    }

    /// Repeats a claim until it is answered or the worker stops, since it may have been granted.
    async fn until_answered<F>(&self, send: impl FnMut() -> F) -> Result<ClaimResponse, CallError>
    where
        F: Future<Output = Result<ClaimResponse, CallError>>,
    {
        let stop = self.shared.stop.clone();
        let sleep_unless_stopped = move |pause| {
            let slept = stop.clone().run_until_cancelled_owned(sleep(pause));
            async { _ = slept.await }
        };
        let is_stopped = || self.shared.stop.is_cancelled();
        send.retry(backoff())
            .sleep(sleep_unless_stopped)
            .when(|error| matches!(error, CallError::Unavailable(_)) && !is_stopped())
            .notify(|error, _| tracing::debug!("a claim failed: {error}"))
            .await
    }

    /// The polling fallback: one claim without a message, which gets only a partition that is overdue.
    async fn claim_overdue(&self) -> Option<Work> {
        let request = self.request(None);
        let answer = self.shared.dispatcher.send_claim(&request).await;
        Work::granted_by(answer.unwrap_or_else(yield_after))
    }
}

/// Logs why a claim has no answer, and stands in for one.
fn yield_after(error: CallError) -> ClaimResponse {
    match error {
        CallError::Unavailable(error) => tracing::debug!("a claim failed: {error}"),
        error => tracing::warn!("a claim was refused: {error}"),
    }
    Verdict::Yield.into()
}
