//! A file that should hold a proof. Its reader belongs to the binary, so the source is included.

#![no_main]

#[path = "../../src/proof_file.rs"]
mod proof_file;

mod files {
    pub use std::fs::read;
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(proof) = tenfold_fuzz::in_a_file(bytes, proof_file::read) {
        assert!(proof.len() <= bytes.len());
    }
});
