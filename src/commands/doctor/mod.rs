//! `tenfold doctor`: whether this machine can be a worker, and how to mend what stops it.

mod machine;
mod services;

use std::fmt::Display;

use anyhow::ensure;
use serde::Serialize;
use tenfold_circuit::SectorSize;
use tenfold_common::secret::Secret;
use tenfold_common::text::describe;

use crate::options::{KeyOptions, ProverOptions};
use crate::output;
use crate::service::{ClientOptions, block_on};

#[derive(clap::Args)]
pub struct Args {
    /// The sector sizes to prove [default: all whose proving keys are in the folder, or else 32GiB]
    #[arg(
        long,
        env = "TENFOLD_SECTOR_SIZE",
        value_name = "SIZES",
        value_delimiter = ','
    )]
    sector_size: Vec<SectorSize>,

    /// RabbitMQ: `amqp[s]://USER:PASSWORD@HOST:PORT/VHOST`
    #[arg(
        long,
        env = "TENFOLD_AMQP_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    amqp_url: Option<Secret>,

    /// Check only the machine, and no service
    #[arg(long)]
    offline: bool,

    /// Print the findings as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    client: ClientOptions,
    #[command(flatten)]
    keys: KeyOptions,
    #[command(flatten)]
    prover: ProverOptions,
}

#[derive(Serialize)]
struct Finding {
    check: String,
    ok: bool,
    detail: String,
    remedy: Option<String>,
}

#[derive(Default, Serialize)]
struct Findings(Vec<Finding>);

impl Findings {
    fn pass(&mut self, check: impl Display, detail: impl Display) {
        self.add(check, detail, None);
    }

    fn fail(&mut self, check: impl Display, detail: impl Display, remedy: impl Display) {
        self.add(check, detail, Some(remedy.to_string()));
    }

    /// The value, or none with the error as a finding.
    fn require<T>(
        &mut self,
        check: impl Display,
        outcome: Result<T, impl Into<anyhow::Error>>,
        remedy: impl Display,
    ) -> Option<T> {
        outcome
            .map_err(|error| self.fail(check, describe(&*error.into()), remedy))
            .ok()
    }

    fn add(&mut self, check: impl Display, detail: impl Display, remedy: Option<String>) {
        self.0.push(Finding {
            check: check.to_string(),
            ok: remedy.is_none(),
            detail: detail.to_string(),
            remedy,
        });
    }

    fn print(&self) -> std::io::Result<()> {
        let width = self.0.iter().map(|finding| finding.check.len()).max();
        let width = width.unwrap_or(0);
        for Finding {
            check,
            ok,
            detail,
            remedy,
        } in &self.0
        {
            let mark = if *ok { "ok" } else { "FAIL" };
            output::line(format!("{mark:4}  {check:width$}  {detail}"))?;
            if let Some(remedy) = remedy {
                output::line(format!("{:4}  {:width$}  -> {remedy}", "", ""))?;
            }
        }
        Ok(())
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let sizes = args
        .keys
        .sizes(&args.sector_size, SectorSize::params_file_name);
    let sizes = sizes.unwrap_or(vec![SectorSize::GiB32]);
    let mut findings = Findings::default();
    machine::check(&mut findings, &sizes, &args.keys, &args.prover);
    if !args.offline {
        block_on(async {
            services::check(&mut findings, &args.client, args.amqp_url.as_ref()).await;
            Ok(())
        })?;
    }
    match args.json {
        true => output::json(&findings)?,
        false => findings.print()?,
    }
    let failed = findings.0.iter().filter(|finding| !finding.ok).count();
    ensure!(
        failed == 0,
        "{failed} of {} checks failed",
        findings.0.len()
    );
    Ok(())
}
