//! `bench intake`: parsing and checking a bare C1, on all cores.

use std::time::Instant;

use tenfold_circuit::{C1, Claims, SectorSize, sample};

use super::report::Report;

pub fn run(size: SectorSize) -> anyhow::Result<Report> {
    let json = sample(size, 1).to_json();
    let start = Instant::now();
    C1::read(&json, &Claims::default())?;

    let mut report = Report::new(size);
    report.seconds("seconds", start.elapsed());
    report.add("threads", rayon::current_num_threads());
    report.add("input_bytes", json.len());
    Ok(report)
}
