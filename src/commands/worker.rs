//! `tenfold worker`: one of a cluster's workers.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use anyhow::Context;
use clap::builder::BoolishValueParser;
use futures_util::FutureExt;
use tenfold_circuit::CircuitSpec;
use tenfold_client::Client;
use tenfold_common::ids::WorkerName;
use tenfold_common::queue::AmqpQueue;
use tenfold_coordinator::tokens::Role;
use tenfold_engine::downloads::Downloads;
use tenfold_engine::fetch::worker_files;
use tenfold_engine::{Machine, ProvingEngine, Verifiers};
use tenfold_worker::{Worker, while_starting};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use crate::flags::{
    BrokerFlag, CircuitListFlags, ConnectionFlags, ExitFlags, FetchFlags, KeyFlags, ProverFlags,
    WorkerFlags,
};
use crate::progress::Watched;
use crate::runtime::{block_on, stop_on_signal};
use crate::token_check;

#[derive(clap::Args)]
#[command(mut_arg("amqp_url", |flag| flag.required(false).help(
    "RabbitMQ: `amqp[s]://USER:PASSWORD@HOST:PORT/VHOST`, as a user who may read [default: ask the coordinator by long poll]"
)))]
pub struct Args {
    #[command(flatten)]
    client: ConnectionFlags,
    #[command(flatten)]
    broker: Option<BrokerFlag>,

    /// Always send inputs and proofs through the coordinator. Without --amqp-url, that also happens whenever the object store cannot be reached
    #[arg(long, env = "TENFOLD_RELAY_OBJECTS", value_parser = BoolishValueParser::new())]
    relay_objects: bool,

    /// This worker's name, unique among those with its token [default: HOST-PID]
    #[arg(long, env = "TENFOLD_NAME")]
    name: Option<WorkerName>,

    #[command(flatten)]
    circuits: CircuitListFlags,
    #[command(flatten)]
    keys: KeyFlags,
    #[command(flatten)]
    fetch: FetchFlags,
    #[command(flatten)]
    prover: ProverFlags,
    #[command(flatten)]
    worker: WorkerFlags,
    #[command(flatten)]
    exit: ExitFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let client = args.client.client()?;
    let queue = args.broker.as_ref().map(|it| AmqpQueue::new(&it.amqp_url));
    let queue = queue.transpose()?;
    let name = args.name.clone().map_or_else(default_name, Ok)?;
    let mut options = args.worker.options(name);
    options.exit = args.exit.policy();
    options.relay_objects = args.relay_objects;
    block_on(async move {
        let stop = stop_on_signal()?;
        let _probes = args.worker.serve_metrics(&options).await?;
        let progress = Arc::new(Watched::default());
        let starting = async {
            tokio::select! {
                engine = start_if_admitted(args, &client, progress.clone()) => engine,
                never = check_broker(queue.as_ref()) => match never {},
            }
        };
        let starting = while_starting(&client, &options, || progress.current(), &stop, starting);
        let Some(engine) = starting.await? else {
            return Ok(());
        };
        let (engine, client) = (Arc::new(engine), Arc::new(client));
        let worker = match queue {
            Some(queue) => Worker::new(engine, client, Arc::new(queue), options),
            None => Worker::without_broker(engine, client, options),
        };
        Ok(worker.run(stop).await?)
    })
}

/// Shows a wrong URL or password while the keys are fetched. A worker can do without its broker, slowly.
async fn check_broker(queue: Option<&AmqpQueue>) -> Infallible {
    if let Some(queue) = queue
        && let Err(error) = queue.check().await
    {
        tracing::warn!("starting although the broker cannot be used yet: {error}");
    }
    std::future::pending().await
}

/// Checks the token, and then starts the engine, which may mean an hour of downloading.
///
/// Without a coordinator the start goes ahead, and is broken off if one comes up and refuses the token.
async fn start_if_admitted(
    args: Args,
    client: &Client,
    progress: Arc<Watched>,
) -> anyhow::Result<ProvingEngine> {
    let exit = args.exit.policy();
    let refused = |fault: token_check::Fault| exit.refusal(fault.to_string());
    let is_checked = match token_check::check(client, Role::Worker).await {
        Ok(_) => true,
        Err(fault) if fault.is_the_tokens() => return Err(refused(fault).into()),
        Err(fault) => {
            tracing::warn!("starting although the token cannot be checked yet: {fault}");
            false
        }
    };
    // Start on another thread, so that a signal need not wait for a key to be hashed or loaded.
    let (runtime, own_client) = (Handle::current(), client.clone());
    let starting = spawn_blocking(move || runtime.block_on(start(&args, &own_client, progress)));
    tokio::select! {
        engine = starting => engine.context("loading the keys")?,
        Err(fault) = token_check::check_once_reachable(client, Role::Worker), if !is_checked => {
            Err(refused(fault).into())
        }
    }
}

/// Plans the memory, fetches the keys and loads them, all at once. It blocks its thread.
async fn start(
    args: &Args,
    client: &Client,
    progress: Arc<Watched>,
) -> anyhow::Result<ProvingEngine> {
    let (hardware, keys) = (
        args.prover.worker_hardware()?,
        args.prover.key_dir(&args.keys),
    );
    let source = args.fetch.source(&args.circuits)?;
    let circuits = args.circuits.to_prove(&keys)?;
    let is_recorded = |circuit: &CircuitSpec| circuit.pce_path(&hardware.cache_dir).exists();
    let is_planning_quick = circuits.iter().all(is_recorded);
    let planning = spawn_blocking({
        let (circuits, keys, progress) = (circuits.clone(), keys.clone(), progress.clone());
        move || Machine::plan(&hardware, &circuits, &keys, &*progress)
    });
    let planning = async { anyhow::Ok(planning.await.context("planning the memory")??) };
    let files = source.map(|_| worker_files(&circuits, &keys)).transpose()?;
    let (files, planning) = (files.unwrap_or_default(), planning.boxed());
    // A machine that is too small should download nothing, but no download should wait for a recording.
    let planning = match is_planning_quick {
        true => ready(Ok(planning.await?)).boxed(),
        false => planning,
    };
    let downloads = Downloads::of(&files);
    let fetching = async {
        let Some(source) = source else { return Ok(()) };
        (source.fetch_as_worker(&args.keys, &files, Some(client), &downloads, &*progress)).await
    };
    let loading = async {
        let (machine, downloads, progress) = (planning.await?, downloads.clone(), progress.clone());
        let loading = spawn_blocking(move || {
            for circuit in &circuits {
                downloads.wait_for(&keys.path().join(circuit.vk_file_name()));
            }
            let verifiers = Verifiers::load(&keys, &circuits)?;
            ProvingEngine::load_during(machine, &verifiers, &keys, &downloads, &*progress)
        });
        anyhow::Ok(loading.await.context("loading the keys")??)
    };
    let started = tokio::try_join!(loading, fetching);
    downloads.abandon();
    started.map(|(engine, ())| engine)
}

fn default_name() -> anyhow::Result<WorkerName> {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname");
    let host = host.as_deref().map_or("worker", str::trim);
    // Keep the end of a long host name, since that is where the names of pods differ.
    let host = &host[host.ceil_char_boundary(host.len().saturating_sub(56))..];
    let name = format!("{host}-{}", std::process::id());
    name.parse()
        .context("the host's name is not a valid worker name: pass --name")
}
