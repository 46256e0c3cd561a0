//! `tenfold bridge curio`: choosing what becomes of SnapDeals and PoSt, and where to listen.

use std::net::{SocketAddr, ToSocketAddrs};

use anyhow::{Context, bail, ensure};
use clap::builder::BoolishValueParser;
use tenfold_bridge::Bridge;
use tenfold_bridge::curio::{self, Address, Forward, Listener, Others, UnixSocket};
use tokio_util::sync::CancellationToken;

use super::bind_tcp;
use crate::exit::WrongFlags;
use crate::flags::ListenFlags;

#[derive(clap::Args)]
#[command(mut_arg("listen", |flag| flag.default_value("127.0.0.1:7711").help("The address to listen on: `HOST:PORT` or `unix:///PATH`")))]
pub struct CurioArgs {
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

/// What the Curio bridge does with SnapDeals and PoSt.
enum CurioMode {
    Prove { fallback: Option<Forward> },
    Leave(Others),
}

impl CurioArgs {
    pub async fn serve(self, bridge: Bridge, stop: CancellationToken) -> anyhow::Result<()> {
        let mode = self.mode()?;
        let (listener, address) = self.bind().await?;
        tracing::info!("listening on {address}");
        let max_body = self.listener.body.max_body.to_usize();
        match mode {
            CurioMode::Prove { fallback } => {
                curio::serve_all_kinds(bridge, fallback, listener, max_body, stop).await?;
            }
            CurioMode::Leave(others) => {
                curio::serve_until(bridge, others, listener, max_body, stop).await?;
            }
        }
        Ok(())
    }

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
