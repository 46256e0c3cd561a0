//! Long polls: the claims of workers that have no broker.
//!
//! A poll claims at once, and again whenever it gets a ticket (see `waiting`). The claim is the same as
//! one with a message, so both sorts of worker share one backlog and one order.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tenfold_common::api::Via;
use tenfold_common::ids::{Lane, Priority, WorkerId};
use tenfold_common::protocol::{ClaimRequest, ClaimResponse, Verdict};
use tenfold_common::queue::QueueId;
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::time::{sleep, timeout};

use super::Coordinator;
use super::waiting::{Rank, WaitingLine};
use crate::Error;
use crate::fleet::{Identity, Worker};
use crate::job::RACERS;
use crate::records::Tally;

/// How many departures a poll may fall behind. One that falls further ends early.
const DEPARTURES: usize = 256;

/// What one coordinator's long polls share.
pub(super) struct Polls {
    line: Mutex<WaitingLine>,
    departures: broadcast::Sender<WorkerId>,
    /// The partitions that they were granted, whose messages may still be in the broker.
    granted: Mutex<BTreeMap<QueueId, u64>>,
}

impl Default for Polls {
    fn default() -> Self {
        Self {
            line: Mutex::default(),
            departures: broadcast::Sender::new(DEPARTURES),
            granted: Mutex::default(),
        }
    }
}

impl Polls {
    fn line(&self) -> MutexGuard<'_, WaitingLine> {
        self.line.lock().expect("no holder panics")
    }

    /// Answers the polls of a worker that is leaving, since it waits for that before it exits.
    pub fn end_those_of(&self, worker: &WorkerId) {
        // This fails only if no poll is open.
        let _ = self.departures.send(worker.clone());
    }

    pub fn note_granted(&self, queue: &QueueId, count: u64) {
        let mut granted = self.granted.lock().expect("no holder panics");
        *granted.entry(queue.clone()).or_default() += count;
    }

    /// Returns the count for `queue`, and resets it.
    pub fn take_granted(&self, queue: &QueueId) -> u64 {
        let mut granted = self.granted.lock().expect("no holder panics");
        granted.remove(queue).unwrap_or(0)
    }
}

impl Coordinator {
    /// Claims until a partition is granted, the poll's time is up, or `hang_up` returns. Only the waits
    /// between claims are cut short, so the answer never leaves out a grant.
    pub(crate) async fn poll(
        &self,
        who: &Identity,
        asked: &ClaimRequest,
        hang_up: impl Future<Output = ()>,
    ) -> Result<ClaimResponse, Error> {
        let mut departures = self.polls.departures.subscribe();
        let time_up = sleep(self.policy.longest_poll());
        let mut ended = pin!(async {
            let has_left = async { while departures.recv().await.is_ok_and(|it| it != who.id) {} };
            tokio::select! {
                biased;
                () = hang_up => {}
                () = has_left => {}
                () = time_up => {}
            }
        });
        let (mut ticket, mut pause) = (None, Duration::ZERO);
        loop {
            let Some(request) = self.read_claim(who, asked, Via::Queue).await? else {
                return Ok(Verdict::Yield.into());
            };
            let queues = queues_for(&request.worker, asked);
            let rank = match request.held.of(&who.id) {
                _ if asked.critical_only => Rank::CriticalOnly,
                0 => Rank::Idle,
                _ => Rank::Busy,
            };
            let response = self.answer_claim(request).await?;
            match (&response.verdict, response.priority, ticket) {
                (Verdict::Granted(grant), Some(priority), _) => {
                    let circuit = grant.circuit.clone();
                    self.polls.note_granted(&QueueId { circuit, priority }, 1);
                    return Ok(response);
                }
                (Verdict::Yield, _, Some(ticket)) => self.polls.line().give_back(ticket),
                _ => {}
            }
            let woken = async {
                sleep(pause).await;
                let woken = self.polls.line().join(rank, queues);
                woken.await.expect("the line keeps whoever still waits")
            };
            ticket = tokio::select! {
                biased;
                () = &mut ended => return Ok(Verdict::Skip.into()),
                ticket = woken => Some(ticket),
            };
            pause = self.policy.of(asked.lane).pause_after_refusal(pause);
        }
    }

    /// Gives the polls a ticket for each pending partition, until the future is dropped. It counts those
    /// whenever a job is announced, and each tick too, since announcements can be missed.
    pub(crate) async fn wake_polls(&self) {
        let mut announcements = self.records.store.announcements();
        loop {
            // The reconciler logs an outage of the state.
            if let Ok(pending) = self.records.counts(Tally::Pending).await {
                let tickets = |queue: QueueId| {
                    let is_race = queue.circuit.lane() == Lane::WinningPost;
                    let count = pending.of(&queue) * if is_race { RACERS as u64 } else { 1 };
                    (queue, count)
                };
                let queues = QueueId::all(&self.served).into_iter();
                self.polls.line().refill(queues.map(tickets).collect());
            }
            let announced = async {
                if announcements.recv().await == Err(RecvError::Closed) {
                    std::future::pending().await
                }
            };
            let _ = timeout(self.policy.tick(), announced).await;
            // One count covers all that has been announced so far.
            announcements = announcements.resubscribe();
        }
    }
}

/// The queues whose tickets wake a poll: those that the worker would take messages from.
fn queues_for(worker: &Worker, asked: &ClaimRequest) -> Vec<QueueId> {
    let mut queues = QueueId::all(&worker.circuits);
    queues.retain(|queue| {
        queue.circuit.lane() == asked.lane
            && (!asked.critical_only || queue.priority == Priority::Critical)
    });
    queues
}
