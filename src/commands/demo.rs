//! `tenfold demo`: the whole product on this machine, with a sample and a test key.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use tenfold_circuit::{AnyInput, CircuitSpec, Kind, SAMPLE_MINER, SectorSize};
use tenfold_common::api::{JobView, Stages};
use tenfold_common::text::describe;
use tenfold_engine::keys::generate_test;

use super::{keys, verify};
use crate::embedded::Embedded;
use crate::files::Destination;
use crate::flags::{CircuitFlags, KeyFolderFlag, ProverFlags, SIZES};
use crate::output;
use crate::progress::{self, Stderr};
use crate::runtime::block_on;

/// The sample's seed, which is also its sector number.
const SECTOR: u64 = 1;

#[derive(clap::Args)]
#[command(
    mut_arg("sector_size", |flag| flag.help(format!("{SIZES}. The last two need a GPU, and up to 63 GB of disk"))),
    mut_arg("keys", |flag| flag.env(None).help("Where the test key is kept between runs [default: test-keys in the cache]"))
)]
pub struct Args {
    #[command(flatten)]
    circuit: CircuitFlags,
    #[command(flatten)]
    keys: KeyFolderFlag,

    /// Also write the proof to this file
    #[arg(short, long, value_name = "PROOF")]
    output: Option<PathBuf>,

    #[command(flatten)]
    prover: ProverFlags,
}

/// The table of times that the demo ends with.
#[derive(Default)]
struct Timings {
    rows: Vec<[String; 2]>,
}

impl Timings {
    /// Announces a step, runs it, and records its time.
    async fn step<T>(&mut self, step: &str, work: impl AsyncFnOnce() -> T) -> T {
        tracing::info!("demo: {step}");
        let start = Instant::now();
        let result = work().await;
        self.note(step, start.elapsed());
        result
    }

    fn note(&mut self, step: &str, time: Duration) {
        self.rows
            .push([step.to_owned(), format!("{:7.2} s", time.as_secs_f64())]);
    }

    /// Breaks down a job's time. Partitions overlap, so their stages do not add up to the whole.
    fn detail(&mut self, job: &JobView) {
        self.note(
            "  checking the input",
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

pub fn run(mut args: Args) -> anyhow::Result<()> {
    let circuit = args.circuit.circuit();
    let destination = args.output.as_deref().map(Destination::new).transpose()?;
    check_gpus(circuit, &mut args.prover)?;
    let mut timings = Timings::default();
    let proof = block_on(prove(circuit, &args, &mut timings))?;

    if let Some(destination) = destination {
        destination.write(&proof)?;
    }
    output::table(["STEP", "     TIME"], timings.rows)?;
    let (verifier, subject) = match circuit.kind() {
        Kind::PoRep => ("verify_seal", format!("{circuit} sector")),
        _ => ("verifier", format!("{circuit} sample")),
    };
    Ok(output::line(format!(
        "\nThe stock {verifier} accepts the {}-byte proof of a {subject}, under a test key.",
        proof.len()
    ))?)
}

/// Opens the GPUs, so that one that cannot be used is found before any work. The usual cause is a
/// driver without NVRTC. The CPU proves a 2 KiB sector in good time, so it then takes over, unless the
/// user has named GPUs.
fn check_gpus(circuit: CircuitSpec, prover: &mut ProverFlags) -> anyhow::Result<()> {
    let is_smallest = circuit.sector_size() == SectorSize::KiB2;
    let may_fall_back = is_smallest && !prover.cpu && prover.gpus.is_empty();
    let open = || anyhow::Ok(prover.hardware()?.open()?);
    match progress::step("opening the GPUs", open) {
        Ok(_) => {}
        Err(error) if may_fall_back => {
            tracing::warn!("the demo will use the CPU: {}", describe(&*error));
            prover.cpu = true;
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Proves the sample through a private server, and has the stock verifier check the proof.
async fn prove(
    circuit: CircuitSpec,
    args: &Args,
    timings: &mut Timings,
) -> anyhow::Result<Vec<u8>> {
    let (keys, prover) = (args.keys.for_test_keys(&args.prover.cache)?, &args.prover);
    let (key_dir, hardware) = (prover.key_dir(&keys), prover.hardware()?);

    let label = "making the sample";
    let sample = || {
        let input = AnyInput::sample(circuit, SECTOR);
        (input.to_json(), input)
    };
    let (json, input) = timings
        .step(label, async || progress::step(label, sample))
        .await;

    if let Err(error) = key_dir.checked_proving_file(circuit) {
        tracing::debug!("there is no test key to reuse: {error}");
        let generate = async || {
            generate_test(
                circuit,
                keys::DEFAULT_SEED,
                false,
                &key_dir,
                &hardware,
                &Stderr,
            )
        };
        timings.step("making the test key", generate).await?;
    }

    let start = async || Embedded::start(&[circuit], &keys, prover).await;
    let server = timings
        .step("starting the server and loading the key", start)
        .await?;

    let submit = async || server.finish(&server.submit(json.into()).await?).await;
    let (job, proof) = timings.step("from submission to proof", submit).await?;
    timings.detail(&job);

    let verify = async || {
        server.stop().await?;
        verify::ask_stock(&key_dir, &input, SAMPLE_MINER, SECTOR, &proof)
    };
    timings
        .step("stopping, and the stock verifier", verify)
        .await?;
    Ok(proof)
}
