//! A witness as bytes, which is how a derived key holds its reference witness.
//!
//! Each segment in turn has its words of bits, and then its full-width values, all little-endian.

use blstrs::Scalar;

use crate::segment::Segment;
use crate::system::{Pce, Tile};
use crate::witness::Witness;

const WORD_BYTES: usize = 8;
const SCALAR_BYTES: usize = 32;

fn bit_bytes(tile: &Tile) -> usize {
    tile.aux().div_ceil(64) * WORD_BYTES
}

fn segment_bytes(tile: &Tile) -> usize {
    bit_bytes(tile) + tile.wide().len() * SCALAR_BYTES
}

#[doc(hidden)]
impl Witness {
    /// The length of [`Witness::to_bytes`] for a witness of this circuit.
    pub fn encoded_len(pce: &Pce) -> usize {
        pce.total(segment_bytes)
    }

    /// Encodes every segment, the padding included.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.complete();
        let mut bytes = Vec::new();
        for segment in self.padded_segments() {
            bytes.extend(segment.bits().iter().flat_map(|word| word.to_le_bytes()));
            bytes.extend(segment.wide().iter().flat_map(Scalar::to_bytes_le));
        }
        bytes
    }

    /// Gives `None` if the length is not the circuit's, or if a value is not in the field.
    pub fn from_bytes(pce: &Pce, bytes: &[u8]) -> Option<Witness> {
        if bytes.len() != Witness::encoded_len(pce) {
            return None;
        }
        let segment = |index| {
            let tile = pce.tile(index);
            let own = &bytes[pce.offset(index, segment_bytes)..][..segment_bytes(tile)];
            let (bits, wide) = own.split_at(bit_bytes(tile));
            let bits = bits.as_chunks().0.iter().copied().map(u64::from_le_bytes);
            let wide =
                (wide.as_chunks().0.iter()).map(|it| Scalar::from_bytes_le(it).into_option());
            let wide = wide.collect::<Option<_>>()?;
            Some(Segment::from_parts(tile, bits.collect(), wide))
        };
        let blocks: Option<Vec<_>> = (1..pce.segments()).map(segment).collect();
        Some(Witness::new(segment(0)?, blocks?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::toy::Toy;

    #[test]
    fn a_witness_comes_back_whole_and_other_bytes_are_refused() {
        let toy = Toy {
            blocks: 3,
            rounds: 1,
            secret: 77,
        };
        let (pce, mut bytes) = (toy.pce(), toy.witness().to_bytes());
        assert_eq!(Witness::from_bytes(&pce, &bytes), Some(toy.witness()));
        assert_eq!(Witness::from_bytes(&pce, &bytes[1..]), None);
        *bytes.last_mut().unwrap() = 0xff;
        assert_eq!(Witness::from_bytes(&pce, &bytes), None);
    }
}
