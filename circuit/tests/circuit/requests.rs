//! The JSON form of the kinds other than PoRep, as programs and people really write it.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tenfold_circuit::{
    AnyInput, CircuitSpec, ClaimedType, Claims, Kind, Request, SectorSize, sample,
};

use crate::post::request;

static GOOD: LazyLock<Request> = LazyLock::new(|| request(Kind::WindowPost, SectorSize::KiB2, 1));

fn read(bytes: impl AsRef<[u8]>) -> Result<Request, String> {
    let input = AnyInput::read(bytes.as_ref(), &Claims::default());
    input
        .map(|it| it.to_request().unwrap())
        .map_err(|error| error.to_string())
}

fn with(key: &str, value: Value) -> String {
    let mut object: Value = serde_json::from_slice(&GOOD.to_json()).unwrap();
    object[key] = value;
    serde_json::to_string_pretty(&object).unwrap()
}

#[test]
fn every_way_to_save_a_request_gives_the_same_input() {
    let plain = String::from_utf8(GOOD.to_json()).unwrap();
    assert!(plain.starts_with(r#"{"proof_kind":"window-post","registered_proof":10,"#));
    let (randomness, proof) = (
        hex::encode(GOOD.randomness.unwrap()),
        STANDARD.encode(&GOOD.vanilla_proofs[0]),
    );
    let texts = [
        format!(
            r#"{{"vanilla_proofs" : ["{proof}"], "randomness": "{randomness}",
                "registered_proof": 10, "proof_kind" : "window-post"}}"#
        ),
        plain.replace(&proof, &format!("{}\n{}\r\n", &proof[..76], &proof[76..])),
        plain.replace('=', ""),
        with(
            "randomness",
            json!(format!("0x{}", randomness.to_uppercase())),
        ),
        with("proof_kind", json!("WindowPoSt")),
        with("miner", json!("f01000")),
        with("randomness", json!(format!("0X{randomness}"))),
        with("miner", json!("")),
        with("miner", json!(1000)),
        with("registered_proof", json!("10")),
        with("sector_number", json!("7")),
        with("partition_index", json!("")),
        with("partition_index", json!(null)),
        with("comm_r_old", json!("")),
        with("note", json!({"task": [1, 2], "vanilla_proofs": {}})),
        with("task", json!("deadline 7")),
        plain.replacen('{', r#"{"task":{"proof_kind":"snap"},"#, 1),
        format!(
            "\u{feff}{}\r\n",
            with("a", json!("Zürich")).replace('\n', "\r\n")
        ),
        STANDARD.encode(&plain),
    ];
    for text in texts {
        let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &utf16] {
            assert!(read(bytes).unwrap() == *GOOD);
            assert_eq!(AnyInput::kind_of(bytes), Kind::WindowPost);
        }
    }
}

#[test]
fn the_first_bytes_tell_the_kind() {
    let winning = request(Kind::WinningPost, SectorSize::KiB2, 1).to_json();
    assert_eq!(AnyInput::kind_of(&winning[..30]), Kind::WinningPost);
    let c1 = sample(SectorSize::KiB2, 1).to_json();
    for bytes in [&winning[..20], &c1, b"", b"[]", b"\x1f\x8b"] {
        assert_eq!(AnyInput::kind_of(bytes), Kind::PoRep);
    }
}

