//! `bench witness`: our witness and the stock `WitnessCS`, on one core.

use std::time::Instant;

use tenfold_circuit::stock::StockCircuit;
use tenfold_circuit::{SectorSize, sample};

use super::report::Report;
use crate::output;

/// Ours is short enough for one run to be noisy, so the median of several is taken.
const RUNS: usize = 5;

pub fn run(size: SectorSize) -> anyhow::Result<Report> {
    let c1 = sample(size, 1);
    let partition = c1.partition(0);
    let one_core = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let mut times = [(); RUNS].map(|()| {
        let start = Instant::now();
        std::hint::black_box(one_core.install(|| partition.witness()));
        start.elapsed()
    });
    times.sort();
    let ours = times[RUNS / 2];

    let circuit = StockCircuit::of(partition);
    let start = Instant::now();
    let _stock = output::with_spinner("running the stock gadgets", || circuit.plain_witness())?;
    let stock_time = start.elapsed();

    let mut report = Report::new(size);
    report.seconds("seconds", ours);
    report.seconds("stock_seconds", stock_time);
    report.add("times_faster", stock_time.div_duration_f64(ours));
    Ok(report)
}
