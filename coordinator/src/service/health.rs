//! Whether the services that a coordinator needs do their work.
//!
//! Each service has a [`Monitor`], which probes it with reads and with writes. `/readyz`, the metrics
//! and the log all take its word, so they agree, and an outage is logged once however many things fail
//! in it. A monitor runs one probe at a time, so a frozen service ties up one socket or thread.

use std::fmt::Display;
use std::path::Path;
use std::pin::pin;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tenfold_common::ids::{JobId, PartitionId};
use tenfold_common::objects::check_disk;
use tenfold_common::queue::QueueId;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::Coordinator;
use crate::Error;
use crate::records::{Index, Tally};
use crate::state::Range;

/// How long `/readyz` and `/metrics` wait for a probe.
pub(crate) const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// After this long without an answer, a service counts as down in the log too.
const SILENCE: Duration = Duration::from_secs(5);

/// The time between probes of a service that works, unless someone asks sooner. Only these write,
/// since each write costs an fsync or a cloud's fee.
const PROBE_EVERY: Duration = Duration::from_secs(5);

/// The same for a service that is down.
const RETRY_EVERY: Duration = Duration::from_secs(1);

/// How long probes imitate a write that failed. They stop in the end, since a store that has no room
/// for one huge submission may have room for all the others.
const IMITATE_FOR: Duration = Duration::from_secs(60);

/// The least time between two lines in the log about the changing cause of one outage.
const LOG_CAUSE_EVERY: Duration = Duration::from_secs(30);

pub(crate) struct Health {
    pub state: Monitor<()>,
    /// Imitates a message by publishing it again, which is harmless.
    pub queue: Monitor<Option<(QueueId, PartitionId)>>,
    /// Imitates a write by its size in bytes.
    pub objects: Monitor<u64>,
    /// The disk on which uploads wait to be checked. It imitates a write likewise.
    pub disk: Monitor<u64>,
}

impl Default for Health {
    fn default() -> Self {
        Self {
            state: Monitor::new("state store"),
            queue: Monitor::new("queue"),
            objects: Monitor::new("object store"),
            disk: Monitor::new("disk"),
        }
    }
}

/// Watches one service. A service may take a small probe and refuse real work, so a probe imitates the
/// last write that failed, which a `W` describes.
pub(crate) struct Monitor<W> {
    /// What its errors begin with.
    name: &'static str,
    /// How many fresh readings have been asked for.
    questions: watch::Sender<u64>,
    reading: watch::Sender<Reading>,
    refusal: Mutex<Option<(Instant, W)>>,
}

#[derive(Default)]
struct Reading {
    /// How many questions had been asked when its probe began.
    answers: u64,
    fault: Option<String>,
    /// The cause that the log last gave for the present outage, and when.
    logged: Option<(String, Instant)>,
}

impl Reading {
    fn record(&mut self, service: &str, fault: Option<String>) {
        self.fault = fault;
        match (&self.logged, &self.fault) {
            (None, Some(fault)) => tracing::warn!("not ready, and will keep trying: {fault}"),
            (Some((cause, at)), Some(fault))
                if cause != fault && at.elapsed() >= LOG_CAUSE_EVERY =>
            {
                tracing::info!("still not ready: {fault}");
            }
            (Some(_), None) => tracing::info!("the {service} works again"),
            _ => return,
        }
        self.logged = self.fault.clone().map(|fault| (fault, Instant::now()));
    }
}

impl<W: Clone + Default> Monitor<W> {
    fn new(name: &'static str) -> Self {
        Self {
            name,
            questions: watch::Sender::default(),
            reading: watch::Sender::default(),
            refusal: Mutex::default(),
        }
    }

    /// What the last probe found wrong.
    pub fn last_fault(&self) -> Option<String> {
        self.reading.borrow().fault.clone()
    }

    /// What is wrong now, by a probe that begins after this call.
    async fn fault(&self) -> Option<String> {
        let (question, mut reading) = (self.ask(), self.reading.subscribe());
        let answered = reading.wait_for(|reading| reading.answers >= question);
        let is_late = timeout(PROBE_TIMEOUT, answered).await.is_err();
        self.last_fault().or_else(|| is_late.then(|| self.silent()))
    }

    /// Whether an outage explains a failure that has just happened.
    pub async fn is_down(&self) -> bool {
        let is_watched = self.questions.receiver_count() > 0;
        is_watched && (self.last_fault().is_some() || self.fault().await.is_some())
    }

    /// Notes that a real write has failed, and has the service probed at once.
    pub fn refused(&self, write: W) {
        *self.refusal() = Some((Instant::now(), write));
        // In an outage there may be many, and the probes are frequent anyway.
        if self.last_fault().is_none() {
            self.ask();
        }
    }

