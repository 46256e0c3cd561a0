//! What a derived key's file has between its verifying key and its queries.
//!
//! | Bytes | What |
//! |---|---|
//! | 16 | `tenfold derived` and a line feed |
//! | 4 | The format's version, big-endian |
//! | 32 | The digest of the circuit's PCE |
//! | 32 | The BLAKE3 digest of the reference witness |
//! | | The reference witness |
//!
//! The verifying key says which stock key it was derived from.

use std::fs::File;
use std::os::unix::fs::FileExt;

use tenfold_pce::{Pce, Witness};

use super::verifying::VerifyingKey;
use crate::error::KeyFault;
use crate::scheme::{Form, Scheme};

const MAGIC: [u8; 16] = *b"tenfold derived\n";
const VERSION: u32 = 1;
const TAG_BYTES: usize = MAGIC.len() + size_of::<u32>();
const DIGEST_BYTES: usize = blake3::OUT_LEN;

/// The header's size, which is zero in a stock key.
pub(super) fn bytes(scheme: &Scheme) -> usize {
    match scheme.form {
        Form::Stock => 0,
        Form::Derived => TAG_BYTES + 2 * DIGEST_BYTES + scheme.reference_bytes,
    }
}

pub(super) fn encode(pce: &Pce, reference: &Witness) -> Vec<u8> {
    let reference = reference.to_bytes();
    [
        &MAGIC[..],
        &VERSION.to_be_bytes(),
        &pce.digest(),
        blake3::hash(&reference).as_bytes(),
        &reference,
    ]
    .concat()
}

fn read(file: &File, scheme: &Scheme, length: usize) -> Result<Vec<u8>, KeyFault> {
    let mut bytes = vec![0; length];
    file.read_exact_at(&mut bytes, VerifyingKey::bytes(scheme.inputs) as u64)?;
    Ok(bytes)
}

/// Checks that a file is a derived key in the format that this release reads. One that is too short
/// to tell passes, and is refused for its length.
pub(super) fn check_format(file: &File, scheme: &Scheme) -> Result<(), KeyFault> {
    if file.metadata()?.len() < (VerifyingKey::bytes(scheme.inputs) + TAG_BYTES) as u64 {
        return Ok(());
    }
    let tag = read(file, scheme, TAG_BYTES)?;
    let version = tag.strip_prefix(&MAGIC).ok_or(KeyFault::NotDerived)?;
    match u32::from_be_bytes(version.try_into().expect("four bytes are left")) {
        VERSION => Ok(()),
        found => Err(KeyFault::Version {
            found,
            known: VERSION,
        }),
    }
}

/// Reads the reference witness of a file whose format and length have been checked.
pub(super) fn reference(file: &File, scheme: &Scheme, pce: &Pce) -> Result<Witness, KeyFault> {
    let header = read(file, scheme, bytes(scheme))?;
    let (circuit, rest) = header[TAG_BYTES..].split_at(DIGEST_BYTES);
    let (digest, reference) = rest.split_at(DIGEST_BYTES);
    if circuit != pce.digest() {
        return Err(KeyFault::OtherConstraints);
    }
    Witness::from_bytes(pce, reference)
        .filter(|_| blake3::hash(reference) == *digest)
        .ok_or(KeyFault::BadReference)
}
