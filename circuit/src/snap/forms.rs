//! The JSON in which each node's software asks for a SnapDeals proof.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use filecoin_proofs_api::RegisteredUpdateProof;
use serde::{Deserialize, Serialize};

use super::Input;
use crate::intake::lists::list;
use crate::intake::text::Base64;
use crate::intake::{Bytes, C1Error, Form, Place, Request, json};
use crate::porep::SAMPLE_MINER;
use crate::porep::forms::SectorId;
use crate::spec::Kind;

/// Curio's `proof.Snap`. `P` is a vanilla proof in base64.
#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "P: Deserialize<'de>"))]
struct CurioSnap<P> {
    #[serde(rename = "ProofType")]
    proof_type: u64,
    old_r: Bytes,
    new_r: Bytes,
    new_d: Bytes,
    #[serde(rename = "Proofs", deserialize_with = "list")]
    proofs: Vec<P>,
}

/// Damocles's `SnapProve`, with its spelling.
#[derive(Serialize, Deserialize)]
#[serde(expecting = "a snap_prove task, which is a JSON object")]
struct DamoclesTask {
    registered_proof: RegisteredUpdateProof,
    #[serde(deserialize_with = "list")]
    vannilla_proofs: Vec<Vec<u8>>,
    comm_r_old: Bytes,
    comm_r_new: Bytes,
    comm_d_new: Bytes,
}

impl From<DamoclesTask> for Request {
    fn from(task: DamoclesTask) -> Request {
        let proof_type = task.registered_proof as u64;
        Request {
            comm_r_old: Some(task.comm_r_old),
            comm_r_new: Some(task.comm_r_new),
            comm_d_new: Some(task.comm_d_new),
            ..Request::new(Kind::Snap, proof_type, task.vannilla_proofs)
        }
    }
}

/// Reads a request in Curio's proof market.
pub(crate) fn curio_market(text: &[u8]) -> Result<Request, C1Error> {
    #[derive(Deserialize)]
    struct ProofData {
        #[serde(rename = "Snap")]
        snap: CurioSnap<Base64>,
        #[serde(rename = "SectorID")]
        sector: Option<SectorId>,
    }

    let ProofData { snap, sector } = json::parse_request(text)?;
    let sector = sector.unwrap_or_default();
    let proofs = (snap.proofs.into_iter().enumerate())
        .map(|(index, Base64(bytes))| bytes.at(format_args!("Snap.Proofs[{index}]")))
        .collect::<Result<_, _>>()?;
    Ok(Request {
        comm_r_old: Some(snap.old_r),
        comm_r_new: Some(snap.new_r),
        comm_d_new: Some(snap.new_d),
        miner: sector.miner,
        sector_number: sector.number,
        ..Request::new(Kind::Snap, snap.proof_type, proofs)
    })
}

/// Reads Damocles's `snap_prove` task.
pub(crate) fn damocles_task(text: &[u8]) -> Result<Request, C1Error> {
    json::parse_request::<DamoclesTask>(text).map(Request::from)
}

/// Reads the line that Damocles sends to an external processor: a request's id, and the task.
pub(crate) fn damocles_line(text: &[u8]) -> Result<Request, C1Error> {
    #[derive(Deserialize)]
    struct Line {
        task: DamoclesTask,
    }

    json::parse_request(text).map(|Line { task }| task.into())
}

/// A sample's input in `form`, unless that form has no SnapDeals.
pub(crate) fn write(input: &Input, form: Form, sector: u64) -> Option<Vec<u8>> {
    let statement = input.statement();
    let [old_r, new_r, new_d] = [
        statement.comm_r_old,
        statement.comm_r_new,
        statement.comm_d_new,
    ]
    .map(|commitment| commitment.to_bytes_le());
    let proofs = || input.to_request().vanilla_proofs;
    let json = match form {
        Form::Bare => return Some(input.to_request().to_json()),
        Form::Curio => {
            let snap = CurioSnap {
                proof_type: statement.proof_type() as u64,
                old_r,
                new_r,
                new_d,
                proofs: Vec::from_iter(proofs().iter().map(|proof| STANDARD.encode(proof))),
            };
            let id = serde_json::json!({"Miner": SAMPLE_MINER.0, "Number": sector});
            serde_json::to_vec(&serde_json::json!({"SectorID": id, "PoRep": null, "Snap": snap}))
        }
        Form::Damocles => serde_json::to_vec(&DamoclesTask {
            registered_proof: statement.proof_type(),
            vannilla_proofs: proofs(),
            comm_r_old: old_r,
            comm_r_new: new_r,
            comm_d_new: new_d,
        }),
        Form::LotusBench | Form::Lotus | Form::Supraseal => return None,
    };
    Some(json.expect("a request is plain data"))
}
