//! No input costs more memory than intake budgets for it. These tests are a program of their own,
//! since they replace the allocator.

#![allow(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tenfold_circuit::{AnyInput, C1, Claims, Compact, Kind, Request, SectorSize, sample};

static LARGEST: AtomicUsize = AtomicUsize::new(0);
static IN_USE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

/// The counters are the whole program's, so one test runs at a time.
static ALONE: Mutex<()> = Mutex::new(());

fn count(freed: usize, allocated: usize) {
    LARGEST.fetch_max(allocated, Ordering::Relaxed);
    IN_USE.fetch_sub(freed, Ordering::Relaxed);
    let before = IN_USE.fetch_add(allocated, Ordering::Relaxed);
    PEAK.fetch_max(before + allocated, Ordering::Relaxed);
}

struct Watching;

// SAFETY: every request is passed to the system's allocator as it came.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(0, layout.size());
        // SAFETY: the caller's promises are the ones that this needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(layout.size(), size);
        // SAFETY: the caller's promises are the ones that this needs.
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(layout.size(), 0);
        // SAFETY: the pointer came from `System`, with this layout, through `alloc` above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watching = Watching;

#[test]
fn a_false_length_in_the_bincode_allocates_nothing_large() {
    let _alone = ALONE.lock();
    let json = sample(SectorSize::KiB2, 1).to_json();
    let Compact { proof_type, bytes } = Compact::of(&json, &Claims::default()).unwrap();
    let claims = Claims {
        proof_type: Some(proof_type),
        ..Claims::default()
    };
    let is_length = |offset: &usize| bytes[*offset] != 0 && bytes[offset + 1..][..7] == [0; 7];
    let lengths: Vec<_> = (0..bytes.len() - 8).filter(is_length).collect();
    assert!(lengths.len() > 200);

    LARGEST.store(0, Ordering::Relaxed);
    for offset in lengths {
        for lie in [255, 1 << 20, 1 << 32, u64::MAX] {
            let mut bytes = bytes.clone();
            bytes[offset..][..8].copy_from_slice(&lie.to_le_bytes());
            C1::read(&bytes, &claims).unwrap_err();
        }
    }
    let largest = LARGEST.load(Ordering::Relaxed);
    assert!(largest < 256 << 10, "{largest}");
}

/// The size of the inputs below. It is just over a power of two, where a growing buffer wastes most.
const SIZE: usize = (2 << 20) + 4096;

fn filled(unit: &str) -> String {
    unit.repeat(SIZE / unit.len())
}

