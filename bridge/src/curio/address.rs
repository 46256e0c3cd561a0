//! Addresses as Curio writes them, and listening on one.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs, io};

use tokio::net::{TcpListener, UnixListener, UnixStream};
use tonic::codegen::http::uri::Authority;

/// Where a gRPC server listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// `HOST:PORT`.
    Tcp(Authority),
    /// `unix://PATH`.
    Unix(PathBuf),
}

/// Text that is not an [`Address`].
#[derive(Debug, thiserror::Error)]
#[error("expected HOST:PORT or unix:///PATH")]
pub struct InvalidAddress;

impl FromStr for Address {
    type Err = InvalidAddress;

    fn from_str(text: &str) -> Result<Self, InvalidAddress> {
        let address = match text.strip_prefix("unix://").or(text.strip_prefix("unix:")) {
            Some(path) => (!path.is_empty()).then(|| Self::Unix(path.into())),
            None => (text.strip_prefix("http://").unwrap_or(text).parse().ok())
                .filter(|tcp: &Authority| tcp.port().is_some() && !tcp.host().is_empty())
                .filter(|tcp| !tcp.as_str().contains('@'))
                .map(Self::Tcp),
        };
        address.ok_or(InvalidAddress)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(authority) => authority.fmt(f),
            Self::Unix(path) => write!(f, "unix://{}", path.display()),
        }
    }
}

/// A bound socket.
#[derive(Debug)]
pub enum Listener {
    /// On TCP.
    Tcp(TcpListener),
    /// On a Unix socket.
    Unix(UnixSocket),
}

/// A listening Unix socket. Dropping it removes its file.
#[derive(Debug)]
pub struct UnixSocket {
    pub(super) listener: UnixListener,
    path: PathBuf,
}

impl UnixSocket {
    /// Listens at `path`. A stale socket that a killed process left there is replaced. A socket in
    /// use, or any other file, is an error.
    pub async fn bind(path: &Path) -> io::Result<Self> {
        let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
        let is_refusal = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
        if is_socket && UnixStream::connect(path).await.is_err_and(is_refusal) {
            fs::remove_file(path)?;
        }
        Ok(Self {
            listener: UnixListener::bind(path)?,
            path: path.to_owned(),
        })
    }
}

impl Drop for UnixSocket {
    fn drop(&mut self) {
        // An error is harmless, since the next `bind` replaces a stale socket.
        let _ = fs::remove_file(&self.path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_curio_writes_them() {
        for (text, shown) in [
            ("127.0.0.1:9820", "127.0.0.1:9820"),
            ("http://[::1]:9820", "[::1]:9820"),
            ("unix:///run/a.sock", "unix:///run/a.sock"),
            ("unix:a.sock", "unix://a.sock"),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), shown);
        }
        for text in [
            "",
            "9820",
            ":9820",
            "unix://",
            "https://a:1",
            "me:secret@a:1",
        ] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
