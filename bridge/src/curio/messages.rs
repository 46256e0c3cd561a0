//! The messages of `proto/curio.proto`, which documents them. `build.rs` generates this code.

#![allow(dead_code, reason = "the bridge does not use every message and helper")]

include!(concat!(env!("OUT_DIR"), "/cuzk.v1.rs"));

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use prost::Message;

    use super::*;

    #[test]
    fn the_c1_is_decoded_without_a_copy() {
        // Field 1 holds a `Submit` of 6 bytes: `proof_kind` (2) is 1, and `vanilla_proof` (10) "C1".
        let wire = Bytes::from(b"\x0a\x06\x10\x01\x52\x02C1".to_vec());
        let submit = ProveRequest::decode(wire.clone()).unwrap().submit.unwrap();
        assert_eq!(submit.proof_kind(), ProofKind::Porep);
        assert_eq!(submit.vanilla_proof, "C1");
        assert_eq!(submit.vanilla_proof.as_ptr(), wire[6..].as_ptr());
    }

    #[test]
    fn the_fields_of_other_kinds_are_skipped() {
        // A thousand empty `vanilla_proofs` (11), and a `partition_index` (23) of the wrong type.
        let wire = [b"\x5a\x00".repeat(1000), b"\xba\x01\x00".to_vec()].concat();
        assert_eq!(Submit::decode(&wire[..]).unwrap(), Submit::default());
    }
}
