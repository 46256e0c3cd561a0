//! `tenfold serve`: the coordinator, its queue, state and objects, and a worker, in one process.

use std::convert::identity;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use tenfold_circuit::SectorSize;
use tenfold_common::objects::Bucket;
use tenfold_common::queue::MemoryQueue;
use tenfold_coordinator::state::FileState;
use tenfold_coordinator::{Coordinator, LocalDispatcher, Parts, Server};
use tenfold_worker::{Engine, Worker};
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::CancellationToken;

use crate::machine::Machine;
use crate::options::{KeyOptions, MetricsOptions, ProverOptions};
use crate::porep::{Porep, PorepEngine};
use crate::service::{ApiOptions, PolicyOptions, ProvingOptions, block_on, stop_on_signal};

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

    /// The sector sizes to prove [default: all whose proving keys are in the folder]
    #[arg(
        long,
        env = "TENFOLD_SECTOR_SIZE",
        value_name = "SIZES",
        value_delimiter = ','
    )]
    sector_size: Vec<SectorSize>,

    #[command(flatten)]
    pub keys: KeyOptions,
    #[command(flatten)]
    pub prover: ProverOptions,
    #[command(flatten)]
    proving: ProvingOptions,
    #[command(flatten)]
    metrics: MetricsOptions,
    #[command(flatten)]
    api: ApiOptions,
    #[command(flatten)]
    policy: PolicyOptions,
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

/// A `serve` on the current runtime.
pub struct Running {
    url: String,
    /// Holds a reason until the keys are loaded.
    pending: watch::Receiver<Option<String>>,
    /// Cancelled to stop the worker, and by the worker's own end.
    stop: CancellationToken,
    task: JoinHandle<anyhow::Result<()>>,
}

/// Refuses a machine that is too small. Then starts to listen, and to load the proving keys. Jobs are
/// accepted meanwhile. The worker gets what `adapt` makes of the loaded engine.
pub async fn start<E: Engine>(
    args: Args,
    adapt: impl FnOnce(PorepEngine) -> E + Send + 'static,
) -> anyhow::Result<Running> {
    let server_options = args.api.server(args.data_dir.clone())?;
    let mut policy = args.policy.policy()?;
    // There is no other worker to wait for.
    policy.accounts_to_fail = 1;
    let devices = args.prover.devices()?;
    let sizes = args
        .keys
        .sizes(&args.sector_size, SectorSize::params_file_name)?;
    let porep = Porep::load(&args.keys, &sizes)?;
    let planning = spawn_blocking({
        let (keys, prover) = (args.keys.clone(), args.prover.clone());
        move || Machine::plan(&devices, &sizes, &keys, &prover)
    });
    let machine = planning.await.context("planning the memory")??;

    let queue = MemoryQueue::default();
    let parts = Parts {
        objects: Arc::new(Bucket::folder(&args.data_dir.join("objects"))?),
        state: Arc::new(FileState::open(&args.data_dir.join("state.redb"))?),
        queue: Arc::new(queue.clone()),
        circuits: Arc::new(porep.clone()),
    };
    let coordinator = Arc::new(Coordinator::new(parts, policy)?);
    let server = Server::bind(coordinator.clone(), server_options).await?;
    coordinator.recover().await?;

    let dispatcher = LocalDispatcher::new(coordinator, WORKER_NAME.parse()?);
    let options = args.proving.worker(WORKER_NAME.parse()?);
    let probes = args.metrics.serve(&options).await?;
    let (url, pending, stop) = (server.url(), server.pending(), CancellationToken::new());
    pending.send_replace(Some("the proving keys are loading".to_owned()));
    let watching = pending.subscribe();

    let stop_worker = stop.clone();
    let work = async move {
        let _stopped = stop_worker.clone().drop_guard();
        let _probes = probes;
        let loading = spawn_blocking(move || PorepEngine::load(porep, machine, &args.keys));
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

    /// Finishes or hands back the work under way, and stops. The error is the worker's, if it failed.
    pub async fn shutdown(self) -> anyhow::Result<()> {
        self.stop.cancel();
        self.task.await?
    }
}
