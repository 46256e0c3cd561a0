//! Each submitter's line in each queue: how many of its partitions wait there for their first worker.

use std::collections::BTreeMap;

use tenfold_common::ids::Account;
use tenfold_common::queue::QueueId;

use crate::records::Counts;

/// A line's field in a tally.
pub(crate) fn line_field(queue: &QueueId, submitter: &Account) -> String {
    format!("{queue}/{submitter}")
}

/// The counts of a tally whose fields are lines, by queue and then by submitter.
#[derive(Default)]
pub(crate) struct Lines(BTreeMap<QueueId, Vec<(Account, u64)>>);

impl Lines {
    pub fn new(counts: &Counts) -> Self {
        let fields = counts
            .iter()
            .filter_map(|(field, count)| Some((field.split_once('/')?, count)));
        let fields: Vec<_> = fields.filter(|(_, count)| *count > 0).collect();
        let of_queue = |fields: &[((&str, &str), u64)]| {
            let (circuit, priority) = fields[0].0.0.split_once('.')?;
            let queue = QueueId {
                circuit: circuit.parse().ok()?,
                priority: priority.parse().ok()?,
            };
            let lines = fields
                .iter()
                .filter_map(|((_, name), count)| Some((name.parse().ok()?, *count)));
            Some((queue, lines.collect()))
        };
        Self(
            fields
                .chunk_by(|a, b| a.0.0 == b.0.0)
                .filter_map(of_queue)
                .collect(),
        )
    }

    /// Each queue that has a line, with its lines.
    pub fn by_queue(&self) -> impl Iterator<Item = (&QueueId, &[(Account, u64)])> {
        self.0.iter().map(|(queue, lines)| (queue, &lines[..]))
    }

    /// Every line, with its queue, its submitter and its length.
    pub fn iter(&self) -> impl Iterator<Item = (&QueueId, &Account, u64)> {
        (self.0.iter())
            .flat_map(|(queue, lines)| lines.iter().map(move |(name, count)| (queue, name, *count)))
    }

    /// The length of one line.
    pub fn length(&self, queue: &QueueId, submitter: &Account) -> u64 {
        let line = self
            .0
            .get(queue)
            .and_then(|lines| lines.iter().find(|(name, _)| name == submitter));
        line.map_or(0, |(_, count)| *count)
    }
}
