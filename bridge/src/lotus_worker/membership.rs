//! Joining the miner and leaving it, as the cluster's keys and workers come and go.
//!
//! Lotus knows a worker by a *session* id, which it asks for every 10 s. It drops a worker whose id has
//! changed. It looks at its waiting work when a worker joins, but not when one only offers another
//! task. So the bridge joins under a new id whenever it has more to offer.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::{Map, Value, json};
use tenfold_circuit::{CircuitSpec, Kind, ProofType};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{MinerError, NAME, Worker};

/// How often the bridge asks the cluster what it serves, and the miner whether it has restarted.
const POLL: Duration = Duration::from_secs(2);

/// A coordinator that takes longer to answer counts as down.
const CLUSTER_TIMEOUT: Duration = Duration::from_secs(5);

/// The time in which Lotus notices that a worker has left.
const NOTICE: Duration = Duration::from_secs(12);

/// How long a PoSt that failed keeps the bridge away: the length of a WindowPoSt's deadline.
const ABSENCE: Duration = Duration::from_secs(30 * 60);

/// Lotus has a scheduler for each of these, and one session joins only one scheduler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Sealing,
    WindowPost,
    WinningPost,
}

impl Role {
    /// Where the miner calls the worker of this role.
    pub fn path(self) -> &'static str {
        match self {
            Self::Sealing => "/rpc/v0",
            Self::WindowPost => "/window-post/rpc/v0",
            Self::WinningPost => "/winning-post/rpc/v0",
        }
    }

    fn kinds(self) -> &'static [Kind] {
        match self {
            Self::Sealing => &[Kind::PoRep, Kind::Snap],
            Self::WindowPost => &[Kind::WindowPost],
            Self::WinningPost => &[Kind::WinningPost],
        }
    }
}

/// Lotus's name for the task that proves a kind.
pub(super) fn task_type(kind: Kind) -> &'static str {
    match kind {
        Kind::PoRep => "seal/v0/commit/2",
        Kind::Snap => "seal/v0/provereplicaupdate/2",
        Kind::WindowPost => "post/v0/windowproof",
        _ => "post/v0/winningproof",
    }
}

/// The bridge as one of the miner's workers.
pub(super) struct Membership {
    pub role: Role,
    state: Mutex<State>,
    /// Notified when the miner is told that this worker has left.
    dismissed: Notify,
}

#[derive(Default)]
struct State {
    /// All zeros, which Lotus takes for a worker that has closed, while nothing is offered.
    session: Uuid,
    offered: Vec<Kind>,
    away_until: Option<Instant>,
}

