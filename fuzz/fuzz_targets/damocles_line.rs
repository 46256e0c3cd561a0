//! A line from Damocles. Its readers are private to the bridge, so the source is included.

#![no_main]
#![allow(dead_code, reason = "only the readers are called")]

#[path = "../../bridge/src/damocles/id.rs"]
mod id;
#[path = "../../bridge/src/damocles/post_task.rs"]
mod post_task;

use serde::Deserialize;
use tenfold_circuit::{Kind, UncheckedInput};
use tenfold_fuzz::failure::Failure;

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
    for kind in [Kind::WindowPost, Kind::WinningPost] {
        match post_task::plan(kind, bytes) {
            Ok(plan) => assert!(plan.sectors.iter().all(|(_, leaves)| !leaves.is_empty())),
            Err(Failure::Refused(reason)) => tenfold_fuzz::assert_fit_to_log(&reason),
        }
    }
});
