//! Filecoin's Poseidon hashes, and the witness of their gadget.

use std::sync::LazyLock;

use blstrs::Scalar;
use filecoin_hashers::{POSEIDON_CONSTANTS_2, POSEIDON_CONSTANTS_8, POSEIDON_CONSTANTS_11};
use neptune::Arity;
use neptune::poseidon::PoseidonConstants;
use storage_proofs_update::constants::POSEIDON_CONSTANTS_GEN_RANDOMNESS;
use tenfold_pce::{Poseidon, Segment, SparseMatrix};

/// Appends the witness of hashing `preimage`, and returns the hash.
pub(crate) fn hash(out: &mut Segment, preimage: &[Scalar]) -> Scalar {
    of_arity(preimage.len()).hash(preimage, |value| out.push_wide(value))
}

/// Does the same with the domain tag that SnapDeals derives its randomness with.
pub(crate) fn randomness(out: &mut Segment, preimage: [Scalar; 2]) -> Scalar {
    for_randomness().hash(&preimage, |value| out.push_wide(value))
}

/// The hash of this many elements.
///
/// # Panics
/// If no circuit hashes this many elements.
pub(crate) fn of_arity(arity: usize) -> &'static Poseidon {
    static TWO: LazyLock<Poseidon> = LazyLock::new(|| from_neptune(&*POSEIDON_CONSTANTS_2));
    static EIGHT: LazyLock<Poseidon> = LazyLock::new(|| from_neptune(&*POSEIDON_CONSTANTS_8));
    static ELEVEN: LazyLock<Poseidon> = LazyLock::new(|| from_neptune(&*POSEIDON_CONSTANTS_11));
    match arity {
        2 => &TWO,
        8 => &EIGHT,
        11 => &ELEVEN,
        _ => unreachable!("no circuit has a Poseidon of arity {arity}"),
    }
}

/// The hash of arity 2 that SnapDeals derives its randomness with. Only its domain tag differs.
pub(crate) fn for_randomness() -> &'static Poseidon {
    static TAGGED: LazyLock<Poseidon> =
        LazyLock::new(|| from_neptune(&*POSEIDON_CONSTANTS_GEN_RANDOMNESS));
    &TAGGED
}

fn from_neptune<A: Arity<Scalar>>(constants: &PoseidonConstants<Scalar, A>) -> Poseidon {
    let columns = |rows: &[Vec<Scalar>]| {
        let column = |j| rows.iter().map(|row: &Vec<Scalar>| row[j]).collect();
        (0..rows.len()).map(column).collect()
    };
    let partial_rounds = constants.sparse_matrixes.iter().map(|matrix| SparseMatrix {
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
