//! The flags for downloading keys, with `keys fetch` or at a service's start.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::builder::BoolishValueParser;
use tenfold_client::Client;
use tenfold_common::download::{DownloadError, Source};
use tenfold_common::objects::BucketOptions;
use tenfold_common::secret::Secret;
use tenfold_engine::downloads::Downloads;
use tenfold_engine::{Progress, fetch};

use super::{CircuitListFlags, KeyFlags};
use crate::exit::WrongFlags;
use crate::progress::Stderr;

/// The gateways that Lotus and Forest try, in their order.
const PUBLIC_GATEWAYS: &str =
    "https://filecoin-proofs.chainsafe.dev/ipfs/,https://vault.ezpdpz.net/ipfs/";

/// The source that stands for a worker's own coordinators.
const COORDINATOR: &str = "coordinator";

#[derive(clap::Args)]
pub struct SourceFlags {
    #[arg(
        long,
        env = "TENFOLD_KEY_SOURCE",
        hide_env_values = true,
        value_name = "URL",
        help = format!(
            "Where keys come from: an IPFS gateway, a mirror's URL, `s3://BUCKET/PREFIX`, a folder, \
             or for a worker `{COORDINATOR}`. Several, with commas between them, are tried in order \
             [default: IPFS_GATEWAY, or else {PUBLIC_GATEWAYS}]"
        )
    )]
    key_source: Vec<Secret>,

    /// Take the CIDs and digests of test keys from this file, in the form of Filecoin's parameters.json
    #[arg(
        long,
        env = "TENFOLD_KEY_LIST",
        value_name = "FILE",
        requires = "key_source"
    )]
    key_list: Option<PathBuf>,

    /// If no access keys are set, take a bucket's credentials from the cloud's metadata service or workload identity
    #[arg(long, env = "TENFOLD_STORE_AMBIENT_CREDENTIALS", value_parser = BoolishValueParser::new())]
    store_ambient_credentials: bool,
}

impl SourceFlags {
    /// Downloads the named files that the key folder lacks, and checks those that it has.
    pub async fn fetch(&self, keys: &KeyFlags, names: &[String]) -> anyhow::Result<()> {
        (self.fetch_as_worker(keys, names, None, &Downloads::default(), &Stderr)).await
    }

    /// The same, where a source may be the coordinators of `client`, and `downloads` hears of each file.
    pub async fn fetch_as_worker(
        &self,
        keys: &KeyFlags,
        names: &[String],
        client: Option<&Client>,
        downloads: &Downloads,
        progress: &dyn Progress,
    ) -> anyhow::Result<()> {
        ensure!(
            self.key_list.is_none() || keys.test_keys,
            "--key-list is for test keys, and needs --test-keys"
        );
        let may_want_list = keys.test_keys && self.key_list.is_none();
        let keys = keys.key_dir();
        let files = fetch::look_up(names, self.key_list.as_deref(), &keys)?;
        for pin in keys.pins().filter(|pin| files.contains(&pin.published())) {
            ensure!(
                !self.key_source.is_empty() || keys.has(&pin.published().name)?,
                WrongFlags(
                    "no public gateway has a derived key: name your own source with --key-source"
                )
            );
        }
        let fetched = fetch::fetch(&files, self.open(client)?, &keys, downloads, progress).await;
        if fetched.is_err() && may_want_list {
            tracing::warn!("without --key-list, a download must have the ceremony's digest");
        }
        Ok(fetched?)
    }

    fn bucket_options(&self) -> BucketOptions {
        let mut options = BucketOptions::default();
        options.ambient_credentials = self.store_ambient_credentials;
        options
    }

    /// Opens the sources. One that cannot be opened, such as a folder that only some machines have,
    /// is an error only if all are like that.
    fn open(&self, client: Option<&Client>) -> anyhow::Result<Vec<Source>> {
        let gateway = std::env::var("IPFS_GATEWAY").ok();
        let locations = locations(&self.key_source, gateway.as_deref());
        ensure!(
            !locations.is_empty(),
            WrongFlags("--key-source names no source")
        );
        let mut sources = Vec::new();
        for (number, location) in (1..).zip(&locations) {
            let opened = match (location.expose(), client) {
                (COORDINATOR, Some(client)) => client.key_sources(),
                (COORDINATOR, None) if !Path::new(COORDINATOR).is_dir() => Err(
                    DownloadError::Address(format!("`{COORDINATOR}` is only for `tenfold worker`")),
                ),
                _ => Source::open(location, &self.bucket_options()).map(|source| vec![source]),
            };
            match opened {
                Ok(opened) => sources.extend(opened),
                Err(error) if number == locations.len() && sources.is_empty() => Err(error)?,
                Err(error) => tracing::warn!("leaving out source {number}: {error}"),
            }
        }
        Ok(sources)
    }
}

