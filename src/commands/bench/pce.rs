//! `bench pce`: recording and storing the circuit, and loading it from the page cache.

use std::time::Instant;

use tenfold_circuit::{SectorSize, load_pce};

use super::report::Report;
use crate::output;

pub fn run(size: SectorSize) -> anyhow::Result<Report> {
    let cache = tempfile::tempdir()?;
    let mut report = Report::new(size);
    for figure in ["build_seconds", "load_seconds"] {
        let start = Instant::now();
        output::with_spinner("preparing the circuit", || load_pce(size, cache.path()))?;
        report.seconds(figure, start.elapsed());
    }
    let sizes = std::fs::read_dir(&cache)?.map(|file| Ok(file?.metadata()?.len()));
    report.add("file_bytes", sizes.sum::<std::io::Result<u64>>()?);
    Ok(report)
}
