//! Our witness generator gives the same witness as the stock gadgets, bit for bit.

use blstrs::Scalar;
use ff::Field;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{Rng, SeedableRng};
use tenfold_circuit::stock::{StockCircuit, reference_witness};
use tenfold_circuit::{Partition, SectorSize, sample};

fn assert_whole(partition: &Partition) {
    let witness = partition.witness();
    assert!(witness == reference_witness(partition).unwrap());
    let inputs = partition.statement().public_inputs(partition.index());
    assert!(witness.inputs().skip(1).eq(inputs));
}

fn assert_challenge(partition: &Partition, index: usize) {
    let circuit = StockCircuit::of_challenges(partition, index..index + 1);
    let (ours, stock) = (partition.witness(), circuit.packed_witness().unwrap());
    assert!(ours.segments()[0] == stock.segments()[0]);
    assert!(ours.segments()[1 + index] == stock.segments()[1]);
}

#[test]
fn small_partitions() {
    for size in [SectorSize::KiB2, SectorSize::MiB8, SectorSize::MiB512] {
        assert_whole(sample(size, 1).partition(0));
    }
}

#[test]
fn a_challenge_of_each_large_size() {
    assert_challenge(sample(SectorSize::GiB32, 1).partition(3), 17);
    assert_challenge(sample(SectorSize::GiB64, 1).partition(9), 4);
}

#[test]
#[ignore = "slow: runs the stock gadgets over a whole 32 GiB partition"]
fn a_whole_large_partition() {
    assert_whole(sample(SectorSize::GiB32, 2).partition(5));
}

/// Replaces a partition's values with extreme and random ones. The gadgets compute a witness for
/// any values, though it no longer satisfies the circuit.
fn scrambled(partition: &Partition, seed: u64) -> Partition {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
    let mut bytes = partition.encode();
    let end = bytes.len() - 32;
    // The values follow the object's first eleven bytes and the seed.
    for value in bytes[43..end].chunks_mut(32) {
        let scalar = match rng.gen_range(0..6) {
            0 => Scalar::ZERO,
            1 => Scalar::ONE,
            2 => -Scalar::ONE,
            3 => Scalar::from(2).pow([rng.gen_range(0..255)]) - Scalar::ONE,
            _ => Scalar::random(&mut rng),
        };
        value.copy_from_slice(&scalar.to_bytes_le());
    }
    let digest = blake3::hash(&bytes[..end]);
    bytes[end..].copy_from_slice(digest.as_bytes());
    Partition::decode(&bytes).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 16,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    #[ignore = "slow: sixteen stock witnesses"]
    fn varied_data(size in 0..3_usize, seed: u64, challenge in 0..2_usize) {
        let c1 = sample(SectorSize::ALL[size], seed);
        assert_challenge(&scrambled(c1.partition(0), seed), challenge);
    }
}
