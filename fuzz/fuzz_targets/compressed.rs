//! A compressed body. Intake makes room for the size that it measures, so that must be exact.

#![no_main]

use tenfold_coordinator::Compression;

const LIMIT: u64 = 1 << 20;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(format) = Compression::of(bytes) {
        let mut content = Vec::new();
        let unpacked = format.unpack(bytes, &mut content, LIMIT);
        let size = unpacked.ok().map(|()| content.len() as u64);
        assert_eq!(format.measure(bytes, LIMIT).ok(), size);
        assert!(size.is_none_or(|size| size <= LIMIT));
    }
});
