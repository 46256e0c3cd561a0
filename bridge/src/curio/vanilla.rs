//! A SnapDeals or PoSt call, whose input is a list of vanilla proofs, as the JSON that a coordinator takes.

use bytes::Bytes;
use prost::DecodeError;
use prost::encoding::{
    DecodeContext, WireType, bytes as bytes_field, decode_key, skip_field, uint32,
};
use tenfold_circuit::{Kind, Miner, Request};

use super::messages::Submit;
use super::prove::given;
use crate::Failure;
use crate::task::{Task, check_size};

/// Curio sends one partition in a call, which has at most 2,349 sectors. At the chain's sizes, this
/// many would be twice the default `--max-body`.
const MAX_VANILLA_PROOFS: usize = 1 << 16;

/// The fields of `Submit` that the generated type leaves out.
#[derive(Default)]
struct Fields {
    vanilla_proofs: Vec<Vec<u8>>,
    partition_index: u32,
    randomness: Vec<u8>,
    comm_r_old: Vec<u8>,
    comm_r_new: Vec<u8>,
    comm_d_new: Vec<u8>,
}

impl Fields {
    /// Reads them from a `ProveRequest`, and keeps at most one vanilla proof more than the limit.
    fn read(request: Bytes) -> Result<Fields, DecodeError> {
        let mut fields = Fields::default();
        for_each_field(request, |tag, wire_type, rest| match tag {
            1 => {
                let mut submit = Bytes::new();
                bytes_field::merge(wire_type, &mut submit, rest, DecodeContext::default())?;
                for_each_field(submit, |tag, wire_type, rest| {
                    fields.merge(tag, wire_type, rest)
                })
            }
            _ => skip_field(wire_type, tag, rest, DecodeContext::default()),
        })?;
        Ok(fields)
    }

    fn merge(
        &mut self,
        tag: u32,
        wire_type: WireType,
        rest: &mut Bytes,
    ) -> Result<(), DecodeError> {
        let context = DecodeContext::default();
        let value = match tag {
            11 if self.vanilla_proofs.len() <= MAX_VANILLA_PROOFS => {
                self.vanilla_proofs.push_mut(Vec::new())
            }
            22 => &mut self.randomness,
            23 => return uint32::merge(wire_type, &mut self.partition_index, rest, context),
            30 => &mut self.comm_r_old,
            31 => &mut self.comm_r_new,
            32 => &mut self.comm_d_new,
            _ => return skip_field(wire_type, tag, rest, context),
        };
        bytes_field::merge(wire_type, value, rest, context)
    }
}

/// Calls `read` with each field's number and type. It must consume the field's value.
fn for_each_field(
    mut message: Bytes,
    mut read: impl FnMut(u32, WireType, &mut Bytes) -> Result<(), DecodeError>,
) -> Result<(), DecodeError> {
    while !message.is_empty() {
        let (tag, wire_type) = decode_key(&mut message)?;
        read(tag, wire_type, &mut message)?;
    }
    Ok(())
}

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
        request.randomness = Some(value("randomness", &fields.randomness)?);
        request.partition_index = given(fields.partition_index.into());
    } else {
        request.sector_number = request.miner.map(|_| submit.sector_number);
        request.comm_r_old = Some(value("comm_r_old", &fields.comm_r_old)?);
        request.comm_r_new = Some(value("comm_r_new", &fields.comm_r_new)?);
        request.comm_d_new = Some(value("comm_d_new", &fields.comm_d_new)?);
    }
    Ok(Task::of_json(circuit, request.to_json()))
}

fn value(name: &str, bytes: &[u8]) -> Result<[u8; 32], Failure> {
    let wrong = |_| format!("{name} has {} bytes, and should have 32", bytes.len());
    bytes.try_into().map_err(wrong).map_err(Failure::Refused)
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
    use proptest::test_runner::RngSeed;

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
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(14),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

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
