//! What a token's limits allow it to submit.

use tenfold_common::api::TokenLimits;
use tenfold_common::ids::{Account, Lane, MinerId, Priority, ProofKind};

use crate::records::{Quota, Tally};
use crate::{Error, Origin, Policy};

/// How many unfinished WindowPoSts a token with limits may have. It may have a quarter as many WinningPoSts.
const OPEN_POSTS: u64 = 64;

/// The priority that a job gets.
///
/// Most clients send `normal` when their user has asked for nothing, so that is lowered and not refused.
/// A PoSt is never refused. Every WindowPoSt of a limited token has the priority that bridges give one, so
/// that no such token passes another.
pub(crate) fn priority(
    limits: &TokenLimits,
    asked: Priority,
    lane: Lane,
) -> Result<Priority, Error> {
    let most = limits.max_priority.unwrap_or(Priority::Critical);
    match lane {
        Lane::WindowPost if most < Priority::Critical => Ok(Priority::High),
        Lane::WindowPost | Lane::WinningPost => Ok(asked),
        Lane::Sealing if asked <= most.max(Priority::Normal) => Ok(asked.min(most)),
        Lane::Sealing => Err(Error::Forbidden(format!(
            "this token's max-priority is {most}, so it may not ask for {asked}"
        ))),
    }
}

pub(crate) fn admit_miner(limits: &TokenLimits, miner: MinerId) -> Result<(), Error> {
    match &limits.miners {
        Some(miners) if !miners.contains(&miner) => Err(Error::Forbidden(format!(
            "this token's miners are {}, so it may not submit for {miner}",
            Vec::from_iter(miners.iter().map(MinerId::to_string)).join(", ")
        ))),
        _ => Ok(()),
    }
}

/// Admits a checked input. A C1 shows whose it is only together with its sector's number.
pub(crate) fn admit_origin(
    limits: &TokenLimits,
    origin: Origin,
    kind: ProofKind,
) -> Result<(), Error> {
    let lacking = match origin.miner {
        _ if limits.miners.is_none() => return Ok(()),
        Some(miner) if origin.sector.is_some() || kind != ProofKind::PoRep => {
            return admit_miner(limits, miner);
        }
        _ if kind == ProofKind::PoRep => "both miner and sector",
        _ => "miner",
    };
    Err(Error::Forbidden(format!(
        "this token is limited to some miners, and the input does not say whose it is: give {lacking}"
    )))
}

/// The field of [`Tally::OpenPosts`].
pub(crate) fn posts_field(kind: ProofKind, submitter: &Account) -> String {
    format!("{kind}/{submitter}")
}

/// The limit on a submitter's unfinished jobs, when one more of `kind` comes.
///
/// A PoSt goes before all sealing, so a token with limits has a bound on its PoSts alone, if the state
/// `counts_posts`.
pub(crate) fn quota(
    (submitter, limits): (&Account, &TokenLimits),
    kind: ProofKind,
    counts_posts: bool,
    policy: &Policy,
) -> Quota {
    let is_limited = limits.max_priority.is_some() || limits.max_open_jobs.is_some();
    let of_posts = |limit, what| Quota {
        tally: Tally::OpenPosts,
        field: posts_field(kind, submitter),
        limit,
        what,
    };
    match kind.lane() {
        Lane::WindowPost if is_limited && counts_posts => {
            of_posts(OPEN_POSTS, "unfinished WindowPoSts")
        }
        Lane::WinningPost if is_limited && counts_posts => {
            of_posts(OPEN_POSTS / 4, "unfinished WinningPoSts")
        }
        lane => Quota {
            tally: Tally::OpenJobs,
            field: submitter.to_string(),
            limit: policy
                .of(lane)
                .open_jobs(limits.max_open_jobs.map(u64::from)),
            what: "unfinished jobs (max-open-jobs)",
        },
    }
}

#[cfg(test)]
mod tests {
    use Priority::{Critical, High, Low, Normal};

    use super::*;

    #[test]
    fn only_sealing_that_asks_for_too_much_is_refused() {
        let mut limits = TokenLimits::default();
        let given =
            |limits: &TokenLimits, lane| Priority::ALL.map(|it| priority(limits, it, lane).ok());
        assert_eq!(given(&limits, Lane::Sealing), Priority::ALL.map(Some));
        limits.max_priority = Some(Low);
        assert_eq!(
            given(&limits, Lane::Sealing),
            [None, None, Some(Low), Some(Low)]
        );
        assert_eq!(given(&limits, Lane::WindowPost), [Some(High); 4]);
        assert_eq!(
            given(&limits, Lane::WinningPost),
            [Critical, High, Normal, Low].map(Some)
        );
    }

    #[test]
    fn a_c1_needs_its_sector_to_show_its_miner() {
        let mut limits = TokenLimits::default();
        limits.miners = Some(vec![MinerId(7)]);
        let admits = |miner: Option<u64>, sector, kind| {
            admit_origin(&limits, Origin::new(miner.map(MinerId), sector), kind).is_ok()
        };
        assert!(
            admits(Some(7), Some(1), ProofKind::PoRep)
                && admits(Some(7), None, ProofKind::WindowPost)
        );
        assert!(
            !admits(Some(7), None, ProofKind::PoRep) && !admits(Some(8), Some(1), ProofKind::PoRep)
        );
        assert!(!admits(None, Some(1), ProofKind::Snap));
    }
}
