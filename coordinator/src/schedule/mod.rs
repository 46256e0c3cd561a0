//! Chooses the work that a worker gets next. All of it is pure.
//!
//! [`pick`] is the only place that orders work. The broker does not: a queue message is a ticket,
//! for which the worker gets whatever `pick` chooses among the circuits that it can prove. In order:
//!
//! 1. A WinningPoSt, then a WindowPoSt, then sealing. The other rules order the work of one such lane.
//! 2. Work that has been passed over for too long, so that none starves.
//! 3. The most urgent priority.
//! 4. Within a priority, a circuit whose key the worker has loaded, since loading another takes as
//!    long as several proofs. Another circuit comes first once it has waited for
//!    [`Policy::max_key_wait`], and its submitters have not had more than their share.
//! 5. Retries.
//! 6. The submitter whose turn it is (see `shares`).
//! 7. Of its jobs, one that has begun, then one that would otherwise be late, and then the oldest.
//!
//! The chosen job can still refuse the worker, for instance because that worker has just failed the
//! partition (see `job::claim`). The caller then picks again without that candidate.

mod forecast;
mod keys;
mod lines;
mod shares;
#[cfg(test)]
mod tests;

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet};

use tenfold_common::ids::{CircuitId, JobId, Lane, Priority};
use tenfold_common::queue::QueueId;
use tenfold_common::time::Timestamp;

pub(crate) use self::forecast::Forecast;
pub(crate) use self::keys::KeyUse;
pub(crate) use self::lines::{Lines, line_field};
pub(crate) use self::shares::{Leads, Turn, Weights};
use crate::Policy;

/// Work gets one turn once this many partitions in a row have gone to a more urgent priority, or to
/// retries of its own.
pub(crate) const MAX_PASSED_OVER: u32 = 32;

/// The partitions of one job that wait for a worker: either its retries, or all its others.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Candidate {
    pub job: JobId,
    /// The job's circuit and priority.
    pub queue: QueueId,
    pub is_retry: bool,
    /// When the oldest of these partitions began to wait.
    pub since: Timestamp,
    /// Only for a job from the front of a submitter's line.
    pub turn: Option<Turn>,
}

impl Candidate {
    /// Whether both stand for the same partitions.
    pub fn is_same_work(&self, other: &Self) -> bool {
        (&self.job, self.is_retry) == (&other.job, other.is_retry)
    }

    fn class(&self) -> Class {
        (self.queue.clone(), self.is_retry)
    }
}

/// All that the choice depends on, beside the candidates.
pub(crate) struct Context<'a> {
    /// The keys of the worker that asks.
    pub keys: &'a KeyUse,
    /// The circuits that other workers are proving.
    pub served_by_others: &'a BTreeSet<CircuitId>,
    pub passed_over: &'a PassedOver,
    pub now: Timestamp,
    pub policy: &'a Policy,
}

/// How a circuit stands with the worker's loaded keys. The first is the most preferred.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum KeyRank {
    /// Its key is not loaded, and it has waited long enough. The time is when this worker last had
    /// that key, so that several such circuits take turns.
    Overdue(Timestamp),
    Loaded,
    /// Its key is not loaded. The time is as above.
    NotLoaded(Timestamp),
}

