//! The witness of bellperson's SHA-256 gadget.
//!
//! The gadget works bit by bit, and allocates nothing where an operand is a constant. This code works
//! on whole 32-bit words instead. Each word carries masks that say which of its bits the gadget would
//! hold as constants or as negated variables, so that exactly the same bits are allocated.

use blstrs::Scalar;
use tenfold_pce::Segment;

use crate::hash;

const INITIAL_STATE: [u32; 8] = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];

const ROUND_CONSTANTS: [u32; 64] = [
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
];

/// A 32-bit word, and how the gadget represents each of its bits.
#[derive(Clone, Copy)]
pub(crate) struct Word {
    value: u32,
    /// The bits that have a variable behind them.
    allocated: u32,
    /// The bits that are the negation of their variable. A constant 1 counts as a negated 0.
    negated: u32,
}

impl Word {
    pub fn constant(value: u32) -> Word {
        Word {
            value,
            allocated: 0,
            negated: value,
        }
    }

    pub fn allocated(value: u32) -> Word {
        Word {
            value,
            allocated: u32::MAX,
            negated: 0,
        }
    }

    fn is_constant(self) -> bool {
        self.allocated == 0
    }

    #[inline]
    fn map(self, move_bits: impl Fn(u32) -> u32) -> Word {
        Word {
            value: move_bits(self.value),
            allocated: move_bits(self.allocated),
            negated: move_bits(self.negated),
        }
    }

    #[inline]
    fn rotate(self, by: u32) -> Word {
        self.map(|bits| bits.rotate_right(by))
    }

    #[inline]
    fn shift(self, by: u32) -> Word {
        self.map(|bits| bits >> by)
    }
}

/// A field element as message words. It has 255 bits, so its last byte's top bit is a constant.
pub(crate) fn words(value: Scalar) -> [Word; 8] {
    let bytes = value.to_bytes_le();
    let (chunks, _) = bytes.as_chunks();
    let mut words: [Word; 8] =
        std::array::from_fn(|i| Word::allocated(u32::from_be_bytes(chunks[i])));
    words[7].allocated &= !0x80;
    words
}

/// Allocates a field element's bits, and gives them as message words.
pub(crate) fn unpack(out: &mut Segment, value: Scalar) -> [Word; 8] {
    let bytes = value.to_bytes_le();
    for (&limb, count) in bytes.as_chunks().0.iter().zip([64, 64, 64, 63]) {
        out.push_bits(u64::from_le_bytes(limb), count);
    }
    words(value)
}

/// Appends the witness of hashing `message`, and of packing the digest's first 254 bits into a field
/// element, which it returns.
pub(crate) fn hash(out: &mut Segment, mut message: Vec<Word>) -> Scalar {
    let bits = 32 * message.len() as u32;
    message.push(Word::constant(1 << 31));
    message.resize(
        (message.len() + 2).next_multiple_of(16) - 1,
        Word::constant(0),
    );
    message.push(Word::constant(bits));

    let mut state = INITIAL_STATE.map(Word::constant);
    for block in message.as_chunks().0 {
        state = compress(out, state, block);
    }
    let digest = hash::trim(std::array::from_fn(|i| {
        state[i / 4].value.to_be_bytes()[i % 4]
    }));
    out.push_wide(digest);
    digest
}

fn compress(out: &mut Segment, state: [Word; 8], block: &[Word; 16]) -> [Word; 8] {
    let mut w = [Word::constant(0); 64];
    w[..16].copy_from_slice(block);
    for i in 16..64 {
        let (x, y) = (w[i - 15], w[i - 2]);
        let s0 = xor3(out, x.rotate(7), x.rotate(18), x.shift(3));
        let s1 = xor3(out, y.rotate(17), y.rotate(19), y.shift(10));
        w[i] = Sum::default()
            .plus([w[i - 16], s0, w[i - 7], s1])
            .allocate(out);
    }

    // The gadget allocates a round's new `a` and `e` only when the next round needs them, so that
    // the last round's can be merged with the final additions.
    let [mut a, mut b, mut c, mut d, mut e, mut f, mut g, mut h] = state;
    let (mut next_a, mut next_e) = (Sum::default(), Sum::default());
    for round in 0..64 {
        if round > 0 {
            e = next_e.allocate(out);
        }
        let s1 = xor3(out, e.rotate(6), e.rotate(11), e.rotate(25));
        let choice = choose(out, e, f, g);
        if round > 0 {
            a = next_a.allocate(out);
        }
        let s0 = xor3(out, a.rotate(2), a.rotate(13), a.rotate(22));
        let majority = majority(out, a, b, c);

        let key = Word::constant(ROUND_CONSTANTS[round]);
        let shared = Sum::default().plus([h, s1, choice, key, w[round]]);
        (next_e, next_a) = (shared.plus([d]), shared.plus([s0, majority]));
        (h, g, f, d, c, b) = (g, f, e, c, b, a);
    }

    let sum_of = |word| Sum::default().plus([word]);
    let last = [
        next_a,
        sum_of(b),
        sum_of(c),
        sum_of(d),
        next_e,
        sum_of(f),
        sum_of(g),
        sum_of(h),
    ];
    std::array::from_fn(|i| last[i].plus([state[i]]).allocate(out))
}

