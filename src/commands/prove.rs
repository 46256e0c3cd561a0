//! `tenfold prove`: from an input of any kind to its proof, with no server.

use std::path::PathBuf;
use std::time::Instant;

use tenfold_common::api::ProofFormat;
use tenfold_engine::aggregation::AggregationKey;
use tenfold_engine::keys;
use tenfold_engine::local::{Prepared, prove_all};

use crate::files::Destination;
use crate::flags::{FormatFlag, InputFile, KeyFlags, ProverFlags};
use crate::progress::Stderr;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputFile,

    /// Where to write the proof; - is standard output
    #[arg(short, long, value_name = "PROOF")]
    output: PathBuf,

    #[command(flatten)]
    wanted: FormatFlag,
    #[command(flatten)]
    keys: KeyFlags,
    #[command(flatten)]
    prover: ProverFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let destination = Destination::new(&args.output)?;
    let (input, keys) = (args.input.read()?, args.prover.key_dir(&args.keys));
    let statement = input.statement();
    let circuit = statement.circuit();
    let (verifier, file) = (
        keys::verifier(circuit, &keys)?,
        keys::checked_file(circuit, &keys)?,
    );
    // Load the SRS now, so that a missing one is found before the work.
    let aggregation = match (args.wanted.format, statement.aggregated()) {
        (ProofFormat::Chain, Some(sector)) => Some((AggregationKey::load(&keys)?, sector)),
        _ => None,
    };
    let hardware = args.prover.hardware()?;
    let prepared = Prepared::new(&hardware, circuit, &Stderr)?;
    let prover = prepared.load(keys::source(&file), &Stderr)?;

    let start = Instant::now();
    let done = prove_all(&prover, &verifier, &input.into_partitions(), &Stderr, || {})?;
    let mut proof: Vec<u8> = done.iter().flat_map(|done| done.proved.proof).collect();
    if let Some((key, sector)) = aggregation {
        proof = verifier.aggregate(&key.srs, sector, &proof)?;
    }
    destination.write(&proof)?;
    tracing::info!(
        "proved and verified {} bytes in {:.1?}",
        proof.len(),
        start.elapsed()
    );
    Ok(())
}