/// The sources to try. Any that are named replace the public gateways, so that a machine that is
/// given a private mirror reaches no other host.
fn locations(named: &[Secret], gateway: Option<&str>) -> Vec<Secret> {
    let lists = match named {
        [] => vec![gateway.unwrap_or(PUBLIC_GATEWAYS)],
        _ => named.iter().map(Secret::expose).collect(),
    };
    let locations = lists.into_iter().flat_map(split);
    locations.map(|it| it.to_owned().into()).collect()
}

/// Splits a list of sources. A comma in a URL or in a folder's name does not split it: only one that
/// follows a folder, or is followed by another URL, a path or nothing.
fn split(list: &str) -> Vec<&str> {
    let is_folder = |text: &str| Path::new(text).is_dir();
    let stands_alone = |text: &str| text == COORDINATOR || is_folder(text);
    let starts_source = |rest: &str| {
        let next = rest.split(',').next().unwrap_or_default().trim();
        next.is_empty()
            || next.contains("://")
            || next.starts_with(['/', '.'])
            || stands_alone(next)
    };
    if is_folder(list) {
        return vec![list];
    }
    let (mut sources, mut start) = (Vec::new(), 0);
    for (comma, _) in list.match_indices(',') {
        let source = list[start..comma].trim();
        if stands_alone(source) || starts_source(&list[comma + 1..]) {
            sources.push(source);
            start = comma + 1;
        }
    }
    sources.push(list[start..].trim());
    sources.retain(|source| !source.is_empty());
    sources
}

#[derive(clap::Args)]
pub struct FetchFlags {
    /// At start, download the keys of --kind and --sector-size that the folder lacks
    #[arg(long, env = "TENFOLD_FETCH_KEYS", value_parser = BoolishValueParser::new())]
    fetch_keys: bool,

    #[command(flatten)]
    source: SourceFlags,
}

impl FetchFlags {
    /// How to reach a bucket, whether it holds keys or a coordinator's objects.
    pub fn bucket_options(&self) -> BucketOptions {
        self.source.bucket_options()
    }

    /// The sources that `--key-source` names, if they can be opened. There is no default.
    pub fn named_sources(&self) -> Vec<Source> {
        if self.source.key_source.is_empty() {
            return Vec::new();
        }
        self.source.open(None).unwrap_or_else(|error| {
            tracing::warn!("workers get no key from --key-source: {error}");
            Vec::new()
        })
    }

    /// Where to fetch keys from, if they are to be fetched.
    pub fn source(&self, circuits: &CircuitListFlags) -> anyhow::Result<Option<&SourceFlags>> {
        ensure!(
            !self.fetch_keys || !circuits.named().is_empty(),
            "--fetch-keys needs --sector-size"
        );
        let named = locations(&self.source.key_source, None);
        if !self.fetch_keys && named.iter().any(|it| it.expose() == COORDINATOR) {
            tracing::warn!("--key-source {COORDINATOR} has no effect without --fetch-keys");
        }
        Ok(self.fetch_keys.then_some(&self.source))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(named: &[&str], gateway: Option<&str>) -> Vec<String> {
        let named: Vec<_> = named.iter().map(|it| it.to_string().into()).collect();
        let locations = locations(&named, gateway);
        locations.iter().map(|it| it.expose().to_owned()).collect()
    }

    #[test]
    fn the_public_gateways_are_tried_only_if_no_source_is_named() {
        assert_eq!(
            listed(&[], None),
            [
                "https://filecoin-proofs.chainsafe.dev/ipfs/",
                "https://vault.ezpdpz.net/ipfs/"
            ]
        );
        assert_eq!(listed(&[], Some("http://a")), ["http://a"]);
        assert_eq!(listed(&["/b", "/c"], Some("http://a")), ["/b", "/c"]);
        assert!(listed(&[""], Some("http://a")).is_empty());
    }

    #[test]
    fn a_list_splits_between_sources_and_not_within_one() {
        assert_eq!(
            split("/keys, s3://b/p,,http://u:p,w@h/ipfs?a=1,2 ,./here,"),
            ["/keys", "s3://b/p", "http://u:p,w@h/ipfs?a=1,2", "./here"]
        );
        let folder = tempfile::Builder::new().suffix(",.old").tempdir().unwrap();
        let folder = folder.path().to_str().unwrap();
        assert_eq!(split(folder), [folder]);
        assert_eq!(split("src,absent"), ["src", "absent"]);
        assert_eq!(split("http://a,coordinator"), ["http://a", COORDINATOR]);
    }
}
