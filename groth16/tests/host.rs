//! The prover on the CPU, and the GPU prover's code on the emulator.

#[path = "suite/download.rs"]
mod download;
#[macro_use]
mod suite;

mod cpu {
    use tenfold_groth16::Backend;
    use tenfold_pce::toy::Toy;

    use crate::suite::{self, dense, derived};

    suite!(Backend::Cpu);

    #[test]
    fn a_domain_large_enough_for_several_threads() {
        let toy = Toy {
            blocks: 5,
            rounds: 4,
            secret: 9,
        };
        suite::check_test_key(toy, &Backend::Cpu);
    }
}

mod emulated {
    use tenfold_groth16::Backend;
    use tenfold_kernels::emulator;

    use crate::suite::{self, dense, derived, small_cards};

    fn open() -> Backend {
        Backend::Gpu(emulator::open(env!("CARGO_TARGET_TMPDIR").as_ref()))
    }

    suite!(open());
    small_cards!(open; slow: #[ignore = "slow: many proofs on the emulator"]);
}
