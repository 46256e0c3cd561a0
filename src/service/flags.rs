//! Flags of the coordinator, the worker and their clients. No value of a secret shows in `--help`.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::builder::BoolishValueParser;
use clap::value_parser;
use tenfold_client::Client;
use tenfold_common::ids::WorkerName;
use tenfold_common::secret::Secret;
use tenfold_coordinator::tokens::TokenFile;
use tenfold_coordinator::{Policy, ServerOptions, TlsFiles};
use tenfold_worker::WorkerOptions;

use crate::units;

#[derive(Clone, Debug, clap::Args)]
pub struct ClientOptions {
    /// The coordinator's URL, or several with commas between them
    #[arg(
        long,
        global = true,
        env = "TENFOLD_COORDINATOR",
        hide_env_values = true,
        value_name = "URL",
        default_value = "http://127.0.0.1:7710"
    )]
    coordinator: String,

    /// The access token. Prefer the variable: other users can see a process's flags
    #[arg(long, global = true, env = "TENFOLD_TOKEN", hide_env_values = true)]
    token: Option<Secret>,

    /// A file that holds the access token, instead of --token
    #[arg(long, global = true, env = "TENFOLD_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl ClientOptions {
    pub fn client(&self) -> anyhow::Result<Client> {
        let token = match &self.token_file {
            Some(path) => {
                let token = std::fs::read_to_string(path);
                Some(
                    token
                        .with_context(|| format!("cannot read {}", path.display()))?
                        .into(),
                )
            }
            None => self.token.clone(),
        };
        Ok(Client::new(&self.coordinator, token)?)
    }
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "API")]
pub struct ApiOptions {
    /// The address to listen on
    #[arg(
        long,
        env = "TENFOLD_LISTEN",
        value_name = "ADDR",
        default_value = "127.0.0.1:7710"
    )]
    listen: SocketAddr,

    /// Require the tokens in this file, which `tenfold tokens` edits. Changes need no restart
    #[arg(long, env = "TENFOLD_TOKENS", value_name = "FILE")]
    tokens: Option<PathBuf>,

    /// Listen beyond loopback without tokens, so that anyone who can connect is an admin
    #[arg(long, env = "TENFOLD_ALLOW_ANONYMOUS", value_parser = BoolishValueParser::new())]
    allow_anonymous: bool,

    /// Serve HTTPS with this PEM certificate chain
    #[arg(
        long,
        env = "TENFOLD_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,

    /// The certificate's PEM private key
    #[arg(
        long,
        env = "TENFOLD_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,

    /// The largest body, as sent and after decompression
    #[arg(long, env = "TENFOLD_MAX_BODY", value_name = "SIZE", default_value = "768MiB", value_parser = units::size)]
    max_body: u64,

    /// The memory for checking bodies. One that needs more is checked alone
    #[arg(long, env = "TENFOLD_INTAKE_MEMORY", value_name = "SIZE", default_value = "1GiB", value_parser = units::size)]
    intake_memory: u64,

    /// The threads that check bodies [default: one a core, up to 16]
    #[arg(long, env = "TENFOLD_INTAKE_THREADS", value_name = "N")]
    intake_threads: Option<NonZeroUsize>,

    /// Where bodies wait to be checked [default: the data folder, or else the temporary one]
    #[arg(long, env = "TENFOLD_SPOOL_DIR", value_name = "DIR")]
    spool_dir: Option<PathBuf>,

    /// How long a client may be silent in the middle of a request
    #[arg(long, env = "TENFOLD_CLIENT_TIMEOUT", value_name = "TIME", default_value = "30s", value_parser = units::duration)]
    client_timeout: Duration,
}

