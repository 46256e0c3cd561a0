//! The `tenfold` command: flags, wiring and output.

mod commands;
mod embedded;
mod exit;
mod files;
mod local;
mod logging;
mod options;
mod output;
mod porep;
mod service;
mod units;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tenfold_common::text::describe;

/// A distributed GPU prover for Filecoin's proof of replication.
#[derive(Parser)]
#[command(version, after_help = exit::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    logging: logging::LogOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Prove a sample sector on this machine, with a test key
    Demo(commands::demo::Args),
    /// Run a coordinator and a worker in one process
    Serve(commands::serve::Args),
    /// Run a cluster's coordinator, on RabbitMQ, Redis and an object store
    Coordinator(commands::coordinator::Args),
    /// Run a cluster's worker
    Worker(commands::worker::Args),
    /// Send a C1 to a coordinator
    Submit(commands::submit::Args),
    /// Show one job, or the queue and the latest jobs
    Status(commands::status::Args),
    /// Cancel a job
    Cancel(commands::cancel::Args),
    /// Prove a C1 on this machine, with no server
    Prove(commands::prove::Args),
    /// Check a proof against its C1
    Verify(commands::verify::Args),
    /// Make a valid C1 for tests and benchmarks
    Sample(commands::sample::Args),
    /// Check keys, and make test keys
    Keys(commands::keys::Args),
    /// Measure this machine
    Bench(commands::bench::Args),
    /// List, drain and release workers
    Workers(commands::workers::Args),
    /// Create, list and revoke access tokens
    Tokens(commands::tokens::Args),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.logging.start();
    let outcome = match cli.command {
        Command::Serve(args) => commands::serve::run(args),
        Command::Coordinator(args) => commands::coordinator::run(args),
        Command::Worker(args) => commands::worker::run(args),
        Command::Submit(args) => commands::submit::run(args),
        Command::Status(args) => commands::status::run(args),
        Command::Cancel(args) => commands::cancel::run(args),
        Command::Demo(args) => commands::demo::run(args),
        Command::Prove(args) => commands::prove::run(args),
        Command::Verify(args) => commands::verify::run(args),
        Command::Sample(args) => commands::sample::run(args),
        Command::Keys(args) => commands::keys::run(args),
        Command::Bench(args) => commands::bench::run(args),
        Command::Workers(args) => commands::workers::run(args),
        Command::Tokens(args) => commands::tokens::run(args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", describe(&*error));
            exit::code(&error)
        }
    }
}
