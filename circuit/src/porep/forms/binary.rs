//! supraseal's `commit-phase1-output`: bincode 1, with no proof type and no magic number.

use serde_path_to_error::{Path, Segment};

use crate::intake::lists::MAX_ITEMS;
use crate::intake::{C1Error, Fault, Place, binary};
use crate::porep::ProofType;
use crate::porep::wire::{Output, Untyped};

/// The bincode starts with two small 64-bit counts, of partitions and of challenges. No text has such
/// a run of zero bytes. One plausible count is enough, so that a fault in the other gets its own error.
pub(super) fn is_bincode(bytes: &[u8]) -> bool {
    let mut counts = bytes.as_chunks().0.iter().take(2);
    counts.any(|&count| (1..=MAX_ITEMS as u64).contains(&u64::from_le_bytes(count)))
}

pub(super) fn parse(bytes: &[u8], proof_type: Option<ProofType>) -> Result<Output, C1Error> {
    let (untyped, rest) = binary::parse_start::<Untyped>(bytes, "a C1", locate)?;
    // Trailing padding is harmless. Anything else may be a second C1, which would go unproved.
    if !(rest.iter()).all(|byte| *byte == 0 || byte.is_ascii_whitespace()) {
        let fault = Fault::Form(format!("{} more bytes follow the C1's end", rest.len()));
        return Err(fault).at(format_args!("byte {}", bytes.len() - rest.len()));
    }
    Ok(untyped.typed(proof_type.ok_or(Fault::NoProofType)?))
}

/// Adds the partition and the challenge in which a fault lies.
fn locate(mut error: C1Error, path: &Path) -> C1Error {
    // In bincode a struct's fields have indices too, and field 0 is `vanilla_proofs`.
    let mut indices = path.iter().map_while(|segment| match segment {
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