    fn ask(&self) -> u64 {
        self.questions.send_modify(|questions| *questions += 1);
        *self.questions.borrow()
    }

    fn refusal(&self) -> MutexGuard<'_, Option<(Instant, W)>> {
        self.refusal.lock().expect("no holder panics")
    }

    fn silent(&self) -> String {
        format!("{}: no answer in time", self.name)
    }

    /// Probes the service until the future is dropped.
    async fn watch<R, F>(&self, read: impl Fn() -> R, write: impl Fn(W) -> F)
    where
        R: Future<Output = Result<(), String>>,
        F: Future<Output = Result<(), String>>,
    {
        let mut questions = self.questions.subscribe();
        // When the last write was tried, and what became of it.
        let mut written: Option<(Instant, Result<(), String>)> = None;
        loop {
            let answers = *questions.borrow_and_update();
            let probe = async {
                read().await?;
                let refusal = self.refusal().clone();
                let refusal = refusal.filter(|(at, _)| at.elapsed() < IMITATE_FOR);
                match &written {
                    Some((at, Ok(()))) if at.elapsed() < PROBE_EVERY && refusal.is_none() => {
                        return Ok(());
                    }
                    Some((at, Err(fault))) if at.elapsed() < RETRY_EVERY => {
                        return Err(fault.clone());
                    }
                    _ => {}
                }
                let (refused_at, imitated) = refusal.unzip();
                let outcome = write(imitated.unwrap_or_default()).await;
                if outcome.is_ok() {
                    self.refusal().take_if(|(at, _)| Some(*at) == refused_at);
                }
                written = Some((Instant::now(), outcome.clone()));
                outcome
            };
            let fault = self.outcome(probe).await.err();
            let pause = fault.as_ref().map_or(PROBE_EVERY, |_| RETRY_EVERY);
            self.record(fault);
            self.reading.send_modify(|it| it.answers = answers);
            // Go on when someone asks, or when the time has passed.
            let _ = timeout(pause, questions.changed()).await;
        }
    }

    /// Waits for a probe to end, and records it as a fault meanwhile if that takes too long.
    async fn outcome<T>(&self, probe: impl Future<Output = T>) -> T {
        let mut probe = pin!(probe);
        if let Ok(outcome) = timeout(SILENCE, &mut probe).await {
            return outcome;
        }
        self.record(Some(self.silent()));
        probe.await
    }

    fn record(&self, fault: Option<String>) {
        self.reading.send_modify(|it| it.record(self.name, fault));
    }
}

fn text<T>(outcome: Result<T, impl Display>) -> Result<(), String> {
    outcome.map(drop).map_err(|error| error.to_string())
}

impl Coordinator {
    /// Runs the monitors until the future is dropped. `spool_dir` is where uploads are kept.
    pub(crate) async fn watch_services(&self, spool_dir: &Path) {
        let read_state = || async {
            text(self.check_features().await)?;
            // Each kind of read is a command of its own, which Redis may deny.
            for range in [Range::up_to(0, 1), Range::down_from(0, 1)] {
                text(self.records.ids::<JobId>(Index::Due, range).await)?;
            }
            text(self.records.counts(Tally::Running).await)
        };
        let write_state = |()| async { text(self.records.store.check_writes().await) };
        let read_queue = || async {
            match QueueId::all(&self.served).first() {
                Some(queue) => text(self.queue.depth(queue).await),
                None => Err("no circuit is served".to_owned()),
            }
        };
        let write_queue = |refused: Option<(QueueId, PartitionId)>| async move {
            text(match refused {
                Some((queue, message)) => self.queue.publish(&queue, &[message]).await,
                None => self.queue.check_writes().await,
            })
        };
        let read_objects = || async { text(self.objects.check().await) };
        let write_objects = |bytes| async move { text(self.objects.check_writes(bytes).await) };
        // The folder is made again if it has gone, as a cleaner of temporary files may see to.
        let read_disk = || async {
            let made = tokio::fs::create_dir_all(spool_dir).await;
            made.map_err(|error| format!("disk: cannot use {}: {error}", spool_dir.display()))
        };
        let write_disk = |bytes| async move {
            let checked = check_disk(spool_dir.to_owned(), bytes).await;
            checked.map_err(|error| format!("disk: {error}"))
        };
        tokio::join!(
            self.health.state.watch(read_state, write_state),
            self.health.queue.watch(read_queue, write_queue),
            self.health.objects.watch(read_objects, write_objects),
            self.health.disk.watch(read_disk, write_disk),
        );
    }

