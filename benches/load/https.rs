//! Workers that reach only the coordinator, over HTTPS, against workers on RabbitMQ and the store.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{join_all, select_all};
use rand::Rng;
use tenfold_client::Input;
use tenfold_common::api::{JobView, Outcome};
use tenfold_common::ids::JobId;
use tenfold_testkit::services::{Certificates, Rabbit};
use tenfold_testkit::{Cluster, LocalWorker, Replay};
use tokio::time::sleep;

use crate::throughput::cpu_time;
use crate::{PROGRAM, PROOF_TIME, median, proved, report};

#[derive(Clone, Copy, Debug)]
enum Sort {
    RabbitMq,
    Https,
}

const SORTS: [Sort; 2] = [Sort::RabbitMq, Sort::Https];

struct Bench<'a> {
    cluster: Cluster<'a>,
    replay: Arc<Replay>,
    input: Input,
}

/// With `is_small` it has too little work to give figures, and only shows that it runs.
pub async fn compare(rabbit: &Rabbit, tls: &Certificates, is_small: bool) {
    let bench = Bench::start(rabbit, tls).await;
    bench.throughput(if is_small { 1 } else { 20 }).await;
    bench.first_claim(if is_small { 1 } else { 9 }).await;
}

pub async fn churn(rabbit: &Rabbit, tls: &Certificates, is_small: bool) {
    let (workers, sectors) = if is_small { (8, 2) } else { (200, 50) };
    for seconds in [5..30, 1..10] {
        let bench = Bench::start(rabbit, tls).await;
        bench.churn(workers, sectors, seconds).await;
    }
}

impl<'a> Bench<'a> {
    async fn start(rabbit: &'a Rabbit, tls: &Certificates) -> Self {
        let replay = Arc::new(Replay::new(PROOF_TIME));
        let cluster = Cluster::start_with(PROGRAM.as_ref(), replay.keys.path(), rabbit, Some(tls));
        Self {
            cluster: cluster.await,
            replay,
            input: Replay::c1().to_json().into(),
        }
    }

    fn worker(&self, sort: Sort, replay: &Arc<Replay>) -> LocalWorker {
        let name = format!("{sort:?}-{:x}", rand::random::<u64>());
        match sort {
            Sort::RabbitMq => self.cluster.local_worker(&name, replay.clone()),
            Sort::Https => self.cluster.polling_worker(&name, replay.clone()),
        }
    }

    async fn submit(&self, sectors: usize) -> Vec<JobId> {
        let (submitters, options) = (self.cluster.submitters(sectors).await, Default::default());
        let jobs = join_all(submitters.iter().map(|it| it.submit(&self.input, &options))).await;
        jobs.into_iter().map(|it| it.unwrap().job.id).collect()
    }

    /// Waits for the jobs, each of which must end with the right proof.
    async fn finish(&self, jobs: &[JobId]) -> Vec<JobView> {
        join_all((jobs.iter()).map(|id| proved(&self.cluster.admin, id, &self.replay))).await
    }

    async fn throughput(&self, sectors: usize) {
        println!(
            "Ten workers on a backlog of {sectors} sectors, from their start to the last proof"
        );
        let mut rates = Vec::new();
        for sort in SORTS {
            let (jobs, began) = (self.submit(sectors).await, Instant::now());
            let workers = [(); 10].map(|()| self.worker(sort, &self.replay));
            let jobs = self.finish(&jobs).await;
            let rate = partitions(&jobs) as f64 / began.elapsed().as_secs_f64();
            report(
                &format!("  {sort:?}"),
                format_args!("{rate:.2} partitions a second"),
            );
            rates.push(rate);
            join_all(workers.map(LocalWorker::stop)).await;
        }
        let percent = 100.0 * rates[1] / rates[0];
        report("  HTTPS against RabbitMQ", format_args!("{percent:.1}%"));
    }

    async fn first_claim(&self, jobs: usize) {
        println!("From acceptance to the first claim, with one idle worker, median of {jobs}");
        let instant = Arc::new(Replay::new(Duration::ZERO));
        for sort in SORTS {
            let (worker, mut waits) = (self.worker(sort, &instant), Vec::new());
            self.cluster.wait_for_workers(1).await;
            for _ in 0..jobs {
                let job = self.submit(1).await;
                waits.push(self.finish(&job).await[0].timings.queued_ms);
            }
            report(&format!("  {sort:?}"), format_args!("{} ms", median(waits)));
            worker.stop().await;
        }
    }

    /// Each worker lasts some `seconds`. Half then stop in order and half vanish, and a new one takes over.
    async fn churn(&self, workers: usize, sectors: usize, seconds: Range<u64>) {
        println!(
            "{workers} HTTPS workers that come and go after {seconds:?} s, on a backlog of {sectors} sectors"
        );
        let jobs = self.submit(sectors).await;
        let (began, cpu_before) = (Instant::now(), cpu_time(&self.cluster.coordinator));
        let rent = async || {
            loop {
                let worker = self.worker(Sort::Https, &self.replay);
                let millis = rand::thread_rng().gen_range(1000 * seconds.start..1000 * seconds.end);
                sleep(Duration::from_millis(millis)).await;
                if rand::random() {
                    worker.stop().await;
                }
            }
        };
        let jobs = tokio::select! {
            jobs = self.finish(&jobs) => jobs,
            _ = select_all((0..workers).map(|_| Box::pin(rent()))) => unreachable!("renting never ends"),
        };
        let (took, cpu) = (
            began.elapsed(),
            cpu_time(&self.cluster.coordinator) - cpu_before,
        );
        let (count, names) = (
            partitions(&jobs),
            self.cluster.admin.workers().await.unwrap(),
        );
        let attempts = jobs
            .iter()
            .flat_map(|job| &job.partitions)
            .flat_map(|it| &it.attempts);
        let cut_off = attempts
            .filter(|it| it.outcome != Some(Outcome::Proved))
            .count();
        report(
            "  partitions, all proved",
            format_args!("{count} in {took:.1?}"),
        );
        report(
            "  workers seen in the whole run",
            format_args!("{}", names.len()),
        );
        report("  attempts that gave no proof", format_args!("{cut_off}"));
        report(
            "  coordinator CPU for a partition",
            format_args!("{:.1?}", cpu / count as u32),
        );
    }
}

fn partitions(jobs: &[JobView]) -> usize {
    jobs.iter().map(|job| job.partitions.len()).sum()
}
