//! The kernels' sources, run on the host. This does not stand in for the tests on a card.

#[macro_use]
mod suite;

use std::sync::LazyLock;

use tenfold_kernels::{Buffer, Error, Gpu, emulator};

static EMULATOR: LazyLock<Gpu> =
    LazyLock::new(|| emulator::open(env!("CARGO_TARGET_TMPDIR").as_ref()));

suite!(EMULATOR,);

#[test]
fn running_out_of_memory_gives_the_numbers() {
    let error = Buffer::<u64>::new(&EMULATOR, 1 << 40).err().unwrap();
    assert!(matches!(error, Error::OutOfMemory { wanted, .. } if wanted == 8 << 40));
}
