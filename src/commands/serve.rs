//! `tenfold serve`: the coordinator, its queue, state and objects, and a worker, in one process.
//! Workers on other machines can join it by long poll.

use std::convert::identity;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use clap::builder::BoolishValueParser;
use tenfold_common::objects::Bucket;
use tenfold_common::queue::MemoryQueue;
use tenfold_coordinator::state::FileState;
use tenfold_coordinator::{Coordinator, LocalDispatcher, Parts, Server};
use tenfold_engine::{Machine, ProvingEngine, Verifiers};
use tenfold_worker::{Engine, Worker};
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::coordinator;
use crate::flags::{ApiFlags, CircuitListFlags, KeyFlags, PolicyFlags, ProverFlags, WorkerFlags};
use crate::progress::Stderr;
use crate::runtime::{block_on, stop_on_signal};

const WORKER_NAME: &str = "embedded";

#[derive(clap::Parser)]
pub struct Args {
    /// Where jobs, inputs and proofs are kept
    #[arg(
        long,
        env = "TENFOLD_DATA_DIR",
        value_name = "DIR",
        default_value = "tenfold-data"
    )]
    data_dir: PathBuf,

    /// Prove nothing here, and leave all the work to `tenfold worker` on other machines. This needs only the verifying keys
    #[arg(long, env = "TENFOLD_NO_PROVER", value_parser = BoolishValueParser::new())]
    no_prover: bool,

    #[command(flatten)]
    circuits: CircuitListFlags,
    #[command(flatten)]
    pub keys: KeyFlags,
    #[command(flatten)]
    pub prover: ProverFlags,
    #[command(flatten)]
    worker: WorkerFlags,
    #[command(flatten)]
    api: ApiFlags,
    #[command(flatten)]
    policy: PolicyFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    block_on(async {
        let signal = stop_on_signal()?;
        let Some(running) = signal.run_until_cancelled(start(args, identity)).await else {
            return Ok(());
        };
        let mut running = running?;
        let url = running.url().to_owned();
        if let Some(ready) = signal.run_until_cancelled(running.ready()).await {
            ready?;
            tracing::info!("ready at {url}");
            signal.run_until_cancelled(running.stop.cancelled()).await;
        }
        running.shutdown().await
    })
}

/// A server that is running on the current runtime.
pub struct Running {
    url: String,
    /// Why the server is not ready yet. It becomes `None` once the keys are loaded.
    pending: watch::Receiver<Option<String>>,
    /// Cancelling it stops the worker. It is also cancelled when the worker ends by itself.
    stop: CancellationToken,
    task: JoinHandle<anyhow::Result<()>>,
}

/// Refuses a machine that is too small. Then starts to listen, and to load the proving keys. Jobs are
/// accepted meanwhile. `adapt` may wrap the engine before the worker gets it, which tests use.
pub async fn start<E: Engine>(
    mut args: Args,
    adapt: impl FnOnce(ProvingEngine) -> E + Send + 'static,
) -> anyhow::Result<Running> {
    let mut server_options = args.api.server(args.data_dir.clone())?;
    let mut policy = args.policy.policy()?;
    policy.own_account = Some(WORKER_NAME.parse()?);
    policy.expected_kinds = args.circuits.proof_kinds();
    let (verifiers, machine) = match args.no_prover {
        true => (coordinator::verifiers(&args.circuits, &args.keys)?, None),
        false => plan(&args)
            .await
            .map(|(verifiers, machine)| (verifiers, Some(machine)))?,
    };

    server_options.keys = args.keys.mirror(Vec::new())?;

    let queue = MemoryQueue::default();
    let parts = Parts {
        objects: Arc::new(Bucket::folder(&args.data_dir.join("objects"))?),
        state: Arc::new(FileState::open(&args.data_dir.join("state.redb"))?),
        queue: Arc::new(queue.clone()),
        circuits: Arc::new(verifiers.clone()),
    };
    let coordinator = Arc::new(Coordinator::new(parts, policy)?);
    let server = Server::bind(coordinator.clone(), server_options).await?;
    coordinator.recover().await?;

    let dispatcher = LocalDispatcher::new(coordinator, WORKER_NAME.parse()?);
    let options = args.worker.options(WORKER_NAME.parse()?);
    if args.no_prover && args.worker.metrics_listen.take().is_some() {
        tracing::warn!(
            "--metrics-listen is for a prover, so /metrics and the probes are only at --listen"
        );
    }
    let probes = args.worker.serve_metrics(&options).await?;
    let (url, pending, stop) = (server.url(), server.pending(), CancellationToken::new());
    pending.send_replace((!args.no_prover).then(|| "the proving keys are loading".to_owned()));
    let watching = pending.subscribe();

    let (stop_worker, keys) = (stop.clone(), args.prover.key_dir(&args.keys));
    let work = async move {
        let _stopped = stop_worker.clone().drop_guard();
        let _probes = probes;
        let Some(machine) = machine else {
            stop_worker.cancelled().await;
            return Ok(());
        };
        let loading =
            spawn_blocking(move || ProvingEngine::load(machine, &verifiers, &keys, &Stderr));
        let Some(engine) = stop_worker.run_until_cancelled(loading).await else {
            return Ok(());
        };
        let engine = Arc::new(adapt(engine.context("loading the keys")??));
        pending.send_replace(None);
        let worker = Worker::new(engine, Arc::new(dispatcher), Arc::new(queue), options);
        Ok(worker.run(stop_worker).await?)
    };
    let task = tokio::spawn(async move {
        let stop_server = CancellationToken::new();
        let serving = tokio::spawn(server.run(stop_server.clone()));
        let outcome = work.await;
        stop_server.cancel();
        serving.await?;
        outcome
    });
    Ok(Running {
        url,
        pending: watching,
        stop,
        task,
    })
}

/// Finds the circuits that this machine has keys for, and plans its memory for them.
async fn plan(args: &Args) -> anyhow::Result<(Verifiers, Machine)> {
    let (hardware, keys) = (args.prover.hardware()?, args.prover.key_dir(&args.keys));
    let circuits = args.circuits.to_prove(&keys)?;
    let verifiers = Verifiers::load(&keys, &circuits)?;
    let planning = spawn_blocking(move || Machine::plan(&hardware, &circuits, &keys, &Stderr));
    Ok((verifiers, planning.await.context("planning the memory")??))
}

impl Running {
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Waits until the keys are loaded. After an error, there is nothing left to shut down.
    pub async fn ready(&mut self) -> anyhow::Result<()> {
        let loaded = self
            .stop
            .run_until_cancelled(self.pending.wait_for(Option::is_none));
        if loaded.await.is_some_and(|loaded| loaded.is_ok()) {
            return Ok(());
        }
        (&mut self.task).await??;
        bail!("stopped before the keys were loaded")
    }

    /// Finishes or requeues the running partitions, and stops. The error is the worker's, if it failed.
    pub async fn shutdown(self) -> anyhow::Result<()> {
        self.stop.cancel();
        self.task.await?
    }
}
