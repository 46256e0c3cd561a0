//! `bench latency`: the time from submission to proof, on an idle server and under other kinds' backlogs.
//!
//! The coordinator verifies each proof before it returns it, so that is part of the time.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::ensure;
use tempfile::TempDir;
use tenfold_circuit::{CircuitSpec, Kind};
use tenfold_client::Input;
use tenfold_common::api::{JobView, PartitionState};
use tenfold_common::ids::JobId;
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::report::{Report, peak_resident, resident};
use crate::commands::submit::collect;
use crate::embedded::Embedded;
use crate::exit::WrongFlags;
use crate::flags::{KeyFlags, ProverFlags};
use crate::runtime::block_on;
use crate::sampler::Sampler;

/// How many unfinished jobs a backlog has when a timed job arrives.
const BACKLOG: usize = 3;

/// The pauses between arrivals are spread up to this, so that they fall into every stage of a partition.
const LONGEST_PAUSE: Duration = Duration::from_millis(600);

#[derive(clap::Args)]
pub struct Args {
    /// How many jobs to time on the idle server, and again under each backlog
    #[arg(long, value_name = "N", default_value = "5")]
    runs: NonZeroUsize,

    /// Also time them under a backlog of each of these kinds, in turn
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    under: Vec<Kind>,

    /// Also time a WindowPoSt of only this many sectors, on the idle server
    #[arg(long, value_name = "N")]
    short: Option<NonZeroUsize>,

    /// Write the first job's proof here. Its input is what `tenfold sample` makes by default
    #[arg(short, long, value_name = "PROOF")]
    output: Option<PathBuf>,

    #[command(flatten)]
    keys: KeyFlags,
    #[command(flatten)]
    prover: ProverFlags,
}

pub fn run(sampler: Sampler, args: Args) -> anyhow::Result<Report> {
    let circuit = sampler.circuit;
    ensure!(
        args.short.is_none() || circuit.kind() == Kind::WindowPost,
        WrongFlags("--short needs --kind window-post")
    );
    let short = args.short.map(|it| Sampler::new(circuit, Some(it)));
    let short = short.transpose()?;
    let of_kind = |&kind| CircuitSpec::new(kind, circuit.sector_size());
    let backlogs: Vec<_> = args.under.iter().map(of_kind).collect();

    let mut report = Report::new(circuit);
    report.add("sectors", sampler.sectors());
    block_on(async {
        let (start, circuits) = (Instant::now(), [&[circuit], &backlogs[..]].concat());
        let mut bench = Bench {
            server: Embedded::start(&circuits, &args.keys, &args.prover).await?,
            runs: args.runs.get(),
            inputs: TempDir::new()?,
            last_seed: 0,
            output: args.output.as_deref(),
        };
        report.seconds("ready_seconds", start.elapsed());
        let workers = bench.server.client.workers().await?;
        report.add("devices", workers.first().map(|it| &it.devices));

        add_runs(&mut report, "idle", bench.time(sampler, None).await?);
        if let Some(short) = short {
            add_runs(&mut report, "short", bench.time(short, None).await?);
        }
        for circuit in backlogs {
            let mut backlog = Backlog {
                sampler: Sampler::new(circuit, None)?,
                jobs: Vec::new(),
            };
            let runs = bench.time(sampler, Some(&mut backlog)).await?;
            let name = format!("under_{}", circuit.kind().name().replace('-', "_"));
            add_runs(&mut report, &name, runs);
            for job in &backlog.jobs {
                // This fails for a job that has ended meanwhile, which is as good.
                let _ = bench.server.client.cancel(job).await;
            }
        }
        report.add("host_bytes", resident());
        report.add("peak_host_bytes", peak_resident());
        bench.server.stop().await
    })?;
    Ok(report)
}

struct Bench<'a> {
    server: Embedded,
    runs: usize,
    inputs: TempDir,
    /// Each input has a new seed, since one that was submitted before would find its old job.
    last_seed: u64,
    /// Where the next proof goes, if anywhere.
    output: Option<&'a Path>,
}

struct Backlog {
    sampler: Sampler,
    /// Those that were unfinished when last seen, oldest first.
    jobs: Vec<JobId>,
}

