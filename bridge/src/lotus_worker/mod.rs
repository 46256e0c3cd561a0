//! Lotus's worker protocol: the bridge joins a `lotus-miner` as a `lotus-worker` would.
//!
//! Both sides speak JSON-RPC over HTTP. The miner hands over a Commit2 or a ProveReplicaUpdate2 in one
//! call, and later gets the proof in a call from the worker. A PoSt call blocks until it is proved.

mod api_info;
mod inspect;
mod membership;
mod miner;
mod post;
mod post_call;
mod sealing;
mod server;
mod store;
mod wire;

use std::io;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use backon::Retryable;
use futures_util::future::join_all;
use tenfold_common::retry::backoff;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use self::api_info::{ApiInfo, InvalidApiInfo};
pub use self::inspect::MinersWorker;
use self::membership::{Membership, Role};
pub use self::miner::{Identity, MinerApi, MinerError};
use self::sealing::Sealing;
use self::store::CallStore;
use crate::Bridge;

/// How the name starts under which the miner lists a bridge.
const NAME: &str = "tenfold";

/// The settings of a bridge that joins a miner.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The `HOST:PORT` at which the miner reaches the bridge.
    pub advertise: String,
    /// The folder that keeps the open calls.
    pub data_dir: PathBuf,
    /// How many calls of each sealing task the miner may have open.
    pub max_calls: NonZeroUsize,
    /// The largest call, in bytes.
    pub max_body: usize,
    /// Whether to join as a WindowPoSt worker too.
    pub window_post: bool,
    /// Whether to join as a WinningPoSt worker too.
    pub winning_post: bool,
}

impl Options {
    /// The default of [`Options::max_calls`].
    pub const MAX_CALLS: NonZeroUsize = NonZeroUsize::new(32).unwrap();

    /// The settings for sealing alone.
    pub fn new(advertise: String, data_dir: PathBuf) -> Self {
        Self {
            advertise,
            data_dir,
            max_calls: Self::MAX_CALLS,
            max_body: crate::DEFAULT_MAX_BODY,
            window_post: false,
            winning_post: false,
        }
    }
}

/// The bridge cannot start, or cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// The folder of open calls is unusable.
    #[error("cannot keep calls in {}", .0.display())]
    Folder(PathBuf, #[source] io::Error),
    /// The miner refuses the token, or is no miner.
    #[error(transparent)]
    Miner(#[from] MinerError),
    /// The listener has failed.
    #[error(transparent)]
    Listener(io::Error),
}

/// What all calls share.
struct Worker {
    bridge: Bridge,
    miner: MinerApi,
    identity: Identity,
    options: Options,
    sealing: Sealing,
}

/// Finishes the calls that an earlier run left open, joins the miner, and answers it until `stop`.
///
/// It then leaves the miner, and returns once the miner has noticed and every request has its answer.
/// The calls that are still open stay on disk, for the next run.
pub async fn serve(
    mut bridge: Bridge,
    miner: MinerApi,
    listener: TcpListener,
    options: Options,
    stop: CancellationToken,
) -> Result<(), ServeError> {
    bridge.never_gives_up = true;
    let folder = options.data_dir.join("calls");
    let opened = CallStore::open(&folder);
    let (store, open_calls) = opened.map_err(|error| ServeError::Folder(folder, error))?;
    let Some(identity) = stop.run_until_cancelled(meet(&bridge, &miner)).await else {
        return Ok(());
    };
    let worker = Arc::new(Worker {
        identity: identity?,
        sealing: Sealing::new(store),
        bridge,
        miner,
        options,
    });
    worker.resume(open_calls);

    let roles = [
        (Role::Sealing, true),
        (Role::WindowPost, worker.options.window_post),
        (Role::WinningPost, worker.options.winning_post),
    ];
    let wanted = roles.into_iter().filter(|&(_, is_wanted)| is_wanted);
    let memberships: Vec<_> = wanted.map(|(role, _)| Membership::new(role)).collect();
    let routes = server::routes(&worker, &memberships);
    let (worker, stop) = (&worker, &stop);
    let left = CancellationToken::new();
    let taking_part = async {
        join_all(memberships.iter().map(|it| it.keep_until(worker, stop))).await;
        left.cancel();
    };
    let serving =
        axum::serve(listener, routes).with_graceful_shutdown(left.clone().cancelled_owned());
    let ((), served) = tokio::join!(taking_part, serving);
    served.map_err(ServeError::Listener)
}

/// Waits until the miner answers, and asks who it is.
async fn meet(bridge: &Bridge, miner: &MinerApi) -> Result<Identity, MinerError> {
    let identity = (|| miner.identify())
        .retry(backoff())
        .when(|error| matches!(error, MinerError::Unreachable(_)))
        .notify(|error, _| bridge.metrics.set_node_fault(Some(error.to_string())))
        .await?;
    let Identity { actor, sector_size } = identity;
    tracing::info!("the miner is {actor}, and has {sector_size} sectors");
    Ok(identity)
}
