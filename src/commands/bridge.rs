//! `tenfold bridge`: run beside a Filecoin node, act as its remote prover, and pass the work to a
//! coordinator.

use std::net::{SocketAddr, ToSocketAddrs};

use anyhow::{Context, bail, ensure};
use clap::builder::BoolishValueParser;
use tenfold_bridge::curio::{self, Address, Forward, Listener, Others, UnixSocket};
use tenfold_bridge::damocles::Stage;
use tenfold_bridge::{Bridge, BridgeOptions, damocles, lotus};
use tenfold_client::Client;
use tenfold_common::origin::OriginGuard;
use tenfold_coordinator::tokens::Role;
use tokio::net::{TcpListener, lookup_host};
use tokio_util::sync::CancellationToken;

use crate::examples;
use crate::exit::WrongFlags;
use crate::flags::{BodyFlag, ConnectionFlags, ListenFlags, PriorityFlag, Time, one_of};
use crate::runtime::{block_on, stop_on_signal};
use crate::token_check;

#[derive(clap::Args)]
#[command(mut_arg("priority", |flag| flag.global(true).env("TENFOLD_PRIORITY").help("low, normal, high or critical, for a call that names no priority")))]
pub struct Args {
    #[command(subcommand)]
    node: Node,

    #[command(flatten)]
    urgency: PriorityFlag,

    /// How long a job keeps running after its caller has left, so that the node's retry finds it
    #[arg(long, global = true, env = "TENFOLD_CANCEL_AFTER", value_name = "TIME", default_value_t = Time(BridgeOptions::default().cancel_after))]
    cancel_after: Time,

    /// Return 32 and 64 GiB proofs even if the cluster has a test key. The chain rejects them
    #[arg(long, global = true, env = "TENFOLD_TEST_KEYS", value_parser = BoolishValueParser::new())]
    test_keys: bool,

    #[command(flatten)]
    client: ConnectionFlags,
}

#[derive(clap::Subcommand)]
enum Node {
    /// Answer Curio's gRPC call Prove. It needs --all-kinds, --forward or --porep-only
    #[command(after_help = examples::BRIDGE_CURIO)]
    Curio(CurioArgs),
    /// Answer Lotus's remote commit2 POST
    #[command(after_help = examples::BRIDGE_LOTUS)]
    Lotus(LotusArgs),
    /// Be Damocles's external processor for one stage, on standard input and output
    #[command(after_help = examples::BRIDGE_DAMOCLES)]
    Damocles(DamoclesArgs),
}

#[derive(clap::Args)]
#[command(mut_arg("listen", |flag| flag.default_value("127.0.0.1:7711").help("The address to listen on: `HOST:PORT` or `unix:///PATH`")))]
struct CurioArgs {
    #[command(flatten)]
    listener: ListenFlags<Address>,

    /// Have the cluster prove PoRep, SnapDeals, WindowPoSt and WinningPoSt
    #[arg(long, env = "TENFOLD_ALL_KINDS", value_parser = BoolishValueParser::new())]
    all_kinds: bool,

    /// With --all-kinds, give a PoSt that the cluster cannot prove in time to the prover at this address
    #[arg(long, env = "TENFOLD_FALLBACK", value_name = "ADDR")]
    fallback: Option<Address>,

    /// Pass SnapDeals and PoSt on to the prover at this address
    #[arg(long, env = "TENFOLD_FORWARD", value_name = "ADDR")]
    forward: Option<Address>,

    /// Refuse SnapDeals and PoSt. Safe only if that Curio process runs neither
    #[arg(long, env = "TENFOLD_POREP_ONLY", value_parser = BoolishValueParser::new())]
    porep_only: bool,
}

#[derive(clap::Args)]
#[command(mut_arg("listen", |flag| flag.default_value("127.0.0.1:7712")))]
struct LotusArgs {
    #[command(flatten)]
    listener: ListenFlags<String>,
}

#[derive(clap::Args)]
struct DamoclesArgs {
    /// The stage under whose name Damocles lists this processor
    #[arg(long, default_value = "c2", value_parser = one_of(Stage::ALL.iter().map(|&it| (it.name(), it))))]
    stage: Stage,

    #[command(flatten)]
    body: BodyFlag,
}

/// What the Curio bridge does with SnapDeals and PoSt.
enum CurioMode {
    Prove { fallback: Option<Forward> },
    Leave(Others),
}

