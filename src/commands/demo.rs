//! `tenfold demo`: the whole product on this machine, with a sample sector and a test key.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use tenfold_circuit::{SAMPLE_MINER, SectorSize, sample};
use tenfold_common::api::{JobView, Stages};

use super::{keys, verify};
use crate::embedded::Embedded;
use crate::files::Destination;
use crate::options::ProverOptions;
use crate::output;
use crate::service::block_on;

/// The sample's seed, which is also its sector number.
const SECTOR: u64 = 1;

#[derive(clap::Args)]
pub struct Args {
    /// 2KiB, 8MiB, 512MiB, 32GiB or 64GiB. The last two need a GPU, and 48 GB of disk
    #[arg(long, value_name = "SIZE", default_value = "2KiB")]
    sector_size: SectorSize,

    /// Where the test key is kept between runs [default: test-keys in the cache]
    #[arg(long, value_name = "DIR")]
    keys: Option<PathBuf>,

    /// Also write the proof to this file
    #[arg(short, long, value_name = "PROOF")]
    output: Option<PathBuf>,

    #[command(flatten)]
    prover: ProverOptions,
}

/// Names each stretch of time as it ends.
struct Laps {
    last: Instant,
    rows: Vec<[String; 2]>,
}

impl Laps {
    fn end(&mut self, step: &str) {
        let elapsed = std::mem::replace(&mut self.last, Instant::now()).elapsed();
        self.note(step, elapsed);
    }

    fn note(&mut self, step: &str, time: Duration) {
        self.rows
            .push([step.to_owned(), format!("{:7.2} s", time.as_secs_f64())]);
    }

    /// The parts of a job's time. A partition's stages overlap those of the others.
    fn detail(&mut self, job: &JobView) {
        self.note(
            "  checking the C1",
            Duration::from_millis(job.timings.intake_ms),
        );
        let stages: Vec<Stages> = (job.partitions.iter())
            .filter_map(|partition| partition.winner()?.stages)
            .collect();
        let mut mean = |step, pick: fn(&Stages) -> u64| {
            let total = Duration::from_millis(stages.iter().map(pick).sum());
            self.note(step, total / stages.len().max(1) as u32);
        };
        mean("  witness, a partition", |stages| stages.witness_ms);
        mean("  proving, a partition", |stages| stages.device_ms);
        mean("  verifying, a partition", |stages| stages.verify_ms);
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let size = args.sector_size;
    let destination = args.output.as_deref().map(Destination::new).transpose()?;
    let keys = keys::test_keys(args.keys, &args.prover)?;
    let mut laps = Laps {
        last: Instant::now(),
        rows: Vec::new(),
    };

    let c1 = output::with_spinner("making the sample", || sample(size, SECTOR));
    let json = c1.to_json();
    laps.end("making the sample");
    if let Err(error) = keys.key_dir().params(size) {
        tracing::debug!("no key to use again: {error}");
        keys::generate_test(size, keys::DEFAULT_SEED, &keys, &args.prover)?;
        laps.end("making the test key");
    }
    let proof = block_on(async {
        let server = Embedded::start(size, &keys, &args.prover).await?;
        laps.end("starting the server and loading the key");
        let (job, proof) = server.finish(&server.submit(json.into()).await?).await?;
        laps.end("from submission to proof");
        laps.detail(&job);
        server.stop().await?;
        Ok(proof)
    })?;
    verify::ask_stock(&keys.folder(), &c1, SAMPLE_MINER, SECTOR, &proof)?;
    laps.end("stopping, and the stock verifier");

    if let Some(destination) = destination {
        destination.write(&proof)?;
    }
    output::table(["STEP", "     TIME"], laps.rows)?;
    Ok(output::line(format!(
        "\nThe stock verify_seal accepts the {}-byte proof of a {size} sector, under a test key.",
        proof.len()
    ))?)
}
