//! `bench intake`: the time and the memory that a coordinator spends on an input, on all cores.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::{Map, Value};
use tenfold_circuit::{CircuitSpec, Claims, Kind, ProofType, UncheckedInput};

use super::report::{Report, peak_resident, resident};
use crate::files;
use crate::flags::{FormFlag, ProofTypeFlag, flags_naming};
use crate::sampler::Sampler;

#[derive(clap::Args)]
#[command(
    mut_arg("proof_type", |flag| flag.requires("file")),
    mut_arg("form", |flag| flag.conflicts_with("file"))
)]
pub struct Args {
    /// An input to measure [default: a sample]
    file: Option<PathBuf>,

    #[command(flatten)]
    typed: ProofTypeFlag<ProofType>,
    #[command(flatten)]
    written: FormFlag,
}

pub fn run(sampler: Sampler, args: &Args) -> anyhow::Result<Report> {
    match &args.file {
        Some(file) => measure(sampler.circuit, file, args.typed.proof_type),
        None => measure_sample(sampler, &args.written),
    }
}

/// The input may be for any circuit. If it is not for `expected`, the check may have to prepare hashes.
fn measure(
    expected: CircuitSpec,
    file: &Path,
    proof_type: Option<ProofType>,
) -> anyhow::Result<Report> {
    let claims = Claims {
        proof_type,
        ..Claims::default()
    };
    let before = resident();
    let bytes = files::decompress(files::read(file)?)?;
    let mut start = Instant::now();
    let mut lap = || std::mem::replace(&mut start, Instant::now()).elapsed();
    expected.prepare_hashes();
    let prepared = lap();
    let unchecked = UncheckedInput::parse(&bytes, &claims)?;
    let parsed = lap();
    let input = unchecked.check(&claims)?;
    let checked = lap();
    let circuit = input.statement().circuit();
    black_box(input.into_objects());
    let split = lap();
    let memory = peak_resident().zip(before).map(|(peak, low)| peak - low);

    let mut report = Report::new(circuit);
    report.seconds("start_up_seconds", prepared);
    report.seconds("seconds", parsed + checked);
    report.seconds("parse_seconds", parsed);
    report.seconds("check_seconds", checked);
    report.seconds("split_seconds", split);
    report.add("threads", rayon::current_num_threads());
    report.add("input_bytes", bytes.len());
    report.add("memory_bytes", memory);
    let ratio = memory.map(|memory| memory as f64 / bytes.len() as f64);
    report.add("memory_per_input_byte", ratio);
    Ok(report)
}

/// Measures a sample in a new process, since this one keeps the memory that making the sample took.
fn measure_sample(sampler: Sampler, written: &FormFlag) -> anyhow::Result<Report> {
    let circuit = sampler.circuit;
    written.check(circuit.kind())?;
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, written.write(&sampler.make(1), 1))?;
    let proof_type = (circuit.kind() == Kind::PoRep).then(|| circuit.sector_size().proof_type());
    let output = Command::new(std::env::current_exe()?)
        .args(["bench", "intake", "--json"])
        .args(flags_naming(&[circuit]))
        .args(proof_type.map(|it| format!("--proof-type={it}")))
        .arg(file.path())
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start the measurement")?;
    ensure!(output.status.success(), "the measurement failed");

    let mut report = Report::new(circuit);
    let figures: Map<String, Value> = serde_json::from_slice(&output.stdout)?;
    let is_figure = |name: &str| !["kind", "sector_size"].contains(&name);
    for (name, value) in figures.iter().filter(|(name, _)| is_figure(name)) {
        report.add(name, value);
    }
    Ok(report)
}
