//! The coordinator's operations: each reads records, applies a pure transition, stores the result,
//! and only then tells the queue.

mod adoption;
mod audit;
mod backlog;
mod claims;
mod clock;
mod collect;
mod features;
mod health;
mod history;
mod inputs;
mod jobs;
mod lines;
mod listing;
mod lost_inputs;
mod polls;
mod queue;
mod reconcile;
mod repair;
mod reports;
mod statements;
mod submitters;
mod tokens;
mod turns;
mod uptime;
mod usage;
mod waiting;
mod workers;

use std::fmt::Display;
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use rand::Rng;
use rand::rngs::OsRng;
use tenfold_common::api::Feature;
use tenfold_common::ids::{Account, CircuitId, JobId, Label, PartitionId, WorkerId};
use tenfold_common::objects::Objects;
use tenfold_common::queue::Publisher;
use tenfold_common::time::Timestamp;
use tokio::sync::Mutex;
use tracing::field::display;

use self::clock::{Clock, LocalClock};
pub(crate) use self::health::PROBE_TIMEOUT;
pub(crate) use self::inputs::PARALLEL_UPLOADS;
pub(crate) use self::jobs::Scope;
pub(crate) use self::listing::Cursor;
pub(crate) use self::queue::Waits;
use self::turns::Turns;
use self::uptime::Uptime;
use crate::fleet::Fleet;
use crate::job::Job;
use crate::metrics::Events;
use crate::pool::{Pool, cores};
use crate::records::{Quota, Record, Records, Updated};
use crate::schedule::{Leads, PassedOver, Weights};
use crate::state::StateStore;
use crate::{Circuits, Error, Policy};

/// How long a request waits for the queue. The reconciler republishes what was not confirmed.
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(2);

/// What a coordinator is made of.
pub struct Parts {
    /// The records of jobs and workers, which are the source of truth.
    pub state: Arc<dyn StateStore>,
    /// The message queues.
    pub queue: Arc<dyn Publisher>,
    /// Inputs and partition proofs.
    pub objects: Arc<dyn Objects>,
    /// Checks inputs, and verifies proofs.
    pub circuits: Arc<dyn Circuits>,
}

/// What the simulation replaces to make a run repeatable.
pub(crate) struct Environment {
    pub clock: LocalClock,
    pub seed: [u8; 32],
    pub verifiers: Pool,
    pub urgent_verifiers: Pool,
}

/// A coordinator. What it keeps in memory can be lost without harm.
pub struct Coordinator {
    records: Records,
    queue: Arc<dyn Publisher>,
    objects: Arc<dyn Objects>,
    pub(crate) circuits: Arc<dyn Circuits>,
    served: Vec<CircuitId>,
    pub(crate) policy: Policy,
    clock: Clock,
    uptime: std::sync::Mutex<Uptime>,
    verifiers: Pool,
    /// For a WinningPoSt, which must not wait behind an aggregate or a WindowPoSt's many inputs.
    urgent_verifiers: Pool,
    /// Held while an aggregate is made, so that aggregates leave threads for verifying.
    aggregating: Arc<crate::sharing::Line>,
    /// A cache. See [`Self::fleet`].
    fleet: Mutex<Option<Arc<Fleet>>>,
    passed_over: std::sync::Mutex<PassedOver>,
    leads: std::sync::Mutex<Leads>,
    /// From the tokens, as they were last read.
    weights: std::sync::Mutex<Arc<Weights>>,
    /// Claims take turns, so that many at once cannot all pass the limits on what is held.
    worker_turns: Turns<WorkerId>,
    token_turns: Turns<Account>,
    polls: polls::Polls,
    features_checked_at: std::sync::Mutex<Option<Timestamp>>,
    /// The features as they were last read, in case the state loses their record.
    features_seen: std::sync::Mutex<Option<features::Enabled>>,
    abandoned: inputs::Abandoned,
    pub(crate) health: health::Health,
    pub(crate) events: Events,
}

impl Coordinator {
    /// A coordinator over `parts`, none of which needs to be reachable yet.
    pub fn new(parts: Parts, policy: Policy) -> Result<Self, Error> {
        let environment = Environment {
            clock: Box::new(Timestamp::now),
            seed: OsRng.r#gen(),
            verifiers: Pool::new("verify", cores().min(4))?,
            urgent_verifiers: Pool::new("verify-urgent", cores().min(2))?,
        };
        Ok(Self::within(parts, policy, environment))
    }

    pub(crate) fn within(parts: Parts, policy: Policy, environment: Environment) -> Self {
        let served = parts.circuits.served();
        Self {
            records: Records::new(parts.state, environment.seed),
            queue: parts.queue,
            objects: parts.objects,
            events: Events::new(&served),
            served,
            circuits: parts.circuits,
            policy,
            clock: Clock::new(environment.clock),
            uptime: Default::default(),
            verifiers: environment.verifiers,
            urgent_verifiers: environment.urgent_verifiers,
            aggregating: Arc::default(),
            fleet: Mutex::new(None),
            passed_over: Default::default(),
            leads: Default::default(),
            weights: Default::default(),
            worker_turns: Turns::new(),
            token_turns: Turns::new(),
            polls: Default::default(),
            features_checked_at: Default::default(),
            features_seen: Default::default(),
            abandoned: Default::default(),
            health: Default::default(),
        }
    }

