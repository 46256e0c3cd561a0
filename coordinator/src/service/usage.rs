//! Reading the usage of some days.

use futures_util::future::try_join_all;
use tenfold_common::api::{Feature, Usage, UsageBy, UsageQuery, UsageRow};
use tenfold_common::time::Day;

use super::{Coordinator, Scope};
use crate::Error;
use crate::accounts::usage::rows;
use crate::records::Tally;

const DEFAULT_DAYS: i64 = 31;
const MAX_DAYS: i64 = 366;

/// How many days are read at once, so that a year of them delays no claim.
const PARALLEL: usize = 8;

impl Coordinator {
    pub(crate) async fn usage(&self, query: &UsageQuery, scope: Scope<'_>) -> Result<Usage, Error> {
        let (by, is_own) = (query.by.unwrap_or_default(), matches!(scope, Scope::Own(_)));
        if is_own && by != UsageBy::Submitter {
            return Err(Error::Forbidden(
                "a submitter sees only its own usage".into(),
            ));
        }
        if query.submitter.is_some() && by != UsageBy::Submitter {
            let why = "a worker's usage is not kept by submitter: leave out submitter or by";
            return Err(Error::Invalid(why.into()));
        }
        let is_shown = |row: &UsageRow| {
            scope.covers(&row.account)
                && query.submitter.as_ref().is_none_or(|it| *it == row.account)
        };
        self.require(&[Feature::Accounts]).await?;
        self.sync_clock().await?;
        let to = query.to.unwrap_or(Day::of(self.now()).plus(1));
        let from = query.from.unwrap_or(to.plus(-DEFAULT_DAYS));
        if !(from.plus(1)..=from.plus(MAX_DAYS)).contains(&to) {
            return Err(Error::Invalid(format!(
                "to is the day after the last, so it must be 1 to {MAX_DAYS} days after from, and \
                 they are {from} and {to}"
            )));
        }
        let mut usage = Usage::new(from, to, by);
        for days in Vec::from_iter(from.until(to)).chunks(PARALLEL) {
            let tallies = days
                .iter()
                .map(|&day| self.records.counts(Tally::Usage(by, day)));
            for (&day, counts) in days.iter().zip(try_join_all(tallies).await?) {
                let rows = rows(day, &counts).into_iter();
                usage.rows.extend(rows.filter(is_shown));
            }
        }
        // What the workers cost is their operator's business.
        (usage.rows.iter_mut().filter(|_| is_own)).for_each(|row| row.cost = None);
        Ok(usage)
    }
}
