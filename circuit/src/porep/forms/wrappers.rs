//! The JSON that each node's software puts around a C1.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{Parsed, Reader, parallel};
use crate::intake::text::{Base64, MaybeBase64, to_utf8};
use crate::intake::{Bytes, C1Error, Fault, Place, json, wrong_type};
use crate::porep::wire::Output;
use crate::porep::{Claims, Miner, ProofType};

/// Go's `abi.SectorID`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct SectorId {
    pub miner: Option<Miner>,
    pub number: Option<u64>,
}

fn claims(sector: Option<SectorId>, proof_type: Option<ProofType>) -> Claims {
    let SectorId { miner, number } = sector.unwrap_or_default();
    Claims {
        miner,
        sector: number,
        proof_type,
    }
}

/// Reads the text that the value of `key` holds in base64.
fn decoded(Base64(bytes): Base64, key: &str, reader: Reader) -> Result<Parsed, C1Error> {
    match bytes.at(key)? {
        bytes if bytes.is_empty() => Err(Fault::Form("the value is empty".to_owned())).at(key),
        bytes => parallel::read(&to_utf8(&bytes).at(key)?, reader),
    }
}

fn unwrap(value: MaybeBase64<Output>, key: &str) -> Result<Output, C1Error> {
    match value {
        MaybeBase64::Object(output) => Ok(output),
        MaybeBase64::Encoded(base64) => Ok(decoded(base64, key, bare)?.output),
    }
}

pub(super) fn bare(text: &[u8]) -> Result<Parsed, C1Error> {
    json::parse::<Output>(text).map(Parsed::from)
}

pub(super) fn lotus_bench(text: &[u8]) -> Result<Parsed, C1Error> {
    /// The file's `SectorNum` is ignored, because it is often wrong in files that are otherwise valid.
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct File {
        phase1_out: Base64,
        sector_size: Option<u64>,
    }

    let file: File = json::parse(text)?;
    let output = decoded(file.phase1_out, "Phase1Out", bare)?.output;
    let (size, _) = output.vanilla_proofs.parts();
    match file.sector_size {
        Some(bytes) if bytes != size.bytes() => Err(Fault::Mismatch(format!(
            "SectorSize is {bytes}, but Phase1Out is for a {size} sector"
        ))
        .into()),
        _ => Ok(output.into()),
    }
}

pub(super) fn lotus_remote(text: &[u8]) -> Result<Parsed, C1Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Request {
        sector: Option<SectorId>,
        proof_type: Option<ProofType>,
        commit1_out: Base64,
    }

    let request: Request = json::parse(text)?;
    Ok(Parsed {
        output: decoded(request.commit1_out, "Commit1Out", bare)?.output,
        stated: claims(request.sector, request.proof_type),
    })
}

pub(super) fn curio_market(text: &[u8]) -> Result<Parsed, C1Error> {
    #[derive(Deserialize)]
    struct Request {
        #[serde(rename = "SectorID")]
        sector: Option<SectorId>,
        #[serde(rename = "PoRep")]
        porep: Option<MaybeBase64<Output>>,
        #[serde(rename = "Snap")]
        snap: Option<IgnoredAny>,
    }

    let request: Request = json::parse(text)?;
    match (request.porep, request.snap) {
        (Some(output), _) => Ok(Parsed {
            output: unwrap(output, "PoRep")?,
            stated: claims(request.sector, None),
        }),
        (None, Some(_)) => Err(wrong_type::fault(wrong_type::SNAP).into()),
        (None, None) => Err(Fault::Form("the value is null".to_owned())).at("PoRep"),
    }
}

pub(super) fn damocles_task(text: &[u8]) -> Result<Parsed, C1Error> {
    #[derive(Deserialize)]
    #[serde(expecting = "a Damocles task, which is a JSON object")]
    struct Task {
        c1out: MaybeBase64<Output>,
        prover_id: Option<Bytes>,
        sector_id: Option<u64>,
        miner_id: Option<Miner>,
    }

    let task: Task = json::parse(text)?;
    let miner = match (task.prover_id, task.miner_id) {
        (None, miner) => miner,
        (Some(prover), Some(miner)) if prover != miner.prover_id() => {
            let fault = format!("prover_id is not that of miner_id, {miner}");
            return Err(Fault::Mismatch(fault).into());
        }
        (Some(prover), _) => {
            let unknown = || Fault::Form("the value is not a miner's id in LEB128".to_owned());
            Some(
                Miner::from_prover_id(&prover)
                    .ok_or_else(unknown)
                    .at("prover_id")?,
            )
        }
    };
    Ok(Parsed {
        output: unwrap(task.c1out, "c1out")?,
        stated: Claims {
            miner,
            sector: task.sector_id,
            proof_type: None,
        },
    })
}

/// The line that Damocles sends to an external processor: a request's id, and the task.
pub(super) fn damocles_line(text: &[u8]) -> Result<Parsed, C1Error> {
    #[derive(Deserialize)]
    struct Line<'a> {
        #[serde(borrow)]
        task: &'a RawValue,
    }

    // The text is known to be an object, and any value will do for the task, so no error quotes it.
    let line: Line = serde_json::from_slice(text).map_err(|error| json::fault(&error))?;
    match line.task.get().as_bytes() {
        string @ [b'"', ..] => decoded(json::parse(string)?, "task", damocles_task),
        task => damocles_task(task),
    }
}
