//! Redis, with a password and an append-only file.

use std::process::Command;

use tempfile::TempDir;

use super::{Certificates, PASSWORD, servers};
use crate::{Process, free_port};

/// A Redis server.
pub struct Redis {
    /// The server's process.
    pub process: Process,
    /// The server's URL, with the password.
    pub url: String,
    _dir: TempDir,
}

impl Redis {
    /// Starts a server that syncs every write to disk before it answers.
    pub fn start() -> Self {
        Self::with(&[], None)
    }

    /// Starts a server with further command-line settings. With `tls`, it accepts only TLS.
    pub fn with(settings: &[&str], tls: Option<&Certificates>) -> Self {
        let (dir, port) = (TempDir::new().unwrap(), free_port());
        let mut command = Command::new(servers("services").join("redis-server"));
        command.current_dir(&dir);
        command.args([
            "--bind",
            "127.0.0.1",
            "--requirepass",
            PASSWORD,
            "--save",
            "",
        ]);
        command
            .args(["--appendonly", "yes", "--appendfsync", "always"])
            .args(settings);
        if let Some(tls) = tls {
            command.arg("--tls-cert-file").arg(tls.certificate());
            command.arg("--tls-key-file").arg(tls.key());
            command.args(["--tls-auth-clients", "no", "--port", "0", "--tls-port"]);
        } else {
            command.arg("--port");
        }
        command.arg(port.to_string());
        let mut process = Process::start("redis", command);
        process.wait_for_port(port);
        let scheme = if tls.is_some() { "rediss" } else { "redis" };
        Self {
            process,
            url: format!("{scheme}://:{PASSWORD}@127.0.0.1:{port}"),
            _dir: dir,
        }
    }
}
