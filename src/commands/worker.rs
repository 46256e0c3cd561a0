//! `tenfold worker`: one of a cluster's workers.

use std::sync::Arc;

use anyhow::{Context, ensure};
use tenfold_circuit::SectorSize;
use tenfold_common::ids::WorkerName;
use tenfold_common::queue::AmqpQueue;
use tenfold_common::secret::Secret;
use tenfold_groth16::Device;
use tenfold_worker::Worker;
use tokio::task::spawn_blocking;

use crate::options::{KeyOptions, ProverOptions};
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
    prover: ProverOptions,
    #[command(flatten)]
    proving: ProvingOptions,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (client, queue) = (args.client.client()?, AmqpQueue::new(&args.amqp_url)?);
    let name = args.name.map_or_else(default_name, Ok)?;
    let (devices, cache_dir) = (args.prover.devices()?, args.prover.cache_dir()?);
    ensure!(
        args.prover.cpu || !matches!(devices[..], [Device::Cpu]),
        "this machine has no GPU that the NVIDIA driver can see; pass --cpu to prove without one"
    );
    let porep = Porep::load(&args.keys, &args.sector_size, SectorSize::params_file_name)?;
    block_on(async move {
        let stop = stop_on_signal()?;
        let loading =
            spawn_blocking(move || PorepEngine::load(porep, &args.keys, &devices, &cache_dir));
        let Some(engine) = stop.run_until_cancelled(loading).await else {
            return Ok(());
        };
        let engine = Arc::new(engine.context("loading the keys")??);
        let worker = Worker::new(
            engine,
            Arc::new(client),
            Arc::new(queue),
            args.proving.worker(name),
        );
        Ok(worker.run(stop).await?)
    })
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
