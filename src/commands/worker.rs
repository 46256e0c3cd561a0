//! `tenfold worker`: one of a cluster's workers.

use std::sync::Arc;

use anyhow::Context;
use tenfold_common::ids::WorkerName;
use tenfold_common::queue::AmqpQueue;
use tenfold_engine::fetch::proving_files;
use tenfold_engine::{Machine, ProvingEngine, Verifiers};
use tenfold_worker::Worker;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use crate::flags::{
    BrokerFlag, CircuitListFlags, ClientFlags, FetchFlags, KeyFlags, ProverFlags, WorkerFlags,
};
use crate::progress::Stderr;
use crate::runtime::{block_on, stop_on_signal};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    client: ClientFlags,
    #[command(flatten)]
    broker: BrokerFlag,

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
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (client, queue) = (
        args.client.client()?,
        AmqpQueue::new(&args.broker.amqp_url)?,
    );
    let name = args.name.clone().map_or_else(default_name, Ok)?;
    let options = args.worker.options(name);
    block_on(async move {
        let stop = stop_on_signal()?;
        let _probes = args.worker.serve_metrics(&options).await?;
        // Start on another thread, so that a signal need not wait for a key to be hashed or loaded.
        let runtime = Handle::current();
        let Some(engine) = stop
            .run_until_cancelled(spawn_blocking(move || start(&args, &runtime)))
            .await
        else {
            return Ok(());
        };
        let engine = Arc::new(engine.context("loading the keys")??);
        let worker = Worker::new(engine, Arc::new(client), Arc::new(queue), options);
        Ok(worker.run(stop).await?)
    })
}

/// Plans the memory, fetches the keys and loads them. Planning comes first, so that a machine that is
/// too small downloads nothing.
fn start(args: &Args, runtime: &Handle) -> anyhow::Result<ProvingEngine> {
    let (hardware, keys) = (args.prover.worker_hardware()?, args.keys.key_dir());
    let source = args.fetch.source(&args.circuits)?;
    let circuits = args.circuits.to_prove(&keys)?;
    let machine = Machine::plan(&hardware, &circuits, &keys, &Stderr)?;
    if let Some(source) = source {
        let files = proving_files(&circuits);
        runtime.block_on(source.fetch(&args.keys, &files, &Default::default()))?;
    }
    let verifiers = Verifiers::load(&keys, &circuits)?;
    Ok(ProvingEngine::load(machine, &verifiers, &keys, &Stderr)?)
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
