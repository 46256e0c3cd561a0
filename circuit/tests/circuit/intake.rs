//! Every fault in a C1 is refused, with its place.

use serde_json::{Value, json};
use tenfold_circuit::{C1, C1Error, Claims, Miner, SectorSize, sample};

const PROOFS: &str = "/vanilla_proofs/StackedDrg2KiBV1";

fn good() -> C1 {
    sample(SectorSize::KiB2, 3)
}

fn read(bytes: impl AsRef<[u8]>) -> Result<C1, C1Error> {
    C1::read(bytes.as_ref(), &Claims::default())
}

fn edited(good: &Value, pointer: &str, edit: impl FnOnce(&mut Value)) -> Result<C1, C1Error> {
    let mut json = good.clone();
    edit(json.pointer_mut(pointer).expect(pointer));
    read(json.to_string())
}

fn pop(value: &mut Value) {
    value.as_array_mut().unwrap().pop();
}

fn repeat(value: &mut Value) {
    let items = value.as_array_mut().unwrap();
    items.push(items[0].clone());
}

fn flip(value: &mut Value) {
    let number = if value.is_array() {
        &mut value[0]
    } else {
        value
    };
    *number = (number.as_u64().unwrap() ^ 1).into();
}

fn overflow(value: &mut Value) {
    value[31] = 255.into();
}

type Edit = fn(&mut Value);

/// Every edit of one value or one length, with a pointer to its place.
fn all_edits(value: &Value, pointer: &str, edits: &mut Vec<(String, Edit)>) {
    let mut here = |list: &[Edit]| edits.extend(list.iter().map(|&edit| (pointer.into(), edit)));
    match value {
        Value::Number(_) => here(&[flip]),
        Value::Array(items) if items[0].is_number() => here(&[flip, overflow, pop]),
        Value::Array(items) => {
            here(&[pop, repeat]);
            for (index, item) in items.iter().enumerate() {
                all_edits(item, &format!("{pointer}/{index}"), edits);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                all_edits(field, &format!("{pointer}/{name}"), edits);
            }
        }
        _ => {}
    }
}

#[test]
#[ignore = "slow: over a thousand edits"]
fn any_one_change_to_a_challenge_is_refused_with_its_place() {
    use rayon::prelude::*;

    let json: Value = serde_json::from_slice(&good().to_json()).unwrap();
    let challenge = format!("{PROOFS}/0/1");
    let mut edits = Vec::new();
    all_edits(json.pointer(&challenge).unwrap(), &challenge, &mut edits);
    assert!(edits.len() > 1000);
    edits.into_par_iter().for_each(|(pointer, edit)| {
        let error = edited(&json, &pointer, edit).expect_err(&pointer);
        let place = (error.partition(), error.challenge());
        assert_eq!(place, (Some(0), Some(1)), "{pointer}: {error}");
    });
}

#[test]
fn errors_name_the_fault() {
    let json: Value = serde_json::from_slice(&good().to_json()).unwrap();
    let empty: Edit = |value| *value = json!([]);
    let zero: Edit = |value| *value = json!(vec![0; 32]);
    let resize: Edit = |value| *value = json!("StackedDrg8MiBV1_1");
    let columns = format!("{PROOFS}/0/1/replica_column_proofs");
    let data_level = format!("{PROOFS}/0/1/comm_d_proofs/data/Single/path/path/2");
    #[rustfmt::skip]
    let cases: [(&str, Edit, &str); 14] = [
        (PROOFS, empty, "vanilla_proofs: there are 0 partitions, and there should be 1"),
        (&format!("{PROOFS}/0"), empty, "partition 0: there are 0 challenges"),
        ("/seed", flip, "c_x: the challenged node is"),
        ("/seed", zero, "seed: the value is all zeros"),
        ("/comm_r", flip, "comm_r is not the hash of the roots"),
        ("/comm_d", flip, "comm_d_proofs: the root is not comm_d"),
        ("/replica_id", overflow, "replica_id: the value is not a field element"),
        ("/registered_proof", resize, "but vanilla_proofs is for a 2KiB sector"),
        (&format!("{columns}/exp_parents"), pop, "exp_parents: there are 7 parents"),
        (&format!("{columns}/c_x/column/rows"), repeat, "c_x: there are 3 rows"),
        (&format!("{columns}/drg_parents/4/column/rows/1"), overflow, "drg_parents[4], row 1: the value is not"),
        (&format!("{data_level}/hashes/0"), flip, "the path does not lead from the leaf to comm_d"),
        (&format!("{data_level}/hashes/0"), pop, "challenge 1, comm_d_proofs.data.Single.path.path[2].hashes[0]"),
        (&format!("{PROOFS}/0/1/labeling_proofs/1/parents/20"), flip, "labeling_proofs[1]: parent 20 is not"),
    ];
    for (pointer, edit, expected) in cases {
        let error = edited(&json, pointer, edit).unwrap_err().to_string();
        assert!(error.contains(expected), "{pointer}: {error}");
    }
}

#[test]
#[ignore = "slow: edits a 64 GiB sector's JSON"]
fn a_fault_deep_in_a_large_sector_is_found() {
    let json: Value = serde_json::from_slice(&sample(SectorSize::GiB64, 1).to_json()).unwrap();
    let pointer =
        "/vanilla_proofs/StackedDrg64GiBV1/9/17/comm_r_last_proof/data/Top/top_proof/path/0";
    let error = edited(&json, &format!("{pointer}/index"), flip).unwrap_err();
    let expected = "partition 9, challenge 17, comm_r_last_proof, level 10: the position is";
    assert!(error.to_string().starts_with(expected), "{error}");
}

#[test]
fn claims_must_agree_with_the_c1() {
    let error = |claims| {
        C1::read(&good().to_json(), &claims)
            .unwrap_err()
            .to_string()
    };
    let sector = Claims {
        miner: Some(Miner(1000)),
        sector: Some(4),
        proof_type: None,
    };
    assert_eq!(
        error(sector),
        "the replica id is not that of miner f01000, sector 4"
    );
    let proof_type = Claims {
        proof_type: Some("0".parse().unwrap()),
        ..Claims::default()
    };
    assert!(error(proof_type).contains("given as StackedDrg2KiBV1,"));
}
