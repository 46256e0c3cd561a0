//! Fair shares: submitters take turns, so that each gets the workers' time in proportion to its weight.
//!
//! A submitter's *lead* is how much more of that time it has had than the waiting submitter with the
//! least, divided by its weight. The least lead goes next. No lead is ever below zero, so an idle
//! submitter saves nothing up.
//!
//! Each coordinator keeps the leads of its own grants, in memory. Shares that hold on each hold for
//! all together, and a restart forgives only what was owed at that moment.

use std::collections::{BTreeMap, HashMap};

use tenfold_common::ids::{Account, CircuitId};
use tenfold_common::queue::QueueId;
use tenfold_common::time::Timestamp;

use super::{Level, Lines, level};

/// The weights of the submitters that have a token.
#[derive(Default, PartialEq)]
pub(crate) struct Weights(pub BTreeMap<Account, u32>);

impl Weights {
    pub fn of(&self, submitter: &Account) -> u32 {
        self.0.get(submitter).copied().unwrap_or(1)
    }
}

/// A job's claim to go next among equally urgent work. The least goes first, field by field.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn {
    /// Its submitter's lead, in microseconds.
    pub lead: u64,
    /// Its submitter's waiting partitions. A coordinator that has just started knows no lead, and this
    /// lets one job pass a thousand there too.
    pub backlog: u64,
    pub submitter: Account,
    pub is_untouched: bool,
    /// When it is wanted, if it would otherwise be late, and else the end of time.
    pub late_for: Timestamp,
}

impl Turn {
    pub const NOT_LATE: Timestamp = Timestamp(u64::MAX);
}

/// The leads that are not zero.
#[derive(Default)]
pub(crate) struct Leads(BTreeMap<Level, HashMap<Account, u64>>);

impl Leads {
    /// The `count` submitters of `queue` that are next, each as the turn of a job that has not begun.
    pub fn next_in(&self, queue: &QueueId, lines: &Lines, count: usize) -> Vec<Turn> {
        let leads = self.0.get(&level(queue));
        let lead = |submitter| leads.and_then(|it| it.get(submitter)).copied().unwrap_or(0);
        let mut backlogs = HashMap::<_, u64>::new();
        for (_, submitter, length) in lines.iter().filter(|(it, ..)| level(it) == level(queue)) {
            *backlogs.entry(submitter).or_default() += length;
        }
        let waiting = lines.iter().filter(|(it, ..)| *it == queue);
        let mut next: Vec<_> = waiting
            .map(|(_, it, _)| (lead(it), backlogs[it], it))
            .collect();
        next.sort_unstable();
        let turn = |(lead, backlog, submitter): (_, _, &Account)| Turn {
            lead,
            backlog,
            submitter: submitter.clone(),
            is_untouched: true,
            late_for: Turn::NOT_LATE,
        };
        next.into_iter().take(count).map(turn).collect()
    }

    /// Notes that `submitter` was granted a partition in `queue`, for `micros` of its lead, on a worker
    /// that can prove `circuits`.
    pub fn note(
        &mut self,
        queue: &QueueId,
        submitter: &Account,
        micros: u64,
        lines: &Lines,
        circuits: &[CircuitId],
    ) {
        // Those that wait only for other workers have no part in this choice.
        let mut is_rival = HashMap::from([(submitter, true)]);
        for (other, lines) in lines.by_queue().filter(|(it, _)| level(it) == level(queue)) {
            let is_served = circuits.contains(&other.circuit);
            for (name, _) in lines {
                *is_rival.entry(name).or_default() |= is_served;
            }
        }
        let leads = self.0.entry(level(queue)).or_default();
        let rivals = is_rival.iter().filter(|(_, is_rival)| **is_rival);
        let least = rivals
            .map(|(name, _)| leads.get(name).copied().unwrap_or(0))
            .min();
        if let Some(least @ 1..) = least {
            leads.retain(|name, lead| {
                if is_rival.get(name) != Some(&false) {
                    *lead = lead.saturating_sub(least);
                }
                *lead > 0
            });
        }
        *leads.entry(submitter.clone()).or_default() += micros;
    }
}
