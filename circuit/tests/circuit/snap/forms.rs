//! The forms in which the nodes ask for a SnapDeals proof.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tenfold_circuit::{AnyInput, Form, Kind, SectorSize};

use super::{read, sample};

static GOOD: LazyLock<AnyInput> = LazyLock::new(|| sample(SectorSize::KiB2));

/// Our own form, Curio's, Damocles's task and its line, each with its keys in that program's order.
static TEXTS: LazyLock<[String; 4]> = LazyLock::new(|| {
    let request = GOOD.to_request().unwrap();
    let commitments = [request.comm_r_old, request.comm_r_new, request.comm_d_new];
    let [old, new, data] = commitments.map(|bytes| json!(bytes));
    let [old_hex, new_hex, data_hex] = commitments.map(|bytes| hex::encode(bytes.unwrap()));
    let (numbers, base64) = (
        json!(request.vanilla_proofs),
        STANDARD.encode(&request.vanilla_proofs[0]),
    );
    let own = format!(
        r#"{{"proof_kind":"snap","registered_proof":0,"comm_r_old":"{old_hex}",
        "comm_r_new":"{new_hex}","comm_d_new":"{data_hex}","vanilla_proofs":["{base64}"]}}"#
    );
    let curio = format!(
        r#"{{"SectorID":{{"Miner":1000,"Number":7}},"PoRep":null,"Snap":{{"ProofType":0,
        "old_r":{old},"new_r":{new},"new_d":{data},"Proofs":["{base64}"]}}}}"#
    );
    let task = format!(
        r#"{{"registered_proof":"StackedDrg2KiBV1","vannilla_proofs":{numbers},
        "comm_r_old":{old},"comm_r_new":{new},"comm_d_new":{data}}}"#
    );
    let line = format!(r#"{{"id":1,"task":{task}}}"#);
    [own, curio, task, line]
});

fn parsed(text: &[u8]) -> Value {
    serde_json::from_slice(text).unwrap()
}

#[test]
fn each_form_is_read_however_it_was_saved() {
    for text in TEXTS.iter() {
        let sorted = serde_json::to_string_pretty(&parsed(text.as_bytes())).unwrap();
        let from_windows = format!("\u{feff}{}\r\n", sorted.replace('\n', "\r\n"));
        for saved in [
            text.clone().into_bytes(),
            text.replacen('{', r#"{"note":[{"Snap":1}],"#, 1)
                .into_bytes(),
            from_windows
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect(),
            from_windows.into_bytes(),
            STANDARD.encode(text).into_bytes(),
        ] {
            assert_eq!(AnyInput::kind_of(&saved), Kind::Snap);
            assert_eq!(read(&saved).unwrap().digest(), GOOD.digest());
        }
    }
}

#[test]
fn a_sample_is_written_as_each_program_writes_it() {
    for (form, text) in [Form::Bare, Form::Curio, Form::Damocles]
        .into_iter()
        .zip(TEXTS.iter())
    {
        assert_eq!(
            parsed(&GOOD.to_form(form, 7).unwrap()),
            parsed(text.as_bytes())
        );
    }
    for (name, form) in Form::NAMED {
        assert_eq!(
            GOOD.to_form(form, 7).is_some(),
            form.holds(Kind::Snap),
            "{name}"
        );
    }
}

#[test]
fn a_fault_in_a_nodes_form_is_named_by_the_nodes_key() {
    let [_, curio, task, line] = &*TEXTS;
    for (text, from, to, expected) in [
        (
            curio,
            r#""new_d""#,
            r#""newd""#,
            "Snap: the request is malformed: missing field `new_d`",
        ),
        (
            curio,
            r#""old_r":["#,
            r#""old_r":[256,"#,
            "Snap.old_r[0]: the request is malformed",
        ),
        (
            curio,
            r#""Proofs":[""#,
            r#""Proofs":["*"#,
            "Snap.Proofs[0]: the value is not base64",
        ),
        (
            task,
            "2KiBV1",
            "2KiBV1_1",
            "registered_proof: the request is malformed: unknown variant",
        ),
        (
            task,
            "[[",
            "[[-1,",
            "vannilla_proofs[0][0]: the request is malformed",
        ),
        (
            line,
            "[[",
            "[[-1,",
            "task.vannilla_proofs[0][0]: the request is malformed",
        ),
    ] {
        let error = read(text.replacen(from, to, 1).as_bytes())
            .unwrap_err()
            .to_string();
        assert!(error.starts_with(expected), "{expected}: {error}");
    }
    for text in TEXTS.iter() {
        let error = read(&text.as_bytes()[..text.len() / 2]).unwrap_err();
        assert!(error.to_string().contains("cut short"), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(14),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// The keys and the commitments lie at the two ends of each text.
    #[test]
    fn a_changed_byte_is_refused_or_changes_nothing(
        form: Index,
        distance in 0..600_usize,
        from_end: bool,
        byte in prop_oneof![any::<u8>(), prop::sample::select(&br#"{}[]",:019 "#[..])],
    ) {
        let mut bytes = form.get(&*TEXTS).clone().into_bytes();
        let place = if from_end { bytes.len() - 1 - distance } else { distance };
        bytes[place] = byte;
        if let Ok(input) = read(&bytes) {
            prop_assert_eq!(input.digest(), GOOD.digest());
        }
    }
}
