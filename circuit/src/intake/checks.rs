//! The small checks that a whole input's check is made of.

use blstrs::Scalar;
use rayon::prelude::*;

use super::{Bytes, C1Error, Fault, Place};

/// Checks the items in parallel. Of several faults it reports the earliest item's, so that the
/// message does not depend on which thread finished first.
pub(crate) fn in_order<T: Sync, U: Send>(
    items: &[T],
    check: impl Fn(usize, &T) -> Result<U, C1Error> + Sync,
) -> Result<Vec<U>, C1Error> {
    let results = items.par_iter().enumerate().map(|(i, item)| check(i, item));
    results.collect::<Vec<_>>().into_iter().collect()
}

/// Requires a value below the modulus.
pub(crate) fn scalar(bytes: &Bytes) -> Result<Scalar, Fault> {
    Option::from(Scalar::from_bytes_le(bytes)).ok_or(Fault::NotInField)
}

/// Requires a request to have the key `name`, with a value below the modulus.
pub(crate) fn required(name: &str, value: Option<Bytes>) -> Result<Scalar, C1Error> {
    let missing = || Fault::Form("the value is missing".to_owned());
    scalar(&value.ok_or_else(missing).at(name)?).at(name)
}

/// Requires values below the modulus. A fault calls its value `name` and gives its index.
pub(crate) fn scalars(name: &str, values: &[Bytes]) -> Result<Vec<Scalar>, C1Error> {
    let values = values.iter().enumerate();
    values
        .map(|(i, bytes)| scalar(bytes).at(format_args!("{name} {i}")))
        .collect()
}

/// Requires a list of `what` to have the expected length.
pub(crate) fn count(what: &'static str, expected: usize, actual: usize) -> Result<(), Fault> {
    (expected == actual).then_some(()).ok_or(Fault::Count {
        what,
        expected,
        actual,
    })
}

/// Requires the index of `what` to be the one that a verifier derives.
pub(crate) fn index(what: &'static str, expected: u64, actual: u64) -> Result<(), Fault> {
    (expected == actual).then_some(()).ok_or(Fault::Index {
        what,
        expected,
        actual,
    })
}

/// Requires two parts of the input to agree, and otherwise fails with the message.
pub(crate) fn agree(holds: bool, message: impl FnOnce() -> String) -> Result<(), Fault> {
    holds
        .then_some(())
        .ok_or_else(|| Fault::Mismatch(message()))
}
