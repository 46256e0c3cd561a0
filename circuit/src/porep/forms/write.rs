//! Writing a C1 in the form of each node's software, for samples.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use crate::intake::Form;
use crate::porep::write::output;
use crate::porep::{C1, Miner};

/// The C1 of a miner's sector, in `form`.
pub(crate) fn write(c1: &C1, form: Form, miner: Miner, sector: u64) -> Vec<u8> {
    let (statement, id) = (c1.statement(), json!({"Miner": miner.0, "Number": sector}));
    let base64 = || format!("\"{}\"", STANDARD.encode(c1.to_json())).into_bytes();
    let (key, value, other_fields) = match form {
        Form::Bare => return c1.to_json(),
        Form::Supraseal => return output(c1).to_bincode(),
        Form::LotusBench => (
            "Phase1Out",
            base64(),
            json!({"SectorNum": sector, "SectorSize": statement.sector_size().bytes()}),
        ),
        Form::Lotus => (
            "Commit1Out",
            base64(),
            json!({"Sector": id, "ProofType": statement.proof_type()}),
        ),
        Form::Curio => ("PoRep", c1.to_json(), json!({"SectorID": id, "Snap": null})),
        Form::Damocles => (
            "c1out",
            c1.to_json(),
            json!({"prover_id": miner.prover_id(), "sector_id": sector, "miner_id": miner.0}),
        ),
    };
    // The C1 is spliced in as text, since a large one takes gigabytes as a `serde_json::Value`.
    let (start, other_fields) = (format!("{{\"{key}\":"), other_fields.to_string());
    [
        start.as_bytes(),
        &value,
        b",",
        &other_fields.as_bytes()[1..],
    ]
    .concat()
}
