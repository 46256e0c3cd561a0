//! MinIO, which stands in for S3.

use std::process::Command;

use tempfile::TempDir;

use super::{Certificates, PASSWORD, servers};
use crate::{Process, free_port};

/// A MinIO server with one bucket.
pub struct Minio {
    /// The server's process.
    pub process: Process,
    endpoint: String,
    _dir: TempDir,
}

impl Minio {
    /// The bucket's URL.
    pub const BUCKET: &str = "s3://tenfold";

    /// Starts a server, and waits until it listens. It may still answer 503 for a moment.
    pub fn start(tls: Option<&Certificates>) -> Self {
        let (dir, port) = (TempDir::new().unwrap(), free_port());
        std::fs::create_dir_all(dir.path().join("data/tenfold")).unwrap();
        let mut command = Command::new(servers("services").join("minio"));
        command
            .current_dir(&dir)
            .env("HOME", dir.path())
            .envs([
                ("MINIO_ROOT_USER", "tenfold"),
                ("MINIO_ROOT_PASSWORD", PASSWORD),
            ])
            .envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")])
            .args(["server", "--address", &format!("127.0.0.1:{port}")]);
        if let Some(tls) = tls {
            command.arg("--certs-dir").arg(tls.dir.path());
        }
        command.arg("data");
        let mut process = Process::start("minio", command);
        process.wait_for_port(port);
        let scheme = if tls.is_some() { "https" } else { "http" };
        Self {
            process,
            endpoint: format!("{scheme}://127.0.0.1:{port}"),
            _dir: dir,
        }
    }

    /// The environment variables that point an S3 client at this server. They include credentials, so
    /// that the client does not ask a cloud's metadata service for any.
    pub fn settings(&self) -> Vec<(String, String)> {
        let settings = [
            ("AWS_ENDPOINT_URL_S3", self.endpoint.as_str()),
            ("AWS_ACCESS_KEY_ID", "tenfold"),
            ("AWS_SECRET_ACCESS_KEY", PASSWORD),
        ];
        settings.map(|(k, v)| (k.to_owned(), v.to_owned())).into()
    }
}
