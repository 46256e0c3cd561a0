//! Redis.

use std::process::Command;

use tempfile::TempDir;

use super::{Certificates, PASSWORD, programs};
use crate::{Process, free_port};

/// A Redis server.
pub struct Redis {
    /// Its process.
    pub process: Process,
    /// Its URL.
    pub url: String,
    _dir: TempDir,
}

impl Redis {
    /// One that has every write on the disk before it answers.
    pub fn start() -> Self {
        Self::with(&[], None)
    }

    /// One with further settings, and perhaps with TLS alone.
    pub fn with(settings: &[&str], tls: Option<&Certificates>) -> Self {
        let (dir, port) = (TempDir::new().unwrap(), free_port());
        let mut command = Command::new(programs("services").join("redis-server"));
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
