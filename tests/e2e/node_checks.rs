//! `tenfold doctor` on a node's side.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tenfold_testkit::lotus::Miner;

use crate::support::{SIZE, fails, tenfold};

/// Runs a `doctor` command, and returns the names of the checks that failed.
pub fn failed_checks(doctor: &mut Command) -> Vec<String> {
    let output = doctor.arg("--json").output().unwrap();
    let findings = serde_json::from_slice::<Vec<Value>>(&output.stdout);
    let findings = findings
        .unwrap_or_else(|_| panic!("{output:?}"))
        .into_iter();
    let name = |it: Value| (it["ok"] == false).then(|| it["check"].as_str().unwrap().to_owned());
    let failed: Vec<_> = findings.filter_map(name).collect();
    assert_eq!(output.status.success(), failed.is_empty());
    failed
}

/// The failed checks of a node with these files, each a name and a text.
fn check(node: &str, files: &[(&str, &str)]) -> Vec<String> {
    let (folder, mut doctor) = (tempfile::tempdir().unwrap(), tenfold());
    doctor.current_dir(&folder).args(["doctor", node]);
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
        doctor.arg(name);
    }
    failed_checks(&mut doctor)
}

fn toml_blocks(page: &str) -> Vec<&str> {
    let blocks = page.split("```toml\n").skip(1);
    blocks.filter_map(|rest| rest.split("```").next()).collect()
}

#[test]
fn the_manuals_settings_pass() {
    for (node, page) in [
        ("curio", include_str!("../../docs/curio.md")),
        ("damocles", include_str!("../../docs/damocles.md")),
    ] {
        assert!(toml_blocks(page).len() >= 2);
        for block in toml_blocks(page) {
            assert_eq!(check(node, &[("pasted", block)]), [""; 0], "{block}");
        }
    }
}

#[test]
fn curios_layers_are_checked_together() {
    let (address, post) = (
        "[Cuzk]\nAddress = 'a:1'\n",
        "[Subsystems]\nEnableWindowPost = true\n",
    );
    let good = &format!("{address}MaxPending = 1000\n");
    let sealing = &format!("{good}[Subsystems]\nEnablePoRepProof = true\n");
    let hasty = &format!("{good}ProveTimeout = '5m0s'");
    for (base, layer, failed) in [
        (post, "", &["Cuzk.Address"][..]),
        (good, "", &["Cuzk.Address"]),
        (post, address, &["Cuzk.MaxPending"]),
        (post, good, &[]),
        (post, &good.replace("a:1", "http://a:1"), &["Cuzk.Address"]),
        (post, sealing, &["PoSt"]),
        (post, &format!("{sealing}EnableWindowPost = false"), &[]),
        ("", hasty, &["Cuzk.ProveTimeout"]),
    ] {
        let layers = [("base.toml", base), ("tenfold.toml", layer)];
        assert_eq!(check("curio", &layers), failed, "{base}{layer}");
    }
}

#[test]
fn each_wrong_setting_of_a_damocles_processor_is_one_fault() {
    let processor = |section: &str, args: &str, rest: &str| {
        format!("[[{section}]]\nargs = ['bridge', 'damocles', {args}]\n{rest}")
    };
    let c2 = |rest: &str| processor("processors.c2", "", &format!("bin = 'tenfold'\n{rest}"));
    for (config, failed) in [
        ("[[processors.c2]]\nbin = 'other'".to_owned(), "processors"),
        (processor("processors.c2", "", ""), "processors.c2"),
        (
            processor("processors.c2", "'--test-keys'", "bin = 'a'"),
            "processors.c2",
        ),
        (
            processor("processors.snap_prove", "", "bin = 'a'"),
            "processors.snap_prove",
        ),
        (
            processor("WdPost", "'--stage=window_post'", "Bin = 'a'"),
            "WdPost",
        ),
        (
            processor("processors.c2", "'--cordinator=a'", "bin = 'a'"),
            "processors.c2",
        ),
        (c2("").replace("', '", " "), "processors.c2"),
        (c2("locks = ['gpu']"), "processors.c2"),
        (c2("auto_restart = false"), "processors.c2"),
        (
            c2("concurrent = 16\n[processors.limitation.concurrent]\nc2 = 2"),
            "processors.c2",
        ),
    ] {
        assert_eq!(check("damocles", &[("a", &config)]), [failed], "{config}");
    }
}

#[test]
fn a_file_that_cannot_be_used_is_named_with_the_reason() {
    let folder = tempfile::tempdir().unwrap();
    for (text, reason) in [
        ("\n[Cuzk", "a is not TOML: line 2"),
        ("[Cuzk]\nAddress = 7711", "Cuzk.Address in a: invalid type"),
        (&"#".repeat(2 << 20), "more than 1 MiB"),
    ] {
        fs::write(folder.path().join("a"), text).unwrap();
        let error = fails(
            tenfold()
                .current_dir(&folder)
                .args(["doctor", "curio", "a"]),
            1,
        );
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_miner_without_workers_or_one_that_is_down_fails() {
    let mut miner = Miner::start(1000, SIZE.bytes());
    let info = miner.api_info();
    let doctor = || {
        failed_checks(
            tenfold()
                .env("MINER_API_INFO", &info)
                .args(["doctor", "lotus"]),
        )
    };
    assert_eq!(doctor(), ["bridge", "Commit2", "ProveReplicaUpdate2"]);
    miner.kill();
    assert_eq!(doctor(), ["miner"]);
}
