//! A token's limits, as flags.

use std::num::NonZeroU64;

use tenfold_common::api::TokenLimits;
use tenfold_common::ids::{MinerId, Priority};
use tenfold_common::time::Moment;

#[derive(clap::Args, Default, PartialEq)]
pub struct LimitFlags {
    /// Its share of the workers' time, against the others that wait: 1 to 1000 [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    weight: Option<u32>,

    /// The most urgent priority that its sealing may have: low, normal, high or critical
    #[arg(long, value_name = "PRIORITY")]
    max_priority: Option<Priority>,

    /// How many unfinished jobs it may have [default: the coordinator's --max-open-jobs]
    #[arg(long, value_name = "N")]
    max_open_jobs: Option<NonZeroU64>,

    /// The only miners that it may submit for, with commas between them
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    miners: Option<Vec<MinerId>>,

    /// When it stops working: a length such as 30d, a date's start in UTC, or a time such as 2027-01-31T12:00:00Z
    #[arg(long, value_name = "TIME")]
    expires: Option<Moment>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Limit {
    Weight,
    MaxPriority,
    MaxOpenJobs,
    Miners,
    Expires,
}

impl LimitFlags {
    /// Removes the limits in `clear`, and sets those that were given.
    pub fn replace(self, limits: &mut TokenLimits, clear: &[Limit]) -> anyhow::Result<()> {
        let is_idle = clear.is_empty() && self == Self::default();
        anyhow::ensure!(!is_idle, "give a limit to change, such as --weight 2");
        for limit in clear {
            let is_given;
            match limit {
                Limit::Weight => (limits.weight, is_given) = (None, self.weight.is_some()),
                Limit::MaxPriority => {
                    (limits.max_priority, is_given) = (None, self.max_priority.is_some())
                }
                Limit::MaxOpenJobs => {
                    (limits.max_open_jobs, is_given) = (None, self.max_open_jobs.is_some())
                }
                Limit::Miners => (limits.miners, is_given) = (None, self.miners.is_some()),
                Limit::Expires => (limits.expires, is_given) = (None, self.expires.is_some()),
            }
            anyhow::ensure!(!is_given, "--clear names a limit that is also being set");
        }
        self.apply(limits);
        Ok(())
    }

    /// Sets the limits that were given.
    pub fn apply(self, limits: &mut TokenLimits) {
        limits.weight = self.weight.or(limits.weight);
        limits.max_priority = self.max_priority.or(limits.max_priority);
        limits.max_open_jobs = self.max_open_jobs.or(limits.max_open_jobs);
        limits.miners = self.miners.or(limits.miners.take());
        limits.expires = self.expires.or(limits.expires);
    }
}

/// The flags that would set these limits.
pub fn as_flags(limits: &TokenLimits) -> Vec<String> {
    let miners = limits.miners.iter().flatten().map(MinerId::to_string);
    let flags = [
        limits.weight.map(|it| format!("--weight {it}")),
        limits.max_priority.map(|it| format!("--max-priority {it}")),
        limits
            .max_open_jobs
            .map(|it| format!("--max-open-jobs {it}")),
        miners
            .reduce(|all, it| format!("{all},{it}"))
            .map(|it| format!("--miners {it}")),
        limits.expires.map(|it| format!("--expires {it}")),
    ];
    flags.into_iter().flatten().collect()
}
