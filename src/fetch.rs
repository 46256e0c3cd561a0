//! Downloading keys, for `keys fetch` and for the services that do it at start.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::builder::BoolishValueParser;
use tenfold_circuit::{Published, SRS_FILE_NAME, SectorSize};
use tenfold_common::download::{Downloader, Source, Wanted};
use tenfold_common::objects::BucketOptions;
use tenfold_common::secret::Secret;
use tenfold_groth16::Bytes;
use tokio::task::block_in_place;

use crate::options::KeyOptions;
use crate::output;

const FILECOIN_GATEWAY: &str = "https://proofs.filecoin.io/ipfs/";

/// Where there is no terminal for a bar, the log says this often how far a download is.
const LOG_EVERY: Duration = Duration::from_secs(15);

/// What a coordinator needs.
pub fn verifying_files(sizes: &[SectorSize]) -> Vec<String> {
    let keys = sizes.iter().map(|size| size.vk_file_name());
    keys.chain([SRS_FILE_NAME.to_owned()]).collect()
}

/// What a worker needs.
pub fn proving_files(sizes: &[SectorSize]) -> Vec<String> {
    let names = |size: &SectorSize| [size.vk_file_name(), size.params_file_name()];
    sizes.iter().flat_map(names).collect()
}

#[derive(Clone, Debug, clap::Args)]
pub struct SourceOptions {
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

impl SourceOptions {
    /// Downloads those of the files that the folder lacks, and checks the others.
    pub async fn fetch(
        &self,
        keys: &KeyOptions,
        names: &[String],
        store: &BucketOptions,
    ) -> anyhow::Result<()> {
        let files = self.look_up(keys, names)?;
        let downloader = Downloader::new(Source::open(&self.source(), store)?);
        for file in files {
            let fetched = fetch_one(&downloader, &file, keys).await;
            fetched.with_context(|| format!("cannot fetch {}", file.name))?;
        }
        Ok(())
    }

    fn source(&self) -> Secret {
        let gateway = std::env::var("IPFS_GATEWAY")
            .ok()
            .filter(|url| !url.is_empty());
        let gateway = gateway.unwrap_or_else(|| FILECOIN_GATEWAY.to_owned());
        self.key_source.clone().unwrap_or(gateway.into())
    }

    fn look_up(&self, keys: &KeyOptions, names: &[String]) -> anyhow::Result<Vec<Published>> {
        let Some(path) = &self.key_list else {
            let ceremony = |name: &String| Published::ceremony(name).expect("we name no others");
            return Ok(names.iter().map(ceremony).collect());
        };
        ensure!(
            keys.test_keys,
            "--key-list is for test keys, and needs --test-keys"
        );
        keys.key_dir().refuse_if_protected()?;
        let list = Published::list(path)?;
        let find = |name: &String| {
            let entry = list.iter().find(|entry| entry.name == *name).cloned();
            entry.with_context(|| format!("{} does not list {name}", path.display()))
        };
        names.iter().map(find).collect()
    }
}

async fn fetch_one(
    downloader: &Downloader,
    file: &Published,
    keys: &KeyOptions,
) -> anyhow::Result<()> {
    let wanted = Wanted {
        name: file.name.clone(),
        cid: file.cid.clone(),
        digest: file.digest.clone(),
    };
    let kind = file.name.rsplit('.').next().unwrap_or_default();
    let (bar, logged) = (
        output::progress_bar(format!("fetching a .{kind}")),
        Mutex::new(Instant::now()),
    );
    let progress = |done: u64, total: Option<u64>| {
        bar.set_length(total.unwrap_or(u64::MAX));
        bar.set_position(done);
        let of_total = total.map(|total| format!(" of {}", Bytes(total as usize)));
        bar.set_message(format!(
            "{}{}",
            Bytes(done as usize),
            of_total.unwrap_or_default()
        ));
        let mut logged = logged.lock().expect("no holder panics");
        if bar.is_hidden() && logged.elapsed() >= LOG_EVERY {
            *logged = Instant::now();
            tracing::info!(file = file.name, "fetched {}", bar.message());
        }
    };
    let folder = keys.folder();
    let fetched = downloader.fetch(&wanted, &folder, &progress, |path| file.remember(path));
    let is_new = fetched.await;
    bar.finish_and_clear();
    if is_new? {
        tracing::info!(file = file.name, "fetched and checked");
        return Ok(());
    }
    let checked = block_in_place(|| file.check(&folder.join(&file.name)));
    checked.context("a file of that name is in the way: move it, and fetch again")
}

#[derive(Clone, Debug, clap::Args)]
pub struct FetchOptions {
    /// At start, download the keys of --sector-size that the folder lacks
    #[arg(long, env = "TENFOLD_FETCH_KEYS", value_parser = BoolishValueParser::new())]
    fetch_keys: bool,

    #[command(flatten)]
    source: SourceOptions,
}

impl FetchOptions {
    /// The source, if keys are to be fetched.
    pub fn source(&self, sizes: &[SectorSize]) -> anyhow::Result<Option<&SourceOptions>> {
        ensure!(
            !self.fetch_keys || !sizes.is_empty(),
            "--fetch-keys needs --sector-size"
        );
        Ok(self.fetch_keys.then_some(&self.source))
    }
}
