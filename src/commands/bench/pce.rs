//! `bench pce`: recording and storing the circuit, and loading it from the page cache.

use std::time::Instant;

use tenfold_circuit::CircuitSpec;

use super::report::Report;
use crate::progress;

pub fn run(circuit: CircuitSpec) -> anyhow::Result<Report> {
    let cache = tempfile::tempdir()?;
    let mut report = Report::new(circuit);
    for figure in ["build_seconds", "load_seconds"] {
        let start = Instant::now();
        progress::step("preparing the circuit", || circuit.load_pce(cache.path()))?;
        report.seconds(figure, start.elapsed());
    }
    let sizes = std::fs::read_dir(&cache)?.map(|file| Ok(file?.metadata()?.len()));
    report.add("file_bytes", sizes.sum::<std::io::Result<u64>>()?);
    Ok(report)
}
