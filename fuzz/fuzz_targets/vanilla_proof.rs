//! A vanilla proof in an otherwise valid request, whose kind the first byte chooses.

#![no_main]

use tenfold_circuit::Claims;
use tenfold_fuzz::REQUESTS;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let [kind, proof @ ..] = bytes {
        let mut request = REQUESTS[usize::from(*kind) % REQUESTS.len()].clone();
        request.vanilla_proofs = vec![proof.to_vec()];
        tenfold_fuzz::read(&request.to_json(), &Claims::default());
    }
});
