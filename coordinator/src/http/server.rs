//! Listening: sockets, TLS, timeouts and an orderly end.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tenfold_common::download::Mirror;
use tenfold_common::origin::OriginGuard;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::connections::{self, Connection, Connections};
use super::tls::{TlsFiles, acceptor};
use super::{Api, description, router};
use crate::intake::{Intake, Limits};
use crate::sharing::Shares;
use crate::tokens::{Gate, TokenError, TokenFile};
use crate::{Coordinator, Error};

/// How long requests under way get to finish at shutdown.
const GRACE: Duration = Duration::from_secs(3);

/// The size of a connection's buffer, and so of the largest head of a request.
const BUFFER_BYTES: usize = 64 << 10;

/// The least time between two warnings that connections are being closed.
const WARN_EVERY: Duration = Duration::from_secs(600);

/// How to serve the API.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerOptions {
    /// The address. Port 0 picks a free one.
    pub listen: SocketAddr,
    /// The `HOST:PORT` that `listen` was resolved from. Without tokens, a request must be addressed
    /// to that host or to loopback.
    pub listen_name: Option<String>,
    /// The tokens to require. Without them, every caller is an admin.
    pub tokens: Option<TokenFile>,
    /// Whether to listen beyond loopback, and answer to any name, even without tokens.
    pub allow_anonymous: bool,
    /// Whether to hide the cluster from submitters: its volume, its workers and their errors.
    pub hide_cluster: bool,
    /// Serves HTTPS instead of HTTP.
    pub tls: Option<TlsFiles>,
    /// The bounds on intake.
    pub limits: Limits,
    /// The most connections. The default is half the process's limit on open files, up to 8,192.
    /// Half of them may wait for jobs, and a quarter may upload.
    pub max_connections: Option<usize>,
    /// The key files that workers may download. By default there are none.
    #[doc(hidden)]
    pub keys: Mirror,
}

impl ServerOptions {
    /// Plain HTTP on `listen`, without tokens.
    pub fn new(listen: SocketAddr) -> Self {
        Self {
            listen,
            listen_name: None,
            tokens: None,
            allow_anonymous: false,
            hide_cluster: false,
            tls: None,
            limits: Limits::default(),
            max_connections: None,
            keys: Mirror::default(),
        }
    }

    /// Refuses to open the API to a network by accident.
    pub fn check(&self) -> Result<(), ServerError> {
        let is_local = self.listen.ip().to_canonical().is_loopback();
        match is_local || self.tokens.is_some() || self.allow_anonymous {
            true => Ok(()),
            false => Err(ServerError::Exposed(self.listen)),
        }
    }
}

/// The server could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServerError {
    /// It would be open to a network.
    #[error(
        "{0} is reachable from other machines, and there are no tokens: \
         pass --tokens FILE, or --allow-anonymous to let anyone in"
    )]
    Exposed(SocketAddr),
    /// The address cannot be had.
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    /// A TLS file is unusable.
    #[error("cannot use {} for TLS: {}", .0.display(), .1)]
    Tls(PathBuf, String),
    /// The token file is unusable.
    #[error(transparent)]
    Tokens(#[from] TokenError),
    /// Intake cannot be set up.
    #[error(transparent)]
    Intake(#[from] Error),
}

/// A coordinator with its socket.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    max_connections: usize,
    api: Arc<Api>,
    pending: watch::Sender<Option<String>>,
}

impl Server {
    /// Binds the socket. Nothing is answered until [`run`](Self::run).
    pub async fn bind(
        coordinator: Arc<Coordinator>,
        options: ServerOptions,
    ) -> Result<Self, ServerError> {
        options.check()?;
        let tls = options.tls.as_ref().map(acceptor).transpose()?;
        let pending = watch::Sender::new(None);
        let max_connections = options
            .max_connections
            .unwrap_or_else(connections::affordable);
        let max_connections = max_connections.max(4);
        let mut limits = options.limits;
        limits.max_uploads = limits.max_uploads.min(max_connections / 4);
        let api = Api {
            origins: OriginGuard::new(options.allow_anonymous, options.listen_name.as_deref()),
            waits: Shares::new(max_connections as u64 / 2),
            gate: (options
                .tokens
                .map(|file| Gate::open(file, coordinator.clone())))
            .transpose()?,
            hides_cluster: options.hide_cluster,
            intake: Intake::new(coordinator.circuits.clone(), limits)?,
            coordinator,
            keys: options.keys,
            pending: pending.subscribe(),
            stopping: CancellationToken::new(),
            description: description(),
        };
        let failed = |error| ServerError::Listen(options.listen, error);
        let listener = listen(options.listen).map_err(failed)?;
        Ok(Self {
            address: listener.local_addr().map_err(failed)?,
            listener,
            tls,
            max_connections,
            api: Arc::new(api),
            pending,
        })
    }

