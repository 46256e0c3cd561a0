//! The query strings of the public HTTP API.

use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Feature, JobState};
use crate::ids::{Account, CircuitId, Label, MinerId, Priority, ProofKind, ShortJobId};
use crate::time::Moment;

/// The options of a submission that every release knows. [`SubmitQuery`] adds the newer ones.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SubmitOptions {
    /// How urgent the job is. Submitting again may raise it.
    pub priority: Option<Priority>,
    /// The miner that the input must belong to.
    #[param(example = "f01000")]
    pub miner: Option<String>,
    /// The sector number that the input must belong to.
    pub sector: Option<u64>,
    /// The proof type, by id or name. An input in bincode needs it, and any other must agree.
    #[param(example = "StackedDrg32GiBV1_1")]
    pub proof_type: Option<String>,
    /// The format in which the proof will be fetched. The input is refused if that could not be made.
    pub format: Option<ProofFormat>,
}

/// The query of `POST /v1/jobs`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "FlatSubmitQuery")]
#[non_exhaustive]
pub struct SubmitQuery {
    /// The options that every release knows.
    #[serde(flatten)]
    pub options: SubmitOptions,
    /// Text to store with the job. It needs [`Feature::Labels`].
    pub label: Option<Label>,
    /// When the proof is wanted. It needs [`Feature::Accounts`].
    pub wanted_by: Option<Moment>,
}

/// [`SubmitQuery`] as it is parsed. With `flatten`, serde could neither refuse unknown keys nor read
/// a number from a query string.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FlatSubmitQuery {
    priority: Option<Priority>,
    miner: Option<String>,
    sector: Option<u64>,
    proof_type: Option<String>,
    format: Option<ProofFormat>,
    label: Option<Label>,
    wanted_by: Option<Moment>,
}

impl From<FlatSubmitQuery> for SubmitQuery {
    fn from(flat: FlatSubmitQuery) -> Self {
        Self {
            options: SubmitOptions {
                priority: flat.priority,
                miner: flat.miner,
                sector: flat.sector,
                proof_type: flat.proof_type,
                format: flat.format,
            },
            label: flat.label,
            wanted_by: flat.wanted_by,
        }
    }
}

impl From<SubmitOptions> for SubmitQuery {
    fn from(options: SubmitOptions) -> Self {
        Self {
            options,
            ..Self::default()
        }
    }
}

impl SubmitQuery {
    /// The features that must be on for a coordinator to accept this query.
    pub fn features(&self) -> Vec<Feature> {
        let label = self.label.as_ref().map(|_| Feature::Labels);
        let wanted_by = self.wanted_by.map(|_| Feature::Accounts);
        label.into_iter().chain(wanted_by).collect()
    }

    /// Removes the options that need `feature`.
    pub fn leave_out(&mut self, feature: Feature) {
        match feature {
            Feature::Labels => self.label = None,
            Feature::Accounts => self.wanted_by = None,
        }
    }
}

/// The form of a job's proof. The two differ only for non-interactive PoRep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProofFormat {
    /// What the chain takes, which may be an aggregate.
    #[default]
    Chain,
    /// The partitions' own proofs, in order.
    Partitions,
}

impl FromStr for ProofFormat {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(text.into_deserializer())
    }
}

/// The query of `GET /v1/jobs`: a page, and filters that a job must all pass.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct JobQuery {
    /// The most jobs to list.
    #[param(minimum = 1, maximum = 500, default = 50)]
    pub limit: Option<usize>,
    /// The `next` of the page before.
    #[param(pattern = "^[0-9]{1,19}\\.[0-9a-f]{24}-[1-9][0-9]{0,8}$")]
    pub after: Option<String>,
    /// Any of these states.
    #[serde(default, with = "commas", skip_serializing_if = "Vec::is_empty")]
    #[param(style = Form, explode = false, min_items = 1, required = false)]
    pub state: Vec<JobState>,
    /// This priority.
    pub priority: Option<Priority>,
    /// This submitter, by the name of its token.
    pub submitter: Option<Account>,
    /// This proof type, by name.
    pub kind: Option<String>,
    /// Any of these kinds of proof.
    #[serde(default, with = "commas", skip_serializing_if = "Vec::is_empty")]
    #[param(style = Form, explode = false, min_items = 1, required = false)]
    pub proof_kind: Vec<ProofKind>,
    /// This circuit.
    pub circuit: Option<CircuitId>,
    /// Ids that start like this.
    pub id: Option<ShortJobId>,
    /// This storage provider. It needs the feature `accounts`.
    pub miner: Option<MinerId>,
    /// This sector number. It needs the feature `accounts`.
    #[param(format = "uint64")]
    pub sector: Option<u64>,
    /// Exactly this label.
    pub label: Option<Label>,
    /// Submitted at this time or later. A length of time counts back from now.
    pub from: Option<Moment>,
    /// Submitted before this time.
    pub to: Option<Moment>,
}

/// The query of `GET /v1/queue`. Other keys are ignored, as release 0.1.0 ignores all.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct QueueQuery {
    /// Only the circuits of these kinds, and the workers wanted for them.
    #[serde(default, with = "commas", skip_serializing_if = "Vec::is_empty")]
    #[param(style = Form, explode = false, min_items = 1, required = false)]
    pub proof_kind: Vec<ProofKind>,
}

/// The query of `POST /v1/workers/{id}/drain`. Other keys are ignored, as release 0.1.0 ignores all.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct DrainQuery {
    /// Whether the worker should exit once it holds nothing. The drain ends with that.
    #[serde(default)]
    #[param(required = false)]
    pub exit: bool,
}

/// Writes and reads a list of names, separated by commas.
mod commas {
    use serde::de::{DeserializeOwned, IntoDeserializer};
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(items: &[impl ToString], to: S) -> Result<S::Ok, S::Error> {
        let names: Vec<_> = items.iter().map(ToString::to_string).collect();
        to.serialize_str(&names.join(","))
    }

    pub fn deserialize<'de, D, T>(from: D) -> Result<Vec<T>, D::Error>
    where
        D: Deserializer<'de>,
        T: DeserializeOwned,
    {
        let item = |name: &str| T::deserialize(name.into_deserializer());
        String::deserialize(from)?.split(',').map(item).collect()
    }
}
