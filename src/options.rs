//! Flags that several commands share: where the keys are, and what to prove on.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use clap::builder::BoolishValueParser;
use tenfold_circuit::{KeyDir, SectorSize, Verifier};
use tenfold_groth16::{Device, gpu_count};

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
pub struct ProverOptions {
    /// Prove on the CPU, even if there is a GPU
    #[arg(long, env = "TENFOLD_CPU", value_parser = BoolishValueParser::new())]
    pub cpu: bool,

    /// The GPUs to use, such as 0,1 [default: all]
    #[arg(long, env = "TENFOLD_GPUS", value_name = "LIST", value_delimiter = ',')]
    pub gpus: Vec<usize>,

    /// Where to keep what is computed once for a circuit [default: ~/.cache/tenfold]
    #[arg(long, env = "TENFOLD_CACHE_DIR", value_name = "DIR")]
    pub cache_dir: Option<PathBuf>,
}

impl ProverOptions {
    pub fn cache_dir(&self) -> anyhow::Result<PathBuf> {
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

    /// The devices to prove on: at least one, and the CPU on a machine without a GPU.
    pub fn devices(&self) -> anyhow::Result<Vec<Device>> {
        if self.cpu {
            ensure!(self.gpus.is_empty(), "--cpu and --gpus exclude each other");
            return Ok(vec![Device::Cpu]);
        }
        let count = gpu_count().context("cannot count the GPUs")?;
        for (place, gpu) in self.gpus.iter().enumerate() {
            if *gpu >= count {
                bail!("there is no GPU {gpu}: this machine has {count}");
            }
            ensure!(
                !self.gpus[..place].contains(gpu),
                "--gpus names {gpu} twice"
            );
        }
        Ok(match (&self.gpus[..], count) {
            ([], 0) => vec![Device::Cpu],
            ([], _) => (0..count).map(Device::Gpu).collect(),
            (chosen, _) => chosen.iter().copied().map(Device::Gpu).collect(),
        })
    }
}
