//! `bench intake`: the time and the memory that a coordinator spends on a C1, on all cores.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::{Map, Value};
use tenfold_circuit::{C1, Claims, Partition, ProofType, SectorSize, sample};

use super::report::{Report, peak_resident, resident};
use crate::commands::sample::Form;
use crate::files;

#[derive(clap::Args)]
pub struct Args {
    /// A C1 to measure [default: a sample]
    file: Option<PathBuf>,

    /// Its proof type, if it is in bincode
    #[arg(long, value_name = "TYPE", requires = "file")]
    proof_type: Option<ProofType>,

    /// The sample's form
    #[arg(long, default_value = "bare", conflicts_with = "file")]
    form: Form,
}

pub fn run(size: SectorSize, args: &Args) -> anyhow::Result<Report> {
    match &args.file {
        Some(file) => measure(file, args.proof_type),
        None => measure_sample(size, args.form),
    }
}

fn measure(file: &Path, proof_type: Option<ProofType>) -> anyhow::Result<Report> {
    let claims = Claims {
        proof_type,
        ..Claims::default()
    };
    let before = resident();
    let bytes = files::decompress(files::read(file)?)?;
    let start = Instant::now();
    let c1 = C1::read(&bytes, &claims)?;
    let checked = start.elapsed();
    let inputs: Vec<_> = c1.partitions().iter().map(Partition::encode).collect();
    black_box((c1.digest(), inputs));
    let split = start.elapsed() - checked;
    let memory = peak_resident().zip(before).map(|(peak, low)| peak - low);

    let mut report = Report::new(c1.statement().sector_size());
    report.seconds("seconds", checked);
    report.seconds("split_seconds", split);
    report.add("threads", rayon::current_num_threads());
    report.add("input_bytes", bytes.len());
    report.add("memory_bytes", memory);
    let ratio = memory.map(|memory| memory as f64 / bytes.len() as f64);
    report.add("memory_per_input_byte", ratio);
    Ok(report)
}

/// A new process measures it, since this one keeps the memory that making the sample took.
fn measure_sample(size: SectorSize, form: Form) -> anyhow::Result<Report> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, form.write(&sample(size, 1), 1)?)?;
    let output = Command::new(std::env::current_exe()?)
        .args(["bench", "intake", "--json"])
        .arg(format!("--proof-type={}", size.proof_type()))
        .arg(file.path())
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start the measurement")?;
    ensure!(output.status.success(), "the measurement failed");

    let mut report = Report::new(size);
    let figures: Map<String, Value> = serde_json::from_slice(&output.stdout)?;
    for (name, value) in figures.iter().filter(|(name, _)| *name != "sector_size") {
        report.add(name, value);
    }
    Ok(report)
}
