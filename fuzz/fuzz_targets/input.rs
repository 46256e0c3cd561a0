//! A whole input of any kind.

#![no_main]

use tenfold_circuit::{AnyInput, Claims, SectorSize};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // supraseal's form cannot be read without a proof type.
    let claims = Claims {
        proof_type: Some(SectorSize::KiB2.proof_type()),
        ..Claims::default()
    };
    AnyInput::kind_of(bytes);
    tenfold_fuzz::read(bytes, &claims);
});
