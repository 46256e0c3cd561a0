//! What follows from a job's record: its messages, and its entries in indexes and tallies.

use std::collections::BTreeMap;

use tenfold_common::api::JobState;
use tenfold_common::ids::PartitionId;
use tenfold_common::queue::Lane;

use super::Job;
use super::partition::Want;
use crate::records::{Entries, Index, Record, Tally};

impl Job {
    /// The want of partition `index`, and the lane that its message belongs in.
    fn owed(&self, index: usize) -> Option<(Lane, &Want)> {
        let want = self.partitions.get(index)?.want.as_ref()?;
        let lane = Lane {
            circuit: self.circuit.clone(),
            priority: want.priority(self.priority),
        };
        Some((lane, want))
    }

    /// The messages to publish, now that the record has changed from `before`.
    pub fn messages_since(&self, before: Option<&Self>) -> BTreeMap<Lane, Vec<PartitionId>> {
        let mut messages = BTreeMap::<_, Vec<_>>::new();
        for index in 0..self.partitions.len() {
            let owed = self.owed(index);
            if owed != before.and_then(|job| job.owed(index))
                && let Some((lane, _)) = owed
            {
                let job = self.id.clone();
                let lane = messages.entry(lane).or_default();
                lane.push(PartitionId { job, index });
            }
        }
        messages
    }
}

impl Record for Job {
    const KIND: &'static str = "job";

    fn entries(&self) -> Entries {
        let mut entries = Entries::default();
        entries.index(Index::Jobs, self.submitted_at.0);
        entries.index(Index::JobsOf(&self.submitter), self.submitted_at.0);
        entries.index(Index::Family(&self.id), self.id.generation().into());
        if let Some(end) = &self.end {
            entries.index(Index::Finished, end.sweep_at.unwrap_or(end.forget_at).0);
            return entries;
        }
        entries.index(Index::Due, self.deadline.0);
        entries.index(Index::Open, self.submitted_at.0);
        entries.count(Tally::OpenJobs, &self.submitter, 1);
        for (index, partition) in self.partitions.iter().enumerate() {
            if let Some((lane, want)) = self.owed(index) {
                entries.index(Index::Waiting(&lane), want.since.0);
                entries.index(Index::Republish(&lane), want.republish_at.0);
                entries.count(Tally::Owed, &lane, 1);
            }
            if let Some(since) = partition.alone_since() {
                entries.index(Index::Alone(&self.circuit), since.0);
            }
            for attempt in partition.running() {
                entries.index(Index::Due, attempt.expires_at().0);
                entries.count(Tally::Running, &self.circuit, 1);
                entries.count(Tally::Held, &attempt.worker.id, 1);
            }
        }
        entries
    }

    fn count_events(&self, before: &Self, entries: &mut Entries) {
        if before.end.is_none() && self.state() == JobState::Done {
            entries.count(Tally::Done, &self.circuit, 1);
        }
    }

    fn is_final(&self) -> bool {
        self.end.is_some()
    }
}
