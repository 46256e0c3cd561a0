//! The prover on a real card. Run with `scripts/test --gpu`.

#[macro_use]
mod suite;

mod on_a_gpu {
    use std::sync::LazyLock;

    use tenfold_groth16::{Backend, Device};
    use tenfold_pce::toy::Toy;

    use crate::suite::{self, dense, derived, small_cards};

    fn open() -> Backend {
        Backend::open(Device::Gpu(0), env!("CARGO_TARGET_TMPDIR").as_ref()).unwrap()
    }

    static GPU: LazyLock<Backend> = LazyLock::new(open);

    suite!(GPU, #[ignore = "needs a GPU"]);
    small_cards!(open, #[ignore = "needs a GPU"]; slow: #[ignore = "needs a GPU"]);

    #[test]
    #[ignore = "needs a GPU"]
    fn large_domain() {
        let toy = Toy {
            blocks: 18,
            rounds: 40,
            secret: 9,
        };
        suite::check_test_key(toy, &GPU);
        derived::check_toy(toy, &GPU);
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn large_dense_circuit() {
        let toy = dense::DenseToy {
            blocks: 100,
            distinct: 100,
            squarings: 500,
        };
        dense::check_size(toy, &GPU);
    }
}
