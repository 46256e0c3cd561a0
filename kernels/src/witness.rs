//! Computing the Poseidon hashes that a packed witness has deferred.

use blstrs::Scalar;

use crate::compile::Module;
use crate::driver::{Grid, Stream, View};
use crate::error::Result;
use crate::rows::NONE;

const THREADS: usize = 128;
const MAX_WIDTH: usize = 12;
const MAX_COPIES: usize = 27;

/// One thread's work, as [`piece`] encodes it.
pub type Piece = [u32; 4];

/// A hash's gadget, as [`gadget`] encodes it.
pub type Gadget = [u32; 5 + MAX_COPIES];

/// Copies `count` stored values from `from` to `to`. If there is a gadget, its preimage follows them
/// among the stored values, and its own values follow them in the result.
pub fn piece(from: usize, to: usize, count: usize, gadget: Option<usize>) -> Piece {
    [from, to, count, gadget.unwrap_or(NONE as usize)].map(word)
}

/// The shape of a Poseidon hash, and the place of its constants among the stored values. They are the
/// domain tag, the MDS matrix and the matrix before the partial rounds, each by columns, the first
/// column and the rest of the first row of each sparse matrix, and the round keys.
#[derive(Clone, Copy, Debug)]
pub struct Poseidon {
    /// The number of elements in a preimage.
    pub arity: usize,
    /// The number of full rounds before the partial ones, and after them.
    pub half_full_rounds: usize,
    /// The number of partial rounds.
    pub partial_rounds: usize,
    /// The index of the domain tag.
    pub first_constant: usize,
}

/// A gadget whose values are these elements of its preimage, and then those of the hash.
pub fn gadget(poseidon: Poseidon, copies: &[u8]) -> Gadget {
    assert!(poseidon.arity < MAX_WIDTH && copies.len() <= MAX_COPIES);
    let counts = [
        poseidon.arity + 1,
        poseidon.half_full_rounds,
        poseidon.partial_rounds,
        poseidon.first_constant,
        copies.len(),
    ];
    let mut numbers = counts.into_iter().chain(copies.iter().map(|&i| i.into()));
    std::array::from_fn(|_| numbers.next().map_or(0, word))
}

fn word(number: usize) -> u32 {
    number.try_into().expect("kernels count in 32 bits")
}

/// Writes each piece's values to `wide`.
pub fn expand(
    stream: &Stream,
    pieces: View<'_, Piece>,
    gadgets: View<'_, Gadget>,
    stored: View<'_, Scalar>,
    wide: View<'_, Scalar>,
) -> Result<()> {
    stream.launch(
        Module::Witness,
        "expand",
        Grid::threads(pieces.len(), THREADS),
        &[&pieces, &pieces.len(), &gadgets, &stored, &wide],
    )
}
