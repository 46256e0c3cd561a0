//! The flags for reaching a cluster, and for what is asked of it.

use std::path::PathBuf;

use anyhow::Context;
use tenfold_client::Client;
use tenfold_common::api::ProofFormat;
use tenfold_common::ids::Priority;
use tenfold_common::secret::Secret;

use super::DEFAULT_ADDRESS;

#[derive(clap::Args)]
pub struct ClientFlags {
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

    /// A file that holds the access token, instead of --token
    #[arg(long, global = true, env = "TENFOLD_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl ClientFlags {
    pub fn client(&self) -> anyhow::Result<Client> {
        let token = match &self.token_file {
            Some(path) => {
                let text = std::fs::read_to_string(path);
                let text = text.with_context(|| format!("cannot read {}", path.display()))?;
                Some(text.into())
            }
            None => self.token.clone(),
        };
        Ok(Client::new(&self.coordinator, token)?)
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
