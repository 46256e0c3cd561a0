//! Files that the release wrote read the same today, and today's code writes the same bytes.

use std::fs;
use std::path::Path;

use tenfold_circuit::{C1, Claims, Partition};
use tenfold_pce::Pce;
use tenfold_pce::toy::Toy;

use crate::e2e::succeeds;
use crate::support::fixture::{COMMITTED, Fixture, Recording};
use crate::support::version::Version::Today;

#[test]
fn a_partitions_input_holds_what_its_c1_does() {
    let fixture = Fixture::committed("cluster");
    let recording: Recording = fixture.read_json("recording.json");
    let (objects, mut compared) = (fixture.objects(), 0);
    for open in &recording.open_jobs {
        let c1 = C1::read(&fixture.read(&open.c1), &Claims::default()).unwrap();
        for (index, partition) in c1.partitions().iter().enumerate() {
            let name = format!("/input-{index}");
            let is_it = |path: &str| path.contains(&open.job) && path.ends_with(&name);
            let (path, stored) = objects.iter().find(|(path, _)| is_it(path)).unwrap();
            assert!(Partition::decode(stored).unwrap() == *partition, "{path}");
            assert!(partition.encode() == *stored, "{path}");
            compared += 1;
        }
    }
    assert_eq!(compared, 16);
}

#[test]
fn editing_the_tokens_file_keeps_the_other_tokens() {
    let fixture = Fixture::committed("cluster");
    let released = String::from_utf8(fixture.read("tokens")).unwrap();
    let edit = |arguments: &str| {
        let mut command = Today.tenfold();
        command.env("TENFOLD_TOKENS", fixture.path("tokens"));
        let printed = succeeds(command.arg("tokens").args(arguments.split(' ')));
        (printed, String::from_utf8(fixture.read("tokens")).unwrap())
    };
    let (secret, file) = edit("create new --role viewer");
    let hash = blake3::hash(secret.trim_end().as_bytes());
    assert_eq!(file, format!("{released}new viewer {hash}\n"));
    assert_eq!(edit("revoke new").1, released);
}

#[test]
fn the_pce_file_holds_its_circuit() {
    // As in `toy_pce.rs`, beside the file.
    let toy = Toy {
        blocks: 3,
        rounds: 1,
        secret: 7,
    };
    let released = Path::new(COMMITTED).join("toy.pce");
    let pce = Pce::load(&released, "toy").unwrap();
    assert!(pce == toy.pce());

    let folder = tempfile::tempdir().unwrap();
    let today = folder.path().join("toy.pce");
    pce.store(&today, "toy").unwrap();
    assert!(fs::read(today).unwrap() == fs::read(released).unwrap());
}
