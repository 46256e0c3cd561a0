//! Reads the fields of `Submit` that the generated type leaves out, in bounded memory.

use bytes::Bytes;
use prost::DecodeError;
use prost::encoding::{
    DecodeContext, WireType, bytes as bytes_field, decode_key, skip_field, uint32,
};

/// Curio sends one partition in a call, which has at most 2,349 sectors. At the chain's sizes, this
/// many would be twice the default `--max-body`.
pub const MAX_VANILLA_PROOFS: usize = 1 << 16;

#[derive(Default)]
pub struct Fields {
    pub vanilla_proofs: Vec<Vec<u8>>,
    pub partition_index: u32,
    pub randomness: Vec<u8>,
    pub comm_r_old: Vec<u8>,
    pub comm_r_new: Vec<u8>,
    pub comm_d_new: Vec<u8>,
}

impl Fields {
    /// Reads them from a `ProveRequest`, and keeps at most one vanilla proof more than the limit.
    pub fn read(request: Bytes) -> Result<Fields, DecodeError> {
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
