//! Keeps one message in the queues for each pending partition.
//!
//! Messages are counted, not tracked, so a long backlog costs nothing and is never republished. Any
//! message of a circuit is a ticket for any of its partitions, so they are counted by circuit.

use std::collections::BTreeMap;

use tenfold_common::ids::{CircuitId, JobId};
use tenfold_common::queue::{QueueError, QueueId};
use tenfold_common::time::Timestamp;

use super::Coordinator;
use super::reconcile::BATCH;
use crate::Error;
use crate::job::Job;
use crate::records::{Index, Tally};
use crate::state::Range;

/// Each circuit as it was last found, and when that was.
pub(crate) type Readings = BTreeMap<CircuitId, (Reading, Timestamp)>;

#[derive(Clone, Copy)]
pub(crate) struct Reading {
    /// Messages that no worker holds.
    depth: u64,
    /// Partitions that should have one.
    pending: u64,
}

impl Reading {
    fn total(queues: &[(QueueId, Self)]) -> Self {
        Self {
            depth: queues.iter().map(|(_, reading)| reading.depth).sum(),
            pending: queues.iter().map(|(_, reading)| reading.pending).sum(),
        }
    }

    fn shortfall(self) -> u64 {
        self.pending.saturating_sub(self.depth)
    }

    fn is_mostly_stale(self) -> bool {
        self.depth > 2 * self.pending
    }
}

#[derive(Debug, PartialEq)]
enum Repair {
    Republish(u64),
    Purge,
}

/// Two readings must agree, because a message on its way to a claim also looks like a shortfall.
fn repair(earlier: Reading, later: Reading) -> Option<Repair> {
    match earlier.shortfall().min(later.shortfall()) {
        0 => (earlier.is_mostly_stale() && later.is_mostly_stale()).then_some(Repair::Purge),
        missing => Some(Repair::Republish(missing)),
    }
}

fn unreachable(error: QueueError) -> Error {
    Error::Unable(error.to_string())
}

impl Coordinator {
    pub(crate) async fn repair_queues(&self, readings: &mut Readings) -> Result<(), Error> {
        let mut earlier = std::mem::take(readings);
        let (pending, fleet) =
            tokio::try_join!(biased; self.records.counts(Tally::Pending), self.fleet())?;
        for circuit in &self.served {
            // A folder with all of Filecoin's verifying keys makes 80 queues, and few are in use.
            let is_unused = |(reading, at): &(Reading, Timestamp)| {
                (reading.depth, reading.pending) == (0, 0)
                    && (*at..*at + self.policy.lease).contains(&self.now())
                    && !pending.any_in(std::slice::from_ref(circuit))
                    && fleet.with_key(circuit).next().is_none()
            };
            let last = earlier.remove(circuit);
            if let Some(last) = last.filter(is_unused) {
                readings.insert(circuit.clone(), last);
                continue;
            }
            let mut queues = self.read_queues(circuit).await?;
            self.discard_unspent(&mut queues).await?;
            let later = Reading::total(&queues);
            match last.and_then(|(it, _)| repair(it, later)) {
                None => {
                    readings.insert(circuit.clone(), (later, self.now()));
                }
                Some(Repair::Republish(mut missing)) => {
                    for (queue, reading) in &queues {
                        missing -= self
                            .republish(queue, missing.min(reading.shortfall()))
                            .await?;
                    }
                }
                Some(Repair::Purge) => {
                    tracing::debug!(%circuit, later.depth, later.pending, "purging stale messages");
                    for (queue, _) in queues.iter().filter(|(_, it)| it.is_mostly_stale()) {
                        self.queue.purge(queue).await.map_err(unreachable)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Each queue of `circuit`, the most urgent first.
    async fn read_queues(&self, circuit: &CircuitId) -> Result<Vec<(QueueId, Reading)>, Error> {
        // Depths first. A job is recorded before it is published, so a new one never looks stale.
        let mut depths = Vec::new();
        for queue in QueueId::all(std::slice::from_ref(circuit)) {
            depths.push((self.queue.depth(&queue).await.map_err(unreachable)?, queue));
        }
        let counts = self.records.counts(Tally::Pending).await?;
        let reading = |(depth, queue)| {
            let pending = counts.of(&queue);
            (queue, Reading { depth, pending })
        };
        Ok(depths.into_iter().map(reading).collect())
    }

    /// Drops the messages of the partitions that went to long polls, as far as one circuit's `queues`
    /// have a surplus. Otherwise it would grow until a purge left the broker's workers without any.
    async fn discard_unspent(&self, queues: &mut [(QueueId, Reading)]) -> Result<(), Error> {
        let Reading { depth, pending } = Reading::total(queues);
        let mut surplus = depth.saturating_sub(pending);
        for (queue, reading) in queues {
            let most = self
                .polls
                .take_granted(queue)
                .min(surplus)
                .min(reading.depth);
            if most > 0 {
                let discarded = self.queue.discard(queue, most).await.map_err(unreachable)?;
                self.polls.note_granted(queue, most - discarded);
                (surplus, reading.depth) = (surplus - discarded, reading.depth - discarded);
            }
        }
        Ok(())
    }

    /// Publishes messages for up to `most` of the partitions that are listed under `queue`, and whose
    /// last message is old enough. Returns how many.
    async fn republish(&self, queue: &QueueId, most: u64) -> Result<u64, Error> {
        if most == 0 {
            return Ok(0);
        }
        let due = Range::up_to(self.now().0, BATCH.min(most as usize));
        let mut left = most;
        for id in self
            .records
            .ids::<JobId>(Index::Republish(queue), due)
            .await?
        {
            let mark = |job: &mut Job, now| job.republish(queue, left, now, &self.policy);
            if let Some((_, count @ 1..)) = self.transition(&id, mark).await? {
                tracing::info!(job = %id, partitions = count, "republished");
                left -= count;
            }
        }
        Ok(most - left)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_queues_are_repaired_only_when_two_readings_agree() {
        let read = |depth, pending| Reading { depth, pending };
        assert_eq!(repair(read(500, 500), read(510, 510)), None);
        assert_eq!(repair(read(9, 10), read(10, 10)), None);
        assert_eq!(repair(read(0, 10), read(3, 10)), Some(Repair::Republish(7)));
        assert_eq!(repair(read(20, 10), read(20, 10)), None);
        assert_eq!(repair(read(21, 10), read(21, 10)), Some(Repair::Purge));
        assert_eq!(repair(read(0, 0), read(10, 0)), None);
    }
}
