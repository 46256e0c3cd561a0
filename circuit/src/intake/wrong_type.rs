//! Recognising the wrong types of file that people send by mistake, so that the error can name them.

use super::{Fault, json};

pub(crate) const SNAP: &str = "a SnapDeals request, or a part of one";
const PC1: &str = "a pre-commit phase 1 (PC1) output: run PC2 and commit phase 1 first";
const PC2: &str = "a pre-commit phase 2 (PC2) output: run commit phase 1 first";
const POST: &str = "a PoSt request, or a part of one";

/// A JSON object is of a row's type if it has all of that row's keys, and none of `C1_KEYS`.
const TYPES_BY_KEYS: [(&[&str], &str); 12] = [
    (&["labels"], PC1),
    (&["PreCommit1Out"], PC1),
    (&["pc1out"], PC1),
    (&["comm_r_old"], SNAP),
    (&["apex_leafs"], SNAP),
    (&["OldR"], SNAP),
    (&["SectorKey"], SNAP),
    (&["Sealed", "Unsealed"], PC2),
    (&["comm_r", "comm_d"], PC2),
    (&["replicas", "seed"], POST),
    (&["randomness", "vanilla_proofs"], POST),
    (&["inclusion_proofs"], POST),
];

/// Keys that only a C1 has. An object with one of them is a damaged C1, and not another type.
const C1_KEYS: [&str; 6] = [
    "replica_id",
    "ticket",
    "Phase1Out",
    "Commit1Out",
    "PoRep",
    "c1out",
];

pub(crate) fn fault(what: &str) -> Fault {
    Fault::Form(format!("the input is not a C1: it is {what}"))
}

/// Says what `text` is instead, once it has failed to parse as a C1.
pub(crate) fn identify(text: &[u8]) -> Option<Fault> {
    let what = match text.trim_ascii_start() {
        [b'{', ..] => return by_keys(text).map(fault),
        [b'[', ..] => {
            "a JSON list, as the vanilla proofs of SnapDeals and PoSt are; put them \
                       in an object with `proof_kind`"
        }
        [b'<', ..] => "HTML or XML, perhaps a failed download's error page",
        // A compressed point starts with these bits, and no text does.
        [0x80..0xc0, ..] if text.len().is_multiple_of(crate::PROOF_BYTES) => {
            "a finished proof, to judge by its length"
        }
        other => &format!(
            "neither a JSON object nor supraseal's bincode, and starts with \"{}\"",
            other[..other.len().min(12)].escape_ascii()
        ),
    };
    Some(Fault::Form(format!(
        "the input is not a C1 or a request: it is {what}"
    )))
}

fn by_keys(text: &[u8]) -> Option<&'static str> {
    let known = TYPES_BY_KEYS.iter().flat_map(|(keys, _)| *keys);
    let mut seen = std::collections::BTreeSet::new();
    let c1_key = json::find_key(text, |key, _| {
        seen.extend(known.clone().find(|known| **known == key).copied());
        C1_KEYS.contains(&key).then_some(())
    });
    // Judge only a whole object: one that was cut short may have had a C1's keys further on.
    c1_key.ok()?.is_none().then_some(())?;
    let has_all = |keys: &[&str]| keys.iter().all(|key| seen.contains(key));
    let (_, what) = TYPES_BY_KEYS.iter().find(|(keys, _)| has_all(keys))?;
    Some(what)
}

/// Refuses a compressed file or an archive. The caller has already removed what it can.
pub(crate) fn archive(bytes: &[u8]) -> Option<Fault> {
    let format = match bytes {
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => "still compressed",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "compressed with xz",
        [b'B', b'Z', b'h', ..] => "compressed with bzip2",
        [b'P', b'K', 3, 4, ..] => "a zip archive",
        _ if bytes.get(257..263).is_some_and(is_tar_magic) => "a tar archive",
        _ => return None,
    };
    Some(Fault::Form(format!(
        "the input is {format}: send the one file alone. The commands and the API take one layer \
         of gzip or zstd, and a bridge takes none"
    )))
}

fn is_tar_magic(magic: &[u8]) -> bool {
    magic == b"ustar\0" || magic == b"ustar "
}