/// A sum of words whose bits are not allocated yet.
#[derive(Clone, Copy, Default)]
struct Sum {
    value: u64,
    terms: u64,
    allocated: u32,
}

impl Sum {
    #[inline]
    fn plus<const N: usize>(mut self, words: [Word; N]) -> Sum {
        for word in words {
            self.value += u64::from(word.value);
            self.terms += 1;
            self.allocated |= word.allocated;
        }
        self
    }

    /// Allocates as many bits as the largest sum of this many terms has.
    #[inline]
    fn allocate(self, out: &mut Segment) -> Word {
        if self.allocated == 0 {
            return Word::constant(self.value as u32);
        }
        let largest = self.terms * u64::from(u32::MAX);
        out.push_bits(self.value, largest.ilog2() + 1);
        Word::allocated(self.value as u32)
    }
}

#[inline]
fn xor3(out: &mut Segment, x: Word, y: Word, z: Word) -> Word {
    let first = xor(out, x, y);
    xor(out, first, z)
}

/// Allocates a bit wherever both operands have a variable. As in the gadget, that bit is the XOR of
/// the two variables themselves, and any negation stays in the result's mask.
#[inline]
fn xor(out: &mut Segment, x: Word, y: Word) -> Word {
    let result = Word {
        value: x.value ^ y.value,
        allocated: x.allocated | y.allocated,
        negated: x.negated ^ y.negated,
    };
    let variables = result.value ^ result.negated;
    let mut mask = x.allocated & y.allocated;
    while mask != 0 {
        let skipped = mask.trailing_zeros();
        let run = (mask >> skipped).trailing_ones();
        let ones = u32::MAX >> (32 - run);
        out.push_bits((variables >> skipped & ones).into(), run);
        mask &= !(ones << skipped);
    }
    result
}

/// The result of `choose` or `majority`, as a word. It is used only as a term of a sum, so all that
/// matters is whether it is a constant, and it is one exactly when the newest operand is.
#[inline]
fn derived(newest: Word, value: u32) -> Word {
    match newest.is_constant() {
        true => Word::constant(value),
        false => Word::allocated(value),
    }
}

/// SHA-256's `Ch` function.
///
/// The operands here and in `majority` are state words, newest first. Each is wholly constant or
/// wholly allocated, and once one is allocated so are all newer ones.
#[inline]
fn choose(out: &mut Segment, e: Word, f: Word, g: Word) -> Word {
    let value = e.value & f.value ^ !e.value & g.value;
    if !g.is_constant() {
        out.push_bits(value.into(), 32);
    } else if !f.is_constant() {
        // The gadget allocates `e AND f` where the constant `g` is 0, and `e AND NOT f` where it is 1.
        out.push_bits((value ^ g.value).into(), 32);
    }
    derived(e, value)
}

/// SHA-256's `Maj` function.
#[inline]
fn majority(out: &mut Segment, a: Word, b: Word, c: Word) -> Word {
    let value = a.value & b.value ^ a.value & c.value ^ b.value & c.value;
    if !c.is_constant() {
        // For each bit, the result and then `b AND c`.
        out.push_bits(spread(value) | spread(b.value & c.value) << 1, 64);
    } else if !b.is_constant() {
        // The gadget allocates `a AND b` where the constant `c` is 0, and `a NOR b` where it is 1.
        out.push_bits((value ^ c.value).into(), 32);
    }
    derived(a, value)
}

/// Moves bit `i` to place `2i`.
#[inline]
fn spread(bits: u32) -> u64 {
    let mut x = u64::from(bits);
    x = (x | x << 16) & 0x0000_ffff_0000_ffff;
    x = (x | x << 8) & 0x00ff_00ff_00ff_00ff;
    x = (x | x << 4) & 0x0f0f_0f0f_0f0f_0f0f;
    x = (x | x << 2) & 0x3333_3333_3333_3333;
    (x | x << 1) & 0x5555_5555_5555_5555
}