    fn uptime(&self) -> MutexGuard<'_, Uptime> {
        self.uptime.lock().expect("no holder panics")
    }

    /// Stops the leases' time, because no caller can be let in.
    pub(crate) fn note_closed(&self) {
        self.uptime().note_closed(self.now(), &self.policy);
    }

    fn passed_over(&self) -> MutexGuard<'_, PassedOver> {
        self.passed_over.lock().expect("no holder panics")
    }

    async fn load(&self, id: &JobId) -> Result<Job, Error> {
        let job = self.records.get(id).await?;
        job.ok_or_else(|| Error::NoJob(id.clone()))
    }

    /// Changes a record, as [`Records::update`] does. Every write goes through here, so that a
    /// coordinator which is too old for the state writes nothing.
    async fn update<R: Record, T>(
        &self,
        id: &impl Display,
        quota: Option<&Quota>,
        change: impl FnMut(&mut Option<R>) -> T,
    ) -> Result<Updated<R, T>, Error> {
        let updated = async {
            self.sync_clock().await?;
            self.check_features().await?;
            self.records.update(id, quota, change).await
        };
        let updated = updated.await;
        match &updated {
            Ok(Updated { before, after, .. }) if before != after => self.uptime().note_write(true),
            Err(Error::State(_)) => {
                self.uptime().note_write(false);
                self.health.state.refused(());
            }
            _ => {}
        }
        updated
    }

    /// Applies a transition to a job, if it exists, and publishes the messages that it calls for.
    async fn transition<T>(
        &self,
        id: &JobId,
        mut change: impl FnMut(&mut Job, Timestamp) -> T,
    ) -> Result<Option<(Job, T)>, Error> {
        let change = |job: &mut Option<Job>| {
            let job = job.as_mut()?;
            if self.was_on(Feature::Accounts) {
                job.adopt();
            }
            Some(change(job, self.now()))
        };
        let Updated {
            before,
            after,
            value,
        } = self.update(id, None, change).await?;
        if let Some((before, job)) = before.as_ref().zip(after.as_ref()) {
            log_change(before, job);
            self.events.changed(before, job);
            self.publish(Some(before), job).await;
        }
        Ok(after.zip(value))
    }

    /// Publishes a message for each partition that needs a new one since `before`.
    async fn publish(&self, before: Option<&Job>, job: &Job) {
        let partitions = job.messages_since(before);
        if !partitions.is_empty() {
            self.send(job, &partitions).await;
        }
    }

    async fn send(&self, job: &Job, partitions: &[PartitionId]) {
        let queue = job.queue();
        let sent = self.queue.publish(&queue, partitions);
        let error = match tokio::time::timeout(PUBLISH_TIMEOUT, sent).await {
            Ok(Ok(())) => return,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "queue: no answer in time".to_owned(),
        };
        tracing::debug!(job = %job.id, "partitions will be published later: {error}");
        let message = partitions
            .first()
            .map(|first| (queue.clone(), first.clone()));
        self.health.queue.refused(message);
    }
}

/// Logs the attempts that have just failed, a loss of inputs, and the job's end.
fn log_change(before: &Job, job: &Job) {
    if before.end.is_some() {
        return;
    }
    for (partition, (old, new)) in before.partitions.iter().zip(&job.partitions).enumerate() {
        for attempt in &new.attempts {
            if let Some((outcome, detail)) = attempt.outcome().zip(attempt.detail())
                && old.running().any(|was| was.number == attempt.number)
            {
                let worker = &attempt.worker.id;
                tracing::warn!(job = %job.id, partition, %worker, %outcome, "{detail}");
            }
        }
    }
    if job.has_lost_inputs() && !before.has_lost_inputs() {
        tracing::warn!(
            job = %job.id,
            "its inputs are missing or damaged, so it must be submitted again: either the object \
             store has lost them, or the coordinators do not share one store"
        );
    }
    if let Some(end) = &job.end {
        let seconds = end.at.since(job.submitted_at).as_secs_f64();
        let reason = end.reason.as_ref().map(ToString::to_string);
        let _sector = sector_span(job).entered();
        tracing::info!(job = %job.id, seconds, reason, "job {}", end.state);
    }
}

/// Adds the job's miner, sector and label to a line of the log, as far as it has them.
fn sector_span(job: &Job) -> tracing::Span {
    let (miner, label) = (
        job.miner().map(display),
        job.label.as_ref().map(Label::as_str),
    );
    match (&miner, job.sector(), label) {
        (None, None, None) => tracing::Span::none(),
        (_, sector, _) => tracing::info_span!("for", miner, sector, label),
    }
}
