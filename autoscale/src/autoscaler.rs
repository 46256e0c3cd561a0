//! The loop that joins the planner to the coordinator, the disk and the provider.

use std::path::PathBuf;

use tenfold_client::Client;
use tenfold_common::ids::{ProofKind, WorkerName};
use tenfold_common::time::Timestamp;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::ledger::{Ledger, LedgerError};
use crate::machine::{Machines, Prefix};
use crate::observation::Observation;
use crate::planner::{Limits, Plan, Planner, Verb};
use crate::provider::{Commands, Running};

/// What an autoscaler does.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Its numbers and times.
    pub limits: Limits,
    /// How it rents a machine, and gives one back.
    pub commands: Commands,
    /// The kinds whose backlog it follows, which are those that its workers prove.
    pub kinds: Vec<ProofKind>,
    /// How its machines' names begin.
    pub prefix: Prefix,
    /// Where it keeps the machines' records.
    pub state_dir: PathBuf,
}

/// An autoscaler that holds the lock on its state folder.
pub struct Autoscaler {
    client: Client,
    settings: Settings,
    ledger: Ledger,
    planner: Planner,
    running: Vec<((Verb, WorkerName), Running)>,
    /// The last line about the whole fleet that was logged.
    summary: String,
}

impl Autoscaler {
    /// `client` needs an admin's token, to drain workers.
    pub fn new(client: Client, settings: Settings) -> Result<Self, LedgerError> {
        Ok(Self {
            client,
            ledger: Ledger::open(&settings.state_dir)?,
            planner: Planner::new(settings.limits.clone(), settings.prefix.clone()),
            settings,
            running: Vec::new(),
            summary: String::new(),
        })
    }

    /// Runs until `stop` is cancelled, and leaves the machines as they are. With a maximum of zero, it
    /// also returns once all have been given back.
    pub async fn run(mut self, stop: CancellationToken) -> Result<(), LedgerError> {
        let rounds = async {
            while !self.round().await?.is_empty() || self.settings.limits.max > 0 {
                sleep(self.settings.limits.interval).await;
            }
            Ok(())
        };
        stop.run_until_cancelled(rounds).await.unwrap_or(Ok(()))?;
        match self.ledger.read()?.len() {
            0 => tracing::info!("stopping, with no machine rented"),
            machines => tracing::warn!(
                machines,
                "stopping with machines still rented: --max 0 gives them back"
            ),
        }
        Ok(())
    }

    async fn round(&mut self) -> Result<Machines, LedgerError> {
        let seen = Observation::fetch(&self.client, &self.settings.kinds).await;
        let (before, now) = (self.ledger.read()?, Timestamp::now());
        let mut machines = before.clone();
        self.collect_commands(&mut machines, now);
        let (plan, summary) = match seen {
            Ok(seen) => {
                let plan = self.planner.plan(&mut machines, &seen, now, rand::random);
                let summary = summarise(&seen, &plan, &machines);
                (plan, Ok(summary))
            }
            Err(error) => {
                self.planner.note_outage();
                (
                    Plan::default(),
                    Err(format!("leaving the machines as they are: {error}")),
                )
            }
        };
        self.ledger.write(&before, &machines)?;
        log_changes(&before, &machines);
        self.log_if_new(summary);
        self.carry_out(plan).await;
        Ok(machines)
    }

    /// Tells the planner of the commands that have ended.
    fn collect_commands(&mut self, machines: &mut Machines, now: Timestamp) {
        self.running.retain_mut(|(command, running)| {
            let Some(outcome) = running.outcome() else {
                return true;
            };
            let (verb, name) = &*command;
            match (verb, &outcome) {
                (_, Ok(())) => {}
                (Verb::Up, Err(cause)) => tracing::warn!(machine = %name, "--up failed: {cause}"),
                (Verb::Down, Err(cause)) => tracing::error!(
                    machine = %name,
                    "--down failed, and will be repeated: {cause}. If the machine does not exist, delete {}",
                    self.ledger.record_path(name).display(),
                ),
            }
            self.planner.note_end(machines, command, outcome.is_ok(), now);
            false
        });
    }

    async fn carry_out(&mut self, plan: Plan) {
        let Settings {
            commands, limits, ..
        } = &self.settings;
        for (verb, name) in plan.commands {
            let output = self.ledger.output_path(&name);
            let running = commands.start(verb, &name, &output, limits.command_timeout());
            self.running.push(((verb, name), running));
        }
        for worker in plan.drains {
            if let Err(error) = self.client.drain(&worker).await {
                // The others would each wait for the same failure. The next round asks for all again.
                tracing::warn!(%worker, "cannot drain it for now: {error}");
                break;
            }
        }
    }

    fn log_if_new(&mut self, summary: Result<String, String>) {
        match summary {
            Ok(line) | Err(line) if line == self.summary => {}
            Ok(line) => {
                tracing::info!("{line}");
                self.summary = line;
            }
            Err(line) => {
                tracing::warn!("{line}");
                self.summary = line;
            }
        }
    }
}

fn summarise(seen: &Observation, plan: &Plan, machines: &Machines) -> String {
    let (wanted, target, rented) = (seen.wanted, plan.target, machines.len());
    let line = format!("workers wanted: {wanted}; machines wanted: {target}, rented: {rented}");
    match plan.strays {
        0 => line,
        strays => format!("{line}, seen without a record: {strays}"),
    }
}

fn log_changes(before: &Machines, after: &Machines) {
    for name in before.keys().filter(|name| !after.contains_key(name)) {
        tracing::info!(machine = %name, "given back");
    }
    for (name, machine) in after {
        if before
            .get(name)
            .is_none_or(|it| it.describe() != machine.describe())
        {
            tracing::info!(machine = %name, "{}", machine.describe());
        }
    }
}
