//! Parsing bincode 1, in which the stock crates write vanilla proofs, with errors that name the byte.

use bincode::Options;
use serde::de::DeserializeOwned;
use serde_path_to_error::Path;

use super::{C1Error, Fault, Place};

/// Parses one vanilla proof, which must be all of `bytes`.
pub(crate) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, C1Error> {
    match parse_start(bytes, "a vanilla proof of this kind", |error, _| error)? {
        (proof, []) => Ok(proof),
        (_, rest) => Err(Fault::Form(format!(
            "{} more bytes follow the proof's end",
            rest.len()
        )))
        .at(format_args!("byte {}", bytes.len() - rest.len())),
    }
}

/// Parses `what` from the start of `bytes`, and returns it with the bytes that follow. After a
/// failure, `locate` may add to the error what serde's path to the fault tells.
pub(crate) fn parse_start<'a, T: DeserializeOwned>(
    bytes: &'a [u8],
    what: &str,
    locate: impl FnOnce(C1Error, &Path) -> C1Error,
) -> Result<(T, &'a [u8]), C1Error> {
    let mut rest = bytes;
    if let Ok(value) = options().deserialize_from(&mut rest) {
        return Ok((value, rest));
    }
    // Tracking the place of a fault is slow, so that is done in a second pass.
    let mut rest = bytes;
    let mut reader = bincode::Deserializer::with_reader(&mut rest, options());
    let traced = serde_path_to_error::deserialize::<_, T>(&mut reader);
    let traced = traced.err().expect("the same bytes have failed before");
    let message = match &**traced.inner() {
        bincode::ErrorKind::Io(_) => {
            "the bincode ends too soon, so the file or the upload was cut short".to_owned()
        }
        cause => format!("the bincode is not {what}: {cause}"),
    };
    let byte = bytes.len() - rest.len();
    let error = C1Error::from(Fault::Form(message)).inside(format_args!("byte {byte}"));
    Err(locate(error, traced.path()))
}

/// The format of bincode's free functions.
fn options() -> impl Options {
    (bincode::options().with_fixint_encoding()).allow_trailing_bytes()
}
