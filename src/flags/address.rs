//! The value of a flag that says where to listen.

use std::net::{SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use anyhow::Context;
use tokio::net::TcpListener;

/// A `HOST:PORT`, whose host is a name or an IP address.
#[derive(Clone)]
pub struct ListenAddress {
    pub written: String,
    pub socket: SocketAddr,
}

impl ListenAddress {
    pub async fn bind(&self) -> anyhow::Result<TcpListener> {
        let listener = TcpListener::bind(self.socket).await;
        listener.with_context(|| format!("cannot listen on {}", self.socket))
    }
}

impl FromStr for ListenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = |cause: &dyn std::fmt::Display| {
            format!(
                "expected HOST:PORT, such as localhost:7710, 0.0.0.0:7710 or [::1]:7710: {cause}"
            )
        };
        let written = text.trim().to_owned();
        let sockets = written.to_socket_addrs().map_err(|error| wrong(&error))?;
        // `localhost` may be ::1 first, but clients look for a coordinator at 127.0.0.1.
        let socket = sockets.min_by_key(SocketAddr::is_ipv6);
        let socket = socket.ok_or_else(|| wrong(&"the name has no address"))?;
        Ok(Self { written, socket })
    }
}
