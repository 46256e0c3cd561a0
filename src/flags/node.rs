//! The flags for reaching a storage provider's node, and for reading its sectors.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::builder::{PathBufValueParser, TypedValueParser};
use tenfold_bridge::ReadOptions;
use tenfold_bridge::lotus_worker::MinerApi;
use tenfold_common::secret::Secret;
use tenfold_common::text::read_file;

use super::Time;
use crate::exit::WrongFlags;

/// Where a Lotus miner is. The order of the sources is lotus-worker's.
#[derive(clap::Args)]
pub struct MinerFlags {
    /// An admin's token and the miner's address: `TOKEN:/ip4/ADDRESS/tcp/PORT/http`. Prefer the variable
    #[arg(
        long,
        env = "MINER_API_INFO",
        hide_env_values = true,
        value_name = "INFO"
    )]
    miner_api_info: Option<Secret>,

    /// The former name of MINER_API_INFO, which Lotus still reads
    #[arg(long, env = "STORAGE_API_INFO", hide = true, hide_env_values = true)]
    storage_api_info: Option<Secret>,

    /// The folder of a running miner, whose token and address are used without MINER_API_INFO
    #[arg(long, env = "LOTUS_MINER_PATH", value_name = "DIR", value_parser = lotus_path())]
    pub miner_repo: Option<PathBuf>,
}

impl MinerFlags {
    pub fn api(&self) -> anyhow::Result<MinerApi> {
        let given = [&self.miner_api_info, &self.storage_api_info].into_iter();
        let given = given.flatten().find(|it| !it.expose().trim().is_empty());
        let info = match (given, &self.miner_repo) {
            (Some(info), _) => info
                .expose()
                .parse()
                .context(WrongFlags("MINER_API_INFO is wrong"))?,
            (None, Some(repo)) => {
                let text = format!("{}:{}", read(repo, "token")?, read(repo, "api")?);
                let wrong = || format!("`token` or `api` in {} is wrong", repo.display());
                text.parse().with_context(wrong)?
            }
            (None, None) => bail!(WrongFlags(
                "no miner is given: set MINER_API_INFO to what `lotus-miner auth api-info --perm \
                 admin` prints, or pass --miner-repo"
            )),
        };
        Ok(MinerApi::new(info))
    }
}

/// Reads a path as Lotus's programs do, where `~` is the home folder even if no shell has replaced it.
pub fn lotus_path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match path.strip_prefix("~") {
        Ok(rest) => (std::env::home_dir().map(|home| home.join(rest))).ok_or("HOME is not set"),
        Err(_) => Ok(path),
    })
}

fn read(repo: &Path, name: &str) -> anyhow::Result<String> {
    let path = repo.join(name);
    read_file(&path)
        .with_context(|| format!("cannot read {}, as a running miner has it", path.display()))
}

/// How a bridge reads the sectors of a PoSt.
#[derive(clap::Args)]
pub struct ReadFlags {
    /// For WindowPoSt, how many sectors are read at once
    #[arg(long, env = "TENFOLD_PARALLEL_READS", value_name = "N", default_value_t = ReadOptions::default().parallel)]
    parallel_reads: NonZeroUsize,

    /// For PoSt, how long reading one sector may take before it is reported as faulty
    #[arg(long, env = "TENFOLD_READ_TIMEOUT", value_name = "TIME", default_value_t = Time(ReadOptions::default().timeout))]
    read_timeout: Time,
}

impl ReadFlags {
    pub fn options(&self) -> ReadOptions {
        let mut options = ReadOptions::default();
        (options.parallel, options.timeout) = (self.parallel_reads, self.read_timeout.0);
        options
    }
}
