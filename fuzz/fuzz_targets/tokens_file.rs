//! A tokens file, which operators edit by hand.

#![no_main]

use tenfold_coordinator::tokens::TokenFile;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = tenfold_fuzz::in_a_file(bytes, |path| TokenFile::new(path.into()).list());
});
