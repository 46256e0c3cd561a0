//! `tenfold bridge lotus-worker`: finding the miner, and telling it where the bridge is.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::ensure;
use clap::builder::BoolishValueParser;
use tenfold_bridge::Bridge;
use tenfold_bridge::lotus_worker::{self, Options};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::exit::WrongFlags;
use crate::flags::{BodyFlag, ListenAddress, MinerFlags, ReadFlags, lotus_path};

#[derive(clap::Args)]
pub struct LotusWorkerArgs {
    #[command(flatten)]
    miner: MinerFlags,

    /// The folder that keeps the open calls. It must outlive the bridge, or their sectors hang
    #[arg(long, env = "TENFOLD_DATA_DIR", value_name = "DIR", value_parser = lotus_path())]
    data_dir: PathBuf,

    /// The address to listen on: `HOST:PORT`. Only the miner's tokens are answered
    #[arg(
        long,
        env = "TENFOLD_LISTEN",
        value_name = "ADDR",
        default_value = "127.0.0.1:7713"
    )]
    listen: ListenAddress,

    /// The address at which the miner reaches this bridge: `HOST:PORT` [default: that of --listen]
    #[arg(long, env = "TENFOLD_ADVERTISE", value_name = "ADDR", value_parser = host_and_port)]
    advertise: Option<String>,

    /// How many Commit2 calls the miner may have open, and as many of ProveReplicaUpdate2
    #[arg(long, env = "TENFOLD_MAX_CALLS", value_name = "N", default_value_t = Options::MAX_CALLS)]
    max_calls: NonZeroUsize,

    /// Take WindowPoSt too, whenever the cluster can prove it. Keep Lotus's built-in prover on
    #[arg(long, env = "TENFOLD_WINDOW_POST", value_parser = BoolishValueParser::new())]
    window_post: bool,

    /// Take WinningPoSt too, whenever the cluster can prove it. Keep Lotus's built-in prover on
    #[arg(long, env = "TENFOLD_WINNING_POST", value_parser = BoolishValueParser::new())]
    winning_post: bool,

    #[command(flatten)]
    pub reads: ReadFlags,
    #[command(flatten)]
    body: BodyFlag,
}

impl LotusWorkerArgs {
    pub async fn serve(self, bridge: Bridge, stop: CancellationToken) -> anyhow::Result<()> {
        let miner = self.miner.api()?;
        ensure!(
            self.advertise.is_some() || !self.listen.socket.ip().is_unspecified(),
            WrongFlags(
                "the miner calls this bridge, and --listen names no single address: pass \
                 --advertise HOST:PORT with one that the miner can reach"
            )
        );
        let listener = self.listen.bind().await?;
        let bound = listener.local_addr()?;
        tracing::info!("listening on http://{bound}");

        let advertise = self.advertise.unwrap_or_else(|| bound.to_string());
        let mut options = Options::new(advertise, self.data_dir);
        options.max_calls = self.max_calls;
        options.max_body = self.body.max_body.to_usize();
        (options.window_post, options.winning_post) = (self.window_post, self.winning_post);
        Ok(lotus_worker::serve(bridge, miner, listener, options, stop).await?)
    }
}

/// The name is not looked up, since only the miner's machine needs to know it.
fn host_and_port(text: &str) -> Result<String, &'static str> {
    let text = text.trim().trim_start_matches("http://");
    let url = Url::parse(&format!("tcp://{}", text.trim_end_matches('/'))).ok();
    let address = url.filter(|url| url.path().is_empty());
    let address = address.and_then(|url| Some(format!("{}:{}", url.host()?, url.port()?)));
    address.ok_or("expected HOST:PORT, such as 10.0.0.7:7713 or bridge.example:7713")
}
