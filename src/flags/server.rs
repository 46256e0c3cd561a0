//! The flags of a coordinator, whether it is in a cluster or inside `serve`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use clap::builder::BoolishValueParser;
use clap::value_parser;
use tenfold_coordinator::tokens::TokenFile;
use tenfold_coordinator::{Limits, Policy, ServerOptions, TlsFiles};

use super::{DEFAULT_ADDRESS, ListenAddress, Size, Time, Value};
use crate::exit::WrongFlags;

/// The flags of anything that accepts inputs over the network. Each command gives `--listen` a default.
#[derive(clap::Args)]
pub struct ListenFlags<Address: Value> {
    /// The address to listen on: `HOST:PORT`
    #[arg(long, env = "TENFOLD_LISTEN", value_name = "ADDR", required = false)]
    pub listen: Address,

    /// Listen beyond loopback, so that anyone who can connect submits jobs with this bridge's token
    #[arg(long, env = "TENFOLD_ALLOW_ANONYMOUS", value_parser = BoolishValueParser::new())]
    pub allow_anonymous: bool,

    #[command(flatten)]
    pub body: BodyFlag,
}

#[derive(clap::Args)]
pub struct BodyFlag {
    /// The largest request
    #[arg(long, env = "TENFOLD_MAX_BODY", value_name = "SIZE", default_value_t = Size(Limits::default().max_body))]
    pub max_body: Size,
}

#[derive(clap::Args)]
pub struct TokensFlag {
    /// Require the tokens in this file, which `tenfold tokens` edits. Changes need no restart
    #[arg(long, env = "TENFOLD_TOKENS", value_name = "FILE")]
    tokens: Option<PathBuf>,
}

impl TokensFlag {
    pub fn file(&self) -> Option<TokenFile> {
        self.tokens.clone().map(TokenFile::new)
    }
}

#[derive(clap::Args)]
#[command(
    next_help_heading = "API",
    mut_arg("listen", |flag| flag.default_value(DEFAULT_ADDRESS)),
    mut_arg("allow_anonymous", |flag| flag.help("Listen beyond loopback without tokens, so that anyone who can connect is an admin")),
    mut_arg("max_body", |flag| flag.help("The largest request body, both as sent and after decompression"))
)]
pub struct ApiFlags {
    #[command(flatten)]
    listener: ListenFlags<ListenAddress>,
    #[command(flatten)]
    tokens: TokensFlag,

    /// Show a submitter only its own business: not the cluster's volume, its workers or their errors
    #[arg(long, env = "TENFOLD_HIDE_CLUSTER", value_parser = BoolishValueParser::new())]
    hide_cluster: bool,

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

    /// The memory for checking submitted inputs. One that needs more is checked with no other beside it
    #[arg(long, env = "TENFOLD_INTAKE_MEMORY", value_name = "SIZE", default_value_t = Size(Limits::default().memory))]
    intake_memory: Size,

    /// How many threads check submitted inputs [default: one a core, up to 16]
    #[arg(long, env = "TENFOLD_INTAKE_THREADS", value_name = "N", value_parser = value_parser!(u16).range(1..=4096))]
    intake_threads: Option<u16>,

    /// Where submitted inputs wait to be checked [default: the data folder, or else the temporary one]
    #[arg(long, env = "TENFOLD_SPOOL_DIR", value_name = "DIR")]
    spool_dir: Option<PathBuf>,

    /// The disk for submitted inputs that wait to be checked. One token gets half
    #[arg(long, env = "TENFOLD_MAX_SPOOL", value_name = "SIZE", default_value_t = Size(Limits::default().max_spool))]
    max_spool: Size,

    /// How long a client may be silent in the middle of a request
    #[arg(long, env = "TENFOLD_CLIENT_TIMEOUT", value_name = "TIME", default_value_t = Time(Limits::default().client_timeout))]
    client_timeout: Time,
}

