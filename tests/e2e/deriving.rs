//! Deriving a key, fetching it by its pinned digest, and checking it.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};
use std::path::Path;
use std::process::Command;

use tempfile::{TempDir, tempdir, tempdir_in};
use tenfold_circuit::{CircuitSpec, SectorSize};

use crate::simulator::Simulator;
use crate::support::{CIRCUIT, SIZE, fails, keys, on_a_gpu, succeeds, tenfold_with_keys_in};

fn run(words: &str, keys: impl AsRef<Path>) -> Command {
    let mut command = tenfold_with_keys_in(keys.as_ref());
    command.args(words.split(' '));
    command
}

/// A file's digest, from `b2sum`.
fn digest(path: &Path) -> String {
    succeeds(Command::new("b2sum").arg(path))[..32].to_owned()
}

/// A folder with room for a 2 KiB key.
fn large_folder() -> TempDir {
    tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

#[test]
fn a_derived_key_is_fetched_by_its_pin_and_by_no_other_digest() {
    const VK: &[u8] = include_bytes!("../fixtures/32GiB/test.vk");
    let circuit = CircuitSpec::porep(SectorSize::GiB32);
    let (vk, derived) = (circuit.vk_file_name(), circuit.derived_file_name());
    let (source, folder) = (tempdir().unwrap(), tempdir().unwrap());
    let [vk_path, derived_path, list] = [&vk, &derived, "list"].map(|it| source.path().join(it));
    fs::write(&vk_path, VK).unwrap();
    fs::write(&derived_path, [VK, b"the points"].concat()).unwrap();
    let entry = serde_json::json!({"cid": "", "digest": digest(&vk_path), "sector_size": 0});
    fs::write(&list, serde_json::json!({&vk: entry}).to_string()).unwrap();

    let pinned = |words, digest: &str| {
        let mut command = run(words, &folder);
        command.env("TENFOLD_DERIVED_DIGEST", format!("porep-32GiB={digest}"));
        command
    };
    let fetch = |digest: &str| {
        let mut command = pinned("keys fetch --sector-size=32GiB --only=proving", digest);
        command.arg("--key-source").arg(source.path());
        command.arg("--key-list").arg(&list);
        command
    };
    let (right, wrong) = (digest(&derived_path), "0".repeat(32));
    assert!(fails(&mut fetch(&wrong), 1).contains(&right));
    assert!(!folder.path().join(&derived).exists());

    succeeds(&mut fetch(&right));
    assert_eq!(digest(&folder.path().join(&derived)), right);
    assert!(!folder.path().join(circuit.params_file_name()).exists());

    assert!(fails(&mut fetch(&wrong), 1).contains("a file of that name is in the way"));
    let error = fails(&mut pinned("keys check", &wrong), 1);
    assert!(
        error.contains(&format!("the expected one is {wrong}")),
        "{error}"
    );

    // A prover with this variable needs the stock key, whatever is pinned.
    let error = fails(fetch(&right).env("TENFOLD_NO_DERIVED_KEY", "true"), 1);
    assert!(error.contains(&circuit.params_file_name()), "{error}");
}

#[test]
fn a_derived_key_is_reported_if_the_pins_name_only_other_circuits() {
    let (folder, stock) = (tempdir().unwrap(), Simulator::new(SIZE).keys);
    let vk = fs::read(stock.path().join(CIRCUIT.vk_file_name())).unwrap();
    for name in [CIRCUIT.vk_file_name(), CIRCUIT.derived_file_name()] {
        fs::write(folder.path().join(name), &vk).unwrap();
    }
    let digest = digest(&folder.path().join(CIRCUIT.derived_file_name()));
    for (pinned, warns) in [
        (&[][..], false),
        (&["porep-32GiB", "porep-2KiB"], false),
        (&["porep-32GiB", "snap-2KiB"], true),
    ] {
        let pins = Vec::from_iter(pinned.iter().map(|it| format!("{it}={digest}"))).join(",");
        for words in ["keys check", "doctor --offline --sector-size=2KiB"] {
            let mut command = run(words, &folder);
            let output = command.env("TENFOLD_DERIVED_DIGEST", &pins).output();
            let log = String::from_utf8(output.unwrap().stderr).unwrap();
            assert_eq!(log.contains("is not pinned"), warns, "{words}: {log}");
        }
    }
}

#[test]
fn what_cannot_be_derived_is_refused_at_once() {
    let folder = tempdir().unwrap();
    for (words, code, cause) in [
        (
            "keys derive --sector-size=32GiB",
            1,
            "`tenfold keys fetch` downloads it",
        ),
        (
            "keys derive --sector-size=32GiB --kind=porep,window-post",
            2,
            "only porep and snap",
        ),
        (
            "keys check --derived-digest=abc",
            2,
            "a line that `tenfold keys derive` prints",
        ),
    ] {
        let error = fails(&mut run(words, &folder), code);
        assert!(error.contains(cause), "{words}: {error}");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
#[ignore = "slow: makes a second 2 KiB key"]
fn keys_check_reads_all_of_a_derived_key() {
    let folder = large_folder();
    succeeds(&mut run(
        "keys generate-test --sector-size=2KiB --derived",
        &folder,
    ));
    let path = folder.path().join(CIRCUIT.derived_file_name());
    let listing = succeeds(&mut run("keys check", &folder));
    let row = format!("proving, porep-2KiB={}", digest(&path));
    assert!(listing.contains(&row), "{listing}");

    let file = File::options().write(true).open(&path).unwrap();
    let (near_the_end, pin) = (file.metadata().unwrap().len() - 8, digest(&path));
    succeeds(run("keys check", &folder).arg(format!("--derived-digest=porep-2KiB={pin}")));
    file.write_all_at(b"damaged!", near_the_end).unwrap();
    // The digest that it has once passed with outlasts both a change and a failed check.
    for _ in 0..2 {
        let error = fails(&mut run("keys check", &folder), 1);
        assert!(error.contains(&format!("expected one is {pin}")), "{error}");
    }
    fs::remove_file(path.with_extension("tenfold-checked")).unwrap();
    let error = fails(&mut run("keys check", &folder), 1);
    assert!(error.contains("of b_g2 is not on the curve"), "{error}");
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu_the_derived_key_is_the_trapdoors_and_its_proof_verifies() {
    let (derived, expected) = (large_folder(), large_folder());
    let on_gpu = |words, folder: &TempDir| {
        let mut command = run(words, folder);
        succeeds(on_a_gpu(&mut command).current_dir(folder))
    };
    for name in [CIRCUIT.params_file_name(), CIRCUIT.vk_file_name()] {
        symlink(keys().join(&name), derived.path().join(&name)).unwrap();
    }
    let printed = on_gpu("keys derive --sector-size=2KiB --gpus=0", &derived);
    on_gpu("keys generate-test --sector-size=2KiB --derived", &expected);
    for folder in [&derived, &expected] {
        let digest = digest(&folder.path().join(CIRCUIT.derived_file_name()));
        assert_eq!(printed, format!("porep-2KiB={digest}\n"));
    }

    fs::remove_file(derived.path().join(CIRCUIT.params_file_name())).unwrap();
    on_gpu("sample --seed=1 -o c1", &derived);
    on_gpu("prove c1 -o proof", &derived);
    let verdict = on_gpu("verify c1 proof --stock --miner=1000 --sector=1", &derived);
    assert_eq!(verdict, "valid under a test key\n");
}
