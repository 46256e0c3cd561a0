//! `tenfold doctor`: whether this machine can be a worker, or a node is safely set up for a bridge,
//! and how to fix each fault.

mod keys;
mod machine;
mod node;
mod services;
mod speed;

use std::fmt::Display;

use anyhow::ensure;
use serde::Serialize;
use tenfold_common::text::describe;

use crate::flags::{BrokerFlag, CircuitListFlags, ConnectionFlags, KeyFlags, ProverFlags};
use crate::output;
use crate::runtime::block_on;

#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    mut_arg("sector_size", |flag| flag.help("The sector sizes to prove [default: all whose proving keys are in the folder, or else 32GiB]")),
    mut_arg("amqp_url", |flag| flag.required(false))
)]
pub struct Args {
    #[command(subcommand)]
    node: Option<node::Node>,

    #[command(flatten)]
    circuits: CircuitListFlags,
    #[command(flatten)]
    broker: Option<BrokerFlag>,

    /// Check only the machine, and no service
    #[arg(long)]
    offline: bool,

    /// Print the findings as JSON
    #[arg(long, global = true)]
    json: bool,

    #[command(flatten)]
    client: ConnectionFlags,
    #[command(flatten)]
    keys: KeyFlags,
    #[command(flatten)]
    prover: ProverFlags,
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

    /// Returns the outcome's value. For an error, records a failed check and returns `None`.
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

fn check_worker(findings: &mut Findings, args: &Args) -> anyhow::Result<()> {
    let keys = args.prover.key_dir(&args.keys);
    let circuits = args.circuits.to_prove(&keys);
    let circuits = circuits.unwrap_or_else(|_| args.circuits.to_diagnose(&keys));
    machine::check(findings, &circuits, &keys, &args.prover);
    if !args.offline {
        block_on(async {
            let amqp_url = args.broker.as_ref().map(|broker| &broker.amqp_url);
            services::check(findings, &args.client, amqp_url).await;
            Ok(())
        })?;
    }
    Ok(())
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut findings = Findings::default();
    match &args.node {
        Some(node) => node.check(&mut findings)?,
        None => check_worker(&mut findings, &args)?,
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
