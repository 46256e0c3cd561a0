//! A tokens file and its limits file, which operators edit by hand. A form feed parts the two.

#![no_main]

use std::fs;

use tenfold_common::api::TokenLimits;
use tenfold_coordinator::tokens::TokenFile;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let parts = bytes.splitn(2, |&byte| byte == 0x0c);
    for (name, part) in ["tokens", "tokens.limits"].into_iter().zip(parts) {
        fs::write(folder.path().join(name), part).unwrap();
    }
    let file = TokenFile::new(folder.path().join("tokens"));
    let Some(holder) = file.list().ok().and_then(|mut holders| holders.pop()) else {
        return;
    };
    // A file that was read can be edited, and is then read again.
    let mut limits = TokenLimits::default();
    limits.expires = "2027-03-01".parse().ok();
    file.set_limits(&holder.account, &limits).unwrap();
    assert_eq!(file.list().unwrap().pop().unwrap().limits, limits);
});
