//! The flags for downloading keys, with `keys fetch` or at a service's start.

use std::path::PathBuf;

use anyhow::ensure;
use clap::builder::BoolishValueParser;
use tenfold_common::download::Source;
use tenfold_common::objects::BucketOptions;
use tenfold_common::secret::Secret;
use tenfold_engine::fetch;

use super::{CircuitListFlags, KeyFlags};
use crate::progress::Stderr;

const FILECOIN_GATEWAY: &str = "https://proofs.filecoin.io/ipfs/";

#[derive(clap::Args)]
pub struct SourceFlags {
    /// Where keys come from: an IPFS gateway, `s3://BUCKET/PREFIX` or a folder [default: IPFS_GATEWAY, or Filecoin's gateway]
    #[arg(
        long,
        env = "TENFOLD_KEY_SOURCE",
        hide_env_values = true,
        value_name = "URL"
    )]
    key_source: Option<Secret>,

    /// Take the CIDs and digests of test keys from this file, in the form of Filecoin's parameters.json
    #[arg(
        long,
        env = "TENFOLD_KEY_LIST",
        value_name = "FILE",
        requires = "key_source"
    )]
    key_list: Option<PathBuf>,
}

impl SourceFlags {
    /// Downloads the named files that the key folder lacks, and checks those that it has.
    pub async fn fetch(
        &self,
        keys: &KeyFlags,
        names: &[String],
        store: &BucketOptions,
    ) -> anyhow::Result<()> {
        ensure!(
            self.key_list.is_none() || keys.test_keys,
            "--key-list is for test keys, and needs --test-keys"
        );
        let keys = keys.key_dir();
        let files = fetch::look_up(names, self.key_list.as_deref(), &keys)?;
        let source = Source::open(&self.location(), store)?;
        Ok(fetch::fetch(&files, source, &keys, &Stderr).await?)
    }

    fn location(&self) -> Secret {
        let gateway = std::env::var("IPFS_GATEWAY").ok();
        let gateway = gateway.filter(|url| !url.is_empty());
        let gateway = gateway.unwrap_or_else(|| FILECOIN_GATEWAY.to_owned());
        self.key_source.clone().unwrap_or(gateway.into())
    }
}

#[derive(clap::Args)]
pub struct FetchFlags {
    /// At start, download the keys of --sector-size that the folder lacks
    #[arg(long, env = "TENFOLD_FETCH_KEYS", value_parser = BoolishValueParser::new())]
    fetch_keys: bool,

    #[command(flatten)]
    source: SourceFlags,
}

impl FetchFlags {
    /// Where to fetch keys from, if they are to be fetched.
    pub fn source(&self, circuits: &CircuitListFlags) -> anyhow::Result<Option<&SourceFlags>> {
        ensure!(
            !self.fetch_keys || !circuits.named().is_empty(),
            "--fetch-keys needs --sector-size"
        );
        Ok(self.fetch_keys.then_some(&self.source))
    }
}
