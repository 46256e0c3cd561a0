//! A node's request, converted into what the coordinator is sent.

use tenfold_circuit::{CircuitSpec, Compact};
use tenfold_client::Input;
use tenfold_common::api::SubmitOptions;

use crate::{Failure, ProofRequest};

/// An input that is ready to be submitted.
pub(crate) struct Task {
    pub input: Input,
    pub options: SubmitOptions,
    pub circuit: CircuitSpec,
    /// Whether its proof also depends on the aggregation SRS.
    pub is_aggregated: bool,
}

impl Task {
    /// A SnapDeals or PoSt input in JSON, which names its own proof type.
    pub fn of_json(circuit: CircuitSpec, json: Vec<u8>) -> Task {
        Task {
            input: json.into(),
            options: SubmitOptions::default(),
            circuit,
            is_aggregated: false,
        }
    }

    /// Converts a C1 to its smallest form.
    pub fn of_c1(request: ProofRequest) -> Result<Task, Failure> {
        let Compact { proof_type, bytes } = Compact::of(&request.c1, &request.claims)?;
        let circuit = CircuitSpec::porep(proof_type.sector_size());
        check_size(circuit, request.sector_size)?;
        Ok(Task {
            input: bytes.into(),
            options: SubmitOptions {
                proof_type: Some(proof_type.to_string()),
                ..SubmitOptions::default()
            },
            circuit,
            is_aggregated: proof_type.is_aggregated(),
        })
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
