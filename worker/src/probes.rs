//! The server of the metrics and the health probes, for a process that has no API. It needs no token.

use std::collections::VecDeque;
use std::future::ready;
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsFd;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use axum::serve::{Listener, ListenerExt};
use tenfold_common::metrics::CONTENT_TYPE;
use tokio::net::TcpListener;

/// A scrape or a probe ends long before this many others have begun.
const MAX_CONNECTIONS: usize = 32;

/// Answers `/metrics`, `/healthz` and `/readyz` until the future is dropped. `readiness` says why the
/// process is not ready, if it is not.
pub async fn serve_probes(
    listener: TcpListener,
    metrics: impl Fn() -> String + Clone + Send + Sync + 'static,
    readiness: impl Fn() -> Result<(), String> + Clone + Send + Sync + 'static,
) -> std::io::Result<()> {
    let metrics = move || ready(([(header::CONTENT_TYPE, CONTENT_TYPE)], metrics()));
    let readiness = move || {
        let unready = |why| (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n"));
        ready(readiness().map(|()| "ready\n").map_err(unready))
    };
    let router = Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness));
    axum::serve(newest_only(listener), router).await
}

/// A listener that ends each connection once [`MAX_CONNECTIONS`] newer ones have come, so that they
/// cannot use up the open files.
fn newest_only(listener: TcpListener) -> impl Listener<Addr = std::net::SocketAddr> {
    let mut newest = VecDeque::new();
    listener.tap_io(move |socket| {
        newest.extend(socket.as_fd().try_clone_to_owned().map(TcpStream::from));
        if newest.len() > MAX_CONNECTIONS
            && let Some(oldest) = newest.pop_front()
        {
            // This fails only if the connection has ended already.
            let _ = oldest.shutdown(Shutdown::Both);
        }
    })
}
