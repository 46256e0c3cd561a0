//! The commands on kinds other than PoRep, with no cluster. WindowPoSt makes the real proofs, since its
//! 2 KiB circuit is by far the smallest.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tenfold_circuit::{CircuitSpec, Kind, PROOF_BYTES};
use tenfold_testkit::{Process, free_port, until};

use crate::simulator::Simulator;
use crate::support::{SIZE, fails, succeeds, tenfold, tenfold_with_keys_in};

/// The binary in `folder`, which also holds its test keys.
fn run(folder: &Path, arguments: &str) -> Command {
    let mut command = tenfold_with_keys_in(folder);
    command.current_dir(folder).args(arguments.split(' '));
    command
}

#[test]
fn a_window_post_goes_through_every_command() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &str| run(folder.path(), arguments);
    let printed = succeeds(&mut run("demo --kind window-post --keys ."));
    assert!(
        printed.contains("192-byte proof of a 2KiB WindowPoSt"),
        "{printed}"
    );
    let listing = succeeds(&mut run("keys check --kind window-post"));
    assert!(
        listing.contains("2KiB WindowPoSt  test    proving and"),
        "{listing}"
    );
    let findings = succeeds(&mut run("doctor --offline --kind window-post"));
    assert!(findings.contains("2KiB WindowPoSt key"), "{findings}");
    let path = succeeds(&mut run(
        "prepare circuit --kind window-post --sector-size 2KiB",
    ));
    assert!(path.ends_with("window-post-2KiB.pce\n"), "{path}");

    // Three sectors make a full partition and a short one.
    succeeds(&mut run(
        "sample --kind window-post --post-sectors 3 -o three",
    ));
    succeeds(&mut run(
        "sample --kind window-post --post-sectors 3 --seed 2 -o other",
    ));
    succeeds(&mut run("prove three -o proof"));
    assert_eq!(
        fs::read(folder.path().join("proof")).unwrap().len(),
        2 * PROOF_BYTES
    );
    succeeds(&mut run("verify three proof --stock"));
    assert!(fails(&mut run("verify other proof"), 1).contains("does not verify"));

    let port = free_port();
    let mut serve = run(&format!("serve --listen 127.0.0.1:{port}"));
    serve.env("TENFOLD_KIND", "window-post");
    let mut server = Process::start("serve", serve);
    server.wait_for_port(port);
    let call = |arguments: &str| {
        run(&format!(
            "{arguments} --coordinator http://127.0.0.1:{port}"
        ))
    };
    let job = succeeds(&mut call("submit other -o proof --json"));
    let job: Value = serde_json::from_str(&job).unwrap();
    assert_eq!(job["proof_kind"], "window-post");
    succeeds(&mut run("verify other proof --stock"));
    let status = succeeds(&mut call(&format!(
        "status {}",
        job["id"].as_str().unwrap()
    )));
    assert!(status.contains("kind      window-post"), "{status}");

    succeeds(&mut run("sample --kind winning-post -o winning"));
    let refusal = fails(&mut call("submit winning"), 3);
    let reason =
        "this is a 2KiB WinningPoSt, and the coordinator has keys only for 2KiB WindowPoSt";
    assert!(refusal.contains(reason), "{refusal}");
}

#[test]
fn a_wrong_kind_or_a_missing_key_is_named() {
    let simulator = Simulator::of_kinds(SIZE, &[Kind::WindowPost]);
    for (arguments, code, reason) in [
        ("sample --kind post", 2, "window-post"),
        ("sample --post-sectors 3", 2, "needs --kind window-post"),
        ("sample --kind window-post --data empty", 2, "opens no data"),
        (
            "sample --kind window-post --post-sectors 9999",
            2,
            "at most 256",
        ),
        ("sample --kind winning-post --form lotus", 2, "--form"),
        ("keys check", 1, "has keys for --kind window-post"),
        ("serve --kind window-post", 1, "for WindowPoSt, "),
        (
            "keys check --kind window-post,winning-post",
            1,
            "keys fetch --kind winning-post",
        ),
    ] {
        let error = fails(&mut run(simulator.keys.path(), arguments), code);
        assert!(error.contains(reason), "{arguments}: {error}");
    }
}

#[tokio::test]
async fn a_coordinator_starts_without_a_damaged_key_unless_it_is_of_a_named_kind() {
    let simulator = Simulator::of_kinds(SIZE, &[Kind::PoRep, Kind::WindowPost, Kind::WinningPost]);
    let damaged = CircuitSpec::new(Kind::WindowPost, SIZE).vk_file_name();
    fs::write(simulator.keys.path().join(damaged), "no key").unwrap();
    let coordinator = || crate::listening::coordinator(tenfold(), &simulator, free_port());

    assert!(fails(coordinator().arg("--kind=porep,window-post"), 1).contains("proof-of-spacetime"));
    let process = Process::start("coordinator", coordinator());
    for line in [
        "not accepting 2KiB WindowPoSt",
        "using a 2KiB WinningPoSt test key",
    ] {
        until(line, async || process.log().contains(line)).await;
    }
}

#[tokio::test]
async fn a_coordinator_needs_a_porep_key_beside_others_only_if_that_kind_is_named() {
    let simulator = Simulator::of_kinds(SIZE, &[Kind::WindowPost]);
    let coordinator = || crate::listening::coordinator(tenfold(), &simulator, free_port());

    assert!(fails(coordinator().arg("--kind=porep"), 1).contains("there is no PoRep key"));
    let (process, line) = (
        Process::start("coordinator", coordinator()),
        "2KiB WindowPoSt test key",
    );
    until(line, async || process.log().contains(line)).await;
}

#[test]
#[ignore = "slow: makes two test keys and some twenty proofs"]
fn bench_latency_times_each_run_when_idle_and_under_a_backlog() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &str| succeeds(&mut run(folder.path(), arguments));
    run("keys generate-test --kind window-post,winning-post --sector-size 2KiB");
    let figures = run(
        "bench latency --kind window-post --short 1 --under winning-post --runs 2 -o proof --json",
    );
    let figures: Value = serde_json::from_str(&figures).unwrap();
    for name in ["idle", "short", "under_winning_post"] {
        let runs = figures[format!("{name}_seconds")].as_array().unwrap();
        let worst = runs.iter().filter_map(Value::as_f64).reduce(f64::max);
        assert_eq!(
            (runs.len(), worst),
            (2, figures[format!("{name}_worst_seconds")].as_f64())
        );
    }
    run("sample --kind window-post -o input");
    run("verify input proof --stock");
}
