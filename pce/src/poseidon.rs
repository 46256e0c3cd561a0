//! The Poseidon hash, and the values that its gadget allocates, which is neptune's legacy circuit.
//!
//! The constants are in neptune's optimised form: round keys are added after the S-box, and the
//! partial rounds use sparse matrices.

use blstrs::Scalar;
use ff::Field;

const MAX_WIDTH: usize = 12;

/// A matrix that differs from the identity only in its first column and its first row.
#[derive(Debug)]
pub struct SparseMatrix {
    /// The whole first column.
    pub first_column: Vec<Scalar>,
    /// The first row, after the corner.
    pub rest_of_first_row: Vec<Scalar>,
}

/// The constants of Poseidon at one arity.
#[derive(Debug)]
pub struct Poseidon {
    /// The domain tag, which is the first element of the state.
    pub tag: Scalar,
    /// The round keys, in the order of use.
    pub keys: Vec<Scalar>,
    /// The number of full rounds before the partial ones, and after them.
    pub half_full_rounds: usize,
    /// The matrix that mixes the state after a full round, stored by columns.
    pub mds: Vec<Vec<Scalar>>,
    /// The matrix that replaces `mds` just before the partial rounds, stored by columns.
    pub before_partial_rounds: Vec<Vec<Scalar>>,
    /// The matrix of each partial round.
    pub partial_rounds: Vec<SparseMatrix>,
}

impl Poseidon {
    /// The number of elements that it hashes.
    pub fn arity(&self) -> usize {
        self.mds.len() - 1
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
