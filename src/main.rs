//! The `tenfold` command: flags, wiring and output.

mod authorities;
mod commands;
mod disk_speed;
mod embedded;
mod environment;
mod examples;
mod exit;
mod files;
mod flags;
mod logging;
mod output;
mod progress;
mod proof_file;
mod runtime;
mod sampler;
mod token_check;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tenfold_common::text::describe;

/// A distributed GPU prover for Filecoin: PoRep, SnapDeals, WindowPoSt and WinningPoSt.
#[derive(Parser)]
#[command(version, after_help = format!("{}\n\n{}", examples::TENFOLD, exit::HELP))]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    logging: logging::LogFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Prove a sample on this machine, with a test key
    #[command(after_help = examples::DEMO)]
    Demo(commands::demo::Args),
    /// Run a coordinator and a worker in one process
    #[command(after_help = examples::SERVE)]
    Serve(commands::serve::Args),
    /// Run a cluster's coordinator, on RabbitMQ, Redis and an object store
    #[command(after_help = examples::COORDINATOR)]
    Coordinator(commands::coordinator::Args),
    /// Run a cluster's worker
    #[command(after_help = examples::WORKER)]
    Worker(commands::worker::Args),
    /// Connect Curio, Lotus or Damocles to a coordinator
    Bridge(commands::bridge::Args),
    /// Send inputs to a coordinator: a sector's C1, or the vanilla proofs of another kind
    #[command(after_help = examples::SUBMIT)]
    Submit(commands::submit::Args),
    /// Show one job, find jobs, or show the queue and the latest jobs
    #[command(after_help = examples::STATUS)]
    Status(commands::status::Args),
    /// Cancel a job
    #[command(after_help = examples::CANCEL)]
    Cancel(commands::cancel::Args),
    /// Prove an input on this machine, with no server
    #[command(after_help = examples::PROVE)]
    Prove(commands::prove::Args),
    /// Check a proof against its input
    #[command(after_help = examples::VERIFY)]
    Verify(commands::verify::Args),
    /// Make a valid input for tests and benchmarks
    #[command(after_help = examples::SAMPLE)]
    Sample(commands::sample::Args),
    /// Fetch, derive and check keys, and make test keys
    #[command(after_help = examples::KEYS)]
    Keys(commands::keys::Args),
    /// Compile the GPU kernels or record a circuit ahead of time. It needs no GPU
    #[command(after_help = examples::PREPARE)]
    Prepare(commands::prepare::Args),
    /// Check that this machine can be a worker, or that a node is set up for a bridge, and say how to fix each fault
    #[command(after_help = examples::DOCTOR)]
    Doctor(commands::doctor::Args),
    /// Measure this machine's speed and memory use
    #[command(after_help = examples::BENCH)]
    Bench(commands::bench::Args),
    /// List, drain and release workers
    #[command(after_help = examples::WORKERS)]
    Workers(commands::workers::Args),
    /// Rent and give back workers' machines with a provider's own commands, as the backlog requires
    #[command(after_help = examples::AUTOSCALE)]
    Autoscale(commands::autoscale::Args),
    /// List the features that are off after an upgrade, and turn them on
    #[command(after_help = examples::FEATURES)]
    Features(commands::features::Args),
    /// Show what was proved for each submitter or by each worker, by day
    #[command(after_help = examples::USAGE)]
    Usage(commands::usage::Args),
    /// Create, limit, rotate and revoke access tokens
    #[command(after_help = examples::TOKENS)]
    Tokens(commands::tokens::Args),
    /// Print a shell's completion script
    #[command(after_help = examples::COMPLETIONS)]
    Completions(commands::completions::Args),
}

fn main() -> ExitCode {
    // SAFETY: No other thread has been started yet.
    #[allow(unsafe_code)]
    let cli: Cli = unsafe { environment::parse() };
    cli.logging.start();
    authorities::check();
    let outcome = match cli.command {
        Command::Serve(args) => commands::serve::run(args),
        Command::Coordinator(args) => commands::coordinator::run(args),
        Command::Worker(args) => commands::worker::run(args),
        Command::Bridge(args) => commands::bridge::run(args),
        Command::Submit(args) => commands::submit::run(args),
        Command::Status(args) => commands::status::run(args),
        Command::Cancel(args) => commands::cancel::run(args),
        Command::Demo(args) => commands::demo::run(args),
        Command::Prove(args) => commands::prove::run(args),
        Command::Verify(args) => commands::verify::run(args),
        Command::Sample(args) => commands::sample::run(args),
        Command::Keys(args) => commands::keys::run(args),
        Command::Prepare(args) => commands::prepare::run(args),
        Command::Doctor(args) => commands::doctor::run(args),
        Command::Bench(args) => commands::bench::run(args),
        Command::Workers(args) => commands::workers::run(args),
        Command::Autoscale(args) => commands::autoscale::run(args),
        Command::Features(args) => commands::features::run(args),
        Command::Usage(args) => commands::usage::run(args),
        Command::Tokens(args) => commands::tokens::run(args),
        Command::Completions(args) => commands::completions::run(&args, Cli::command()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            cli.logging.report(&describe(&*error));
            exit::code(&error)
        }
    }
}
