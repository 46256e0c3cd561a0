//! Every fault in a request is refused, with its place named.

use std::sync::LazyLock;

use filecoin_proofs::SectorShapeBase;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use storage_proofs_update::PartitionProof;
use tenfold_circuit::{Request, SectorSize};

use super::{read, sample};

static GOOD: LazyLock<Request> = LazyLock::new(|| sample(SectorSize::KiB2).to_request().unwrap());

/// A change, and how the error for it starts.
type Case<T> = (fn(&mut T), &'static str);

fn refusal(good: &Request, change: impl FnOnce(&mut Request)) -> String {
    let mut request = good.clone();
    change(&mut request);
    read(&request.to_json()).unwrap_err().to_string()
}

/// Changes a vanilla proof as the stock crates see it.
fn edit(bytes: &mut Vec<u8>, change: impl FnOnce(&mut PartitionProof<SectorShapeBase>)) {
    let mut proof = bincode::deserialize(bytes).unwrap();
    change(&mut proof);
    *bytes = bincode::serialize(&proof).unwrap();
}

/// One value in the bincode of a 2 KiB partition.
struct Field {
    offset: usize,
    bytes: usize,
    /// How the error starts if the value is a hash above the modulus, or an index that is wrong.
    /// A wrong length or variant has none, since it makes what follows be misread.
    place: Option<String>,
}

static FIELDS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let mut layout = vec![(32, Some("comm_c".to_owned())), (8, None)];
    layout.extend((0..8).map(|leaf| (32, Some(format!("apex leaf {leaf}")))));
    layout.push((8, None));
    let trees = [
        ("proof_r_old", 2, 7),
        ("proof_d_new", 6, 1),
        ("proof_r_new", 2, 7),
    ];
    for (challenge, (tree, levels, siblings)) in (0..10).flat_map(|c| trees.map(|tree| (c, tree))) {
        let place = |rest: &str| Some(format!("challenge {challenge}, {tree}{rest}"));
        layout.extend([(4, None), (32, place("")), (32, place(", leaf")), (8, None)]);
        for level in 0..levels {
            layout.push((8, None));
            layout.extend(
                (0..siblings).map(|i| (32, place(&format!(", level {level}, sibling {i}")))),
            );
            layout.push((8, place(&format!(", level {level}: the position"))));
        }
    }
    let mut end = 0;
    let fields = Vec::from_iter(layout.into_iter().map(|(bytes, place)| {
        end += bytes;
        Field {
            offset: end - bytes,
            bytes,
            place,
        }
    }));
    assert_eq!(end, GOOD.vanilla_proofs[0].len());
    fields
});

#[test]
fn every_field_is_checked() {
    for Field {
        offset,
        bytes,
        place,
    } in FIELDS.iter()
    {
        let off_by_one = refusal(&GOOD, |request| request.vanilla_proofs[0][*offset] ^= 1);
        assert!(off_by_one.starts_with("partition 0"), "{off_by_one}");
        let too_large = refusal(&GOOD, |request| {
            request.vanilla_proofs[0][*offset..][..*bytes].fill(0xff)
        });
        let expected = format!("partition 0, {}", place.as_deref().unwrap_or("byte"));
        assert!(too_large.starts_with(&expected), "{expected}: {too_large}");
    }
}

#[test]
fn faults_outside_the_vanilla_proofs() {
    let cases: [Case<Request>; _] = [
        (
            |r| r.registered_proof = 5,
            "registered_proof: 5 is not a proof type of SnapDeals",
        ),
        (
            |r| r.registered_proof = 1,
            "vanilla_proofs: there are 1 partitions, and there should be 4",
        ),
        (
            |r| r.vanilla_proofs.clear(),
            "vanilla_proofs: there are 0 partitions",
        ),
        (|r| r.comm_r_old = None, "comm_r_old: the value is missing"),
        (
            |r| r.comm_d_new = Some([0xff; 32]),
            "comm_d_new: the value is not a field element",
        ),
        (
            |r| r.comm_r_old = r.comm_r_new,
            "partition 0, challenge 0: comm_r_old is not the hash",
        ),
        (
            |r| r.comm_r_new = r.comm_r_old,
            "partition 0, challenge 0: comm_r_new is not the hash",
        ),
        (
            |r| r.comm_d_new = r.comm_r_old,
            "partition 0, challenge 0, proof_d_new: the root is not comm_d_new",
        ),
        (
            |r| r.vanilla_proofs[0].push(0),
            "partition 0, byte 15064: 1 more bytes follow",
        ),
    ];
    for (change, expected) in cases {
        let error = refusal(&GOOD, change);
        assert!(error.starts_with(expected), "{expected}: {error}");
    }
}

