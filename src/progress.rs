//! A job's partitions as they are proved: a strip on a terminal, and lines in a log.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use tenfold_common::api::{JobView, PartitionState, PartitionView};

/// One job's line on a terminal, with a mark for each partition. It goes when it is dropped.
pub struct Strip(ProgressBar);

impl Strip {
    pub fn new(screen: &MultiProgress, label: String) -> Self {
        let style = ProgressStyle::with_template("{prefix} {elapsed:>4} {wide_msg}");
        let bar = (screen.add(ProgressBar::no_length()))
            .with_style(style.expect("a valid template"))
            .with_prefix(label)
            .with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(250));
        Self(bar)
    }

    pub fn show(&self, job: &JobView) {
        let states = job.partitions.iter().map(|partition| partition.state);
        let done = states.clone().filter(|s| *s == PartitionState::Done);
        let marks = states.map(|state| match state {
            PartitionState::Queued => '.',
            PartitionState::Proving => '>',
            PartitionState::Done => '#',
            PartitionState::Dropped => 'x',
        });
        self.0.set_message(format!(
            "{}/{} [{}] {}",
            done.count(),
            job.partitions.len(),
            marks.collect::<String>(),
            job.detail.as_deref().unwrap_or_default()
        ));
    }
}

/// Logs each change of a job's partitions, where there is no terminal for a [`Strip`].
#[derive(Default)]
pub struct Journal(Vec<Option<String>>);

impl Journal {
    pub fn note(&mut self, job: &JobView) {
        if std::io::stderr().is_terminal() {
            return;
        }
        let now: Vec<_> = job.partitions.iter().map(news).collect();
        for (partition, news) in now.iter().enumerate() {
            if let Some(text) = news
                && self.0.get(partition) != Some(news)
            {
                tracing::info!(job = %job.id, "partition {partition}: {text}");
            }
        }
        self.0 = now;
    }
}

fn news(partition: &PartitionView) -> Option<String> {
    let attempt = partition.winner().or(partition.attempts.last())?;
    let (worker, number) = (&attempt.worker_name, attempt.number);
    Some(match attempt.outcome {
        Some(outcome) => format!("{outcome} on {worker}, attempt {number}"),
        None => format!("proving on {worker}, attempt {number}"),
    })
}
