//! The Poseidon hash, and the witness of its gadget, which is neptune's legacy circuit.
//!
//! The constants are neptune's optimised ones: round keys are added after the S-box, and the
//! partial rounds use sparse matrices.

use std::sync::LazyLock;

use blstrs::Scalar;
use ff::Field;
use filecoin_hashers::{POSEIDON_CONSTANTS_2, POSEIDON_CONSTANTS_8, POSEIDON_CONSTANTS_11};
use neptune::Arity;
use neptune::poseidon::PoseidonConstants;
use storage_proofs_update::constants::POSEIDON_CONSTANTS_GEN_RANDOMNESS;
use tenfold_pce::Segment;

const MAX_WIDTH: usize = 12;

/// Appends the witness of hashing `preimage`, and returns the hash.
pub(crate) fn hash(out: &mut Segment, preimage: &[Scalar]) -> Scalar {
    Poseidon::of_arity(preimage.len()).hash(preimage, |value| out.push_wide(value))
}

/// Does the same with the domain tag that SnapDeals derives its randomness with.
pub(crate) fn randomness(out: &mut Segment, preimage: [Scalar; 2]) -> Scalar {
    Poseidon::for_randomness().hash(&preimage, |value| out.push_wide(value))
}

/// A matrix that differs from the identity only in its first column and its first row.
struct Sparse {
    first_column: Vec<Scalar>,
    rest_of_first_row: Vec<Scalar>,
}

/// The constants of Poseidon at one arity.
pub(crate) struct Poseidon {
    tag: Scalar,
    keys: Vec<Scalar>,
    half_full_rounds: usize,
    /// The matrix that mixes the state after a full round, stored by columns.
    mds: Vec<Vec<Scalar>>,
    /// The matrix that replaces `mds` just before the partial rounds, stored by columns.
    before_partial_rounds: Vec<Vec<Scalar>>,
    partial_rounds: Vec<Sparse>,
}

impl Poseidon {
    /// # Panics
    /// If no circuit hashes this many elements.
    pub fn of_arity(arity: usize) -> &'static Poseidon {
        static TWO: LazyLock<Poseidon> = LazyLock::new(|| Poseidon::new(&*POSEIDON_CONSTANTS_2));
        static EIGHT: LazyLock<Poseidon> = LazyLock::new(|| Poseidon::new(&*POSEIDON_CONSTANTS_8));
        static ELEVEN: LazyLock<Poseidon> =
            LazyLock::new(|| Poseidon::new(&*POSEIDON_CONSTANTS_11));
        match arity {
            2 => &TWO,
            8 => &EIGHT,
            11 => &ELEVEN,
            _ => unreachable!("no circuit has a Poseidon of arity {arity}"),
        }
    }

    /// The hash of arity 2 that SnapDeals derives its randomness with. Only its domain tag differs.
    pub fn for_randomness() -> &'static Poseidon {
        static TAGGED: LazyLock<Poseidon> =
            LazyLock::new(|| Poseidon::new(&*POSEIDON_CONSTANTS_GEN_RANDOMNESS));
        &TAGGED
    }

    fn new<A: Arity<Scalar>>(constants: &PoseidonConstants<Scalar, A>) -> Poseidon {
        let columns = |rows: &[Vec<Scalar>]| {
            let column = |j| rows.iter().map(|row: &Vec<Scalar>| row[j]).collect();
            (0..rows.len()).map(column).collect()
        };
        let partial_rounds = constants.sparse_matrixes.iter().map(|matrix| Sparse {
            first_column: matrix.w_hat.clone(),
            rest_of_first_row: matrix.v_rest.clone(),
        });
        Poseidon {
            tag: constants.domain_tag,
            keys: constants.compressed_round_constants.clone(),
            half_full_rounds: constants.half_full_rounds,
            mds: columns(&constants.mds_matrices.m),
            before_partial_rounds: columns(&constants.pre_sparse_matrix),
            partial_rounds: partial_rounds.collect(),
        }
    }

    /// Hashes `preimage`, and calls `emit` with each value that the gadget would allocate.
    pub fn hash(&self, preimage: &[Scalar], mut emit: impl FnMut(Scalar)) -> Scalar {
        // The last round adds no keys.
        let mut keys = self.keys.iter();
        let mut key = || keys.next().unwrap_or(&Scalar::ZERO);
        let mut state = [self.tag; MAX_WIDTH];
        let state = &mut state[..=preimage.len()];
        state[1..].copy_from_slice(preimage);

        // The first round allocates none of its inputs: the caller has allocated the preimage, and
        // the domain tag is a constant, so its S-box allocates nothing at all.
        state.iter_mut().for_each(|element| *element += key());
        s_box(&mut state[0], key(), &mut |_| {});
        for element in &mut state[1..] {
            s_box(element, key(), &mut emit);
        }

        let mut allocating_s_box = |element: &mut Scalar| {
            emit(*element);
            s_box(element, key(), &mut emit);
        };
        for _ in 1..self.half_full_rounds {
            mix(state, &self.mds);
            state.iter_mut().for_each(&mut allocating_s_box);
        }
        mix(state, &self.before_partial_rounds);
        for matrix in &self.partial_rounds {
            allocating_s_box(&mut state[0]);
            let first = state[0];
            state[0] = dot(state, &matrix.first_column);
            for (element, factor) in state[1..].iter_mut().zip(&matrix.rest_of_first_row) {
                *element += &(first * factor);
            }
        }
        for round in 0..self.half_full_rounds {
            if round > 0 {
                mix(state, &self.mds);
            }
            state.iter_mut().for_each(&mut allocating_s_box);
        }
        let digest = dot(state, &self.mds[1]);
        emit(digest);
        digest
    }
}

/// Sets `x` to `x⁵ + key`, and emits `x²`, `x⁴` and the result.
#[inline]
fn s_box(x: &mut Scalar, key: &Scalar, emit: &mut impl FnMut(Scalar)) {
    let square = x.square();
    let fourth = square.square();
    *x *= &fourth;
    *x += key;
    [square, fourth, *x].into_iter().for_each(emit);
}

#[inline]
fn dot(state: &[Scalar], column: &[Scalar]) -> Scalar {
    let mut sum = state[0] * column[0];
    for (element, factor) in state[1..].iter().zip(&column[1..]) {
        sum += &(element * factor);
    }
    sum
}

fn mix(state: &mut [Scalar], columns: &[Vec<Scalar>]) {
    let mut mixed = [Scalar::ZERO; MAX_WIDTH];
    for (element, column) in mixed.iter_mut().zip(columns) {
        *element = dot(state, column);
    }
    state.copy_from_slice(&mixed[..columns.len()]);
}
