//! Seeded changes to one value or one length of a valid C1. Each is refused with its place named,
//! or changes nothing that the proof depends on.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tenfold_circuit::{C1, C1Error, Fault, SectorSize, sample};

use crate::forms::{supraseal, typed};

static GOOD: LazyLock<C1> = LazyLock::new(|| sample(SectorSize::KiB2, 11));
static BINCODE: LazyLock<Vec<u8>> = LazyLock::new(|| supraseal(&GOOD));
static JSON: LazyLock<Value> = LazyLock::new(|| serde_json::from_slice(&GOOD.to_json()).unwrap());

/// The offsets of the bincode's lengths, indices and tags, found as small numbers among the hashes.
static SMALL_NUMBERS: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let is_small = |(_, word): &(usize, &[u8])| word[0] != 0 && word[1..] == [0; 3];
    let words = BINCODE.windows(4).enumerate().step_by(4);
    words.filter(is_small).map(|(offset, _)| offset).collect()
});

fn judge(outcome: Result<C1, C1Error>) -> Result<(), TestCaseError> {
    match outcome {
        // A proof is made of the partitions alone, and verified against the statement in them.
        Ok(c1) => prop_assert!(c1.partitions() == GOOD.partitions()),
        Err(error) => {
            let has_place = error.to_string() != error.fault().to_string();
            let names_itself = match error.fault() {
                Fault::Mismatch(text) => text.contains("registered_proof"),
                _ => false,
            };
            prop_assert!(has_place || names_itself, "{error}");
        }
    }
    Ok(())
}

#[derive(Clone, Debug)]
enum Change {
    Set(Value),
    Remove(Index),
    Repeat(Index),
    Swap(Index, Index),
    Truncate(Index),
}

fn change() -> impl Strategy<Value = Change> {
    let index = any::<Index>;
    let value = prop_oneof![
        4 => any::<u8>().prop_map(Value::from),
        1 => any::<u64>().prop_map(Value::from),
        1 => prop::sample::select(vec![json!(-1), json!(0.5), json!(null), json!("x"), json!([])]),
    ];
    prop_oneof![
        4 => value.prop_map(Change::Set),
        1 => index().prop_map(Change::Remove),
        1 => index().prop_map(Change::Repeat),
        1 => (index(), index()).prop_map(|(a, b)| Change::Swap(a, b)),
        1 => index().prop_map(Change::Truncate),
    ]
}

/// Pointers to the values under `value`: one list for each place in the schema, so that a rare field
/// is changed as often as a hash's byte.
fn places(value: &Value, pointer: String, found: &mut Places) {
    let children: Vec<_> = match value {
        Value::Array(items) => (0..).map(|i: u32| i.to_string()).zip(items).collect(),
        Value::Object(fields) => fields.iter().map(|(k, v)| (k.clone(), v)).collect(),
        _ => Vec::new(),
    };
    for (name, child) in children {
        let pointer = format!("{pointer}/{name}");
        let shape = pointer.replace(|c: char| c.is_ascii_digit(), "");
        found.entry(shape).or_default().push(pointer.clone());
        places(child, pointer, found);
    }
}

type Places = std::collections::BTreeMap<String, Vec<String>>;

static PLACES: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| {
    let mut found = Places::new();
    places(&JSON, String::new(), &mut found);
    found.into_values().collect()
});

fn apply(change: Change, value: &mut Value) {
    match (change, value) {
        (Change::Set(new), value) => *value = new,
        (Change::Remove(at), Value::Array(items)) => drop(items.remove(at.index(items.len()))),
        (Change::Repeat(at), Value::Array(items)) => items.push(at.get(items).clone()),
        (Change::Truncate(at), Value::Array(items)) => items.truncate(at.index(items.len())),
        (Change::Swap(a, b), Value::Array(items)) => {
            let length = items.len();
            items.swap(a.index(length), b.index(length));
        }
        (Change::Remove(at), Value::Object(fields)) => {
            let key = fields.keys().nth(at.index(fields.len())).unwrap().clone();
            fields.remove(&key);
        }
        (_, value) => *value = json!(value.as_u64().unwrap_or(0) + 1),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn one_change_to_the_json(shape: Index, place: Index, change in change()) {
        let mut json = JSON.clone();
        let pointer: &String = place.get(shape.get::<Vec<_>>(&PLACES));
        apply(change, json.pointer_mut(pointer).unwrap());
        judge(C1::read(json.to_string().as_bytes(), &typed()))?;
    }

    #[test]
    fn one_changed_byte_of_the_bincode(at: Index, from_end: bool, flip in 1..=u8::MAX) {
        let mut bytes = BINCODE.clone();
        // The five public values are the last 160 bytes.
        let start = if from_end { bytes.len() - 160 } else { 0 };
        *at.get_mut(&mut bytes[start..]) ^= flip;
        judge(C1::read(&bytes, &typed()))?;
    }

    #[test]
    fn one_changed_number_in_the_bincode(at: Index, number: u64, shift in 0..64u32) {
        let (mut bytes, offset) = (BINCODE.clone(), *at.get(&SMALL_NUMBERS));
        bytes[offset..][..8].copy_from_slice(&u64::to_le_bytes(number >> shift));
        judge(C1::read(&bytes, &typed()))?;
    }
}
