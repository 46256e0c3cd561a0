//! The services and the folder that the `tenfold` binaries of both versions share.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use tenfold_common::ids::CircuitId;
use tenfold_testkit::services::{Minio, Redis};
use tenfold_testkit::{Process, free_port};

use crate::e2e::succeeds;
use crate::support::broker::Broker;
use crate::support::version::Version;

pub struct Site {
    pub broker: Broker,
    redis: Redis,
    minio: Minio,
    keys: PathBuf,
    /// It holds the tokens file, the cache, inputs and proofs.
    pub folder: TempDir,
}

impl Site {
    /// `porep` is the id of the PoRep key in the folder `keys`.
    pub async fn start(keys: &Path, porep: &CircuitId) -> Self {
        Self {
            broker: Broker::with_empty_queues(porep).await,
            redis: Redis::start(),
            minio: Minio::start(None),
            keys: keys.to_owned(),
            folder: TempDir::new().unwrap(),
        }
    }

    /// Both versions use the same keys, and one cache.
    pub fn command(&self, version: Version, arguments: &str) -> Command {
        let mut command = version.tenfold();
        command
            .current_dir(&self.folder)
            .env("TENFOLD_KEYS", &self.keys)
            .env("TENFOLD_CACHE_DIR", "cache")
            .env("TENFOLD_TOKENS", "tokens")
            .args(arguments.split(' '));
        command
    }

    /// Has this version create an admin's token.
    pub fn admin_token(&self, version: Version) -> String {
        let create = format!("tokens create {version} --role admin");
        let printed = succeeds(&mut self.command(version, &create));
        printed.trim_end().to_owned()
    }

    /// Starts a coordinator, and returns it with its URL.
    pub fn coordinator(&self, version: Version) -> (Process, String) {
        let (port, bucket) = (free_port(), Minio::BUCKET);
        let arguments = format!("coordinator --listen 127.0.0.1:{port} --store-url {bucket}");
        let mut command = self.command(version, &arguments);
        command
            .envs(self.minio.settings())
            .env("TENFOLD_AMQP_URL", self.broker.rabbit.coordinator_url())
            .env("TENFOLD_REDIS_URL", &self.redis.url);
        let mut process = Process::start(&format!("coordinator, {version}"), command);
        process.wait_for_port(port);
        (process, format!("http://127.0.0.1:{port}"))
    }
}
