//! `bench prove`: the time of each of the prover's stages, while witnesses are made and proofs verified.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context;
use tenfold_circuit::{CircuitSpec, KeyDir, Verifier};
use tenfold_engine::keys;
use tenfold_engine::local::{Done, Prepared, prove_all};
use tenfold_groth16::{KeySource, Prover, Span};

use super::report::{Report, peak_resident};
use super::trace;
use crate::commands::keys::DEFAULT_SEED;
use crate::files::Destination;
use crate::flags::{KeyFlags, ProverFlags, Size};
use crate::progress::Stderr;
use crate::sampler::Sampler;

#[derive(clap::Parser)]
#[command(mut_arg("keys", |keys| keys.help("The folder of keys [default: make a test key in the device's memory]")))]
pub struct Args {
    /// How many different sectors to prove, or for a PoSt how many proofs to make
    #[arg(long, value_name = "N", default_value = "1")]
    sectors: NonZeroUsize,

    /// Write a timeline that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    /// Allocate the GPU's memory until only this much is left, to simulate a smaller GPU. It overrides --gpu-memory
    #[arg(long, value_name = "SIZE")]
    leave: Option<Size>,

    #[command(flatten)]
    keys: KeyFlags,
    #[command(flatten)]
    pub prover: ProverFlags,
}

pub fn run(sampler: Sampler, args: Args) -> anyhow::Result<Report> {
    let circuit = sampler.circuit;
    let destination = args.trace.as_deref().map(Destination::new).transpose()?;
    let has_folder = args.keys.folder.keys.is_some();
    let file = has_folder.then(|| keys::checked_file(circuit, &args.prover.key_dir(&args.keys)));
    let file = file.transpose()?;
    let source = (file.as_ref()).map_or(KeySource::TestSeed(DEFAULT_SEED), keys::source);
    let mut hardware = args.prover.hardware()?;
    // That limit is for the whole process, so the ballast would use it up.
    hardware.gpu_memory.take_if(|_| args.leave.is_some());
    let prepared = Prepared::new(&hardware, circuit, &Stderr)?;
    let backend = &prepared.backend;
    let ballast = args.leave.map(|left| backend.ballast(left.to_usize()));
    let ballast = ballast.transpose()?.flatten();
    let ballast_bytes = ballast.as_ref().map_or(0, |ballast| ballast.view().len());
    let placement = prepared.placement(source).with_context(|| match has_folder {
        true => "the key does not fit",
        false => "a test key does not fit in memory: with --keys, the host need not hold all of a key",
    })?;
    let start = Instant::now();
    let prover = prepared.load(source, &Stderr)?;
    let key_time = start.elapsed();
    let verifier = verifier_of(&prover, circuit)?;

    let partitions: Vec<_> = (1..=args.sectors.get() as u64)
        .flat_map(|seed| sampler.make(seed).into_partitions())
        .collect();
    let device_peak = AtomicUsize::new(0);
    let watch_memory = || {
        let used = backend.device_memory().ok().flatten();
        device_peak.fetch_max(
            used.map_or(0, |used| used - ballast_bytes),
            Ordering::Relaxed,
        );
    };
    let start = Instant::now();
    let done = prove_all(&prover, &verifier, &partitions, &Stderr, watch_memory)?;
    let wall = start.elapsed();

    let mut report = Report::new(circuit);
    report.add("device", backend.to_string());
    report.add("derived_key", matches!(source, KeySource::Derived(_)));
    report.add("partitions", done.len());
    report.add("batch", prover.batch());
    report.add("key_on_device_bytes", placement.on_device);
    report.add("key_on_host_bytes", placement.on_host);
    report.add("key_on_disk_bytes", placement.on_disk);
    report.seconds("key_seconds", key_time);
    add_stages(&mut report, &done);
    report.seconds("seconds_per_partition", wall / done.len() as u32);
    report.seconds("seconds_per_sector", wall / args.sectors.get() as u32);
    let busy: Duration = done.iter().map(|done| done.proved.timings.total()).sum();
    report.add("device_busy_share", busy.div_duration_f64(wall));
    report.add("overlap_share", overlap(&done));
    let link_bytes: usize = done
        .iter()
        .map(|done| done.proved.timings.link_bytes())
        .sum();
    report.add("link_per_partition_bytes", link_bytes / done.len());
    report.add("peak_host_bytes", peak_resident());
    report.add(
        "peak_device_bytes",
        Some(device_peak.into_inner()).filter(|&bytes| bytes > 0),
    );
    if let Some(destination) = destination {
        destination.write(trace::timeline(start, &done).to_string().as_bytes())?;
    }
    Ok(report)
}

/// The verifier of the prover's key, which may exist only in the device's memory.
fn verifier_of(prover: &Prover, circuit: CircuitSpec) -> anyhow::Result<Verifier> {
    let folder = tempfile::tempdir()?;
    std::fs::write(
        folder.path().join(circuit.vk_file_name()),
        prover.verifying_key(),
    )?;
    Ok(KeyDir::new(folder.path().to_owned(), true).load_verifier(circuit)?)
}

fn length(time: &Range<Instant>) -> Duration {
    time.end.saturating_duration_since(time.start)
}

fn device_spans(done: &[Done]) -> impl Iterator<Item = &Span> {
    done.iter().flat_map(|done| done.proved.timings.spans())
}

/// The mean time of each stage.
fn add_stages(report: &mut Report, done: &[Done]) {
    let mut stages = BTreeMap::<_, Duration>::new();
    for span in device_spans(done) {
        *stages.entry(span.stage).or_default() += span.duration;
    }
    let mut add = |name: &str, total: Duration| {
        report.seconds(format!("{name}_seconds"), total / done.len() as u32);
    };
    add(
        "witness",
        done.iter().map(|done| length(&done.witness)).sum(),
    );
    stages
        .iter()
        .for_each(|(stage, &total)| add(stage.name(), total));
    add("device", stages.values().sum());
    add("verify", done.iter().map(|done| length(&done.verify)).sum());
}

/// The share of the host's work (witnesses and verifying) that ran while the device was busy.
fn overlap(done: &[Done]) -> f64 {
    let host = || done.iter().flat_map(|done| [&done.witness, &done.verify]);
    let hidden = host().flat_map(|work| {
        let shared =
            |span: &Span| work.start.max(span.start)..work.end.min(span.start + span.duration);
        device_spans(done).map(move |span| length(&shared(span)))
    });
    hidden
        .sum::<Duration>()
        .div_duration_f64(host().map(length).sum())
}
