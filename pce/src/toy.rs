//! Small tiled circuits, for checking provers in milliseconds.

use bellperson::gadgets::boolean::Boolean;
use bellperson::gadgets::multipack::pack_bits;
use bellperson::gadgets::num::AllocatedNum;
use bellperson::{Circuit, ConstraintSystem, LinearCombination, SynthesisError};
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

/// A circuit whose header holds some bits for each block, as SnapDeals' does. As there, no
/// namespace wraps a block, and only its start has a name.
///
/// The header puts no constraint on its bits, so only the blocks bring them into a key's queries.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct ShiftedToy {
    /// The number of blocks, from 2 to 8.
    pub blocks: usize,
    /// The source of the header's bits.
    pub secret: u64,
}

impl ShiftedToy {
    /// How to recognise this circuit's blocks and bits.
    pub const LABELS: Labels = Labels {
        starts_block: |name| name.starts_with("start "),
        is_bit: Labels::is_gadget_bit,
    };

    /// Where a block's five bits lie among the header's. The gaps are uneven, and one block's bits
    /// straddle two words of the witness.
    pub fn shift(block: usize) -> u32 {
        (block * 7 + block / 2 * 45) as u32
    }

    /// Records the circuit's constraints.
    pub fn pce(self) -> Pce {
        let shifts = (1..self.blocks).map(ShiftedToy::shift);
        Pce::record_shifted(self, ShiftedToy::LABELS, shifts).expect("the toy circuit repeats")
    }

    /// Computes the circuit's witness.
    pub fn witness(self) -> Witness {
        Witness::synthesize(self, ShiftedToy::LABELS).expect("the toy circuit has all its values")
    }
}

impl Circuit<Scalar> for ShiftedToy {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        let key = AllocatedNum::alloc(cs.namespace(|| "key"), || Ok(-Scalar::from(self.secret)))?;
        let mut bits = Vec::new();
        for index in 0..ShiftedToy::shift(self.blocks - 1) + 6 {
            let value = Scalar::from(self.secret.rotate_right(index) & 1);
            let mut cs = cs.namespace(|| format!("bit {index}"));
            bits.push((cs.alloc(|| "boolean", || Ok(value))?, value));
        }
        // bellperson refuses a variable that is in no row.
        let all = (bits.iter()).fold(LinearCombination::zero(), |sum, (bit, _)| sum + *bit);
        let ones: Scalar = bits.iter().map(|(_, value)| value).sum();
        let count = cs.alloc_input(|| "count", || Ok(ones))?;
        cs.enforce(|| "counted", |a| a + count, |b| b + CS::one(), |_| all);

        for block in 0..self.blocks {
            // The first bit is shared. Of the block's own, three occur in A and two in B.
            let own = &bits[1 + ShiftedToy::shift(block) as usize..][..5];
            let [a, b] = [&own[..3], &own[3..]].map(|own| {
                let terms = bits[..1].iter().chain(own).zip((2..).map(Scalar::from));
                let start = (
                    LinearCombination::zero() + key.get_variable(),
                    key.get_value(),
                );
                terms.fold(start, |(row, sum), (&(bit, value), weight)| {
                    (row + (weight, bit), sum.map(|sum| sum + weight * value))
                })
            });
            let product = AllocatedNum::alloc(cs.namespace(|| format!("start {block}")), || {
                (a.1.zip(b.1).map(|(a, b)| a * b)).ok_or(SynthesisError::AssignmentMissing)
            })?;
            let name = || format!("product {block}");
            cs.enforce(name, |_| a.0, |_| b.0, |c| c + product.get_variable());
            product.inputize(cs.namespace(|| format!("result {block}")))?;
        }
        Ok(())
    }
}