impl ApiFlags {
    pub fn server(&self, default_spool_dir: PathBuf) -> anyhow::Result<ServerOptions> {
        let mut options = ServerOptions::new(self.listener.listen.socket);
        options.listen_name = Some(self.listener.listen.written.clone());
        options.tokens = self.tokens.file();
        options.allow_anonymous = self.listener.allow_anonymous;
        options.hide_cluster = self.hide_cluster;
        ensure!(
            !self.hide_cluster || options.tokens.is_some(),
            WrongFlags("--hide-cluster needs --tokens: without them every caller is an admin")
        );
        let tls = self.tls_cert.clone().zip(self.tls_key.clone());
        options.tls = tls.map(|(certificate, key)| TlsFiles { certificate, key });
        options.limits.max_body = self.listener.body.max_body.0;
        options.limits.memory = self.intake_memory.0;
        options.limits.max_spool = self.max_spool.0;
        options.limits.client_timeout = self.client_timeout.0;
        options.limits.spool_dir = self.spool_dir.clone().unwrap_or(default_spool_dir);
        if let Some(threads) = self.intake_threads {
            options.limits.threads = threads.into();
        }
        options.check()?;
        Ok(options)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Jobs")]
pub struct PolicyFlags {
    /// How long a worker keeps its partitions without sending a heartbeat
    #[arg(long, env = "TENFOLD_LEASE", value_name = "TIME", default_value_t = Time(Policy::default().lease))]
    lease: Time,

    /// How long a worker may hold a partition, even while it sends heartbeats
    #[arg(long, env = "TENFOLD_ATTEMPT_LIMIT", value_name = "TIME", default_value_t = Time(Policy::default().attempt_limit))]
    attempt_limit: Time,

    /// How long a PoRep job may take before it fails
    #[arg(long, env = "TENFOLD_JOB_DEADLINE", value_name = "TIME", default_value_t = Time(Policy::default().job_deadline))]
    job_deadline: Time,

    /// How long a SnapDeals job may take before it fails [default: --job-deadline]
    #[arg(long, env = "TENFOLD_SNAP_DEADLINE", value_name = "TIME")]
    snap_deadline: Option<Time>,

    /// How long a WindowPoSt job may take before it fails
    #[arg(long, env = "TENFOLD_WINDOW_POST_DEADLINE", value_name = "TIME", default_value_t = Time(Policy::default().window_post_deadline))]
    window_post_deadline: Time,

    /// How long a WinningPoSt job may take before it fails
    #[arg(long, env = "TENFOLD_WINNING_POST_DEADLINE", value_name = "TIME", default_value_t = Time(Policy::default().winning_post_deadline))]
    winning_post_deadline: Time,

    /// How long a finished job and its proof are kept
    #[arg(long, env = "TENFOLD_RETENTION", value_name = "TIME", default_value_t = Time(Policy::default().retention))]
    retention: Time,

    /// Give a partition to a second worker too, once it has taken this many times the usual time
    #[arg(long, env = "TENFOLD_STRAGGLER_FACTOR", value_name = "N", default_value_t = Policy::default().straggler_factor, value_parser = value_parser!(u32).range(2..=1000))]
    straggler_factor: u32,

    /// Put a worker on probation after this many failures in a row
    #[arg(long, env = "TENFOLD_QUARANTINE_AFTER", value_name = "N", default_value_t = Policy::default().quarantine_after, value_parser = value_parser!(u32).range(2..))]
    quarantine_after: u32,

    /// How long a worker keeps to its loaded key while equally urgent work waits for another key
    #[arg(long, env = "TENFOLD_MAX_KEY_WAIT", value_name = "TIME", default_value_t = Time(Policy::default().max_key_wait))]
    max_key_wait: Time,

    /// How many unfinished jobs one submitter may have, unless its token has a limit of its own
    #[arg(long, env = "TENFOLD_MAX_OPEN_JOBS", value_name = "N", default_value_t = Policy::default().max_open_jobs, value_parser = value_parser!(u64).range(1..))]
    max_open_jobs: u64,

    /// For autoscaling: report as wanted the number of workers that would clear the backlog in this time
    #[arg(long, env = "TENFOLD_CLEAR_WITHIN", value_name = "TIME", default_value_t = Time(Policy::default().clear_within))]
    clear_within: Time,

    /// For autoscaling: once a backlog has outlasted --clear-within, want enough workers for a job to take this long
    #[arg(long, env = "TENFOLD_TARGET_WAIT", value_name = "TIME", default_value_t = Time(Policy::default().target_wait))]
    target_wait: Time,
}

impl PolicyFlags {
    pub fn policy(&self) -> anyhow::Result<Policy> {
        let mut policy = Policy::default();
        policy.lease = self.lease.0;
        policy.attempt_limit = self.attempt_limit.0;
        policy.job_deadline = self.job_deadline.0;
        policy.snap_deadline = self.snap_deadline.map(|time| time.0);
        policy.window_post_deadline = self.window_post_deadline.0;
        policy.winning_post_deadline = self.winning_post_deadline.0;
        policy.retention = self.retention.0;
        policy.straggler_factor = self.straggler_factor;
        policy.quarantine_after = self.quarantine_after;
        policy.max_key_wait = self.max_key_wait.0;
        policy.max_open_jobs = self.max_open_jobs;
        policy.clear_within = self.clear_within.0;
        policy.target_wait = self.target_wait.0;
        ensure!(
            policy.lease >= Duration::from_secs(1),
            "--lease must be at least 1s"
        );
        // An attempt's presigned URLs must last as long as it may run, and no cloud signs a URL for
        // more than a week.
        let limits = policy.lease..=Duration::from_secs(7 * 24 * 3600);
        ensure!(
            limits.contains(&policy.attempt_limit),
            "--attempt-limit must be from --lease to 7d"
        );
        Ok(policy)
    }
}
