//! `tenfold sample`: a valid C1 for tests and benchmarks.

use std::path::PathBuf;

use anyhow::Context;
use tenfold_circuit::{AnyInput, SAMPLE_MINER};

use crate::files::Destination;
use crate::flags::{CircuitFlags, FormFlag};
use crate::progress;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    circuit: CircuitFlags,

    /// Which sample to make. It is also the sector's number, and the miner is f01000
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,

    #[command(flatten)]
    written: FormFlag,

    /// Where to write it; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (circuit, seed) = (args.circuit.circuit(), args.seed);
    let destination = Destination::new(&args.output)?;
    let make = || AnyInput::sample(circuit, seed).to_form(args.written.form, seed);
    let sample = progress::step("making the sample", make);
    destination.write(&sample.context("that form cannot hold this kind of proof")?)?;
    let proof_type = circuit.sector_size().proof_type();
    tracing::info!("made a {proof_type} C1 for miner {SAMPLE_MINER}, sector {seed}");
    Ok(())
}
