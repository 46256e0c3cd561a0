//! A private `serve` on a free loopback port, for `demo` and the benchmarks.

#[cfg(test)]
mod tests;

use std::convert::identity;
use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches};
use tempfile::TempDir;
use tenfold_circuit::CircuitSpec;
use tenfold_client::{Client, Input};
use tenfold_common::api::{JobView, SubmitOptions};
use tenfold_common::ids::JobId;
use tenfold_engine::ProvingEngine;
use tenfold_worker::Engine;

use crate::commands::{serve, submit};
use crate::flags::{KeyFlags, ProverFlags, flags_naming};

pub struct Embedded {
    running: serve::Running,
    pub client: Client,
    _data: TempDir,
}

impl Embedded {
    /// Starts a server with default settings, and waits until its keys are loaded. The circuits
    /// have one sector size.
    pub async fn start(
        circuits: &[CircuitSpec],
        keys: &KeyFlags,
        prover: &ProverFlags,
    ) -> anyhow::Result<Self> {
        Self::start_with(circuits, keys, prover, identity).await
    }

    async fn start_with<E: Engine>(
        circuits: &[CircuitSpec],
        keys: &KeyFlags,
        prover: &ProverFlags,
        adapt: impl FnOnce(ProvingEngine) -> E + Send + 'static,
    ) -> anyhow::Result<Self> {
        let data = tempfile::tempdir()?;
        let mut words: Vec<OsString> = vec!["serve".into(), "--listen=127.0.0.1:0".into()];
        // Nobody waits for a block here, and a CPU may need longer than the chain would allow.
        words.extend(["--window-post-deadline=24h", "--winning-post-deadline=24h"].map(Into::into));
        words.extend(["--data-dir".into(), data.path().into()]);
        words.extend(flags_naming(circuits).into_iter().map(OsString::from));
        // Ignore the environment, which may hold the settings of a real service, such as its tokens.
        let command = serve::Args::command().mut_args(|flag| flag.env(None));
        let matches = command.try_get_matches_from(words)?;
        let mut args = serve::Args::from_arg_matches(&matches)?;
        (args.keys, args.prover) = (keys.clone(), prover.clone());

        let mut running = serve::start(args, adapt).await?;
        running.ready().await?;
        Ok(Embedded {
            client: Client::new(running.url(), None)?,
            running,
            _data: data,
        })
    }

    pub async fn submit(&self, input: Input) -> anyhow::Result<JobId> {
        let submitted = self
            .client
            .submit(&input, &SubmitOptions::default())
            .await?;
        Ok(submitted.job.id)
    }

    /// Waits for a job, and returns it with its proof.
    pub async fn finish(&self, id: &JobId) -> anyhow::Result<(JobView, Vec<u8>)> {
        let job = submit::wait(&self.client, id).await?;
        submit::collect(&self.client, &job, None).await?;
        Ok((job, self.client.proof(id).await?))
    }

    pub async fn stop(self) -> anyhow::Result<()> {
        self.running.shutdown().await
    }
}
