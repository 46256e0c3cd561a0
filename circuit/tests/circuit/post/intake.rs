//! A faulty PoSt is refused with its place named, whatever the stock check would make of it.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tenfold_circuit::{AnyPartition, AnyStatement, Kind, Request, SectorSize};

use super::{KINDS, read, request};

/// Where a 2 KiB vanilla proof has its first path, how long a path is, and where a path has its
/// first sibling and the position among those siblings.
const PATHS: usize = 56;
const PATH: usize = 556;
const SIBLING: usize = 84;
const POSITION: usize = SIBLING + 7 * 32;

fn assert_refused(kind: Kind, change: impl FnOnce(&mut Request), expected: &str) {
    let mut request = request(kind, SectorSize::KiB2, 3);
    change(&mut request);
    let error = read(&request).unwrap_err().to_string();
    assert!(error.contains(expected), "{error}");
}

#[test]
fn faults_that_the_stock_check_accepts() {
    assert_refused(
        Kind::WinningPost,
        |it| it.vanilla_proofs[0][PATHS + 65 * PATH + SIBLING] ^= 1,
        "vanilla proof 0, sector 1, challenge 65: the path does not lead from the leaf to comm_r_last",
    );
    assert_refused(
        Kind::WindowPost,
        |it| it.vanilla_proofs[2][PATHS + 10 * PATH + 32] ^= 1,
        "vanilla proof 2, sector 3: comm_r is not the hash of comm_c and comm_r_last",
    );
    assert_refused(
        Kind::WindowPost,
        |it| it.vanilla_proofs.swap(1, 2),
        "vanilla proof 2: sector 2 follows sector 3, but sectors must be in ascending order",
    );
    assert_refused(
        Kind::WindowPost,
        |it| it.vanilla_proofs[1] = it.vanilla_proofs[0].clone(),
        "vanilla proof 1: sector 1 follows sector 1",
    );
    assert_refused(
        Kind::WindowPost,
        |it| it.vanilla_proofs[1].push(0),
        "vanilla proof 1, byte 5680: 1 more bytes follow",
    );
}

#[test]
fn faults_that_make_the_stock_check_panic() {
    assert_refused(
        Kind::WindowPost,
        |it| it.vanilla_proofs[0][PATHS + PATH + SIBLING + 31] = 0xff,
        "challenge 1, level 0, sibling 0: the value is not a field element",
    );
    assert_refused(
        Kind::WindowPost,
        |it| it.vanilla_proofs[0][PATHS + POSITION] = 9,
        "challenge 0, level 0: the position is 9, and should be",
    );
    let without_paths = |it: &mut Request| {
        it.vanilla_proofs[0][PATHS - 8] = 0;
        it.vanilla_proofs[0].drain(PATHS..PATHS + 66 * PATH);
    };
    assert_refused(
        Kind::WinningPost,
        without_paths,
        "there are 0 challenges, and there should be 66",
    );
}

#[test]
fn faults_outside_the_vanilla_proofs() {
    type Change = fn(&mut Request);
    let cases: [(Change, &str); 10] = [
        (
            |it| it.randomness = None,
            "randomness: the value is missing",
        ),
        (
            |it| it.randomness = Some([0xff; 32]),
            "clear the top two bits",
        ),
        (
            |it| it.randomness = Some([1; 32]),
            "made for other randomness",
        ),
        (
            |it| it.registered_proof = 5,
            "another version of the proof type, or another partition_index",
        ),
        (
            |it| it.registered_proof = 0,
            "registered_proof: 0 is not a proof type of WindowPoSt",
        ),
        (|it| it.registered_proof = 15, "15 is not a proof type"),
        (
            |it| it.registered_proof = 11,
            "there are 2 levels in the path, and there should be 6",
        ),
        (
            |it| it.partition_index = Some(u64::MAX),
            "partition_index: the value is too large",
        ),
        (
            |it| it.vanilla_proofs.clear(),
            "vanilla_proofs: there is no sector to prove",
        ),
        (
            |it| it.vanilla_proofs.resize(257, Vec::new()),
            "there are 257 sectors, and one request may have 256",
        ),
    ];
    for (change, expected) in cases {
        assert_refused(Kind::WindowPost, change, expected);
    }
    assert_refused(
        Kind::WinningPost,
        |it| it.vanilla_proofs.push(Vec::new()),
        "there are 2 sectors, and there should be 1",
    );
}

#[test]
fn no_byte_of_a_vanilla_proof_goes_unchecked() {
    let good = request(Kind::WindowPost, SectorSize::KiB2, 1);
    // Every length, tag and position takes at least four bytes.
    for offset in (0..good.vanilla_proofs[0].len()).step_by(4) {
        let mut request = good.clone();
        request.vanilla_proofs[0][offset] ^= 1;
        let error = read(&request).unwrap_err().to_string();
        assert!(error.starts_with("vanilla proof 0"), "{offset}: {error}");
    }
}

#[test]
fn the_miner_and_the_partition_index_do_not_change_a_job() {
    for kind in KINDS {
        let plain = request(kind, SectorSize::KiB2, 2);
        let labelled = Request {
            miner: "f01234".parse().ok(),
            sector_number: Some(9),
            partition_index: Some(4),
            ..plain.clone()
        };
        assert_eq!(
            read(&labelled).unwrap().digest(),
            read(&plain).unwrap().digest()
        );
    }
}

/// Replaces a stretch of bytes by others.
fn spliced(bytes: &[u8], (at, removed, added): &(Index, usize, Vec<u8>)) -> Vec<u8> {
    let (before, after) = bytes.split_at(at.index(bytes.len()));
    [before, added, after.get(*removed..).unwrap_or_default()].concat()
}

fn splice() -> impl Strategy<Value = (Index, usize, Vec<u8>)> {
    let removed = prop_oneof![0..9_usize, 0..10_000_usize];
    (
        any::<Index>(),
        removed,
        prop::collection::vec(any::<u8>(), 0..9),
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(14),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_changed_vanilla_proof_is_refused(size in 0..5_usize, splice in splice()) {
        let good = request(Kind::WindowPost, SectorSize::ALL[size], 1);
        let mut changed = good.clone();
        changed.vanilla_proofs[0] = spliced(&good.vanilla_proofs[0], &splice);
        prop_assert_eq!(read(&changed).is_ok(), changed == good);
    }

    /// The checksum is made right again, so that the parser sees the change.
    #[test]
    fn a_changed_partition_never_panics(splice in splice(), is_in_statement: bool) {
        let input = read(&request(Kind::WindowPost, SectorSize::KiB2, 1)).unwrap();
        let good = input.into_partitions()[0].encode();
        let content = &good[..good.len() - 32];
        let (start, rest) = content.split_at(if is_in_statement { 94 } else { content.len() });
        let mut bytes = [&spliced(start, &splice), rest].concat();
        bytes.extend(*blake3::hash(&bytes).as_bytes());
        if let Ok(partition) = AnyPartition::decode(Kind::WindowPost, &bytes) {
            let statement = AnyStatement::from_json(&partition.statement().to_json()).unwrap();
            prop_assert!(partition.witness().inputs().skip(1).eq(statement.public_inputs(0)));
        }
    }
}
