//! Flags that several commands share: where the keys are, what to prove on, and a worker's metrics.

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use clap::builder::BoolishValueParser;
use clap::value_parser;
use tenfold_circuit::{KeyDir, SectorSize, Verifier};
use tenfold_groth16::{Backend, Budget, Device, gpu_count};
use tenfold_worker::WorkerOptions;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::units;

#[derive(Clone, Debug, clap::Args)]
pub struct KeyOptions {
    /// The folder of keys [default: FIL_PROOFS_PARAMETER_CACHE, or Filecoin's usual folder]
    #[arg(long, env = "TENFOLD_KEYS", value_name = "DIR")]
    pub keys: Option<PathBuf>,

    /// Accept keys that are not the ceremony's. The chain rejects their proofs
    #[arg(long, env = "TENFOLD_TEST_KEYS", value_parser = BoolishValueParser::new())]
    pub test_keys: bool,
}

impl KeyOptions {
    pub fn folder(&self) -> PathBuf {
        self.keys.clone().unwrap_or_else(KeyDir::default_path)
    }

    pub fn key_dir(&self) -> KeyDir {
        KeyDir::new(self.folder(), self.test_keys)
    }

    /// The sizes that were asked for, from the smallest. If none were, every size that has a file in
    /// the folder under the name that `needed` gives.
    pub fn sizes(
        &self,
        asked: &[SectorSize],
        needed: fn(SectorSize) -> String,
    ) -> anyhow::Result<Vec<SectorSize>> {
        let folder = self.folder();
        let is_wanted = |size: &SectorSize| match asked {
            [] => folder.join(needed(*size)).exists(),
            asked => asked.contains(size),
        };
        let sizes: Vec<_> = SectorSize::ALL.into_iter().filter(is_wanted).collect();
        ensure!(
            !sizes.is_empty(),
            "there is no PoRep key in {}: name the right folder with --keys, or run `tenfold keys fetch`",
            folder.display()
        );
        Ok(sizes)
    }

    /// Loads a verifying key, with a warning if it is a test key.
    pub fn verifier(&self, size: SectorSize) -> anyhow::Result<Verifier> {
        let verifier = self.key_dir().verifier(size)?;
        if verifier.is_test_key() {
            tracing::warn!("using a {size} test key: the chain would reject these proofs");
        }
        Ok(verifier)
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct CacheOptions {
    /// Where to keep what is computed once for a circuit [default: ~/.cache/tenfold]
    #[arg(long, env = "TENFOLD_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
}

impl CacheOptions {
    pub fn dir(&self) -> anyhow::Result<PathBuf> {
        if let Some(dir) = &self.cache_dir {
            return Ok(dir.clone());
        }
        let xdg = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let home = || Some(std::env::home_dir()?.join(".cache"));
        let cache = xdg.filter(|dir| dir.is_absolute()).or_else(home);
        Ok(cache
            .context("there is no home folder: pass --cache-dir")?
            .join("tenfold"))
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct ProverOptions {
    /// Prove on the CPU, even if there is a GPU
    #[arg(long, env = "TENFOLD_CPU", value_parser = BoolishValueParser::new())]
    pub cpu: bool,

    /// The GPUs to use, such as 0,1. One that is named twice is shared by two devices [default: all]
    #[arg(long, env = "TENFOLD_GPUS", value_name = "LIST", value_delimiter = ',')]
    gpus: Vec<usize>,

    /// The most of each card's memory to use, such as 16GiB [default: all that is free]
    #[arg(long, env = "TENFOLD_GPU_MEMORY", value_name = "SIZE", value_parser = units::size)]
    gpu_memory: Option<u64>,

    /// How many partitions may share one pass over a key that streams [default: 4 on a slow link, or else 1]
    #[arg(long, env = "TENFOLD_BATCH", value_name = "N", value_parser = value_parser!(u8).range(1..=16))]
    batch: Option<u8>,

    #[command(flatten)]
    cache: CacheOptions,
}

impl ProverOptions {
    pub fn cache_dir(&self) -> anyhow::Result<PathBuf> {
        self.cache.dir()
    }

    /// What provers may take of a device, going by what it has free now.
    pub fn budget(&self, backend: &Backend) -> anyhow::Result<Budget> {
        let mut budget = Budget::free_on(backend, self.gpu_memory.map(|bytes| bytes as usize))?;
        budget.batch = self.batch.and_then(|batch| NonZeroUsize::new(batch.into()));
        Ok(budget)
    }

    /// A worker's devices. It is rented for its GPU, so it takes the CPU only if told to.
    pub fn worker_devices(&self) -> anyhow::Result<Vec<Device>> {
        let devices = self.devices()?;
        ensure!(
            self.cpu || devices != [Device::Cpu],
            "this machine has no GPU that the NVIDIA driver can see; pass --cpu to prove without one"
        );
        Ok(devices)
    }

    /// The devices to prove on: at least one, and the CPU on a machine without a GPU.
    pub fn devices(&self) -> anyhow::Result<Vec<Device>> {
        if self.cpu {
            ensure!(self.gpus.is_empty(), "--cpu and --gpus exclude each other");
            return Ok(vec![Device::Cpu]);
        }
        let count = gpu_count().context("cannot count the GPUs")?;
        if let Some(gpu) = self.gpus.iter().find(|&&gpu| gpu >= count) {
            bail!("there is no GPU {gpu}: this machine has {count}");
        }
        Ok(match (&self.gpus[..], count) {
            ([], 0) => vec![Device::Cpu],
            ([], _) => (0..count).map(Device::Gpu).collect(),
            (chosen, _) => chosen.iter().copied().map(Device::Gpu).collect(),
        })
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct MetricsOptions {
    /// Serve the worker's /metrics, /healthz and /readyz at this address, without a token
    #[arg(long, env = "TENFOLD_METRICS_LISTEN", value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
}

impl MetricsOptions {
    /// Serves a worker's metrics, if asked to, until the result is dropped.
    pub async fn serve(
        &self,
        worker: &WorkerOptions,
    ) -> anyhow::Result<Option<AbortOnDropHandle<io::Result<()>>>> {
        let Some(address) = self.metrics_listen else {
            return Ok(None);
        };
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
        tracing::info!(
            "metrics and probes are at http://{}",
            listener.local_addr()?
        );
        let serving = tokio::spawn(worker.metrics.clone().serve(listener));
        Ok(Some(AbortOnDropHandle::new(serving)))
    }
}
