//! The indexes and tallies that there are. Their names are a stored format.

use std::borrow::Cow;
use std::fmt::{self, Display};

use tenfold_common::api::UsageBy;
use tenfold_common::ids::{Account, CircuitId, JobId, Label, MinerId};
use tenfold_common::queue::QueueId;
use tenfold_common::time::Day;

use crate::state::Counter;

/// The ordered lists of records.
#[derive(Clone, Copy)]
pub(crate) enum Index<'a> {
    /// Unfinished jobs, by when a lease or the job runs out.
    Due,
    /// Finished jobs, by when there is something to collect.
    Finished,
    /// Jobs, by submission time.
    Jobs,
    /// One submitter's jobs, likewise.
    JobsOf(&'a Account),
    /// Unfinished jobs, likewise.
    Open,
    /// The generations of one job.
    Family(&'a JobId),
    /// Jobs with pending partitions that are listed under a queue, by how long they have waited.
    Waiting(&'a QueueId),
    /// The same jobs, by when they may be republished.
    Republish(&'a QueueId),
    /// Jobs with a partition that has only one running attempt, by when that began.
    Unhedged(&'a CircuitId),
    /// Workers, by their last heartbeat.
    Workers,
    /// The same without those on probation. Only release 0.1.0 reads it.
    Forgettable,
    /// The samples of the queue's history, by their time.
    Samples,
    // Those below list only the jobs that have `Terms`.
    /// One submitter's jobs with partitions that no worker has, by how long those have waited.
    Line(&'a QueueId, &'a Account),
    /// The same jobs, by when they are wanted, if they say.
    Wanted(&'a QueueId, &'a Account),
    /// Jobs, by the first digits of their ids.
    Ids,
    /// One miner's jobs or everybody's, by their sector's number.
    Sectors(Option<MinerId>),
    /// A miner's jobs, from one submitter or from all, by submission time.
    Miner(Option<&'a Account>, MinerId),
    /// The jobs with one label, likewise.
    Label(Option<&'a Account>, &'a Label),
}

/// Stands for "all" where an index has a part for each miner or submitter.
fn or_all(part: Option<impl ToString>) -> String {
    part.map_or("*".to_owned(), |part| part.to_string())
}

impl Display for Index<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Due => write!(f, "due"),
            Self::Finished => write!(f, "finished"),
            Self::Jobs => write!(f, "jobs"),
            Self::JobsOf(account) => write!(f, "jobs/{account}"),
            Self::Open => write!(f, "open"),
            Self::Family(job) => write!(f, "family/{}", job.family()),
            Self::Waiting(queue) => write!(f, "waiting/{queue}"),
            Self::Republish(queue) => write!(f, "republish/{queue}"),
            Self::Unhedged(circuit) => write!(f, "alone/{circuit}"),
            Self::Workers => write!(f, "workers"),
            Self::Forgettable => write!(f, "forgettable"),
            Self::Samples => write!(f, "samples"),
            Self::Line(queue, account) => write!(f, "line/{queue}/{account}"),
            Self::Wanted(queue, account) => write!(f, "wanted/{queue}/{account}"),
            Self::Ids => write!(f, "ids"),
            Self::Sectors(miner) => write!(f, "sectors/{}", or_all(*miner)),
            Self::Miner(account, miner) => write!(f, "miner/{}/{miner}", or_all(*account)),
            Self::Label(account, label) => write!(f, "label/{}/{label}", or_all(*account)),
        }
    }
}

/// The sums over all records.
#[derive(Clone, Copy)]
pub(crate) enum Tally {
    /// Partitions that need a worker, by the queue that they are listed under.
    Pending,
    /// Running attempts, by circuit.
    Running,
    /// Running attempts, by worker.
    Held,
    /// Unfinished jobs, by submitter.
    OpenJobs,
    /// Enrolled workers, by token.
    Workers,
    /// Penalty points, by token. Only release 0.1.0 reads it.
    Penalty,
    /// All jobs that were ever done, by circuit.
    Done,
    // Those below count only the jobs that have `Terms`.
    /// The partitions in each [`Index::Line`], as `QUEUE/SUBMITTER`.
    Lines,
    /// Running attempts, likewise.
    RunningOf,
    /// Unfinished PoSts, as `KIND/SUBMITTER`.
    OpenPosts,
    /// What was proved on one day. See `accounts::usage`.
    Usage(UsageBy, Day),
}

impl Tally {
    /// The tallies that follow from the present records alone, and so can be checked against them.
    /// A record that counts in one must be listed in [`Index::Open`] or [`Index::Workers`].
    pub const AUDITED: &[Self] = &[
        Self::Pending,
        Self::Running,
        Self::Held,
        Self::OpenJobs,
        Self::Workers,
        Self::Penalty,
        Self::Lines,
        Self::RunningOf,
        Self::OpenPosts,
    ];

    pub fn name(self) -> Cow<'static, str> {
        Cow::Borrowed(match self {
            Self::Pending => "owed",
            Self::Running => "running",
            Self::Held => "held",
            Self::OpenJobs => "open-jobs",
            Self::Workers => "workers",
            Self::Penalty => "doubt",
            Self::Done => "done",
            Self::Lines => "lines",
            Self::RunningOf => "running-of",
            Self::OpenPosts => "open-posts",
            Self::Usage(by, day) => return format!("usage/{by}/{day}").into(),
        })
    }

    pub(super) fn counter(self, field: &impl Display) -> Counter {
        Counter {
            tally: self.name().into_owned(),
            field: field.to_string(),
        }
    }
}
