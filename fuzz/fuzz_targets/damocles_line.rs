//! A line from Damocles. The scan for its id is private to the bridge, so the source is included.

#![no_main]

#[path = "../../bridge/src/damocles/id.rs"]
mod id;

use serde::Deserialize;
use tenfold_circuit::UncheckedInput;

#[derive(Deserialize)]
struct Line {
    id: u64,
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let found = id::id_of(bytes);
    // Damocles would wait for ever for the answer to a sound line whose id was missed. serde also
    // reads a struct from a list, which is no such line.
    if bytes.starts_with(b"{")
        && let Ok(Line { id }) = serde_json::from_slice(bytes)
    {
        assert_eq!(found, Some(id));
    }
    if let Err(error) = UncheckedInput::parse_snap_prove(bytes) {
        tenfold_fuzz::assert_fit_to_log(&error);
    }
});
