//! `bench witness`: our witness and the stock `WitnessCS`, on one core.

use std::time::Instant;

use super::report::Report;
use crate::progress;
use crate::sampler::Sampler;

/// Our generator is so quick that one run is noisy, so the median of this many is taken.
const RUNS: usize = 5;

pub fn run(sampler: Sampler) -> anyhow::Result<Report> {
    let partition = &sampler.make(1).into_partitions()[0];
    let one_core = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let mut times = [(); RUNS].map(|()| {
        let start = Instant::now();
        // The stock witness has every hash, so those that a PoSt leaves to the device count too.
        one_core.install(|| std::hint::black_box(partition.witness()).complete());
        start.elapsed()
    });
    times.sort();
    let ours = times[RUNS / 2];

    let start = Instant::now();
    let _stock = progress::step("running the stock gadgets", || partition.stock_witness())?;
    let stock_time = start.elapsed();

    let mut report = Report::new(sampler.circuit);
    report.seconds("seconds", ours);
    report.seconds("stock_seconds", stock_time);
    report.add("times_faster", stock_time.div_duration_f64(ours));
    Ok(report)
}
