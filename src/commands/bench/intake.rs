//! `bench intake`: the time and the memory that a coordinator spends on a C1, on all cores.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::{Map, Value};
use tenfold_circuit::{AnyInput, AnyPartition, CircuitSpec, Claims, Form, ProofType};

use super::report::{Report, peak_resident, resident};
use crate::files;
use crate::flags::{FormFlag, ProofTypeFlag};

#[derive(clap::Args)]
#[command(
    mut_arg("proof_type", |flag| flag.requires("file")),
    mut_arg("form", |flag| flag.conflicts_with("file"))
)]
pub struct Args {
    /// A C1 to measure [default: a sample]
    file: Option<PathBuf>,

    #[command(flatten)]
    typed: ProofTypeFlag<ProofType>,
    #[command(flatten)]
    written: FormFlag,
}

pub fn run(circuit: CircuitSpec, args: &Args) -> anyhow::Result<Report> {
    match &args.file {
        Some(file) => measure(file, args.typed.proof_type),
        None => measure_sample(circuit, args.written.form),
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
    let input = AnyInput::read(&bytes, &claims)?;
    let checked = start.elapsed();
    let (circuit, digest) = (input.statement().circuit(), input.digest());
    let partitions = input.into_partitions();
    let objects: Vec<_> = partitions.iter().map(AnyPartition::encode).collect();
    black_box((digest, objects));
    let split = start.elapsed() - checked;
    let memory = peak_resident().zip(before).map(|(peak, low)| peak - low);

    let mut report = Report::new(circuit);
    report.seconds("seconds", checked);
    report.seconds("split_seconds", split);
    report.add("threads", rayon::current_num_threads());
    report.add("input_bytes", bytes.len());
    report.add("memory_bytes", memory);
    let ratio = memory.map(|memory| memory as f64 / bytes.len() as f64);
    report.add("memory_per_input_byte", ratio);
    Ok(report)
}

/// Measures a sample in a new process, since this one keeps the memory that making the sample took.
fn measure_sample(circuit: CircuitSpec, form: Form) -> anyhow::Result<Report> {
    let file = tempfile::NamedTempFile::new()?;
    let sample = AnyInput::sample(circuit, 1).to_form(form, 1);
    std::fs::write(
        &file,
        sample.context("that form cannot hold this kind of proof")?,
    )?;
    let output = Command::new(std::env::current_exe()?)
        .args(["bench", "intake", "--json"])
        .arg(format!(
            "--proof-type={}",
            circuit.sector_size().proof_type()
        ))
        .arg(file.path())
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start the measurement")?;
    ensure!(output.status.success(), "the measurement failed");

    let mut report = Report::new(circuit);
    let figures: Map<String, Value> = serde_json::from_slice(&output.stdout)?;
    for (name, value) in figures.iter().filter(|(name, _)| *name != "sector_size") {
        report.add(name, value);
    }
    Ok(report)
}
