//! Proving with a derived key, as a user does it.

use std::fs;
use std::path::Path;
use std::process::Command;

use tenfold_circuit::{CircuitSpec, Kind};

use crate::simulator::Simulator;
use crate::support::{CIRCUIT, SIZE, fails, on_a_gpu, succeeds, tenfold};

fn in_folder(folder: &Path, arguments: &str) -> Command {
    let mut command = tenfold();
    command.current_dir(folder).args(arguments.split(' '));
    command.env("TENFOLD_KEYS", "keys");
    command.env("TENFOLD_TEST_KEYS", "true");
    command
}

/// `on_device` may take the commands off the CPU.
fn a_derived_key_alone_proves(kind: Kind, on_device: fn(&mut Command) -> &mut Command) {
    let folder = tempfile::tempdir().unwrap();
    let command = |arguments: &str| in_folder(folder.path(), arguments);
    let flags = format!("--sector-size=2KiB --kind={kind}");
    succeeds(on_device(&mut command(&format!(
        "keys generate-test --derived {flags}"
    ))));
    let stock = CircuitSpec::new(kind, SIZE).params_file_name();
    assert!(!folder.path().join("keys").join(stock).exists());

    succeeds(&mut command(&format!("sample --seed=1 -o input {flags}")));
    let proved = on_device(&mut command("prove input -o proof")).output();
    let log = String::from_utf8(proved.unwrap().stderr).unwrap();
    assert!(log.contains("with the derived key"), "{log}");
    let verdict = succeeds(&mut command(
        "verify input proof --stock --miner=1000 --sector=1",
    ));
    assert_eq!(verdict, "valid under a test key\n");
}

#[test]
#[ignore = "slow: a real key and a real proof"]
fn a_derived_key_alone_proves_a_sector() {
    a_derived_key_alone_proves(Kind::PoRep, |command| command);
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu_a_derived_key_alone_proves_each_kind_that_has_one() {
    for kind in [Kind::PoRep, Kind::Snap] {
        a_derived_key_alone_proves(kind, on_a_gpu);
    }
}

#[test]
fn a_derived_key_that_is_there_is_taken_unless_the_flag_says_no() {
    let folder = tempfile::tempdir().unwrap();
    let (here, vk) = (folder.path().join("keys"), CIRCUIT.vk_file_name());
    fs::create_dir(&here).unwrap();
    fs::copy(Simulator::new(SIZE).keys.path().join(&vk), here.join(&vk)).unwrap();
    fs::write(here.join(CIRCUIT.derived_file_name()), [0xee; 1 << 16]).unwrap();
    let command = |arguments| in_folder(folder.path(), arguments);
    succeeds(&mut command("sample --sector-size=2KiB -o input"));

    let refusal = fails(&mut command("prove input -o proof"), 1);
    assert!(refusal.contains("-derived-v1.key"), "{refusal}");
    assert!(refusal.contains("does not start with the .vk"), "{refusal}");
    let refusal = fails(&mut command("prove input -o proof --no-derived-key"), 1);
    assert!(refusal.contains(&CIRCUIT.params_file_name()), "{refusal}");
}

#[test]
fn a_post_has_no_derived_key() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = "keys generate-test --derived --sector-size=2KiB --kind=winning-post";
    let refusal = fails(&mut in_folder(folder.path(), arguments), 1);
    assert!(
        refusal.contains("WinningPoSt has no derived key"),
        "{refusal}"
    );
}
