//! `tenfold bridge`: run beside a Filecoin node, act as its remote prover, and pass the work to a
//! coordinator.

mod curio;
mod lotus_worker;

use std::net::SocketAddr;

use anyhow::{Context, ensure};
use clap::builder::BoolishValueParser;
use tenfold_bridge::damocles::Stage;
use tenfold_bridge::{Bridge, BridgeOptions, damocles, lotus};
use tenfold_client::Client;
use tenfold_common::origin::OriginGuard;
use tenfold_coordinator::tokens::Role;
use tokio::net::{TcpListener, lookup_host};
use tokio_util::sync::CancellationToken;

use self::curio::CurioArgs;
use self::lotus_worker::LotusWorkerArgs;
use crate::examples;
use crate::flags::{
    BodyFlag, ConnectionFlags, ListenAddress, ListenFlags, PriorityFlag, ReadFlags, Time, one_of,
};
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

    /// Serve the bridge's /metrics, /healthz and /readyz at this address, without a token
    #[arg(
        long,
        global = true,
        env = "TENFOLD_METRICS_LISTEN",
        value_name = "ADDR"
    )]
    metrics_listen: Option<ListenAddress>,

    #[command(flatten)]
    client: ConnectionFlags,
}

#[derive(clap::Subcommand)]
enum Node {
    /// Answer Curio's gRPC call Prove. It needs --all-kinds, --forward or --porep-only
    #[command(after_help = examples::BRIDGE_CURIO)]
    Curio(CurioArgs),
    /// Join a Lotus miner as a worker, for Commit2 and ProveReplicaUpdate2, and for PoSt if asked
    #[command(after_help = examples::BRIDGE_LOTUS_WORKER)]
    LotusWorker(LotusWorkerArgs),
    /// Answer Lotus's remote commit2 POST, which it sends only for imported sectors
    #[command(after_help = examples::BRIDGE_LOTUS)]
    Lotus(LotusArgs),
    /// Be Damocles's external processor for one stage, on standard input and output
    #[command(after_help = examples::BRIDGE_DAMOCLES)]
    Damocles(DamoclesArgs),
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
    reads: ReadFlags,
    #[command(flatten)]
    body: BodyFlag,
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
    if let Node::LotusWorker(LotusWorkerArgs { reads, .. })
    | Node::Damocles(DamoclesArgs { reads, .. }) = &args.node
    {
        options.reads = reads.options();
    }
    block_on(async {
        let (stop, bridge) = (stop_on_signal()?, Bridge::new(client.clone(), &options));
        tokio::spawn(check_cluster(client));
        if let Some(address) = &args.metrics_listen {
            serve_metrics(&bridge, address.bind().await?)?;
        }
        serve(bridge, args.node, stop).await
    })
}

/// Serves the metrics and the probes in the background, until the process ends.
fn serve_metrics(bridge: &Bridge, listener: TcpListener) -> anyhow::Result<()> {
    tracing::info!(
        "metrics and probes are at http://{}",
        listener.local_addr()?
    );
    let [watched, scraped, probed] = [(); 3].map(|()| bridge.clone());
    tokio::spawn(async move { watched.watch_cluster().await });
    let (metrics, readiness) = (move || scraped.metrics(), move || probed.readiness());
    tokio::spawn(tenfold_worker::serve_probes(listener, metrics, readiness));
    Ok(())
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
        Node::Curio(args) => args.serve(bridge, stop).await?,
        Node::LotusWorker(args) => args.serve(bridge, stop).await?,
        Node::Lotus(LotusArgs { listener: flags }) => {
            let listener = bind_tcp(&flags.listen, flags.allow_anonymous).await?;
            tracing::info!("listening on http://{}", listener.local_addr()?);
            let guard = OriginGuard::new(flags.allow_anonymous, Some(&flags.listen));
            let serving =
                lotus::serve_guarded(bridge, listener, flags.body.max_body.to_usize(), guard);
            stop.run_until_cancelled(serving).await.transpose()?;
        }
        Node::Damocles(DamoclesArgs { stage, body, .. }) => {
            let (input, output) = (tokio::io::stdin(), tokio::io::stdout());
            let max_body = body.max_body.to_usize();
            let serving = damocles::serve_stage(bridge, stage, input, output, max_body);
            stop.run_until_cancelled(serving).await.transpose()?;
        }
    }
    Ok(())
}
