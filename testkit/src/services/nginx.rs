//! nginx as a reverse proxy that ends TLS, with every timeout and limit at its default.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use super::{Certificates, servers};
use crate::{Process, free_port};

/// An nginx server.
pub struct Nginx {
    /// The server's process.
    pub process: Process,
    /// The server's port, which takes only HTTPS.
    pub port: u16,
    dir: TempDir,
}

impl Nginx {
    /// Starts a server that passes every request on to the URL `upstream`.
    pub fn start(upstream: &str, tls: &Certificates) -> Self {
        let (dir, port) = (TempDir::new().unwrap(), free_port());
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = folders.map(|name| format!("{name}_temp_path {name};"));
        // One process never changes its user, but root's nginx looks it up, and Debian lacks the default.
        let config = format!(
            "daemon off; master_process off; user root; pid pid; error_log stderr;
             events {{}}
             http {{
                 {}
                 log_format short '$status $uri';
                 access_log requests short;
                 server {{
                     listen 127.0.0.1:{port} ssl;
                     ssl_certificate {};
                     ssl_certificate_key {};
                     location / {{ proxy_pass {upstream}; }}
                 }}
             }}",
            folders.join(" "),
            tls.certificate().display(),
            tls.key().display(),
        );
        fs::write(dir.path().join("nginx.conf"), config).unwrap();
        let mut command = Command::new(servers("nginx").join("nginx"));
        command.arg("-p").arg(dir.path());
        command.args(["-c", "nginx.conf", "-e", "stderr"]);
        let mut process = Process::start("nginx", command);
        process.wait_for_port(port);
        Self { process, port, dir }
    }

    /// The status of each request for `path` that has ended so far.
    pub fn statuses(&self, path: &str) -> Vec<u16> {
        let log = fs::read_to_string(self.dir.path().join("requests")).unwrap();
        let statuses = log.lines().filter_map(|line| line.strip_suffix(path));
        statuses.map(|it| it.trim().parse().unwrap()).collect()
    }
}
