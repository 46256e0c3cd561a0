//! What was proved, by day.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::ids::{Account, ProofKind, WorkerName};
use crate::spreadsheet;
use crate::time::Day;

/// Whom usage is counted for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum UsageBy {
    /// Those who asked for the proofs.
    #[default]
    Submitter,
    /// Those who made them.
    Worker,
}

/// How usage is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum UsageFormat {
    /// For programs.
    #[default]
    Json,
    /// For spreadsheets.
    Csv,
}

/// The query of `GET /v1/usage`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct UsageQuery {
    /// The first day, in UTC. The default is 31 days before `to`.
    pub from: Option<Day>,
    /// The day after the last, at most 366 days later. The default is tomorrow.
    pub to: Option<Day>,
    /// Whom to count for. The default is the submitter.
    pub by: Option<UsageBy>,
    /// Only this submitter's rows. It cannot be combined with `by=worker`.
    pub submitter: Option<Account>,
    /// The default is JSON.
    pub format: Option<UsageFormat>,
}

/// What was proved of one kind on one day, for one submitter or by one worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct UsageRow {
    /// The day on which the proofs were accepted.
    pub day: Day,
    /// The submitter, or the name of the worker's token.
    pub account: Account,
    /// The worker's name, if usage is by worker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<WorkerName>,
    /// The kind of proof.
    pub proof_kind: ProofKind,
    /// Jobs that were done. A job counts for the worker that proved its last partition.
    pub jobs: u64,
    /// Partitions whose proofs were verified and accepted.
    pub partitions: u64,
    /// The workers' time for those partitions, as the coordinator timed it.
    pub time_ms: u64,
    /// How long those jobs waited for their first worker, in all.
    pub waited_ms: u64,
    /// What that time cost, as far as the workers have a price. A submitter is not told.
    pub cost: Option<f64>,
}

impl UsageRow {
    /// A row in which nothing is counted yet.
    #[doc(hidden)]
    pub fn new(day: Day, account: Account, worker: Option<WorkerName>, kind: ProofKind) -> Self {
        Self {
            day,
            account,
            worker,
            proof_kind: kind,
            jobs: 0,
            partitions: 0,
            time_ms: 0,
            waited_ms: 0,
            cost: None,
        }
    }
}

/// The usage of some days.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Usage {
    /// The first day.
    pub from: Day,
    /// The day after the last.
    pub to: Day,
    /// Whom it is counted for.
    pub by: UsageBy,
    /// By day, account, worker and kind. Where nothing was proved there is no row.
    pub rows: Vec<UsageRow>,
}

impl Usage {
    /// The usage of these days, with no row yet.
    #[doc(hidden)]
    pub fn new(from: Day, to: Day, by: UsageBy) -> Self {
        let rows = Vec::new();
        Self { from, to, by, rows }
    }

    /// The rows as CSV, with their fields' names as a header.
    pub fn to_csv(&self) -> String {
        let names: &[_] = match self.by {
            UsageBy::Submitter => &["day", "account"],
            UsageBy::Worker => &["day", "account", "worker"],
        };
        let figures = [
            "proof_kind",
            "jobs",
            "partitions",
            "time_ms",
            "waited_ms",
            "cost",
        ];
        let cells = |row: &UsageRow| {
            let mut cells = vec![row.day.to_string(), spreadsheet::text(&row.account)];
            cells.extend(row.worker.iter().map(spreadsheet::text));
            cells.push(row.proof_kind.to_string());
            let counts = [row.jobs, row.partitions, row.time_ms, row.waited_ms];
            cells.extend(counts.map(|it| it.to_string()));
            cells.push(row.cost.map(|it| it.to_string()).unwrap_or_default());
            cells
        };
        spreadsheet::csv(&[names, &figures].concat(), self.rows.iter().map(cells))
    }
}
