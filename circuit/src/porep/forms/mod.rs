//! Recognising the form that a C1 came in, and parsing it.

mod binary;
mod parallel;
mod wrappers;
mod write;

use std::borrow::Cow;

pub(crate) use self::wrappers::SectorId;
pub(crate) use self::write::write;
use super::wire::Output;
use super::{Claims, ProofType};
use crate::intake::{C1Error, Fault, json, text, wrong_type};

/// A parsed C1, and what the JSON around it claims about it.
pub(crate) struct Parsed {
    pub(super) output: Output,
    pub(crate) stated: Claims,
}

impl From<Output> for Parsed {
    fn from(output: Output) -> Parsed {
        Parsed {
            output,
            stated: Claims::default(),
        }
    }
}

type Reader = fn(&[u8]) -> Result<Parsed, C1Error>;

/// The reader of each JSON form, by the key that holds its proofs.
const FORMS: [(&str, Reader); 5] = [
    ("vanilla_proofs", wrappers::bare),
    ("Phase1Out", wrappers::lotus_bench),
    ("Commit1Out", wrappers::lotus_remote),
    ("PoRep", wrappers::curio_market),
    ("c1out", wrappers::damocles_task),
];

pub(crate) fn parse(bytes: &[u8], proof_type: Option<ProofType>) -> Result<Parsed, C1Error> {
    match json_text(bytes)? {
        Some(text) => parse_json(&text),
        None => binary::parse(bytes, proof_type).map(Parsed::from),
    }
}

/// The JSON text of an input of any kind, or nothing if the input is supraseal's bincode of a C1.
pub(crate) fn json_text(bytes: &[u8]) -> Result<Option<Cow<'_, [u8]>>, Fault> {
    match wrong_type::archive(bytes) {
        Some(fault) => Err(fault),
        None if binary::is_bincode(bytes) => Ok(None),
        None => text::to_json(bytes).map(Some),
    }
}

pub(crate) fn parse_json(text: &[u8]) -> Result<Parsed, C1Error> {
    parallel::read(text, parse_whole)
}

fn parse_whole(text: &[u8]) -> Result<Parsed, C1Error> {
    recognise(text)?(text)
}

/// Chooses a reader by the object's keys, and stops at the first key that identifies a form.
fn recognise(text: &[u8]) -> Result<Reader, Fault> {
    let mut is_task = false;
    let found = json::find_key(text, |key, _| {
        is_task |= key == "task";
        FORMS.iter().find(|(name, _)| *name == key)
    });
    match found {
        Ok(Some(&(_, reader))) => Ok(reader),
        // Any form might have an extra key called `task`, so it counts only if no other key matched.
        Ok(None) if is_task => Ok(wrappers::damocles_line),
        Ok(None) => Err(wrong_type::identify(text).unwrap_or_else(|| {
            let keys = FORMS.map(|(key, _)| format!("`{key}`")).join(", ");
            Fault::Form(format!(
                "the JSON is not a commit phase 1 output or a request: it has none of the keys \
                 {keys}, `proof_kind`"
            ))
        })),
        Err(error) => Err(wrong_type::identify(text).unwrap_or_else(|| json::fault(&error))),
    }
}
