//! The part of a job's record by which it is found, takes its turn and is counted.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use tenfold_common::ids::MinerId;
use tenfold_common::time::Timestamp;

use super::partition::Pending;
use super::{Job, JobRequest};
use crate::accounts::posts_field;
use crate::records::{Entries, Index, Tally};
use crate::schedule::line_field;
use crate::state::Range;

/// How many digits of an id make its score in [`Index::Ids`].
const SCORED_DIGITS: usize = 12;

/// What the submitter said about a job. Its fields' names are a stored format.
///
/// Having this, even empty, gives the job the entries below and has it counted in the usage. A job from
/// before the feature was on is *adopted*: it is given empty terms, and so those entries, in one write.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Terms {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub miner: Option<MinerId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sector: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted_by: Option<Timestamp>,
}

/// The scores in [`Index::Ids`] of the ids that start with these hexadecimal digits.
pub(crate) fn id_scores(digits: &str) -> RangeInclusive<u64> {
    let digits = &digits[..digits.len().min(SCORED_DIGITS)];
    let open_bits = 4 * (SCORED_DIGITS - digits.len());
    let lowest = u64::from_str_radix(digits, 16).expect("an id is hexadecimal") << open_bits;
    lowest..=lowest + ((1 << open_bits) - 1)
}

impl Job {
    pub fn adopt(&mut self) {
        self.terms.get_or_insert_default();
    }

    /// Takes in what a submission says, if the job has terms. A repeat fills in what was not known, and
    /// can bring `wanted_by` forward.
    pub fn add_terms(&mut self, request: &JobRequest, now: Timestamp) {
        let Some(terms) = &mut self.terms else {
            return;
        };
        terms.miner = terms.miner.or(request.origin.miner);
        terms.sector = terms.sector.or(request.origin.sector);
        if self.end.is_none() {
            let asked = request.wanted_by.map(|moment| moment.after(now));
            terms.wanted_by = terms.wanted_by.into_iter().chain(asked).min();
        }
    }

    pub fn miner(&self) -> Option<MinerId> {
        self.terms.as_ref()?.miner
    }

    pub fn sector(&self) -> Option<u64> {
        self.terms.as_ref()?.sector
    }

    pub fn wanted_by(&self) -> Option<Timestamp> {
        self.terms.as_ref()?.wanted_by
    }

    /// The partitions that wait in the submitter's line. Retries and second attempts wait outside it.
    pub fn in_line(&self) -> impl Iterator<Item = &Pending> {
        let partitions = self.partitions.iter().filter(|_| self.terms.is_some());
        let unheld = partitions.filter(|partition| partition.relied_on().next().is_none());
        unheld.filter_map(|partition| partition.pending.as_ref().filter(|it| !it.retry))
    }

    /// Adds the entries that only a job with terms has.
    pub(super) fn add_entries_of_terms(&self, entries: &mut Entries) {
        let Some(terms) = &self.terms else {
            return;
        };
        entries.index(Index::Ids, *id_scores(self.id.family()).start());
        if let Some(sector) = terms.sector.map(|it| it.min(Range::MAX_SCORE)) {
            entries.index(Index::Sectors(None), sector);
            entries.index(Index::Sectors(terms.miner), sector);
        }
        for submitter in [None, Some(&self.submitter)] {
            let miner = terms.miner.map(|miner| Index::Miner(submitter, miner));
            let label = self
                .label
                .as_ref()
                .map(|label| Index::Label(submitter, label));
            for index in miner.into_iter().chain(label) {
                entries.index(index, self.submitted_at.0);
            }
        }
        if self.end.is_some() {
            return;
        }

        let (queue, submitter, kind) = (&self.queue(), &self.submitter, self.circuit.kind());
        let field = line_field(queue, submitter);
        if let Some(since) = self.in_line().map(|pending| pending.since).min() {
            entries.index(Index::Line(queue, submitter), since.0);
            entries.count(Tally::Lines, &field, self.in_line().count() as i64);
            if let Some(wanted_by) = terms.wanted_by {
                entries.index(Index::Wanted(queue, submitter), wanted_by.0);
            }
        }
        let running = self.partitions.iter().flat_map(|it| it.running()).count();
        if running > 0 {
            entries.count(Tally::RunningOf, &field, running as i64);
        }
        if kind.is_post() {
            entries.count(Tally::OpenPosts, &posts_field(kind, submitter), 1);
        }
    }
}
