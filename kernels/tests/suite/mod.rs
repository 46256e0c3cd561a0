//! Every kernel against blstrs or a naive version. One suite runs on a card and on the emulator.

pub mod arithmetic;
pub mod derive;
pub mod memory;
pub mod msm;
pub mod ntt;
pub mod points;

use blstrs::Scalar;
use ff::Field;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

macro_rules! suite {
    ($gpu:ident, $(#[$attribute:meta])?) => {
        suite!(@each $gpu, [$(#[$attribute])?],
            arithmetic::scalar_field,
            arithmetic::base_field,
            arithmetic::extension_field,
            arithmetic::g1_additions,
            arithmetic::g2_additions,
            derive::glv_multiples,
            derive::point_butterflies,
            msm::g1_buckets,
            msm::g2_buckets,
            msm::precomputed,
            msm::overlapped,
            msm::incremental,
            msm::columns,
            msm::subsets,
            ntt::transforms,
            ntt::quotients,
            points::decoding,
            points::multiples,
            points::gathering,
            memory::a_stream_keeps_a_shared_array_until_its_copies_end,
            memory::a_large_array_is_locked_and_copied_in_pieces,
            memory::the_deprecated_fetch_ends_with_its_borrow,
        );
    };
    (@each $gpu:ident, $attributes:tt, $($module:ident::$test:ident,)*) => {
        $(suite!(@one $gpu, $attributes, $module::$test);)*
    };
    (@one $gpu:ident, [$(#[$attribute:meta])?], $module:ident::$test:ident) => {
        #[test]
        $(#[$attribute])?
        fn $test() {
            suite::$module::$test(&tenfold_kernels::Stream::new(&$gpu).unwrap());
        }
    };
}

pub fn random_scalars(count: usize, seed: u64) -> Vec<Scalar> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (0..count).map(|_| Scalar::random(&mut rng)).collect()
}
