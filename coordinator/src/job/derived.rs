//! What follows from a job's record: its queue messages, its candidates for the scheduler, and its
//! entries in indexes and tallies.

use tenfold_common::api::JobState;
use tenfold_common::ids::{Lane, PartitionId, Priority};
use tenfold_common::queue::QueueId;
use tenfold_common::time::Timestamp;

use super::Job;
use super::claim::RACERS;
use super::partition::Pending;
use crate::accounts::usage;
use crate::records::{Entries, Index, Record, Tally};
use crate::schedule::Candidate;

impl Job {
    /// The queue that all the job's messages go to.
    pub fn queue(&self) -> QueueId {
        QueueId {
            circuit: self.circuit.clone(),
            priority: self.priority,
        }
    }

    /// The queue under whose name the indexes and tallies list a pending partition.
    ///
    /// That is the job's own, except that version 1 of the records lists every retry as critical.
    /// This does not make a retry more urgent. It is how the scheduler finds retries without reading
    /// the whole backlog.
    pub(super) fn listed_under(&self, pending: &Pending) -> QueueId {
        let mut queue = self.queue();
        if pending.retry {
            queue.priority = Priority::Critical;
        }
        queue
    }

    /// The partitions that need a worker, with their indices.
    pub fn pending(&self) -> impl Iterator<Item = (usize, &Pending)> {
        let partitions = self.partitions.iter().enumerate();
        partitions.filter_map(|(index, partition)| Some((index, partition.pending.as_ref()?)))
    }

    /// The retries, or the other pending partitions, that a worker may have now.
    pub(super) fn available(
        &self,
        is_retry: bool,
        now: Timestamp,
    ) -> impl Iterator<Item = (usize, &Pending)> {
        let pending = self.pending().filter(move |(_, it)| it.retry == is_retry);
        pending.filter(move |(_, it)| !it.is_parked || it.since <= now)
    }

    /// The job's pending work as the scheduler sees it: its retries, and its other partitions.
    pub fn candidates(&self, now: Timestamp) -> impl Iterator<Item = Candidate> {
        [true, false].into_iter().filter_map(move |is_retry| {
            let pending = self.available(is_retry, now);
            Some(Candidate {
                since: pending.map(|(_, pending)| pending.since).min()?,
                job: self.id.clone(),
                queue: self.queue(),
                is_retry,
                turn: None,
            })
        })
    }

    /// The partitions that need a new message, now that the record has changed from `before`.
    pub fn messages_since(&self, before: Option<&Self>) -> Vec<PartitionId> {
        let before = before.filter(|before| before.priority == self.priority);
        let is_new = |(index, pending): &(usize, &Pending)| {
            // A parked partition gets its next message from the reconciler, once it is due.
            let is_resting = pending.is_parked && pending.republish_at == pending.since;
            !is_resting
                && before.is_none_or(|job| job.partitions[*index].pending.as_ref() != Some(pending))
        };
        // All the racers are told at once, so that none depends on another's claim.
        let is_race = self.lane() == Lane::WinningPost && before.is_none();
        let copies = if is_race { RACERS } else { 1 };
        let new = self.pending().filter(is_new);
        new.flat_map(|(index, _)| vec![self.partition_id(index); copies])
            .collect()
    }
}

impl Record for Job {
    const KIND: &'static str = "job";

    fn entries(&self) -> Entries {
        let mut entries = Entries::default();
        entries.index(Index::Jobs, self.submitted_at.0);
        entries.index(Index::JobsOf(&self.submitter), self.submitted_at.0);
        entries.index(Index::Family(&self.id), self.id.generation().into());
        self.add_entries_of_terms(&mut entries);
        if let Some(end) = &self.end {
            let next_collection = end.delete_objects_at.unwrap_or(end.forget_at);
            entries.index(Index::Finished, next_collection.0);
            return entries;
        }
        entries.index(Index::Due, self.deadline.0);
        entries.index(Index::Open, self.submitted_at.0);
        entries.count(Tally::OpenJobs, &self.submitter, 1);
        for partition in &self.partitions {
            if let Some(pending) = &partition.pending {
                let queue = self.listed_under(pending);
                entries.index(Index::Waiting(&queue), pending.since.0);
                entries.index(Index::Republish(&queue), pending.republish_at.0);
                entries.count(Tally::Pending, &queue, 1);
            }
            if let Some(since) = partition.unhedged_since() {
                entries.index(Index::Unhedged(&self.circuit), since.0);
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
        usage::count(before, self, entries);
    }

    /// Its end wakes those who wait for it, and new work wakes the long polls.
    fn is_news(&self, before: Option<&Self>) -> bool {
        (self.end.is_some() && before.is_none_or(|before| before.end.is_none()))
            || !self.messages_since(before).is_empty()
    }
}
