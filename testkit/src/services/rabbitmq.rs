//! RabbitMQ, with the two users that the manual describes.

use std::fs;
use std::process::Command;
use std::sync::OnceLock;

use serde_json::json;
use tempfile::TempDir;

use super::{Certificates, PASSWORD, servers};
use crate::{Process, free_port};

/// The releases that are tested.
#[derive(Clone, Copy, Debug)]
pub enum RabbitVersion {
    /// RabbitMQ 4.
    Current,
    /// RabbitMQ 3.10.
    Old,
}

/// A broker.
pub struct Rabbit {
    /// The broker's process.
    pub process: Process,
    /// The port for plain AMQP.
    pub port: u16,
    /// The port for AMQP over TLS.
    pub tls_port: u16,
    /// The certificates of the TLS port.
    pub certificates: Certificates,
    _port_mapper: Process,
    _dir: TempDir,
}

impl Rabbit {
    /// The broker that the tests of this process share, because one is slow to start. A test that
    /// kills its broker must use [`Rabbit::start`].
    pub fn shared(version: RabbitVersion) -> &'static Self {
        static BROKERS: [OnceLock<Rabbit>; 2] = [const { OnceLock::new() }; 2];
        BROKERS[version as usize].get_or_init(|| Self::start(version))
    }

    /// Starts a broker, and waits until it listens.
    pub fn start(version: RabbitVersion) -> Self {
        let programs = servers(match version {
            RabbitVersion::Current => "services",
            RabbitVersion::Old => "rabbitmq-3.10",
        });
        let (dir, certificates) = (TempDir::new().unwrap(), Certificates::generate());
        let [port, tls_port, mapper_port, node_port] = std::array::from_fn(|_| free_port());
        let file = |name: &str, content: String| {
            fs::write(dir.path().join(name), content).unwrap();
            dir.path().join(name)
        };
        let config = format!(
            "listeners.tcp.1 = 127.0.0.1:{port}\n\
             listeners.ssl.1 = 127.0.0.1:{tls_port}\n\
             ssl_options.cacertfile = {}\n\
             ssl_options.certfile = {}\n\
             ssl_options.keyfile = {}\n\
             ssl_options.verify = verify_none\n\
             distribution.listener.interface = 127.0.0.1\n\
             log.console.level = warning\n\
             load_definitions = {}\n",
            certificates.authority().display(),
            certificates.certificate().display(),
            certificates.key().display(),
            file("definitions.json", definitions()).display(),
        );

        // Left to itself, Erlang would start a port mapper that outlives the test.
        let mut epmd = Command::new(programs.join("epmd"));
        epmd.args(["-address", "127.0.0.1", "-port", &mapper_port.to_string()]);
        let mut port_mapper = Process::start("epmd", epmd);
        port_mapper.wait_for_port(mapper_port);

        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(programs.join("rabbitmq-server"));
        command
            .env("PATH", path)
            .env("HOME", dir.path())
            .env("ERL_EPMD_ADDRESS", "127.0.0.1")
            .env("ERL_EPMD_PORT", mapper_port.to_string())
            .env("ERL_CRASH_DUMP_SECONDS", "0")
            .env("RABBITMQ_NODENAME", "tenfold@localhost")
            .env("RABBITMQ_DIST_PORT", node_port.to_string())
            .env("RABBITMQ_CONFIG_FILE", file("rabbitmq.conf", config))
            .env(
                "RABBITMQ_ENABLED_PLUGINS_FILE",
                file("plugins", "[].".into()),
            )
            .env("RABBITMQ_MNESIA_BASE", dir.path().join("data"))
            .env("RABBITMQ_LOG_BASE", dir.path().join("log"))
            .env("RABBITMQ_LOGS", "-")
            // Erlang's schedulers would spin on cores that the tests need.
            .env(
                "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
                "+sbwt none +sbwtdcpu none +sbwtdio none",
            );
        let mut process = Process::start("rabbitmq", command);
        process.wait_for_port(port);
        process.wait_for_port(tls_port);
        Self {
            process,
            port,
            tls_port,
            certificates,
            _port_mapper: port_mapper,
            _dir: dir,
        }
    }

    /// The URL for `user` at `port`, which may be a relay's.
    pub fn url(&self, user: &str, port: u16) -> String {
        let scheme = if port == self.tls_port {
            "amqps"
        } else {
            "amqp"
        };
        format!("{scheme}://{user}:{PASSWORD}@127.0.0.1:{port}")
    }

    /// The URL of the user that may do everything.
    pub fn coordinator_url(&self) -> String {
        self.url("coordinator", self.port)
    }

    /// The URL of the user that may only read.
    pub fn worker_url(&self) -> String {
        self.url("worker", self.port)
    }
}

fn definitions() -> String {
    let ours = r"^tenfold\.";
    json!({
        "vhosts": [{ "name": "/" }],
        "users": [
            { "name": "coordinator", "password": PASSWORD, "tags": "" },
            { "name": "worker", "password": PASSWORD, "tags": "" },
        ],
        "permissions": [
            { "user": "coordinator", "vhost": "/", "configure": ours, "write": r"^amq\.default$", "read": ours },
            { "user": "worker", "vhost": "/", "configure": "^$", "write": "^$", "read": ours },
        ],
    })
    .to_string()
}
