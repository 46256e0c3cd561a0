//! A job's partitions as they are proved: a bar on a terminal, and lines in a log.

use std::io::IsTerminal;

use indicatif::{MultiProgress, ProgressBar};
use tenfold_common::api::{JobView, PartitionState, PartitionView};

use super::animate;
use super::logger::BarLogger;

/// One job's line on a terminal, with a mark for each partition. Dropping it erases the line.
pub struct JobBar {
    bar: ProgressBar,
    _logger: Option<BarLogger>,
}

impl JobBar {
    /// A line among those of other jobs.
    pub fn among(screen: &MultiProgress, label: &str) -> Self {
        let bar = screen.add(ProgressBar::no_length());
        Self {
            bar: animate(bar, label, "{prefix} {elapsed:>4} {wide_msg}"),
            _logger: None,
        }
    }

    /// The line of the only job that is awaited. Without a terminal, it is logged every few seconds.
    pub fn only() -> Self {
        let Self { bar, .. } = Self::among(&MultiProgress::new(), "proving");
        Self {
            _logger: BarLogger::if_hidden(&bar),
            bar,
        }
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
        self.bar.set_message(format!(
            "{}/{} [{}] {}",
            done.count(),
            job.partitions.len(),
            marks.collect::<String>(),
            job.detail.as_deref().unwrap_or_default()
        ));
    }
}

/// Logs each change of a job's partitions, when there is no terminal to show a [`JobBar`].
#[derive(Default)]
pub struct JobLog(Vec<Option<String>>);

impl JobLog {
    pub fn note(&mut self, job: &JobView) {
        if std::io::stderr().is_terminal() {
            return;
        }
        let now: Vec<_> = job.partitions.iter().map(latest_attempt).collect();
        for (partition, latest) in now.iter().enumerate() {
            if let Some(text) = latest
                && self.0.get(partition) != Some(latest)
            {
                tracing::info!(job = %job.id, "partition {partition}: {text}");
            }
        }
        self.0 = now;
    }
}

fn latest_attempt(partition: &PartitionView) -> Option<String> {
    let attempt = partition.winner().or(partition.attempts.last())?;
    let (worker, number) = (&attempt.worker_name, attempt.number);
    Some(match attempt.outcome {
        Some(outcome) => format!("{outcome} on {worker}, attempt {number}"),
        None => format!("proving on {worker}, attempt {number}"),
    })
}
