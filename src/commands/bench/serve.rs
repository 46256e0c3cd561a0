//! `bench serve`: whole sectors over HTTP, through the queue, the worker and the coordinator.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use tenfold_client::Input;
use tenfold_common::api::JobView;
use tenfold_engine::{Progress, keys};
use tenfold_groth16::Backend;

use super::report::{Report, peak_resident, resident};
use crate::embedded::Embedded;
use crate::flags::{KeyFlags, ProverFlags};
use crate::progress::Stderr;
use crate::runtime::block_on;
use crate::sampler::Sampler;

#[derive(clap::Args)]
pub struct Args {
    /// How many different sectors the backlog has, or for a PoSt how many jobs
    #[arg(long, value_name = "N", default_value = "3")]
    sectors: NonZeroUsize,

    #[command(flatten)]
    keys: KeyFlags,
    #[command(flatten)]
    prover: ProverFlags,
}

pub fn run(sampler: Sampler, args: Args) -> anyhow::Result<Report> {
    let circuit = sampler.circuit;
    let verifier = keys::verifier(circuit, &args.keys.key_dir())?;
    // The inputs wait on disk, so that the memory measured is the server's.
    let inputs = tempfile::tempdir()?;
    let path = |seed: usize| inputs.path().join(seed.to_string());
    let (step, mut statements) = (Stderr.start("making the samples"), Vec::new());
    for seed in 0..=args.sectors.get() {
        step.items(seed as u64, 1 + args.sectors.get() as u64);
        let input = sampler.make(seed as u64);
        std::fs::write(path(seed), input.to_json())?;
        statements.push(input.statement());
    }
    drop(step);
    let hardware = args.prover.hardware()?;
    let devices = &hardware.devices;

    let mut report = Report::new(circuit);
    block_on(async {
        let start = Instant::now();
        let server = Embedded::start(&[circuit], &args.keys, &args.prover).await?;
        report.seconds("ready_seconds", start.elapsed());
        let backend = Backend::open(devices[0], &hardware.cache_dir)?;
        report.add("device", backend.to_string());

        let start = Instant::now();
        let id = server.submit(Input::File(path(0))).await?;
        let submitting = start.elapsed();
        let (job, proof) = server.finish(&id).await?;
        report.seconds("idle_sector_seconds", start.elapsed());
        report.seconds("idle_submit_seconds", submitting);
        add_first_steps(&mut report, &job);
        let mut proofs = vec![proof];
        let (mut on_host, mut on_device) = (vec![resident()], vec![backend.device_memory()?]);

        let mut ids = Vec::new();
        for seed in 1..statements.len() {
            ids.push(server.submit(Input::File(path(seed))).await?);
        }
        let mut attempts = Vec::new();
        for id in &ids {
            let (job, proof) = server.finish(id).await?;
            proofs.push(proof);
            on_host.push(resident());
            on_device.push(backend.device_memory()?);
            attempts.extend(job.partitions.iter().filter_map(|p| p.winner().cloned()));
        }
        // The backlog is timed from its first claim to its last proof, which includes the time that
        // the pipeline takes to fill and to drain.
        let first = attempts.iter().map(|attempt| attempt.started_at_ms).min();
        let last = attempts
            .iter()
            .filter_map(|attempt| attempt.ended_at_ms)
            .max();
        let wall = last
            .zip(first)
            .map_or(Duration::ZERO, |(last, first)| last.since(first));
        let busy = attempts
            .iter()
            .filter_map(|attempt| attempt.stages)
            .map(|s| s.device_ms);
        let busy = Duration::from_millis(busy.sum()) / devices.len() as u32;
        report.add("backlog_partitions", attempts.len());
        report.seconds("seconds_per_partition", wall / attempts.len() as u32);
        report.seconds("seconds_per_sector", wall / ids.len() as u32);
        report.add("device_busy_share", busy.div_duration_f64(wall));
        report.add(
            "host_after_each_sector_bytes",
            Option::<Vec<_>>::from_iter(on_host),
        );
        report.add(
            "device_after_each_sector_bytes",
            Option::<Vec<_>>::from_iter(on_device),
        );
        report.add("peak_host_bytes", peak_resident());

        for (statement, proof) in statements.iter().zip(&proofs) {
            verifier.verify_all(statement, proof)?;
        }
        server.stop().await
    })?;
    Ok(report)
}

/// Adds the steps that lead to a job's first kernel.
fn add_first_steps(report: &mut Report, job: &JobView) {
    let stages = job.partitions.iter().filter_map(|it| it.winner()?.stages);
    let first = stages.min_by_key(|it| it.download_ms + it.witness_ms + it.wait_ms);
    let first = first.unwrap_or_default();
    for (step, millis) in [
        ("check", job.timings.intake_ms),
        ("claim", job.timings.queued_ms),
        ("download", first.download_ms),
        ("witness", first.witness_ms),
        ("wait", first.wait_ms),
    ] {
        report.seconds(
            format!("idle_{step}_seconds"),
            Duration::from_millis(millis),
        );
    }
}
