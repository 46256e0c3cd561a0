//! Files that are sent in place of a C1, so that the refusal can say what they are.

use super::json;
use crate::c1::error::Fault;

pub(super) const SNAP: &str = "a SnapDeals request, and only PoRep is proved here";
const PC1: &str = "a pre-commit phase 1 (PC1) output: run PC2 and commit phase 1 first";
const PC2: &str = "a pre-commit phase 2 (PC2) output: run commit phase 1 first";
const POST: &str = "a PoSt request, and only PoRep is proved here";

/// Keys that give a file away, when it has all of a row's and none of a C1's own.
const SIGNS: [(&[&str], &str); 12] = [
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

/// Only a C1 has these, however damaged it is.
const OWN_KEYS: [&str; 6] = [
    "replica_id",
    "ticket",
    "Phase1Out",
    "Commit1Out",
    "PoRep",
    "c1out",
];

pub(super) fn fault(what: &str) -> Fault {
    Fault::Form(format!("the input is not a C1: it is {what}"))
}

/// What text is, given that it did not parse as a C1.
pub(super) fn identify(text: &[u8]) -> Option<Fault> {
    match text.trim_ascii_start() {
        [b'{', ..] => by_keys(text).map(fault),
        [b'[', ..] => Some(fault(
            "a JSON list, as the vanilla proofs of SnapDeals and PoSt are; a C1 is one object",
        )),
        [b'<', ..] => Some(fault("HTML or XML, perhaps a failed download's error page")),
        // A compressed point starts with these bits, and no text does.
        [0x80..0xc0, ..] if text.len().is_multiple_of(crate::PROOF_BYTES) => {
            Some(fault("a finished proof, to judge by its length"))
        }
        other => Some(fault(&format!(
            "neither a JSON object nor supraseal's bincode, and starts with \"{}\"",
            other[..other.len().min(12)].escape_ascii()
        ))),
    }
}

fn by_keys(text: &[u8]) -> Option<&'static str> {
    let signs = SIGNS.iter().flat_map(|(keys, _)| *keys);
    let mut seen = std::collections::BTreeSet::new();
    let own = json::find_key(text, |key| {
        seen.extend(signs.clone().find(|sign| **sign == key).copied());
        OWN_KEYS.contains(&key).then_some(())
    });
    // A file that was cut short may have had a C1's keys further on.
    own.ok()?.is_none().then_some(())?;
    let is_shown = |keys: &[&str]| keys.iter().all(|key| seen.contains(key));
    let (_, what) = SIGNS.iter().find(|(keys, _)| is_shown(keys))?;
    Some(what)
}

/// A compressed file or an archive. One layer of gzip or zstd has been removed by now.
pub(super) fn archive(bytes: &[u8]) -> Option<Fault> {
    let format = match bytes {
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => "still compressed",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "compressed with xz",
        [b'B', b'Z', b'h', ..] => "compressed with bzip2",
        [b'P', b'K', 3, 4, ..] => "a zip archive",
        _ if bytes.get(257..263).is_some_and(is_tar_magic) => "a tar archive",
        _ => return None,
    };
    Some(Fault::Form(format!(
        "the input is {format}: send the C1 alone, plain or in one layer of gzip or zstd"
    )))
}

fn is_tar_magic(magic: &[u8]) -> bool {
    magic == b"ustar\0" || magic == b"ustar "
}
