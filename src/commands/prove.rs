//! `tenfold prove`: from a C1 to its proof, with no server.

use std::path::PathBuf;
use std::time::Instant;

use tenfold_common::api::ProofFormat;
use tenfold_groth16::KeySource;

use crate::files::{C1File, Destination};
use crate::local;
use crate::options::{KeyOptions, ProverOptions};
use crate::porep::AggregationKey;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    c1: C1File,

    /// Where to write the proof; - is standard output
    #[arg(short, long, value_name = "PROOF")]
    output: PathBuf,

    /// For non-interactive PoRep: chain, which is the SnarkPack aggregate, or partitions
    #[arg(long, default_value_t)]
    format: ProofFormat,

    #[command(flatten)]
    keys: KeyOptions,
    #[command(flatten)]
    prover: ProverOptions,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let destination = Destination::new(&args.output)?;
    let c1 = args.c1.read()?;
    let size = c1.statement().sector_size();
    let (verifier, params) = (args.keys.verifier(size)?, args.keys.key_dir().params(size)?);
    let aggregates =
        args.format == ProofFormat::Chain && c1.statement().proof_type().is_aggregated();
    let aggregation = aggregates.then(|| AggregationKey::load(&args.keys.key_dir()));
    let aggregation = aggregation.transpose()?;
    let (backend, pce) = local::prepare(&args.prover, size)?;
    let prover = local::load_prover(KeySource::File(&params), pce, &backend)?;

    let (start, partitions) = (Instant::now(), c1.partitions().iter().collect::<Vec<_>>());
    let done = local::prove_all(&prover, &verifier, &partitions, || {})?;
    let mut proof: Vec<u8> = done.iter().flat_map(|done| done.proved.proof).collect();
    if let Some(key) = aggregation {
        proof = verifier.aggregate(&key.srs, c1.statement(), &proof)?;
    }
    destination.write(&proof)?;
    tracing::info!(
        "proved and verified {} bytes in {:.1?}",
        proof.len(),
        start.elapsed()
    );
    Ok(())
}
