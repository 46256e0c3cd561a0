//! The protobuf of a SnapDeals or PoSt call. Its reader is private to the bridge, so the source is included.

#![no_main]

#[path = "../../bridge/src/curio/fields.rs"]
mod fields;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(it) = fields::Fields::read(bytes.to_vec().into()) {
        assert!(it.vanilla_proofs.len() <= fields::MAX_VANILLA_PROOFS + 1);
        let values = [it.randomness, it.comm_r_old, it.comm_r_new, it.comm_d_new];
        let kept = it.vanilla_proofs.iter().chain(&values);
        assert!(kept.map(Vec::len).sum::<usize>() <= bytes.len());
    }
});
