//! Proves one partition with tenfold and with supraseal-c2, from the same key file and with the
//! same r and s. It fails unless the proofs are equal and verify, and prints the times as JSON.
//!
//! If the folder has a derived key too, tenfold also proves with that.

mod synthesis;

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use bellperson::groth16::Proof;
use blstrs::{Bls12, Scalar};
use clap::Parser;
use ff::Field;
use serde_json::json;
use supraseal_c2::{SRS, generate_groth16_proofs};
use tenfold_circuit::stock::StockCircuit;
use tenfold_circuit::{AnyInput, CircuitSpec, KeyDir, Partition, SampleData, SectorSize};
use tenfold_groth16::{Backend, Blinding, Device, KeySource, Prover};

use crate::synthesis::Synthesis;

/// Times supraseal-c2 beside tenfold.
#[derive(Parser)]
struct Args {
    /// The folder with the key, which may be a test key
    #[arg(long)]
    keys: PathBuf,

    /// Where tenfold keeps its PCE and compiled kernels
    #[arg(long)]
    cache_dir: PathBuf,

    #[arg(long, default_value = "32GiB")]
    sector_size: SectorSize,

    /// How often each prover proves the partition
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
}

/// One prover's results.
struct Runs {
    load_seconds: f64,
    seconds: Vec<f64>,
    proofs: Vec<Vec<u8>>,
}

impl Runs {
    fn measure(load_seconds: f64, runs: u32, prove: impl Fn() -> Result<Vec<u8>>) -> Result<Runs> {
        let runs = (0..runs)
            .map(|_| timed(&prove))
            .collect::<Result<Vec<_>>>()?;
        let (proofs, seconds) = runs.into_iter().unzip();
        Ok(Runs {
            load_seconds,
            seconds,
            proofs,
        })
    }

    fn best(&self) -> f64 {
        self.seconds.iter().copied().fold(f64::INFINITY, f64::min)
    }

    fn report(&self) -> serde_json::Value {
        json!({"key_load_seconds": self.load_seconds, "prove_seconds": self.seconds})
    }
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64()))
}

fn main() -> Result<()> {
    let args = Args::parse();
    let keys = KeyDir::new(args.keys.clone(), true);
    let circuit = CircuitSpec::porep(args.sector_size);
    let AnyInput::PoRep(c1) = AnyInput::sample_with(circuit, 1, SampleData::Random, None) else {
        unreachable!("a sample is of its circuit's kind");
    };
    let params = keys.checked_params(circuit)?;
    let derived = Some(keys.checked_proving_file(circuit)?).filter(|file| file.is_derived);
    // A derived key gives the same proof only for r = 0. No prover here saves time by that.
    let blinding = Blinding {
        r: Scalar::ZERO,
        ..Blinding::random()
    };
    let partition = c1.partition(0);

    // Stock synthesis takes one core for minutes, so it runs while tenfold proves and the key loads.
    // It ends before supraseal-c2 is timed.
    let (ours, ours_derived, (srs, load_seconds), synthesis) = thread::scope(|scope| {
        let synthesis = scope.spawn(|| timed(|| Ok(Synthesis::of(StockCircuit::of(partition))?)));
        let tenfold = |source| tenfold(&args, source, partition, blinding);
        let ours = tenfold(KeySource::File(&params))?;
        let ours_derived = derived
            .as_ref()
            .map(|it| tenfold(KeySource::Derived(&it.path)));
        let ours_derived = ours_derived.transpose()?;
        let load = || SRS::try_new(params.clone(), false).map_err(|e| anyhow!(String::from(e)));
        let srs = timed(load)?;
        anyhow::Ok((
            ours,
            ours_derived,
            srs,
            synthesis.join().expect("synthesis does not panic"),
        ))
    })?;
    let (synthesis, synthesis_seconds) = synthesis?;
    let assignment = [synthesis.assignment()];
    let theirs = Runs::measure(load_seconds, args.runs, || {
        let mut proof = [Proof::<Bls12> {
            a: Default::default(),
            b: Default::default(),
            c: Default::default(),
        }];
        generate_groth16_proofs(&assignment, &[blinding.r], &[blinding.s], &mut proof, &srs);
        let mut bytes = Vec::new();
        proof[0].write(&mut bytes)?;
        Ok(bytes)
    })?;

    let proof = &ours.proofs[0];
    let mut all = ([&ours, &theirs].into_iter().chain(&ours_derived)).flat_map(|it| &it.proofs);
    ensure!(all.all(|other| other == proof), "the proofs differ");
    keys.load_verifier(circuit)?
        .verify(c1.statement(), 0, proof)?;
    let report = json!({
        "sector_size": args.sector_size,
        "tenfold": ours.report(),
        "tenfold_derived": ours_derived.as_ref().map(Runs::report),
        "supraseal_c2": theirs.report(),
        "stock_synthesis_seconds": synthesis_seconds,
        "ratio_of_best_times": theirs.best() / ours.best(),
        "ratio_with_derived_key": ours_derived.as_ref().map(|it| theirs.best() / it.best()),
    });
    println!("{report:#}");
    Ok(())
}

/// Times tenfold from the witness to the proof, one proof at a time. It frees the GPU's memory before
/// it returns.
fn tenfold(
    args: &Args,
    source: KeySource<'_>,
    partition: &Partition,
    blinding: Blinding,
) -> Result<Runs> {
    let pce = Arc::new(partition.statement().circuit().load_pce(&args.cache_dir)?);
    let backend = Backend::open(Device::Gpu(0), &args.cache_dir)?;
    let load = || Ok(Prover::new(source, pce, &backend, &|_, _| {})?);
    let (prover, load_seconds) = timed(load)?;
    let witness = partition.witness();
    Runs::measure(load_seconds, args.runs, || {
        Ok(prover.prove_with(&witness, blinding)?.proof.to_vec())
    })
}
