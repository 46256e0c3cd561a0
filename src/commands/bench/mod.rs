//! `tenfold bench`: measuring this machine, on samples. Every timed proof is verified.

mod intake;
mod latency;
mod machine;
mod pce;
mod prove;
mod report;
mod serve;
mod trace;
mod witness;

use clap::Parser;
use tenfold_circuit::SampleData;

use crate::flags::{CircuitFlags, SampleFlags};

#[derive(clap::Args)]
#[command(
    mut_arg("kind", |flag| flag.global(true)),
    mut_arg("sector_size", |flag| flag.global(true)),
    mut_arg("post_sectors", |flag| flag.global(true)),
    mut_arg("data", |flag| flag.global(true))
)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    circuit: CircuitFlags,
    #[command(flatten)]
    content: SampleFlags,

    /// Print the figures as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Describe this machine and time its proofs, as text to paste into a bug report. `bench` alone does this, with none of its flags
    Report(prove::Args),
    /// Time a partition's witness on one core, with our generator and with Filecoin's
    Witness,
    /// Time each stage of proving
    Prove(prove::Args),
    /// Time sectors through a private server: one when it is idle, and then a backlog
    Serve(serve::Args),
    /// Time one job after another from submission to proof, on an idle server and under backlogs
    Latency(latency::Args),
    /// Time reading and checking an input, and measure the memory that takes
    Intake(intake::Args),
    /// Time recording the circuit, and loading it again
    Pce,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let circuit = args.circuit.circuit();
    let sampler = args.content.sampler(circuit, SampleData::Random)?;
    let default = || Command::Report(prove::Args::parse_from(["tenfold bench report"]));
    let report = match args.command.unwrap_or_else(default) {
        Command::Report(proving) => return machine::run(sampler, proving, args.json),
        Command::Witness => witness::run(sampler)?,
        Command::Prove(args) => prove::run(sampler, args)?,
        Command::Serve(args) => serve::run(sampler, args)?,
        Command::Latency(args) => latency::run(sampler, args)?,
        Command::Intake(args) => intake::run(sampler, &args)?,
        Command::Pce => pce::run(circuit)?,
    };
    Ok(report.print(args.json)?)
}