/// A bare C1 whose Merkle paths each hold `count` copies of `element`. serde reads a struct from a
/// list too, which is the shortest way to write one.
fn many_paths(element: &str, count: usize) -> String {
    let list = |item: &str, count| format!("[{}]", vec![item; count].join(","));
    let zeros = list("0", 32);
    let merkle = format!(
        r#"[{{"Single":[{zeros},{zeros},[{}]]}}]"#,
        list(element, count)
    );
    let column = format!("[[0,[]],{merkle}]");
    let columns = list(&column, 33);
    let proof = format!("[{merkle},{merkle},[{column},{columns},{columns}],[],[[],0,0]]");
    let proofs = list(&proof, SIZE / proof.len() + 1);
    format!(r#"{{"vanilla_proofs":{{"StackedDrg2KiBV1":[{proofs}]}}}}"#)
}

/// A bare C1 of many small proofs that are objects, each with a path of copies of `element`.
fn many_pieces(element: &str) -> String {
    let (zeros, path) = (format!("{:?}", [0; 32]), vec![element; 129].join(","));
    let merkle = format!(r#"[{{"Single":[{zeros},{zeros},[[{path}]]]}}]"#);
    let proof = format!(
        r#"{{"comm_d_proofs":{merkle},"comm_r_last_proof":{merkle},"labeling_proofs":[],
        "replica_column_proofs":[[[0,[]],{merkle}],[],[]],"encoding_proof":[[],0,0]}}"#
    );
    let proofs = vec![&proof[..]; SIZE / proof.len() + 1].join(",");
    format!(r#"{{"vanilla_proofs":{{"StackedDrg2KiBV1":[[{proofs}]]}}}}"#)
}

/// JSON that is meant to be expensive. `@` stands for a long string's content.
fn expensive_json() -> Vec<String> {
    let places = [
        r#"{"PoRep":"@"}"#,
        r#"{"PoRep":"@"#,
        r#"{"PoRep":{"seed":["@"]}}"#,
        r#"{"PoRep":null,"SectorID":{"Miner":"@"}}"#,
        r#"{"Commit1Out":"@"}"#,
        r#"{"Phase1Out":"","SectorSize":"@"}"#,
        r#"{"vanilla_proofs":{"@":[]}}"#,
        r#"{"@":0,"vanilla_proofs":0}"#,
        r#"{"task":"@"}"#,
        r#"{"task":["@"]}"#,
        r#""@" and more"#,
        r#"{"proof_kind":"@"}"#,
        r#"{"proof_kind":"window-post","randomness":"@"}"#,
        r#"{"proof_kind":"window-post","registered_proof":10,"vanilla_proofs":["@"]}"#,
        r#"{"Snap":{"Proofs":["@"]}}"#,
        r#"{"Snap":{"old_r":"@"}}"#,
        r#"{"vannilla_proofs":["@"]}"#,
        r#"{"task":{"registered_proof":"@","vannilla_proofs":[]}}"#,
    ];
    let contents = [
        filled("\x7f"),
        filled("AAAAAAAAAAAAAAAAAAAAAAAA") + "\\n" + &"A".repeat(16),
    ];
    let mut texts: Vec<_> = (places.iter())
        .flat_map(|place| contents.iter().map(|content| place.replace('@', content)))
        .collect();
    let one_hash = format!("[[[{}0]],0]", "0,".repeat(31));
    let long = format!(r#"{{"note":"{}","#, "x".repeat(2000));
    for (element, count) in [
        ("[[],0]", 129),
        (&format!("{:64}", "[[],0]"), 129),
        (&format!("{one_hash:96}"), 1),
    ] {
        texts.push(many_paths(element, count).replacen('{', &long, 1));
    }
    // With its keys a proof is parsed apart from the rest. Spaces make the last just sparse enough.
    for element in ["[[],0]", &format!("{:64}", "[[],0]")] {
        texts.push(many_pieces(element));
    }
    texts.push(filled(r#"{"comm_d_proofs""#));
    texts.push(format!(r#"{long}"a":{},"vanilla_proofs":0}}"#, filled("[")));
    texts.push(format!(r#"{long}"vanilla_proofs":{}}}"#, filled("1")));
    texts.push(format!(
        r#"{long}"a":[{}0],"vanilla_proofs":0}}"#,
        filled(r#""語語語語語語語語語語語語語語語語","#)
    ));
    texts
}

/// A list in bincode.
fn list(item: &[u8], count: usize) -> Vec<u8> {
    [&(count as u64).to_le_bytes()[..], &item.repeat(count)].concat()
}

/// Requests with very many vanilla proofs, and with one that has as many empty levels as fit.
fn expensive_requests() -> Vec<String> {
    let path = [&[0; 68][..], &list(&[0; 16], 255)].concat();
    let sector = [list(&path, 255), vec![0; 64]].concat();
    let proofs = vec![[vec![0; 40], list(&sector, 2)].concat()];
    let hollow = Request {
        randomness: Some([0; 32]),
        ..Request::new(Kind::WindowPost, 10, proofs)
    };
    let many = |item: &str| {
        let items = vec![format!("{item:64}"); 1 << 15].join(",");
        format!(
            r#"{{"proof_kind":"window-post","registered_proof":13,"vanilla_proofs":[{items}]}}"#
        )
    };
    let hollow = String::from_utf8(hollow.to_json()).unwrap();
    vec![hollow, many(r#""AAAA""#), many(r#""?""#)]
}

/// A SnapDeals partition that has as many empty levels as fit, in each of its forms. Before it comes
/// a long string, which makes the parser copy the text.
fn expensive_updates() -> Vec<String> {
    let path = [&[0; 68][..], &list(&[0; 16], 255)].concat();
    let proof = [&[0; 40][..], &list(&path.repeat(3), 86)].concat();
    let (zeros, base64) = (format!("{:?}", [0; 32]), STANDARD.encode(&proof));
    let numbers = serde_json::to_string(&proof).unwrap();
    let (note, hex) = ("x".repeat(2000), "0".repeat(64));
    let forms = [
        format!(
            r#""proof_kind":"snap","registered_proof":0,"vanilla_proofs":["{base64}"],
            "comm_r_old":"{hex}","comm_r_new":"{hex}","comm_d_new":"{hex}""#
        ),
        format!(
            r#""Snap":{{"ProofType":0,"Proofs":["{base64}"],
            "old_r":{zeros},"new_r":{zeros},"new_d":{zeros}}}"#
        ),
        format!(
            r#""registered_proof":"StackedDrg2KiBV1","vannilla_proofs":[{numbers}],
            "comm_r_old":{zeros},"comm_r_new":{zeros},"comm_d_new":{zeros}"#
        ),
    ];
    Vec::from(forms.map(|keys| format!(r#"{{"note":"{note}",{keys}}}"#)))
}

/// supraseal's bincode, with as many empty path elements as fit.
fn expensive_bincode() -> Vec<u8> {
    let merkle = [&[0; 68][..], &list(&[0; 16], 255)].concat();
    let column = [&[0; 12][..], &merkle].concat();
    let proof = [
        &merkle[..],
        &merkle,
        &column,
        &list(&column, 0).repeat(2),
        &list(&[0; 20], 255),
        &[0; 20],
    ]
    .concat();
    [list(&list(&proof, SIZE / proof.len()), 1), vec![1; 160]].concat()
}

#[test]
fn no_shape_of_input_takes_more_than_four_times_its_size() {
    let _alone = ALONE.lock();
    let claims = Claims {
        proof_type: Some(SectorSize::KiB2.proof_type()),
        ..Claims::default()
    };
    let measure = |bytes: &[u8]| {
        let before = IN_USE.load(Ordering::Relaxed);
        PEAK.store(before, Ordering::Relaxed);
        let error = AnyInput::read(bytes, &claims).unwrap_err();
        let taken = bytes.len() + PEAK.load(Ordering::Relaxed) - before;
        let (times, start) = (
            taken as f64 / bytes.len() as f64,
            bytes[..48].escape_ascii(),
        );
        assert!(times <= 4.0, "{times:.1} times for {start}: {error}");
    };
    // The escape makes the parser copy the string.
    let wrap = |key: &str, text: &str| format!(r#"{{"{key}":"{}\n\n"}}"#, STANDARD.encode(text));
    measure(&expensive_bincode());
    for text in [expensive_json(), expensive_requests(), expensive_updates()].concat() {
        measure(text.as_bytes());
        measure(STANDARD.encode(&text).as_bytes());
        measure(&Vec::from_iter(
            text.encode_utf16().flat_map(u16::to_le_bytes),
        ));
        measure(wrap("Commit1Out", &text).as_bytes());
        measure(
            STANDARD
                .encode(wrap("task", &wrap("c1out", &text)))
                .as_bytes(),
        );
    }
}
