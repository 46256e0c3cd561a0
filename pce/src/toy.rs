//! A small tiled circuit, for checking provers in milliseconds.

use bellperson::gadgets::boolean::Boolean;
use bellperson::gadgets::multipack::pack_bits;
use bellperson::gadgets::num::AllocatedNum;
use bellperson::{Circuit, ConstraintSystem, SynthesisError};
use blstrs::Scalar;

use crate::{Labels, Pce, Witness};

/// Each block mixes its own number with the header's, and publishes the result.
///
/// It has what a real circuit has: bits and full-width values, short rows and long ones, blocks
/// that use the header's variables, and variables that occur in neither A nor B.
#[derive(Clone, Copy, Debug)]
pub struct Toy {
    /// The number of blocks.
    pub blocks: usize,
    /// The rounds of mixing in a block, of about 500 rows each.
    pub rounds: usize,
    /// The header's number. Zero makes full-width variables that look like bits.
    pub secret: u64,
}

impl Toy {
    /// How to recognise this circuit's blocks and bits.
    pub const LABELS: Labels = Labels {
        starts_block: |name| name.starts_with("block "),
        is_bit: Labels::is_gadget_bit,
    };

    /// Records the circuit's constraints.
    pub fn pce(self) -> Pce {
        let two = Toy { blocks: 2, ..self };
        Pce::record(two, Toy::LABELS, self.blocks).expect("the toy circuit repeats")
    }

    /// Computes the circuit's witness.
    pub fn witness(self) -> Witness {
        Witness::synthesize(self, Toy::LABELS).expect("the toy circuit has all its values")
    }
}

impl Circuit<Scalar> for Toy {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        let secret = Scalar::from(self.secret);
        let key = AllocatedNum::alloc(cs.namespace(|| "key"), || Ok(-secret))?;
        let key_bits = key.to_bits_le(cs.namespace(|| "key bits"))?;
        key.square(cs.namespace(|| "square"))?
            .inputize(cs.namespace(|| "public"))?;

        for block in 0..self.blocks {
            let mut cs = cs.namespace(|| format!("block {block}"));
            let start = secret * Scalar::from(block as u64 + 2);
            let mut state = AllocatedNum::alloc(cs.namespace(|| "start"), || Ok(start))?;
            for round in 0..self.rounds {
                let mut cs = cs.namespace(|| format!("round {round}"));
                let product = state.mul(cs.namespace(|| "product"), &key)?;
                let bits = product.to_bits_le(cs.namespace(|| "bits"))?;
                let mixed = (bits.iter().zip(key_bits.iter().rev()).enumerate())
                    .map(|(i, (a, b))| Boolean::xor(cs.namespace(|| format!("xor {i}")), a, b))
                    .collect::<Result<Vec<_>, _>>()?;
                state = pack_bits(cs.namespace(|| "state"), &mixed)?;
            }
            state.inputize(cs.namespace(|| "result"))?;
        }
        Ok(())
    }
}
