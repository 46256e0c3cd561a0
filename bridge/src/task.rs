//! A node's request, converted into what the coordinator is sent.

use std::time::Instant;

use tenfold_circuit::{CircuitSpec, Compact};
use tenfold_client::Input;
use tenfold_common::api::{SubmitOptions, SubmitQuery};
use tenfold_common::time::Moment;

use crate::{Failure, ProofRequest};

/// An input that is ready to be submitted.
pub(crate) struct Task {
    pub input: Input,
    pub options: SubmitOptions,
    pub circuit: CircuitSpec,
    /// Whether its proof also depends on the aggregation SRS.
    pub is_aggregated: bool,
    /// When the node will stop waiting, if it has said.
    pub deadline: Option<Instant>,
}

impl Task {
    /// A SnapDeals or PoSt input in JSON, which names its own proof type.
    pub fn of_json(circuit: CircuitSpec, json: Vec<u8>) -> Task {
        Task {
            input: json.into(),
            options: SubmitOptions::default(),
            circuit,
            is_aggregated: false,
            deadline: None,
        }
    }

    /// Converts a C1 to its smallest form.
    pub fn of_c1(request: ProofRequest) -> Result<Task, Failure> {
        let (Compact { proof_type, bytes }, known) =
            Compact::with_claims(&request.c1, &request.claims)?;
        let circuit = CircuitSpec::porep(proof_type.sector_size());
        check_size(circuit, request.sector_size)?;
        Ok(Task {
            input: bytes.into(),
            options: SubmitOptions {
                miner: known.miner.map(|miner| miner.to_string()),
                sector: known.sector,
                proof_type: Some(proof_type.to_string()),
                ..SubmitOptions::default()
            },
            circuit,
            is_aggregated: proof_type.is_aggregated(),
            deadline: None,
        })
    }

    /// The query to submit it with now. The deadline goes as a length of time, so that this machine's
    /// clock need not agree with the cluster's.
    pub fn query(&self) -> SubmitQuery {
        let mut query = SubmitQuery::from(self.options.clone());
        let left = self
            .deadline
            .map(|it| it.saturating_duration_since(Instant::now()));
        query.wanted_by = left.map(Moment::FromNow);
        query
    }
}

/// Refuses a request whose sector size, if it gives one, is not that of its proof type.
pub(crate) fn check_size(circuit: CircuitSpec, given: Option<u64>) -> Result<(), Failure> {
    let size = circuit.sector_size();
    match given {
        Some(bytes) if bytes != size.bytes() => Err(Failure::Refused(format!(
            "the sector size was given as {bytes}, but the proof type is for a {size} sector"
        ))),
        _ => Ok(()),
    }
}
