//! The flags for reaching a cluster, and for what is asked of it.

use std::path::PathBuf;

use tenfold_client::Client;
use tenfold_common::api::ProofFormat;
use tenfold_common::ids::Priority;
use tenfold_common::secret::Secret;

use super::{DEFAULT_ADDRESS, Time};

/// Where the coordinators are, and the token for them.
#[derive(clap::Args)]
pub struct ConnectionFlags {
    /// The coordinator's URL, or several with commas between them
    #[arg(
        long,
        global = true,
        env = "TENFOLD_COORDINATOR",
        hide_env_values = true,
        value_name = "URL",
        default_value_t = format!("http://{DEFAULT_ADDRESS}")
    )]
    coordinator: String,

    /// The access token. Prefer the variable: other users can see a process's flags
    #[arg(long, global = true, env = "TENFOLD_TOKEN", hide_env_values = true)]
    token: Option<Secret>,

    /// A file that holds the access token, instead of --token. It is read again if the token is refused
    #[arg(long, global = true, env = "TENFOLD_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl ConnectionFlags {
    /// A client that tries each coordinator once, and leaves retries to its caller.
    pub fn client(&self) -> anyhow::Result<Client> {
        Ok(match &self.token_file {
            Some(path) => Client::new(&self.coordinator, None)?.with_token_file(path)?,
            None => Client::new(&self.coordinator, self.token.clone())?,
        })
    }
}

/// The flags of a command that asks the cluster for something, and then exits.
#[derive(clap::Args)]
pub struct ClientFlags {
    #[command(flatten)]
    connection: ConnectionFlags,

    /// How long to repeat requests in an outage [default: 5m, but 20s before the first answer and for a full quota]
    #[arg(long, global = true, env = "TENFOLD_RETRY_FOR", value_name = "TIME")]
    retry_for: Option<Time>,
}

impl ClientFlags {
    pub fn has_token(&self) -> bool {
        self.connection.token.is_some() || self.connection.token_file.is_some()
    }

    /// A client that repeats its requests through an outage.
    pub fn client(&self) -> anyhow::Result<Client> {
        let limit = self.retry_for.map(|time| time.0);
        Ok(self.connection.client()?.patient(limit))
    }
}

#[derive(clap::Args)]
pub struct BrokerFlag {
    /// RabbitMQ: `amqp[s]://USER:PASSWORD@HOST:PORT/VHOST`. A worker's user needs only to read
    #[arg(
        long,
        env = "TENFOLD_AMQP_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    pub amqp_url: Secret,
}

#[derive(clap::Args)]
pub struct PriorityFlag {
    /// low, normal, high or critical. Submitting again may raise it
    #[arg(long, default_value_t)]
    pub priority: Priority,
}

#[derive(clap::Args)]
pub struct FormatFlag {
    /// For non-interactive PoRep: chain (the SnarkPack aggregate) or partitions (their own proofs)
    #[arg(long, default_value_t)]
    pub format: ProofFormat,
}
