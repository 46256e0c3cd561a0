//! Parsing the JSON of a C1 on all threads.
//!
//! Nearly all of the text is the challenges' proofs, and every known writer starts each with the same
//! key. So the text is cut there, the pieces are parsed in parallel, and the form's own reader gets
//! only the *frame* that is left around them. The cuts are a guess: if anything about them is
//! unexpected, the reader gets the whole text. So every error is the reader's own.

use rayon::prelude::*;

use super::{Parsed, Reader};
use crate::intake::lists::MAX_ITEMS;
use crate::intake::{C1Error, json};
use crate::porep::wire::{Partitions, Proof, VanillaProofs};

/// The first key of a [`Proof`], both in the stock order and in the alphabet's.
const FIRST_KEY: &[u8] = br#""comm_d_proofs""#;

/// The largest frame. It is copied and read twice, and a real one has under 4 KiB.
const MAX_FRAME: usize = 64 << 10;

/// Returns the same as `reader(text)`.
pub(super) fn read(text: &[u8], reader: Reader) -> Result<Parsed, C1Error> {
    in_pieces(text, reader).map_or_else(|| reader(text), Ok)
}

fn in_pieces(text: &[u8], reader: Reader) -> Option<Parsed> {
    let starts = starts(text)?;
    let head = &text[..*starts.first()?];
    let pieces = starts.par_iter().enumerate().map(|(index, &start)| {
        let end = starts.get(index + 1).map_or(text.len(), |&next| next);
        json::parse_piece(&text[start..end])
    });
    let (partitions, tail) = join(pieces.collect::<Option<_>>()?)?;
    (head.len() + tail.len() <= MAX_FRAME).then_some(())?;

    // The pieces might be in a key that is ignored. They are the content of `vanilla_proofs` only if
    // putting one more empty partition in their place gives it one more.
    let frame = |content: &[u8], count: usize| {
        let parsed = reader(&[head, content, tail].concat()).ok()?;
        let (_, found) = parsed.output.vanilla_proofs.parts();
        (found.len() == count && found.iter().all(Vec::is_empty)).then_some(parsed)
    };
    let mut parsed = frame(b"],[", 2).and(frame(b"", 1))?;
    let (size, _) = parsed.output.vanilla_proofs.parts();
    parsed.output.vanilla_proofs = VanillaProofs::new(size, partitions);
    Some(parsed)
}

/// Where the objects start that have [`FIRST_KEY`], if it is the first key in each.
fn starts(text: &[u8]) -> Option<Vec<usize>> {
    let start = |key: usize| Some(text[..key].trim_ascii_end().strip_suffix(b"{")?.len());
    let keys = memchr::memmem::find_iter(text, FIRST_KEY);
    keys.take(MAX_ITEMS * MAX_ITEMS + 1).map(start).collect()
}

/// Groups the proofs into partitions by the text after each, and returns what follows the last.
fn join(mut pieces: Vec<(Proof, &[u8])>) -> Option<(Partitions, &[u8])> {
    let tail = std::mem::replace(&mut pieces.last_mut()?.1, b"],[");
    let (mut partitions, mut proofs) = (Vec::new(), Vec::new());
    for (proof, rest) in pieces {
        proofs.push(proof);
        let marks = rest.iter().filter(|byte| !b" \t\r\n".contains(byte));
        if marks.clone().eq(b"],[") {
            partitions.push(std::mem::take(&mut proofs));
        } else if !marks.eq(b",") {
            return None;
        }
    }
    let mut lengths = partitions.iter().map(Vec::len).chain([partitions.len()]);
    (lengths.all(|length| length <= MAX_ITEMS)).then_some((partitions, tail))
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::super::{parse_whole, write};
    use super::*;
    use crate::intake::Form;
    use crate::porep::{SAMPLE_MINER, sample};
    use crate::sector_size::SectorSize;

    /// A bare C1, but with two partitions of two proofs each.
    static BARE: LazyLock<Value> = LazyLock::new(|| {
        let mut c1: Value = serde_json::from_slice(&sample(SectorSize::KiB2, 1).to_json()).unwrap();
        let partitions = &mut c1["vanilla_proofs"]["StackedDrg2KiBV1"];
        let [first, second] = [0, 1].map(|index| partitions[0][index].clone());
        *partitions = json!([[first, second], [second, first]]);
        c1
    });

    /// Whether the text can be read in pieces. If so, that must give what reading it whole gives.
    fn is_read_in_pieces(text: &[u8]) -> bool {
        let Some(parsed) = in_pieces(text, parse_whole) else {
            return false;
        };
        let whole = parse_whole(text).unwrap();
        let [ours, theirs] = [&parsed, &whole].map(|it| bincode::serialize(&it.output).unwrap());
        assert!(ours == theirs && parsed.stated == whole.stated);
        true
    }

    #[test]
    fn what_nodes_and_editors_write_is_read_in_pieces() {
        let c1 = sample(SectorSize::KiB2, 1);
        for form in [Form::Bare, Form::Curio, Form::Damocles] {
            assert!(is_read_in_pieces(&write(&c1, form, SAMPLE_MINER, 1)));
        }
        let line = json!({"id": 1, "task": {"c1out": *BARE}});
        for text in [
            line.to_string(),
            format!("{:#}", *BARE).replace('\n', "\r\n"),
        ] {
            assert!(is_read_in_pieces(text.as_bytes()));
        }
    }

    #[test]
    fn proofs_in_a_key_that_is_ignored_are_not_taken() {
        for own in [json!([[]]), json!([[], []])] {
            let mut c1 = BARE.clone();
            c1["note"] = c1["vanilla_proofs"].take();
            c1["vanilla_proofs"] = json!({"StackedDrg2KiBV1": own});
            assert!(!is_read_in_pieces(c1.to_string().as_bytes()));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(15),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_change_near_a_cut_has_the_same_effect_either_way(
            cut: Index,
            back in 0..5_usize,
            removed in 0..3_usize,
            added in r#"[\[\]{}",\\ \x0c0]{0,3}"#,
        ) {
            static TEXT: LazyLock<String> = LazyLock::new(|| BARE.to_string());
            let mut text = TEXT.clone().into_bytes();
            let mut cuts = starts(&text).unwrap();
            cuts.push(TEXT.rfind("}]]}").unwrap() + 3);
            let at = cut.get(&cuts) - back;
            text.splice(at..at + removed, added.bytes());
            is_read_in_pieces(&text);
        }
    }
}
