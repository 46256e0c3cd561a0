//! `tenfold bridge`: stand beside a node, and speak its prover's protocol.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::builder::BoolishValueParser;
use tenfold_bridge::curio::{self, Address, Forward, Listener, Others, UnixSocket};
use tenfold_bridge::{Bridge, BridgeOptions, damocles, lotus};
use tenfold_common::ids::Priority;
use tokio::net::{TcpListener, lookup_host};

use crate::exit::WrongFlags;
use crate::service::{ClientOptions, block_on, stop_on_signal};
use crate::{examples, units};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    node: Node,

    /// low, normal, high or critical, for a call that names no priority
    #[arg(long, global = true, env = "TENFOLD_PRIORITY", default_value_t)]
    priority: Priority,

    /// How long a job runs on with nobody waiting for it, so that the node's retry finds it
    #[arg(long, global = true, env = "TENFOLD_CANCEL_AFTER", value_name = "TIME", default_value = "10m", value_parser = units::duration)]
    cancel_after: Duration,

    #[command(flatten)]
    client: ClientOptions,
}

#[derive(clap::Subcommand)]
enum Node {
    /// Answer Curio's gRPC call Prove. It needs --forward or --porep-only
    #[command(after_help = examples::BRIDGE_CURIO)]
    Curio(CurioArgs),
    /// Answer Lotus's remote commit2 POST
    #[command(after_help = examples::BRIDGE_LOTUS)]
    Lotus(LotusArgs),
    /// Be Damocles's external c2 processor, on standard input and output
    #[command(after_help = examples::BRIDGE_DAMOCLES)]
    Damocles,
}

#[derive(clap::Args)]
struct CurioArgs {
    /// The address to listen on: `HOST:PORT` or `unix:///PATH`
    #[arg(
        long,
        env = "TENFOLD_LISTEN",
        value_name = "ADDR",
        default_value = "127.0.0.1:7711"
    )]
    listen: Address,

    /// Pass SnapDeals and PoSt on to the prover at this address
    #[arg(long, env = "TENFOLD_FORWARD", value_name = "ADDR")]
    forward: Option<Address>,

    /// Refuse SnapDeals and PoSt. Safe only if that Curio process runs neither
    #[arg(long, env = "TENFOLD_POREP_ONLY", value_parser = BoolishValueParser::new())]
    porep_only: bool,

    #[command(flatten)]
    door: Door,
}

#[derive(clap::Args)]
struct LotusArgs {
    /// The address to listen on
    #[arg(
        long,
        env = "TENFOLD_LISTEN",
        value_name = "ADDR",
        default_value = "127.0.0.1:7712"
    )]
    listen: String,

    #[command(flatten)]
    door: Door,
}

/// Whom and what a listening bridge lets in.
#[derive(clap::Args)]
struct Door {
    /// Listen beyond loopback, so that anyone who can connect submits jobs with this token
    #[arg(long, env = "TENFOLD_ALLOW_ANONYMOUS", value_parser = BoolishValueParser::new())]
    allow_anonymous: bool,

    /// The largest request
    #[arg(long, env = "TENFOLD_MAX_BODY", value_name = "SIZE", default_value = "768MiB", value_parser = units::size)]
    max_body: u64,
}

impl Door {
    async fn bind(&self, address: &str) -> anyhow::Result<TcpListener> {
        let failed = || format!("cannot listen on {address}");
        let addresses: Vec<_> = lookup_host(address).await.with_context(failed)?.collect();
        let is_local = |address: &SocketAddr| address.ip().to_canonical().is_loopback();
        ensure!(
            self.allow_anonymous || addresses.iter().all(is_local),
            "{address} is reachable from other machines, and a node sends no credentials: run the \
             bridge beside the node, or pass --allow-anonymous to let anyone use its token"
        );
        (TcpListener::bind(&addresses[..]).await).with_context(failed)
    }

    fn max_body(&self) -> usize {
        self.max_body.try_into().unwrap_or(usize::MAX)
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let client = args.client.client()?;
    if client.exposes_token() {
        tracing::warn!("the token crosses the network unencrypted: use an https:// coordinator");
    }
    let mut options = BridgeOptions::default();
    (options.priority, options.cancel_after) = (args.priority, args.cancel_after);
    block_on(async {
        let (stop, bridge) = (stop_on_signal()?, Bridge::new(client.clone(), &options));
        // A wrong URL or token would otherwise show only when the first sector is due.
        tokio::spawn(async move {
            match client.queue().await {
                Ok(_) => tracing::info!("the coordinator answers"),
                Err(error) => tracing::warn!("calls will be held until this is mended: {error}"),
            }
        });
        // Calls under way are dropped, and their jobs run on for the node's retry.
        let served = stop.run_until_cancelled(serve(bridge, args.node)).await;
        served.unwrap_or(Ok(()))
    })
}

async fn serve(bridge: Bridge, node: Node) -> anyhow::Result<()> {
    match node {
        Node::Curio(args) => {
            let others = args.others()?;
            let (listener, address) = args.bind().await?;
            tracing::info!("listening on {address}");
            curio::serve(bridge, others, listener, args.door.max_body()).await?;
        }
        Node::Lotus(args) => {
            let listener = args.door.bind(&args.listen).await?;
            tracing::info!("listening on http://{}", listener.local_addr()?);
            lotus::serve(bridge, listener, args.door.max_body()).await?;
        }
        Node::Damocles => damocles::serve(bridge, tokio::io::stdin(), tokio::io::stdout()).await?,
    }
    Ok(())
}

impl CurioArgs {
    fn others(&self) -> anyhow::Result<Others> {
        match (&self.forward, self.porep_only) {
            (None, true) => Ok(Others::Refuse),
            (Some(address), false) if *address == self.listen => {
                bail!(WrongFlags("--forward names this bridge's own address"))
            }
            (Some(address), false) => Ok(Others::Forward(Forward::to(address.clone())?)),
            (Some(_), true) => bail!(WrongFlags("--forward and --porep-only exclude each other")),
            (None, false) => bail!(WrongFlags(
                "Curio also sends SnapDeals and PoSt to this address, and has no fallback, so a \
                 bridge that ignored them would cost you blocks and power. Pass --forward ADDR to \
                 hand them to another prover, or --porep-only if that Curio process runs neither"
            )),
        }
    }

    async fn bind(&self) -> anyhow::Result<(Listener, String)> {
        let address = self.listen.to_string();
        match &self.listen {
            Address::Tcp(_) => {
                let listener = self.door.bind(&address).await?;
                let address = listener.local_addr()?.to_string();
                Ok((Listener::Tcp(listener), address))
            }
            Address::Unix(path) => {
                let socket = UnixSocket::bind(path).await;
                let socket = socket.with_context(|| format!("cannot listen on {address}"))?;
                Ok((Listener::Unix(socket), address))
            }
        }
    }
}
