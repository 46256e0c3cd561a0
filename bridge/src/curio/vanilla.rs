//! A SnapDeals or PoSt call, whose input is a list of vanilla proofs, as the JSON that a coordinator takes.

use bytes::Bytes;
use tenfold_circuit::{Kind, Miner, Request};

use super::fields::{Fields, MAX_VANILLA_PROOFS};
use super::messages::Submit;
use super::prove::given;
use crate::failure::{Failure, field};
use crate::task::{Task, check_size};

/// Converts `message`, from which `submit` was decoded. The coordinator checks the vanilla proofs.
pub(super) fn task(kind: Kind, submit: &Submit, message: Bytes) -> Result<Task, Failure> {
    let fields = Fields::read(message).map_err(|error| Failure::Refused(error.to_string()))?;
    check_count(kind, fields.vanilla_proofs.len()).map_err(Failure::Refused)?;
    // Here 0 is a proof type like any other. It gives the sector size, which the proof market leaves out.
    let mut request = Request::new(kind, submit.registered_proof, fields.vanilla_proofs);
    let circuit = request.circuit()?;
    check_size(circuit, given(submit.sector_size))?;
    request.miner = given(submit.miner_id).map(Miner);
    if kind.is_post() {
        request.randomness = Some(field("randomness", &fields.randomness)?);
        request.partition_index = given(fields.partition_index.into());
    } else {
        request.sector_number = request.miner.map(|_| submit.sector_number);
        request.comm_r_old = Some(field("comm_r_old", &fields.comm_r_old)?);
        request.comm_r_new = Some(field("comm_r_new", &fields.comm_r_new)?);
        request.comm_d_new = Some(field("comm_d_new", &fields.comm_d_new)?);
    }
    Ok(Task::of_json(circuit, request.to_json()))
}

fn check_count(kind: Kind, count: usize) -> Result<(), String> {
    match count {
        0 if kind.is_post() => Err(
            "vanilla_proofs is empty, as it is when the node could read none of the sectors: check \
             its storage"
                .to_owned(),
        ),
        0 => Err("vanilla_proofs is empty".to_owned()),
        1..=MAX_VANILLA_PROOFS => Ok(()),
        _ => Err(format!("vanilla_proofs has more than {MAX_VANILLA_PROOFS} items")),
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use prost::encoding::{bytes as bytes_field, uint32};

    use super::*;

    /// A `ProveRequest` around an encoded `Submit`.
    fn request(submit: Vec<u8>) -> Bytes {
        let mut request = Vec::new();
        bytes_field::encode(1, &submit, &mut request);
        request.into()
    }

    fn refusal(kind: Kind, submit: Vec<u8>) -> String {
        let task = task(kind, &Submit::default(), request(submit));
        task.err().unwrap().to_string()
    }

    #[test]
    fn a_bad_list_or_value_is_refused_by_its_name() {
        let empty_proofs = |count| b"\x5a\x00".repeat(count);
        for (kind, submit, reason) in [
            (
                Kind::WinningPost,
                Vec::new(),
                "could read none of the sectors",
            ),
            (Kind::WinningPost, empty_proofs(1), "randomness has 0 bytes"),
            (Kind::Snap, empty_proofs(1), "comm_r_old has 0 bytes"),
            (Kind::Snap, empty_proofs(1 << 17), "more than 65536 items"),
            (Kind::WindowPost, empty_proofs(1), "registered_proof"),
        ] {
            let error = refusal(kind, submit);
            assert!(error.contains(reason), "{error}");
        }
        let fields = Fields::read(request(empty_proofs(1 << 17))).unwrap();
        assert_eq!(fields.vanilla_proofs.len(), MAX_VANILLA_PROOFS + 1);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_proofs_are_read_in_order_and_a_damaged_request_never_panics(
            proofs in vec(vec(any::<u8>(), 0..40), 0..8),
            damage: (prop::sample::Index, u8),
        ) {
            let mut submit = Vec::new();
            for proof in &proofs {
                bytes_field::encode(11, proof, &mut submit);
                bytes_field::encode(99, proof, &mut submit);
            }
            uint32::encode(23, &7, &mut submit);
            let fields = Fields::read(request(submit.clone())).unwrap();
            prop_assert_eq!(fields.vanilla_proofs, proofs);
            prop_assert_eq!(fields.partition_index, 7);
            *damage.0.get_mut(&mut submit) = damage.1;
            // It has no commitments, so even if it parses it is refused.
            prop_assert!(!refusal(Kind::Snap, submit).is_empty());
        }
    }
}
