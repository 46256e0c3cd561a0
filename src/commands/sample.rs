//! `tenfold sample`: a valid input for tests and benchmarks.

use std::path::PathBuf;

use tenfold_circuit::{Kind, SAMPLE_MINER, SampleData};

use crate::files::Destination;
use crate::flags::{CircuitFlags, FormFlag, SampleFlags};
use crate::progress;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    circuit: CircuitFlags,
    #[command(flatten)]
    content: SampleFlags,

    /// Which sample to make. For PoRep it is also the sector's number, and the miner is f01000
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
    let sampler = args.content.sampler(circuit, SampleData::Repeating)?;
    args.written.check(circuit.kind())?;
    let destination = Destination::new(&args.output)?;
    let input = progress::step("making the sample", || sampler.make(seed));
    destination.write(&args.written.write(&input, seed))?;
    let proof_type = input.statement().proof_type_name();
    match circuit.kind() {
        Kind::PoRep => {
            tracing::info!("made a {proof_type} C1 for miner {SAMPLE_MINER}, sector {seed}")
        }
        kind => {
            let (title, sectors) = (kind.title(), sampler.sectors());
            tracing::info!(sectors, "made a {title} input of type {proof_type}");
        }
    }
    Ok(())
}