/// One timed job.
struct Run {
    time: Duration,
    job: JobView,
}

impl Bench<'_> {
    /// Makes a new sample. It waits on disk, so that the memory measured is the server's.
    fn next_input(&mut self, sampler: Sampler) -> anyhow::Result<Input> {
        self.last_seed += 1;
        let path = self.inputs.path().join(self.last_seed.to_string());
        block_in_place(|| sampler.write_apart(self.last_seed, &path))?;
        Ok(Input::File(path))
    }

    async fn time(
        &mut self,
        sampler: Sampler,
        mut backlog: Option<&mut Backlog>,
    ) -> anyhow::Result<Vec<Run>> {
        let mut runs = Vec::new();
        for run in 0..self.runs {
            let input = self.next_input(sampler)?;
            if let Some(backlog) = &mut backlog {
                self.fill(backlog).await?;
                // Any job but a WinningPoSt may have displaced the backlog's key.
                if run == 0 || sampler.circuit.kind() != Kind::WinningPost {
                    self.until_a_partition_is_proved(backlog).await?;
                    self.fill(backlog).await?;
                }
                sleep(LONGEST_PAUSE.mul_f64(run as f64 / self.runs as f64)).await;
            }
            let newest = backlog.as_ref().and_then(|backlog| backlog.jobs.last());
            if let Some(id) = newest
                && self
                    .server
                    .client
                    .job(id, Duration::ZERO)
                    .await?
                    .state
                    .is_final()
            {
                tracing::warn!(
                    "the backlog ran out before run {run}, which therefore finds an idle server"
                );
            }
            let start = Instant::now();
            let id = self.server.submit(input).await?;
            let (job, _proof) = self.server.finish(&id).await?;
            let time = start.elapsed();
            collect(&self.server.client, &job, self.output.take()).await?;
            runs.push(Run { time, job });
        }
        Ok(runs)
    }

    /// Replaces the jobs that have ended. Returns an error if one of them failed.
    async fn fill(&mut self, backlog: &mut Backlog) -> anyhow::Result<()> {
        for id in std::mem::take(&mut backlog.jobs) {
            let job = self.server.client.job(&id, Duration::ZERO).await?;
            match job.state.is_final() {
                true => collect(&self.server.client, &job, None).await?,
                false => backlog.jobs.push(id),
            }
        }
        while backlog.jobs.len() < BACKLOG {
            let input = self.next_input(backlog.sampler)?;
            backlog.jobs.push(self.server.submit(input).await?);
        }
        Ok(())
    }

    /// Waits until the backlog's oldest job gains a proof, which shows that its key is loaded.
    async fn until_a_partition_is_proved(&self, backlog: &Backlog) -> anyhow::Result<()> {
        let (client, id) = (&self.server.client, &backlog.jobs[0]);
        let proved = |job: &JobView| {
            let partitions = job.partitions.iter();
            partitions
                .filter(|it| it.state == PartitionState::Done)
                .count()
        };
        let before = proved(&client.job(id, Duration::ZERO).await?);
        client.wait_until(id, |it| proved(&it.job) > before).await?;
        Ok(())
    }
}

/// Adds each run's time, their median and the worst, and where the worst one's time went.
fn add_runs(report: &mut Report, name: &str, mut runs: Vec<Run>) {
    let each: Vec<_> = runs.iter().map(|run| run.time.as_secs_f64()).collect();
    report.add(format!("{name}_seconds"), each);
    runs.sort_by_key(|run| run.time);
    report.seconds(format!("{name}_median_seconds"), runs[runs.len() / 2].time);
    let Run { time, job } = runs.last().expect("there is at least one run");
    report.seconds(format!("{name}_worst_seconds"), *time);
    let first = job.partitions[0].winner().and_then(|it| it.stages);
    let first = first.unwrap_or_default();
    for (stage, millis) in [
        ("intake", job.timings.intake_ms),
        ("queued", job.timings.queued_ms),
        ("download", first.download_ms),
        ("witness", first.witness_ms),
        ("wait", first.wait_ms),
        ("prove", first.prove_ms),
        ("verify", first.verify_ms),
    ] {
        let time = Duration::from_millis(millis);
        report.seconds(format!("{name}_worst_{stage}_seconds"), time);
    }
}
