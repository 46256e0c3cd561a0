//! `tenfold sample`: a valid C1 for tests and benchmarks.

use std::path::PathBuf;

use tenfold_circuit::{SAMPLE_MINER, SectorSize, sample};

use crate::files::Destination;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// 2KiB, 8MiB, 512MiB, 32GiB or 64GiB
    #[arg(long, value_name = "SIZE", default_value = "2KiB")]
    sector_size: SectorSize,

    /// Which sample to make. It is also the sector's number, and the miner is f01000
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,

    /// Where to write it; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (size, seed) = (args.sector_size, args.seed);
    let destination = Destination::new(&args.output)?;
    destination.write(&output::with_spinner("making the sample", || {
        sample(size, seed).to_json()
    }))?;
    tracing::info!("made a {size} C1 for miner {SAMPLE_MINER}, sector {seed}");
    Ok(())
}
