//! `tenfold bench`: measuring this machine, on sample sectors. Every timed proof is verified.

mod intake;
mod pce;
mod prove;
mod report;
mod serve;
mod trace;
mod witness;

use tenfold_circuit::SectorSize;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,

    /// 2KiB, 8MiB, 512MiB, 32GiB or 64GiB
    #[arg(long, global = true, value_name = "SIZE", default_value = "2KiB")]
    sector_size: SectorSize,

    /// Print the figures as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Time a partition's witness on one core, beside the stock gadgets'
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
    let size = args.sector_size;
    let report = match args.command {
        Command::Witness => witness::run(size)?,
        Command::Prove(args) => prove::run(size, args)?,
        Command::Serve(args) => serve::run(size, args)?,
        Command::Intake(args) => intake::run(size, &args)?,
        Command::Pce => pce::run(size)?,
    };
    Ok(report.print(args.json)?)
}
