//! The kernels on a real card. Run with `scripts/test --gpu`.

#[macro_use]
mod suite;

mod on_a_gpu {
    use std::sync::LazyLock;

    use tenfold_kernels::Gpu;

    use crate::suite;

    static GPU: LazyLock<Gpu> =
        LazyLock::new(|| Gpu::open(0, env!("CARGO_TARGET_TMPDIR").as_ref()).unwrap());

    suite!(GPU, #[ignore = "needs a GPU"]);

    /// Sizes that reach the widest windows, full passes and the large table.
    mod large {
        use tenfold_kernels::Stream;

        use super::GPU;
        use crate::suite;

        #[test]
        #[ignore = "needs a GPU"]
        fn quotient() {
            for log_size in [18, 19, 22] {
                suite::ntt::check_quotient(&Stream::new(&GPU).unwrap(), log_size);
            }
        }

        #[test]
        #[ignore = "needs a GPU"]
        fn msm() {
            suite::msm::check_large(&Stream::new(&GPU).unwrap());
        }
    }
}