    /// Where it listens.
    pub fn url(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.address)
    }

    /// While this holds a reason, `/readyz` gives it and says that the process is not ready.
    pub fn pending(&self) -> watch::Sender<Option<String>> {
        self.pending.clone()
    }

    /// Serves and reconciles until `stop` is cancelled.
    pub async fn run(self, stop: CancellationToken) {
        tracing::info!("listening on {}", self.url());
        let mut connections = JoinSet::new();
        let watch_tokens = async {
            match &self.api.gate {
                Some(gate) => gate.watch().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = watch_tokens => {}
            () = self.accept(&mut connections) => {}
            () = self.api.coordinator.reconcile() => {}
            () = self.api.coordinator.keep_history() => {}
            () = self.api.coordinator.watch_services(&self.api.intake.limits.spool_dir) => {}
            () = stop.cancelled() => {}
        }
        drop(self.listener);
        self.api.stopping.cancel();
        let finished = async { while connections.join_next().await.is_some() {} };
        // What is left after that is cut off when the set is dropped.
        let _ = tokio::time::timeout(GRACE, finished).await;
    }

    async fn accept(&self, tasks: &mut JoinSet<()>) {
        let (router, connections) = (
            router(self.api.clone()),
            Connections::new(self.max_connections),
        );
        let mut warned_at: Option<Instant> = None;
        loop {
            while tasks.try_join_next().is_some() {}
            let socket = match self.listener.accept().await {
                Ok((socket, _)) => socket,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(500)).await;
                    continue;
                }
            };
            if connections.is_full() && warned_at.is_none_or(|at| at.elapsed() > WARN_EVERY) {
                warned_at = Some(Instant::now());
                tracing::warn!(
                    "{} connections are open, so each new one closes another. The limit is half \
                     of `ulimit -n`, up to 8,192",
                    self.max_connections
                );
            }
            let connection = connections.admit().await;
            let closing = connection.closing.clone();
            let (tls, api) = (self.tls.clone(), self.api.clone());
            let serving = connect(socket, connection, tls, router.clone(), api);
            tasks.spawn(closing.run_until_cancelled_owned(serving).map(drop));
        }
    }
}

/// Like [`TcpListener::bind`], with a backlog that one client's burst of connections does not fill.
fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

async fn connect(
    socket: TcpStream,
    connection: Arc<Connection>,
    tls: Option<TlsAcceptor>,
    router: Router,
    api: Arc<Api>,
) {
    // Only latency depends on it.
    let _ = socket.set_nodelay(true);
    // The timeouts on requests do not catch a client that stops reading its answers.
    #[cfg(target_os = "linux")]
    if let Err(error) =
        socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(api.intake.limits.client_timeout))
    {
        tracing::debug!("a connection has no timeout on writing: {error}");
    }
    let Some(tls) = tls else {
        return serve(socket, connection, router, &api).await;
    };
    match tokio::time::timeout(api.intake.limits.client_timeout, tls.accept(socket)).await {
        Ok(Ok(socket)) => serve(socket, connection, router, &api).await,
        Ok(Err(error)) => tracing::debug!("a TLS handshake failed: {error}"),
        Err(_) => tracing::debug!("a TLS handshake timed out"),
    }
}

async fn serve(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    connection: Arc<Connection>,
    router: Router,
    api: &Api,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(connection.clone());
        router.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(api.intake.limits.client_timeout)
        .max_buf_size(BUFFER_BYTES)
        .serve_connection(TokioIo::new(socket), service);
    let mut connection = std::pin::pin!(connection);
    let outcome = match api.stopping.run_until_cancelled(connection.as_mut()).await {
        Some(outcome) => outcome,
        None => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = outcome {
        tracing::trace!("a connection ended early: {error}");
    }
}
