//! The flags of a worker, whether it is in a cluster or inside `serve`.

use std::io;

use anyhow::Context;
use tenfold_common::api::Price;
use tenfold_common::ids::WorkerName;
use tenfold_worker::{ExitPolicy, WorkerOptions};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{ListenAddress, Time};

#[derive(clap::Args)]
pub struct WorkerFlags {
    /// How many partitions to prepare ahead [default: two for each GPU, one for the CPU]
    #[arg(long, env = "TENFOLD_LOOKAHEAD", value_name = "N")]
    lookahead: Option<usize>,

    /// On SIGTERM, how long running proofs may take before their partitions go back to the queue
    #[arg(long, env = "TENFOLD_GRACE", value_name = "TIME", default_value_t = Time(defaults().grace))]
    grace: Time,

    /// Serve the worker's /metrics, /healthz and /readyz at this address, without a token
    #[arg(long, env = "TENFOLD_METRICS_LISTEN", value_name = "ADDR")]
    pub metrics_listen: Option<ListenAddress>,

    /// What this machine costs an hour, such as 0.35, for `tenfold workers` and the dashboard to show
    #[arg(long, env = "TENFOLD_PRICE_PER_HOUR", value_name = "AMOUNT")]
    price_per_hour: Option<Price>,
}

/// When `tenfold worker` exits without a signal. `serve` never does, since it also holds the jobs.
#[derive(clap::Args)]
pub struct ExitFlags {
    /// Exit with 0 after this long without a partition. The time to start does not count
    #[arg(long, env = "TENFOLD_EXIT_WHEN_IDLE", value_name = "TIME")]
    exit_when_idle: Option<Time>,

    /// Exit with 6 if the token is refused, probation keeps failing, or the coordinator has other keys
    #[arg(long, env = "TENFOLD_EXIT_WHEN_BARRED")]
    exit_when_barred: bool,
}

impl ExitFlags {
    pub fn policy(&self) -> ExitPolicy {
        let mut policy = ExitPolicy::default();
        policy.when_idle = self.exit_when_idle.map(|time| time.0);
        (policy.when_asked, policy.when_barred) = (true, self.exit_when_barred);
        policy
    }
}

fn defaults() -> WorkerOptions {
    WorkerOptions::new("unnamed".parse().expect("a word is a valid name"))
}

impl WorkerFlags {
    pub fn options(&self, name: WorkerName) -> WorkerOptions {
        let mut options = WorkerOptions::new(name);
        options.lookahead = self.lookahead;
        options.grace = self.grace.0;
        options.price_per_hour = self.price_per_hour;
        options
    }

    /// Serves the worker's metrics and probes, if the flags ask for that, until the result is dropped.
    pub async fn serve_metrics(
        &self,
        worker: &WorkerOptions,
    ) -> anyhow::Result<Option<AbortOnDropHandle<io::Result<()>>>> {
        let Some(address) = self.metrics_listen.as_ref().map(|it| it.socket) else {
            return Ok(None);
        };
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
        tracing::info!(
            "metrics and probes are at http://{}",
            listener.local_addr()?
        );
        let serving = tokio::spawn(worker.metrics.clone().serve(listener));
        Ok(Some(AbortOnDropHandle::new(serving)))
    }
}