#[test]
fn a_c1_may_say_that_it_is_a_porep() {
    let c1 = sample(SectorSize::KiB2, 1);
    let labelled = [br#"{"proof_kind":"porep","#, &c1.to_json()[1..]].concat();
    let input = AnyInput::read(&labelled, &Claims::default()).unwrap();
    assert_eq!(input.digest(), c1.digest());
}

#[test]
fn a_faulty_request_names_the_key() {
    let plain = String::from_utf8(GOOD.to_json()).unwrap();
    let cases = [
        (
            with("proof_kind", json!("wdpost")),
            r#"proof_kind: "wdpost" is not a kind of proof"#,
        ),
        (
            with("proof_kind", json!("porep")),
            "proof_kind: a PoRep's input is its C1",
        ),
        (
            plain.replace("proof_kind", "kind"),
            "missing field `proof_kind`",
        ),
        (
            plain.replace("vanilla_proofs", "proofs"),
            "missing field `vanilla_proofs`",
        ),
        (
            with("registered_proof", json!(-1)),
            "registered_proof: the request is malformed",
        ),
        (
            with("registered_proof", json!("")),
            "registered_proof: the request is malformed: the value is missing",
        ),
        (
            with("sector_number", json!("7a")),
            "sector_number: the request is malformed: invalid digit",
        ),
        (with("miner", json!("f1abc")), r#""f1abc" is not a miner"#),
        (
            with("randomness", json!("abcd")),
            "randomness: the request is malformed: expected 32 bytes",
        ),
        (
            with("vanilla_proofs", json!(["AAAA", "A?AA"])),
            "vanilla proof 1: the value is not base64",
        ),
        (
            with("vanilla_proofs", json!([7])),
            "vanilla_proofs[0]: the request is malformed",
        ),
        (
            with("vanilla_proofs", json!(["AAAA"])),
            "vanilla proof 0, byte",
        ),
        (
            with("vanilla_proofs", json!(vec![""; 40_000])),
            "a list has more than 32768 items",
        ),
        (plain[..plain.len() - 100].to_owned(), "cut short"),
    ];
    for (text, expected) in cases {
        let error = read(text).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_claimed_proof_type_must_be_of_the_same_size() {
    let read = |size: SectorSize| {
        let claims = Claims {
            proof_type: Some(size.proof_type()),
            ..Claims::default()
        };
        AnyInput::read(&GOOD.to_json(), &claims)
    };
    read(SectorSize::KiB2).unwrap();
    let error = read(SectorSize::GiB32).unwrap_err().to_string();
    assert!(error.ends_with("the input is a 2KiB WindowPoSt"), "{error}");
}

#[test]
fn a_proof_type_of_any_kind_may_be_claimed() {
    let [c1, snap] = [Kind::PoRep, Kind::Snap]
        .map(|kind| AnyInput::sample(CircuitSpec::new(kind, SectorSize::KiB2), 1).to_json());
    let (post, post_name) = (GOOD.to_json(), "StackedDrgWindow2KiBV1_2");
    let cases = [
        (
            &post,
            &["10", post_name, "StackedDrg2KiBV1_1"][..],
            &["5", "0", "13", "StackedDrgWindow2KiBV1"][..],
        ),
        (&snap, &["0", "StackedDrg2KiBV1"], &["3", post_name]),
        (&c1, &["5", "StackedDrg2KiBV1_1"], &["10", post_name]),
    ];
    for (bytes, right, wrong) in cases {
        let read = |text: &str| AnyInput::read_as(bytes, None, None, Some(text.parse().unwrap()));
        assert!(right.iter().all(|text| read(text).is_ok()), "{right:?}");
        for text in wrong {
            let error = read(text).unwrap_err().to_string();
            assert!(error.starts_with("the proof type was given as"), "{error}");
        }
    }
    assert!("20".parse::<ClaimedType>().is_err());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(14),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn changed_text_is_refused_or_means_the_same(
        at: Index,
        removed in 0..4_usize,
        added in r#"[\[\]{}":,\\ 0-9a\x00é]{0,4}"#,
    ) {
        // The keys and the short values are all near the start.
        let (mut bytes, at) = (GOOD.to_json(), at.index(160));
        bytes.splice(at..at + removed, added.bytes());
        let kind = AnyInput::kind_of(&bytes);
        match read(&bytes) {
            Ok(request) => prop_assert!(request.vanilla_proofs == GOOD.vanilla_proofs && kind == GOOD.kind),
            Err(error) => prop_assert!(error.len() < 400 && !error.contains(char::is_control)),
        }
    }
}

#[test]
fn a_fault_of_syntax_after_long_strings_is_given_its_own_column() {
    let circuit = CircuitSpec::new(Kind::WindowPost, SectorSize::KiB2);
    let mut text = AnyInput::sample(circuit, 1)
        .to_json()
        .trim_ascii_end()
        .to_vec();
    text.insert(text.len() - 1, b',');
    let error = AnyInput::read(&text, &Claims::default()).unwrap_err();
    let column = text.split(|&byte| byte == b'\n').next_back().unwrap().len();
    assert!(
        error.to_string().contains(&format!("column {column}")),
        "{error}"
    );
}
