//! `tenfold worker`: one of a cluster's workers.

use std::sync::Arc;

use anyhow::Context;
use tenfold_circuit::SectorSize;
use tenfold_common::ids::WorkerName;
use tenfold_common::queue::AmqpQueue;
use tenfold_common::secret::Secret;
use tenfold_worker::Worker;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use crate::fetch::{FetchOptions, proving_files};
use crate::machine::Machine;
use crate::options::{KeyOptions, MetricsOptions, ProverOptions};
use crate::porep::{Porep, PorepEngine};
use crate::service::{ClientOptions, ProvingOptions, block_on, stop_on_signal};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    client: ClientOptions,

    /// RabbitMQ: `amqp[s]://USER:PASSWORD@HOST:PORT/VHOST`. The user needs only to read
    #[arg(
        long,
        env = "TENFOLD_AMQP_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    amqp_url: Secret,

    /// This worker's name, unique among those with its token [default: HOST-PID]
    #[arg(long, env = "TENFOLD_NAME")]
    name: Option<WorkerName>,

    /// The sector sizes to prove [default: all whose proving keys are in the folder]
    #[arg(
        long,
        env = "TENFOLD_SECTOR_SIZE",
        value_name = "SIZES",
        value_delimiter = ','
    )]
    sector_size: Vec<SectorSize>,

    #[command(flatten)]
    keys: KeyOptions,
    #[command(flatten)]
    fetch: FetchOptions,
    #[command(flatten)]
    prover: ProverOptions,
    #[command(flatten)]
    proving: ProvingOptions,
    #[command(flatten)]
    metrics: MetricsOptions,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (client, queue) = (args.client.client()?, AmqpQueue::new(&args.amqp_url)?);
    let options = args
        .proving
        .worker(args.name.clone().map_or_else(default_name, Ok)?);
    block_on(async move {
        let stop = stop_on_signal()?;
        let _probes = args.metrics.serve(&options).await?;
        // On a thread of its own, so that a signal need not wait for a hash or a load.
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

/// A machine that is too small is refused before it downloads anything.
fn start(args: &Args, runtime: &Handle) -> anyhow::Result<PorepEngine> {
    let (devices, keys) = (args.prover.worker_devices()?, &args.keys);
    let source = args.fetch.source(&args.sector_size)?;
    let sizes = keys.sizes(&args.sector_size, SectorSize::params_file_name)?;
    let machine = Machine::plan(&devices, &sizes, keys, &args.prover)?;
    if let Some(source) = source {
        runtime.block_on(source.fetch(keys, &proving_files(&sizes), &Default::default()))?;
    }
    let porep = Porep::load(keys, &sizes)?;
    PorepEngine::load(porep, machine, keys)
}

fn default_name() -> anyhow::Result<WorkerName> {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname");
    let host = host.as_deref().map_or("worker", str::trim);
    // The end of a long name is the part that tells one pod from another.
    let host = &host[host.ceil_char_boundary(host.len().saturating_sub(56))..];
    let name = format!("{host}-{}", std::process::id());
    name.parse()
        .context("the host's name makes no worker name: pass --name")
}
