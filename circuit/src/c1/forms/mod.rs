//! Recognising the form that a C1 came in, and parsing it.

mod binary;
mod json;
mod strangers;
mod text;
mod wrappers;

use super::claims::Claims;
use super::error::{C1Error, Fault};
use super::wire::Output;
use crate::proof_type::ProofType;

/// A C1, and what its wrapper says about it.
pub(super) struct Parsed {
    pub output: Output,
    pub stated: Claims,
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

/// The forms in JSON, by the key that holds the proofs.
const FORMS: [(&str, Reader); 5] = [
    ("vanilla_proofs", wrappers::bare),
    ("Phase1Out", wrappers::lotus_bench),
    ("Commit1Out", wrappers::lotus_remote),
    ("PoRep", wrappers::curio_market),
    ("c1out", wrappers::damocles_task),
];

pub(super) fn parse(bytes: &[u8], proof_type: Option<ProofType>) -> Result<Parsed, C1Error> {
    if let Some(fault) = strangers::archive(bytes) {
        return Err(fault.into());
    }
    if binary::is_bincode(bytes) {
        return binary::parse(bytes, proof_type).map(Parsed::from);
    }
    let text = text::to_utf8(bytes)?;
    match text.trim_ascii() {
        [] => Err(Fault::Form("the input is empty".to_owned()).into()),
        // A wrapper's value, saved alone: the base64 of a brace, or of a byte order mark.
        base64 @ ([b'e', b'w' | b'y', ..] | [b'7', b'7', b'u', b'/', ..])
        | [b'"', base64 @ .., b'"'] => wrappers::bare(&text::from_base64(base64)?),
        _ => recognise(&text)?(&text),
    }
}

/// Reads an object's keys only as far as the first that tells the form.
fn recognise(text: &[u8]) -> Result<Reader, Fault> {
    let mut is_task = false;
    let found = json::find_key(text, |key| {
        is_task |= key == "task";
        FORMS.iter().find(|(name, _)| *name == key)
    });
    match found {
        Ok(Some(&(_, reader))) => Ok(reader),
        // Any form may have an unknown key of so common a name, so it decides last.
        Ok(None) if is_task => Ok(wrappers::damocles_line),
        Ok(None) => Err(strangers::identify(text).unwrap_or_else(|| {
            let keys = FORMS.map(|(key, _)| format!("`{key}`")).join(", ");
            Fault::Form(format!(
                "the JSON is not a commit phase 1 output: it has none of the keys {keys}"
            ))
        })),
        Err(error) => Err(strangers::identify(text).unwrap_or_else(|| json::fault(&error))),
    }
}
