//! supraseal's `commit-phase1-output`: bincode 1, with no proof type and no magic number.

use bincode::Options;
use serde_path_to_error::Segment;

use crate::intake::lists::MAX_ITEMS;
use crate::intake::{C1Error, Fault, Place};
use crate::porep::ProofType;
use crate::porep::wire::{Output, Untyped};

/// The bincode starts with two small 64-bit counts, of partitions and of challenges. No text has such
/// a run of zero bytes. One plausible count is enough, so that a fault in the other gets its own error.
pub(super) fn is_bincode(bytes: &[u8]) -> bool {
    let mut counts = bytes.as_chunks().0.iter().take(2);
    counts.any(|&count| (1..=MAX_ITEMS as u64).contains(&u64::from_le_bytes(count)))
}

pub(super) fn parse(bytes: &[u8], proof_type: Option<ProofType>) -> Result<Output, C1Error> {
    let mut rest = bytes;
    let untyped: Untyped = (options().deserialize_from(&mut rest)).map_err(|_| locate(bytes))?;
    // Trailing padding is harmless. Anything else may be a second C1, which would go unproved.
    if !(rest.iter()).all(|byte| *byte == 0 || byte.is_ascii_whitespace()) {
        let fault = Fault::Form(format!("{} more bytes follow the C1's end", rest.len()));
        return Err(fault).at(format_args!("byte {}", bytes.len() - rest.len()));
    }
    Ok(untyped.typed(proof_type.ok_or(Fault::NoProofType)?))
}

/// The format of bincode's free functions.
fn options() -> impl Options {
    (bincode::options().with_fixint_encoding()).allow_trailing_bytes()
}

/// Parses again, slowly, to learn the place of a fault.
fn locate(bytes: &[u8]) -> C1Error {
    let mut rest = bytes;
    let mut reader = bincode::Deserializer::with_reader(&mut rest, options());
    let traced = serde_path_to_error::deserialize::<_, Untyped>(&mut reader);
    let traced = traced.err().expect("the same bytes have failed before");
    let mut error = match &**traced.inner() {
        bincode::ErrorKind::Io(_) => C1Error::from(Fault::Form(
            "the bincode ends too soon, so the file or the upload was cut short".to_owned(),
        )),
        cause => C1Error::from(Fault::Form(format!("the bincode is not a C1: {cause}"))),
    }
    .inside(format_args!("byte {}", bytes.len() - rest.len()));

    // In bincode a struct's fields have indices too, and field 0 is `vanilla_proofs`.
    let mut indices = traced.path().iter().map_while(|segment| match segment {
        Segment::Seq { index } => Some(*index),
        _ => None,
    });
    if let (Some(0), Some(partition)) = (indices.next(), indices.next()) {
        error = error.in_partition(partition);
        if let Some(challenge) = indices.next() {
            error = error.in_challenge(challenge);
        }
    }
    error
}
