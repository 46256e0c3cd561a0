//! The flags that say what to prove on.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::builder::BoolishValueParser;
use clap::value_parser;
use tenfold_circuit::KeyDir;
use tenfold_engine::{Hardware, find_devices};
use tenfold_groth16::Device;

use super::{KeyFlags, Size, StockKeyFlag};

#[derive(Clone, clap::Args)]
pub struct CacheFlag {
    /// Where to keep recorded circuits and compiled kernels [default: ~/.cache/tenfold]
    #[arg(long, env = "TENFOLD_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
}

impl CacheFlag {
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

#[derive(Clone, clap::Args)]
pub struct ProverFlags {
    /// Prove on the CPU, even if there is a GPU
    #[arg(long, env = "TENFOLD_CPU", value_parser = BoolishValueParser::new())]
    pub cpu: bool,

    /// The GPUs to use, such as 0,1. A GPU that is named twice is split into two devices [default: all]
    #[arg(long, env = "TENFOLD_GPUS", value_name = "LIST", value_delimiter = ',', value_parser = gpu_number)]
    pub gpus: Vec<usize>,

    /// The most of each GPU's memory to use, such as 16GiB [default: all that is free]
    #[arg(long, env = "TENFOLD_GPU_MEMORY", value_name = "SIZE")]
    gpu_memory: Option<Size>,

    /// The most host memory to use, such as 26GiB. What fits neither there nor on the GPU is read from the key's file [default: what the machine or its cgroup has available]
    #[arg(long, env = "TENFOLD_HOST_MEMORY", value_name = "SIZE")]
    pub host_memory: Option<Size>,

    /// How many partitions on a GPU may share one pass over the key [default: 4, but 1 for a key that streams over fast PCIe, and up to 10 for one that is read from the disk]
    #[arg(long, env = "TENFOLD_BATCH", value_name = "N", value_parser = value_parser!(u8).range(1..=16))]
    batch: Option<u8>,

    #[command(flatten)]
    stock: StockKeyFlag,

    #[command(flatten)]
    pub cache: CacheFlag,
}

fn gpu_number(text: &str) -> Result<usize, &'static str> {
    (text.trim().parse()).map_err(|_| "expected a GPU's number, as `nvidia-smi -L` lists it")
}

impl ProverFlags {
    /// The folder of keys, as a prover sees it.
    pub fn key_dir(&self, keys: &KeyFlags) -> KeyDir {
        self.stock.key_dir(keys)
    }

    /// What to prove on. On a machine without a GPU, that is the CPU.
    pub fn hardware(&self) -> anyhow::Result<Hardware> {
        let is_consistent = !self.cpu || self.gpus.is_empty();
        ensure!(is_consistent, "--cpu and --gpus exclude each other");
        let devices = match self.cpu {
            true => vec![Device::Cpu],
            false => find_devices(&self.gpus)?,
        };
        let mut hardware = Hardware::new(devices, self.cache.dir()?);
        hardware.gpu_memory = self.gpu_memory.map(Size::to_usize);
        hardware.host_memory = self.host_memory.map(Size::to_usize);
        hardware.batch = self.batch.and_then(|batch| NonZeroUsize::new(batch.into()));
        Ok(hardware)
    }

    /// What a cluster's worker proves on. A missing GPU is probably a fault there, and the CPU is far
    /// slower, so it is used only with `--cpu`.
    pub fn worker_hardware(&self) -> anyhow::Result<Hardware> {
        let hardware = self.hardware()?;
        ensure!(
            self.cpu || hardware.devices != [Device::Cpu],
            "this machine has no GPU that the NVIDIA driver can see; pass --cpu to prove without one"
        );
        Ok(hardware)
    }
}