impl ApiOptions {
    pub fn server(&self, default_spool_dir: PathBuf) -> anyhow::Result<ServerOptions> {
        let mut options = ServerOptions::new(self.listen);
        options.tokens = self.tokens.clone().map(TokenFile::new);
        options.allow_anonymous = self.allow_anonymous;
        let tls = self.tls_cert.clone().zip(self.tls_key.clone());
        options.tls = tls.map(|(certificate, key)| TlsFiles { certificate, key });
        options.limits.max_body = self.max_body;
        options.limits.memory = self.intake_memory;
        options.limits.client_timeout = self.client_timeout;
        options.limits.spool_dir = self.spool_dir.clone().unwrap_or(default_spool_dir);
        if let Some(threads) = self.intake_threads {
            options.limits.threads = threads.get();
        }
        options.check()?;
        Ok(options)
    }
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Jobs")]
pub struct PolicyOptions {
    /// How long a silent worker keeps its partitions
    #[arg(long, env = "TENFOLD_LEASE", value_name = "TIME", default_value = "12s", value_parser = units::duration)]
    lease: Duration,

    /// How long a worker may hold a partition, heartbeats or not
    #[arg(long, env = "TENFOLD_ATTEMPT_LIMIT", value_name = "TIME", default_value = "30m", value_parser = units::duration)]
    attempt_limit: Duration,

    /// How long a job may take before it fails
    #[arg(long, env = "TENFOLD_JOB_DEADLINE", value_name = "TIME", default_value = "24h", value_parser = units::duration)]
    job_deadline: Duration,

    /// How long a finished job and its proof are kept
    #[arg(long, env = "TENFOLD_RETENTION", value_name = "TIME", default_value = "24h", value_parser = units::duration)]
    retention: Duration,

    /// Run a partition twice once it has taken this many times the fleet's usual time
    #[arg(long, env = "TENFOLD_STRAGGLER_FACTOR", value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(2..=1000))]
    straggler_factor: u32,

    /// Quarantine a worker after this many failed partitions in a row
    #[arg(long, env = "TENFOLD_QUARANTINE_AFTER", value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(2..))]
    quarantine_after: u32,

    /// How many unfinished jobs one token may have
    #[arg(long, env = "TENFOLD_MAX_OPEN_JOBS", value_name = "N", default_value_t = 1000, value_parser = value_parser!(u64).range(1..))]
    max_open_jobs: u64,

    /// Want as many workers as would clear the backlog in this time
    #[arg(long, env = "TENFOLD_CLEAR_WITHIN", value_name = "TIME", default_value = "10m", value_parser = units::duration)]
    clear_within: Duration,
}

impl PolicyOptions {
    pub fn policy(&self) -> anyhow::Result<Policy> {
        ensure!(
            self.lease >= Duration::from_secs(1),
            "--lease must be at least 1s"
        );
        // A link lasts as long as its attempt may, and no cloud signs for more than a week.
        let limits = self.lease..=Duration::from_secs(7 * 24 * 3600);
        ensure!(
            limits.contains(&self.attempt_limit),
            "--attempt-limit must be from --lease to 7d"
        );
        let mut policy = Policy::default();
        policy.lease = self.lease;
        policy.attempt_limit = self.attempt_limit;
        policy.job_deadline = self.job_deadline;
        policy.retention = self.retention;
        policy.straggler_factor = self.straggler_factor;
        policy.quarantine_after = self.quarantine_after;
        policy.max_open_jobs = self.max_open_jobs;
        policy.clear_within = self.clear_within;
        Ok(policy)
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct ProvingOptions {
    /// How many partitions to prepare ahead [default: two for each GPU, one for the CPU]
    #[arg(long, env = "TENFOLD_LOOKAHEAD", value_name = "N")]
    lookahead: Option<usize>,

    /// On SIGTERM, how long proofs under way may take before they are handed back
    #[arg(long, env = "TENFOLD_GRACE", value_name = "TIME", default_value = "12s", value_parser = units::duration)]
    grace: Duration,
}

impl ProvingOptions {
    pub fn worker(&self, name: WorkerName) -> WorkerOptions {
        let mut options = WorkerOptions::new(name);
        options.lookahead = self.lookahead;
        options.grace = self.grace;
        options
    }
}
