//! `tenfold sample`: a valid C1 for tests and benchmarks.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use tenfold_circuit::{C1, Claims, Compact, SAMPLE_MINER, SectorSize, sample};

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

    /// Whose form to write it in
    #[arg(long, default_value = "bare")]
    form: Form,

    /// Where to write it; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Form {
    Bare,
    LotusBench,
    Lotus,
    Curio,
    Damocles,
    Supraseal,
}

impl Form {
    /// Writes the sample that is sector `number`.
    pub fn write(self, c1: &C1, number: u64) -> anyhow::Result<Vec<u8>> {
        let (bare, statement, miner) = (c1.to_json(), c1.statement(), SAMPLE_MINER);
        let id = json!({"Miner": miner.0, "Number": number});
        let base64 = || format!("\"{}\"", STANDARD.encode(&bare)).into_bytes();
        let (key, value, others) = match self {
            Form::Bare => return Ok(bare),
            Form::Supraseal => return Ok(Compact::of(&bare, &Claims::default())?.bytes),
            Form::LotusBench => (
                "Phase1Out",
                base64(),
                json!({"SectorNum": number, "SectorSize": statement.sector_size().bytes()}),
            ),
            Form::Lotus => (
                "Commit1Out",
                base64(),
                json!({"Sector": id, "ProofType": statement.proof_type()}),
            ),
            Form::Curio => ("PoRep", bare, json!({"SectorID": id, "Snap": null})),
            Form::Damocles => (
                "c1out",
                bare,
                json!({"prover_id": miner.prover_id(), "sector_id": number, "miner_id": miner.0}),
            ),
        };
        // It is spliced in as text: as a tree of values, a large C1 takes gigabytes.
        let (start, others) = (format!("{{\"{key}\":"), others.to_string());
        Ok([start.as_bytes(), &value, b",", &others.as_bytes()[1..]].concat())
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (size, seed) = (args.sector_size, args.seed);
    let destination = Destination::new(&args.output)?;
    let make = || args.form.write(&sample(size, seed), seed);
    destination.write(&output::with_spinner("making the sample", make)?)?;
    let proof_type = size.proof_type();
    tracing::info!("made a {proof_type} C1 for miner {SAMPLE_MINER}, sector {seed}");
    Ok(())
}
