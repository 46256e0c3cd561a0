//! What the fuzz targets share.

pub mod failure;

use std::path::Path;
use std::sync::LazyLock;

use tempfile::NamedTempFile;
use tenfold_circuit::{AnyInput, CircuitSpec, Claims, Kind, Request, SampleData, SectorSize};

/// A small valid input of this kind.
pub fn sample(kind: Kind) -> AnyInput {
    let circuit = CircuitSpec::new(kind, SectorSize::KiB2);
    AnyInput::sample_with(circuit, 1, SampleData::Repeating, Some(1))
}

/// A valid request of each kind that has one. Each holds one vanilla proof.
pub static REQUESTS: LazyLock<Vec<Request>> = LazyLock::new(|| {
    let samples = Kind::ALL.iter().map(|&kind| sample(kind));
    samples.filter_map(|input| input.to_request()).collect()
});

/// Requires a refusal to be one short line.
pub fn assert_fit_to_log(error: &impl ToString) {
    let message = error.to_string();
    assert!(message.len() < 2000 && !message.contains(char::is_control));
}

/// Reads an input. A refusal must be fit to log, and an accepted input must be fit to prove.
pub fn read(bytes: &[u8], claims: &Claims) {
    let input = match AnyInput::read(bytes, claims) {
        Ok(input) => input,
        Err(error) => return assert_fit_to_log(&error),
    };
    let again = AnyInput::read(&input.to_json(), &Claims::default()).unwrap();
    assert_eq!(again.digest(), input.digest());
    // A C1 whose keys are spelt with an escape is parsed whole, and not in parallel pieces.
    if let Ok(text) = str::from_utf8(bytes) {
        let escaped = text.replace(r#""comm_d_proofs""#, r#""comm_d_proof\u0073""#);
        let whole = AnyInput::read(escaped.as_bytes(), claims).unwrap();
        assert_eq!(whole.digest(), input.digest());
    }
    let expected = input.statement().public_inputs(0);
    let witness = input.into_partitions()[0].witness();
    assert!(witness.inputs().skip(1).eq(expected));
}

/// Calls `read` with the path of a file that holds `bytes`.
pub fn in_a_file<T>(bytes: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    read(file.path())
}