    /// Each service and then the disk, with what is wrong with it.
    pub(crate) async fn outages(&self) -> [(&'static str, Option<String>); 4] {
        let (state, queue, objects, disk) = tokio::join!(
            self.health.state.fault(),
            self.health.queue.fault(),
            self.health.objects.fault(),
            self.health.disk.fault(),
        );
        [
            ("state", state),
            ("queue", queue),
            ("objects", objects),
            ("disk", disk),
        ]
    }

    /// Whether `error` may be put down to an outage, which the service's monitor logs.
    async fn is_explained(&self, error: &Error) -> bool {
        let health = &self.health;
        match error {
            Error::State(_) => health.state.is_down().await,
            Error::Objects(_) => health.objects.is_down().await,
            _ => health.queue.is_down().await || health.state.is_down().await,
        }
    }

    /// Repeats `step` for ever. It warns once if the step keeps failing while its services work.
    pub(super) async fn repeat<F>(&self, what: &str, pause: Duration, step: impl Fn() -> F)
    where
        F: Future<Output = Result<(), Error>>,
    {
        // One failure without an outage is not enough, since the outage may have just ended.
        const WARN_AT: u64 = 2;
        let mut unexplained = 0;
        loop {
            match step().await {
                Ok(()) if std::mem::take(&mut unexplained) >= WARN_AT => {
                    tracing::info!("can {what} again");
                }
                Err(error) if unexplained < WARN_AT && !self.is_explained(&error).await => {
                    unexplained += 1;
                    if unexplained == WARN_AT {
                        tracing::warn!("cannot {what} for now: {error}");
                    }
                }
                _ => {}
            }
            sleep(pause).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::future::ready;

    use super::*;

    /// Runs `test` beside a monitor of a service that takes writes of up to `room` bytes.
    async fn watched(monitor: &Monitor<u64>, room: &Cell<u64>, test: impl Future<Output = ()>) {
        let write = |bytes| ready((bytes < room.get()).then_some(()).ok_or("full".to_owned()));
        tokio::select! {
            biased;
            () = monitor.watch(|| ready(Ok(())), write) => {}
            () = test => {}
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_store_that_takes_only_small_writes_is_down_until_it_has_room() {
        let (monitor, room) = (Monitor::new("store"), Cell::new(10));
        watched(&monitor, &room, async {
            assert_eq!(monitor.fault().await, None);
            monitor.refused(50);
            assert_eq!(monitor.fault().await.unwrap(), "full");
            sleep(IMITATE_FOR / 2).await;
            assert_eq!(monitor.fault().await.unwrap(), "full");
            room.set(100);
            sleep(2 * RETRY_EVERY).await;
            assert_eq!(monitor.fault().await, None);

            monitor.refused(u64::MAX);
            assert!(monitor.is_down().await);
            sleep(IMITATE_FOR + 2 * RETRY_EVERY).await;
            assert!(!monitor.is_down().await, "one huge write is forgotten");

            room.set(0);
            sleep(PROBE_EVERY + RETRY_EVERY).await;
            assert_eq!(monitor.last_fault().unwrap(), "full", "nobody had to ask");
        })
        .await;
    }

    #[tokio::test(start_paused = true)]
    async fn the_log_follows_a_cause_that_changes_but_not_each_change() {
        let mut reading = Reading::default();
        for (pause, fault, logged) in [
            (Duration::ZERO, "refused", "refused"),
            (RETRY_EVERY, "wrong password", "refused"),
            (LOG_CAUSE_EVERY, "wrong password", "wrong password"),
        ] {
            sleep(pause).await;
            reading.record("store", Some(fault.to_owned()));
            assert_eq!(reading.logged.as_ref().unwrap().0, logged);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn questions_cause_no_further_writes_and_no_second_probe_of_a_frozen_service() {
        let monitor = Monitor::<()>::new("store");
        let (reads, writes) = (Cell::new(0), Cell::new(0));
        let read = || async {
            if reads.replace(reads.get() + 1) == 50 {
                std::future::pending::<()>().await;
            }
            Ok(())
        };
        let write = |()| {
            writes.set(writes.get() + 1);
            ready(Ok(()))
        };
        let questions = async {
            while monitor.fault().await.is_none() {}
            for _ in 0..10 {
                assert_eq!(monitor.fault().await.unwrap(), "store: no answer in time");
            }
        };
        tokio::select! {
            () = monitor.watch(read, write) => {}
            () = questions => {}
        }
        assert_eq!((reads.get(), writes.get()), (51, 1));
    }
}