#[test]
fn faults_in_which_every_path_is_sound() {
    let cases: [Case<PartitionProof<SectorShapeBase>>; _] = [
        // The stock check accepts this one, and the circuit does not.
        (
            |p| p.apex_leafs.rotate_left(4),
            "partition 0: the apex leaves do not lead to comm_d_new",
        ),
        (
            |p| p.apex_leafs.truncate(7),
            "partition 0: there are 7 apex leaves, and there should be 8",
        ),
        (
            |p| p.challenge_proofs.clear(),
            "partition 0: there are 0 challenges, and there should be 10",
        ),
        (
            |p| p.challenge_proofs.swap(3, 8),
            "partition 0, challenge 3, proof_r_old, level",
        ),
        (
            |p| p.challenge_proofs[5].proof_r_new = p.challenge_proofs[5].proof_r_old.clone(),
            "partition 0, challenge 5, proof_r_new: the root is not the new replica's root",
        ),
    ];
    for (change, expected) in cases {
        let error = refusal(&GOOD, |request| {
            edit(&mut request.vanilla_proofs[0], change)
        });
        assert!(error.starts_with(expected), "{expected}: {error}");
    }
}

/// The stock circuit panics on this.
#[test]
fn a_replica_that_does_not_encode_the_data() {
    let error = refusal(&GOOD, |request| {
        request.comm_r_old = request.comm_r_new;
        edit(&mut request.vanilla_proofs[0], |partition| {
            for proof in &mut partition.challenge_proofs {
                proof.proof_r_old = proof.proof_r_new.clone();
            }
        });
    });
    let expected = "partition 0, challenge 0, proof_r_new: the leaf does not encode";
    assert!(error.starts_with(expected), "{error}");
}

#[test]
fn parts_of_another_partition() {
    let good = sample(SectorSize::MiB8).to_request().unwrap();
    let error = refusal(&good, |request| request.vanilla_proofs.swap(1, 3));
    assert!(
        error.starts_with("partition 1, challenge 0, proof_r_old, level"),
        "{error}"
    );

    let other: PartitionProof<SectorShapeBase> =
        bincode::deserialize(&good.vanilla_proofs[3]).unwrap();
    let error = refusal(&good, |request| {
        edit(&mut request.vanilla_proofs[2], |proof| {
            proof.apex_leafs = other.apex_leafs
        });
    });
    assert_eq!(
        error,
        "partition 2: the apex leaves do not lead to comm_d_new"
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(14),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_other_number_is_refused(at: Index, number: u64, shift in 0..64u32) {
        let numbers = Vec::from_iter(FIELDS.iter().filter(|field| field.bytes < 32));
        let Field { offset, bytes, .. } = **at.get(&numbers);
        let new = &u64::to_le_bytes(number >> shift)[..bytes];
        prop_assume!(GOOD.vanilla_proofs[0][offset..][..bytes] != *new);
        let error = refusal(&GOOD, |request| {
            request.vanilla_proofs[0][offset..][..bytes].copy_from_slice(new);
        });
        prop_assert!(error.starts_with("partition 0"), "{error}");
    }

    #[test]
    fn any_splice_is_refused(a: Index, b: Index, inserted: Vec<u8>) {
        let good = &GOOD.vanilla_proofs[0];
        let [a, b] = [a, b].map(|place| place.index(good.len() + 1));
        let spliced = [&good[..a], &inserted, &good[b..]].concat();
        prop_assume!(spliced != *good);
        let error = refusal(&GOOD, |request| request.vanilla_proofs[0] = spliced);
        prop_assert!(error.starts_with("partition 0"), "{error}");
    }
}