/// Listens on a TCP address, which must be loopback unless `allow_anonymous` is set.
async fn bind_tcp(address: &str, allow_anonymous: bool) -> anyhow::Result<TcpListener> {
    let failed = || format!("cannot listen on {address}");
    let addresses: Vec<_> = lookup_host(address).await.with_context(failed)?.collect();
    let is_local = |address: &SocketAddr| address.ip().to_canonical().is_loopback();
    ensure!(
        allow_anonymous || addresses.iter().all(is_local),
        "{address} is reachable from other machines, and a node sends no credentials: run the \
         bridge beside the node, or pass --allow-anonymous to let anyone use its token"
    );
    (TcpListener::bind(&addresses[..]).await).with_context(failed)
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let client = args.client.client()?;
    if client.exposes_token() {
        tracing::warn!("the token crosses the network unencrypted: use an https:// coordinator");
    }
    let mut options = BridgeOptions::default();
    (options.priority, options.cancel_after) = (args.urgency.priority, args.cancel_after.0);
    options.test_keys = args.test_keys;
    block_on(async {
        let (stop, bridge) = (stop_on_signal()?, Bridge::new(client.clone(), &options));
        tokio::spawn(check_cluster(client));
        serve(bridge, args.node, stop).await
    })
}

/// Tries the coordinator at start. Otherwise a wrong URL or token would go unnoticed until a node calls.
async fn check_cluster(client: Client) {
    match token_check::check(&client, Role::Submitter).await {
        Ok(caller) => tracing::info!(
            "the coordinator answers: {}",
            token_check::describe(&caller)
        ),
        Err(fault) => tracing::warn!("a sector's calls will be held until this is fixed: {fault}"),
    }
}

/// Serves until `stop`, which ends the held calls. Their jobs keep running, for the node's retry to find.
async fn serve(bridge: Bridge, node: Node, stop: CancellationToken) -> anyhow::Result<()> {
    match node {
        Node::Curio(args) => {
            let mode = args.mode()?;
            let (listener, address) = args.bind().await?;
            tracing::info!("listening on {address}");
            let max_body = args.listener.body.max_body.to_usize();
            match mode {
                CurioMode::Prove { fallback } => {
                    curio::serve_all_kinds(bridge, fallback, listener, max_body, stop).await?;
                }
                CurioMode::Leave(others) => {
                    curio::serve_until(bridge, others, listener, max_body, stop).await?;
                }
            }
        }
        Node::Lotus(LotusArgs { listener: flags }) => {
            let listener = bind_tcp(&flags.listen, flags.allow_anonymous).await?;
            tracing::info!("listening on http://{}", listener.local_addr()?);
            let guard = OriginGuard::new(flags.allow_anonymous, Some(&flags.listen));
            let serving =
                lotus::serve_guarded(bridge, listener, flags.body.max_body.to_usize(), guard);
            stop.run_until_cancelled(serving).await.transpose()?;
        }
        Node::Damocles(DamoclesArgs { stage, body }) => {
            let (input, output) = (tokio::io::stdin(), tokio::io::stdout());
            let max_body = body.max_body.to_usize();
            let serving = damocles::serve_stage(bridge, stage, input, output, max_body);
            stop.run_until_cancelled(serving).await.transpose()?;
        }
    }
    Ok(())
}

impl CurioArgs {
    fn mode(&self) -> anyhow::Result<CurioMode> {
        ensure!(
            self.all_kinds || self.fallback.is_none(),
            WrongFlags("--fallback needs --all-kinds")
        );
        let connect = |address: &Address| {
            ensure!(
                !leads_to(address, &self.listener.listen),
                WrongFlags("the other prover's address is this bridge's own address")
            );
            Ok(Forward::to(address.clone())?)
        };
        Ok(match (self.all_kinds, &self.forward, self.porep_only) {
            (true, None, false) => CurioMode::Prove {
                fallback: self.fallback.as_ref().map(connect).transpose()?,
            },
            (false, Some(address), false) => CurioMode::Leave(Others::Forward(connect(address)?)),
            (false, None, true) => CurioMode::Leave(Others::Refuse),
            (false, None, false) => bail!(WrongFlags(
                "Curio also sends SnapDeals and PoSt to this address, and has no fallback, so a \
                 bridge that ignored them would cost you blocks and power. Pass --all-kinds to have \
                 the cluster prove them, --forward ADDR to hand them to another prover, or \
                 --porep-only if that Curio process runs neither"
            )),
            _ => bail!(WrongFlags(
                "--all-kinds, --forward and --porep-only exclude each other"
            )),
        })
    }

    async fn bind(&self) -> anyhow::Result<(Listener, String)> {
        let address = self.listener.listen.to_string();
        match &self.listener.listen {
            Address::Tcp(_) => {
                let listener = bind_tcp(&address, self.listener.allow_anonymous).await?;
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

/// Whether a connection to `address` would reach the server that listens at `listen`.
fn leads_to(address: &Address, listen: &Address) -> bool {
    let (Address::Tcp(to), Address::Tcp(at)) = (address, listen) else {
        return address == listen;
    };
    let resolve = |text: &str| text.to_socket_addrs().into_iter().flatten();
    let is_same = |to: SocketAddr, at: SocketAddr| {
        to == at || (at.ip().is_unspecified() && to.ip().is_loopback())
    };
    to.port() == at.port()
        && resolve(to.as_str()).any(|to| resolve(at.as_str()).any(|at| is_same(to, at)))
}