impl Membership {
    pub fn new(role: Role) -> Arc<Self> {
        Arc::new(Self {
            role,
            state: Mutex::default(),
            dismissed: Notify::new(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }

    /// The answer to `Session`.
    pub fn session(&self) -> Uuid {
        let session = self.state().session;
        if session.is_nil() {
            self.dismissed.notify_waiters();
        }
        session
    }

    /// The answer to `TaskTypes`.
    pub fn task_types(&self) -> Value {
        let entry = |&kind: &Kind| (task_type(kind).to_owned(), json!({}));
        Value::Object(self.state().offered.iter().map(entry).collect())
    }

    /// The answer to `Info`. Lotus's own table would book 150 GiB and a GPU for each Commit2, so this
    /// one books nothing. A `MaxConcurrent` of 0 is no limit.
    pub fn info(&self, worker: &Worker) -> Value {
        let limit = match self.role {
            Role::Sealing => worker.options.max_calls.get(),
            _ => 0,
        };
        let entry = |it: ProofType| (u64::from(it).to_string(), json!({"MaxConcurrent": limit}));
        let by_seal_type: Map<_, _> = ProofType::all().map(entry).collect();
        let entry = |&kind: &Kind| (task_type(kind).to_owned(), by_seal_type.clone().into());
        let table: Map<_, _> = self.role.kinds().iter().map(entry).collect();
        json!({
            "Hostname": format!("{NAME}@{}", worker.options.advertise),
            "IgnoreResources": true,
            // Lotus divides by the memory and by the CPUs.
            "Resources": {"MemPhysical": 1 << 30, "CPUs": 1, "GPUs": [], "Resources": table},
        })
    }

    /// Leaves the miner after a PoSt has failed, so that Lotus's next try is its own.
    pub fn step_back(&self) {
        *self.state() = State {
            away_until: Some(Instant::now() + ABSENCE),
            ..State::default()
        };
    }

    /// Offers the miner what the cluster can prove until `stop`, and then leaves.
    pub async fn keep_until(&self, worker: &Arc<Worker>, stop: &CancellationToken) {
        let keeping = async {
            let (mut miner_session, mut last_gaps) = (None, Vec::new());
            loop {
                let fitness = self.fitness(worker).await;
                let (kinds, mut gaps) = self.provable(worker, fitness.clone()).await;
                self.offer_only(&kinds);
                let joined = self.join(worker, &kinds, &mut miner_session).await;
                if self.role == Role::Sealing {
                    let fault = joined.err().map(|error| error.to_string());
                    worker
                        .bridge
                        .metrics
                        .set_node_fault(fault.or(fitness.err()));
                } else {
                    gaps.extend(joined.err().map(|it| format!("cannot join for PoSt: {it}")));
                }
                if self.is_full(worker) && self.state().offered != kinds {
                    gaps.push("joining only once fewer than --max-calls calls are open".to_owned());
                }
                for gap in gaps.iter().filter(|&gap| !last_gaps.contains(gap)) {
                    tracing::warn!("{gap}");
                }
                last_gaps = gaps;
                for &kind in self.role.kinds() {
                    let is_offered = self.state().offered.contains(&kind);
                    worker.bridge.metrics.set_offered(kind, is_offered);
                }
                sleep(POLL).await;
            }
        };
        let _: Option<()> = stop.run_until_cancelled(keeping).await;
        let dismissed = self.dismissed.notified();
        if !std::mem::take(&mut *self.state()).session.is_nil() {
            tracing::info!("stopping once the miner has noticed; a second signal stops at once");
            // A miner that does not ask in this time is down, and sends no call either.
            let _ = timeout(NOTICE, dismissed).await;
        }
    }

    /// Says why the bridge must take no call in this role, whatever the cluster could prove.
    async fn fitness(&self, worker: &Arc<Worker>) -> Result<(), String> {
        match self.role {
            Role::Sealing => worker.check_disk().await,
            _ if self.is_away() => Err("one has failed in the last 30 minutes".to_owned()),
            _ => Ok(()),
        }
    }

    /// The kinds to offer now, and a line about each of the others.
    async fn provable(
        &self,
        worker: &Worker,
        fitness: Result<(), String>,
    ) -> (Vec<Kind>, Vec<String>) {
        let bridge = &worker.bridge;
        let asking = async {
            fitness?;
            if self.role != Role::Sealing {
                bridge.client.ready().await.map_err(|it| it.to_string())?;
            }
            bridge.client.queue().await.map_err(|it| it.to_string())
        };
        let late = |_| Err("the coordinator does not answer".to_owned());
        let queue = timeout(CLUSTER_TIMEOUT, asking).await.unwrap_or_else(late);
        let (mut kinds, mut gaps) = (Vec::new(), Vec::new());
        for &kind in self.role.kinds() {
            let circuit = CircuitSpec::new(kind, worker.identity.sector_size);
            let queue = queue.as_ref().map_err(String::clone);
            match queue.and_then(|queue| bridge.coverage.check(queue, circuit)) {
                Ok(()) => kinds.push(kind),
                Err(why) => gaps.push(format!("leaving {} to Lotus: {why}", kind.title())),
            }
        }
        (kinds, gaps)
    }

    fn is_away(&self) -> bool {
        (self.state().away_until).is_some_and(|until| Instant::now() < until)
    }

    /// Whether joining must wait. Lotus counts a new session's calls from zero, and would send as many again.
    fn is_full(&self, worker: &Worker) -> bool {
        self.role == Role::Sealing && worker.sealing.open_calls() >= worker.options.max_calls.get()
    }

    /// Withdraws every offer but those of `kinds`.
    fn offer_only(&self, kinds: &[Kind]) {
        let mut state = self.state();
        state.offered.retain(|kind| kinds.contains(kind));
        if state.offered.is_empty() {
            state.session = Uuid::nil();
        }
    }

    /// Joins the miner, unless it knows of all these offers. `known` is the miner's own last session.
    async fn join(
        &self,
        worker: &Worker,
        kinds: &[Kind],
        known: &mut Option<Uuid>,
    ) -> Result<(), MinerError> {
        let current = worker.miner.call("Session", json!([])).await?;
        if known.replace(current) != Some(current) {
            self.offer_only(&[]);
        }
        if self.is_full(worker) || self.is_away() || self.state().offered == kinds {
            return Ok(());
        }
        *self.state() = State {
            session: Uuid::new_v4(),
            offered: kinds.to_vec(),
            away_until: None,
        };
        let url = format!("http://{}{}", worker.options.advertise, self.role.path());
        let connected = worker.miner.call::<()>("WorkerConnect", json!([url]));
        connected.await.inspect_err(|_| self.offer_only(&[]))?;
        let titles: Vec<_> = kinds.iter().map(|kind| kind.title()).collect();
        tracing::info!("joined the miner for {}", titles.join(" and "));
        Ok(())
    }
}