/// The index of the candidate that the worker should get, unless there is none.
pub(crate) fn pick(candidates: &[Candidate], context: &Context) -> Option<usize> {
    let Context {
        keys, now, policy, ..
    } = *context;
    let mut oldest_in_queue = BTreeMap::new();
    for candidate in candidates {
        let oldest = oldest_in_queue
            .entry(&candidate.queue)
            .or_insert(candidate.since);
        *oldest = candidate.since.min(*oldest);
    }
    let loaded = candidates
        .iter()
        .filter(|candidate| !keys.needs_loading(&candidate.queue.circuit));
    let oldest_loaded = loaded.map(|candidate| candidate.since).min();
    let has_stayed_long = now.since(keys.since()) >= policy.max_key_wait;

    // The lowest rank is chosen.
    let rank = |index: usize| {
        let candidate @ Candidate { queue, job, .. } = &candidates[index];
        let (circuit, oldest) = (&queue.circuit, oldest_in_queue[queue]);
        let needs_loading = keys.needs_loading(circuit);
        let left_at = keys.left_at(circuit);
        let has_waited_long = now.since(oldest.max(left_at)) >= policy.max_key_wait;

        // Starving work must wait for its key too, or each of its turns would cost two loads.
        let passed_over = context.passed_over.of(candidate);
        let is_starving = passed_over >= MAX_PASSED_OVER && (!needs_loading || has_waited_long);

        let needs_this_worker = || match whose_turn(queue, candidates, keys) {
            Ordering::Less => true,
            Ordering::Greater => false,
            // If other workers prove that circuit, this one joins them only when they have fallen behind.
            Ordering::Equal => {
                !context.served_by_others.contains(circuit)
                    || oldest_loaded.is_none_or(|loaded| oldest < loaded)
            }
        };
        let key_rank = if !needs_loading {
            KeyRank::Loaded
        } else if has_waited_long && has_stayed_long && needs_this_worker() {
            KeyRank::Overdue(left_at)
        } else {
            KeyRank::NotLoaded(left_at)
        };
        let starvation = is_starving.then_some(passed_over);
        let urgency = Reverse((circuit.lane(), starvation, queue.priority));
        let turn = (candidate.turn.is_none(), &candidate.turn);
        (
            urgency,
            key_rank,
            !candidate.is_retry,
            turn,
            candidate.since,
            job,
        )
    };
    (0..candidates.len()).min_by_key(|&index| rank(index))
}

/// Compares the least lead in `queue` with the least among the loaded keys' work of that priority.
fn whose_turn(queue: &QueueId, candidates: &[Candidate], keys: &KeyUse) -> Ordering {
    let least_lead = |is_among: &dyn Fn(&QueueId) -> bool| {
        let among = candidates.iter().filter(|it| is_among(&it.queue));
        among.filter_map(|it| Some(it.turn.as_ref()?.lead)).min()
    };
    let is_loaded = |it: &QueueId| level(it) == level(queue) && !keys.needs_loading(&it.circuit);
    let both = least_lead(&|it| it == queue).zip(least_lead(&is_loaded));
    both.map_or(Ordering::Equal, |(other, loaded)| other.cmp(&loaded))
}

/// Work of one level is equally urgent, and its submitters take turns.
type Level = (Lane, Priority);

fn level(queue: &QueueId) -> Level {
    (queue.circuit.lane(), queue.priority)
}

/// A queue's retries, or its other partitions. Retries that keep failing must not starve the others,
/// so the two age apart.
type Class = (QueueId, bool);

/// For each class of waiting work, how many partitions in a row have gone to work that outranks it
/// in its lane.
///
/// Each coordinator counts its own grants, in memory. A restart only delays a class's next turn.
#[derive(Clone, Default)]
pub(crate) struct PassedOver(BTreeMap<Class, u32>);

impl PassedOver {
    fn of(&self, candidate: &Candidate) -> u32 {
        self.0.get(&candidate.class()).copied().unwrap_or(0)
    }

    /// Notes that `granted` went to a worker that can prove `circuits`, and that could have had any
    /// of `others`.
    pub fn note(&mut self, granted: &Candidate, others: &[Candidate], circuits: &[CircuitId]) {
        let mut waiting: BTreeSet<_> = others.iter().map(Candidate::class).collect();
        waiting.remove(&granted.class());
        let counts = &mut self.0;
        counts.retain(|class, _| waiting.contains(class) || !circuits.contains(&class.0.circuit));
        for (queue, is_retry) in waiting {
            if queue.circuit.lane() == granted.queue.circuit.lane()
                && (queue.priority, is_retry) < (granted.queue.priority, granted.is_retry)
            {
                let count = counts.entry((queue, is_retry)).or_default();
                *count = count.saturating_add(1);
            }
        }
    }
}
