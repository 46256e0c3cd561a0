//! `tenfold bench`: measuring this machine, on sample sectors. Every timed proof is verified.

mod intake;
mod pce;
mod prove;
mod report;
mod serve;
mod trace;
mod witness;

use crate::flags::CircuitFlags;

#[derive(clap::Args)]
#[command(mut_arg("sector_size", |flag| flag.global(true)))]
pub struct Args {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    circuit: CircuitFlags,

    /// Print the figures as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Time a partition's witness on one core, with our generator and with Filecoin's
    Witness,
    /// Time each stage of proving
    Prove(prove::Args),
    /// Time sectors through a private server: one when it is idle, and then a backlog
    Serve(serve::Args),
    /// Time reading and checking a C1, and measure the memory that takes
    Intake(intake::Args),
    /// Time recording the circuit, and loading it again
    Pce,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let circuit = args.circuit.circuit();
    let report = match args.command {
        Command::Witness => witness::run(circuit)?,
        Command::Prove(args) => prove::run(circuit, args)?,
        Command::Serve(args) => serve::run(circuit, args)?,
        Command::Intake(args) => intake::run(circuit, &args)?,
        Command::Pce => pce::run(circuit)?,
    };
    Ok(report.print(args.json)?)
}
