//! The commands that need no server.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use tenfold_circuit::{CircuitSpec, KeyDir, PROOF_BYTES, SectorSize, sample};

use crate::simulator::Simulator;
use crate::support::{
    CIRCUIT, SIZE, SMALL_CIRCUIT, fails, keys, small_keys, succeeds, tenfold, tenfold_with_keys,
    tenfold_with_keys_in, tenfold_with_small_key,
};

/// A folder with the sample C1s of seeds 1 and 2, in files named `1` and `2`.
fn samples() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for seed in ["1", "2"] {
        succeeds(
            tenfold()
                .current_dir(&folder)
                .args(["sample", "--seed", seed, "-o", seed]),
        );
    }
    folder
}

#[test]
#[ignore = "slow: a real proof"]
fn demo_makes_a_proof_that_verify_accepts_for_its_c1_alone() {
    let folder = samples();
    let mut demo = tenfold();
    let printed = succeeds(
        demo.current_dir(&folder)
            .args(["demo", "-o", "proof", "--keys"])
            .arg(keys()),
    );
    assert!(printed.contains("from submission to proof"), "{printed}");
    assert!(printed.contains("accepts the 192-byte proof"), "{printed}");

    let verify = |c1, proof| {
        let mut command = tenfold_with_keys();
        command.current_dir(&folder).args(["verify", c1, proof]);
        command
    };
    assert_eq!(
        succeeds(&mut verify("1", "proof")),
        "valid under a test key\n"
    );
    assert!(fails(&mut verify("2", "proof"), 1).contains("partition 0 does not verify"));
    assert!(fails(verify("1", "proof").env_remove("TENFOLD_TEST_KEYS"), 1).contains("--test-keys"));
    fs::write(folder.path().join("short"), [0; 191]).unwrap();
    assert!(fails(&mut verify("1", "short"), 1).contains("191 bytes, and should have 192"));
    fs::write(folder.path().join("junk"), [0; 192]).unwrap();
    assert!(fails(&mut verify("1", "junk"), 1).contains("not three valid curve points"));
}

#[test]
#[ignore = "slow: checks a 32 GiB C1 three times, and runs the stock verifier"]
fn verify_takes_a_large_sectors_proofs_only_in_order() {
    let (folder, size) = (tempfile::tempdir().unwrap(), SectorSize::GiB32);
    let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    write("c1", &sample(size, 1).to_json());
    write(
        &CircuitSpec::porep(size).vk_file_name(),
        include_bytes!("../fixtures/32GiB/test.vk"),
    );
    let mut verify = tenfold();
    verify.current_dir(&folder);
    verify.args([
        "verify",
        "c1",
        "proof",
        "--keys=.",
        "--test-keys",
        "--stock",
    ]);
    verify.args(["--miner=f01000", "--sector=1"]);

    let mut proof = include_bytes!("../fixtures/32GiB/proof.bin").to_vec();
    write("proof", &proof);
    assert_eq!(succeeds(&mut verify), "valid under a test key\n");
    write(
        "proof",
        format!("\u{feff}{}\r\n", hex::encode(&proof)).as_bytes(),
    );
    assert_eq!(succeeds(&mut verify), "valid under a test key\n");
    proof[8 * PROOF_BYTES..].rotate_left(PROOF_BYTES);
    write("proof", &proof);
    assert!(fails(&mut verify, 1).contains("partition 8 does not verify"));
}

#[test]
fn prove_refuses_bad_input_before_proving_and_keeps_the_old_output() {
    let folder = samples();
    let mut bad: Value = serde_json::from_slice(&sample(SIZE, 1).to_json()).unwrap();
    bad["vanilla_proofs"]["StackedDrg2KiBV1"][0][1]["encoding_proof"]["layer_index"] = 1.into();
    fs::write(folder.path().join("bad"), bad.to_string()).unwrap();
    fs::write(folder.path().join("proof"), "older").unwrap();
    // A proving key starts with its verifying key, and nothing here gets as far as the rest.
    let keys = Simulator::new(SIZE).keys;
    let [vk, params] = [CIRCUIT.vk_file_name(), CIRCUIT.params_file_name()];
    fs::copy(keys.path().join(vk), keys.path().join(params)).unwrap();
    let prove = |c1, proof| {
        let mut command = tenfold_with_keys_in(keys.path());
        command
            .current_dir(&folder)
            .args(["prove", c1, "-o", proof]);
        command
    };

    let refusal = "partition 0, challenge 1, encoding_proof: the layer is 1, and should be 2";
    assert!(fails(&mut prove("bad", "proof"), 3).contains(refusal));
    let claimed = ["--miner=f01000", "--sector=2"];
    assert!(fails(prove("1", "proof").args(claimed), 3).contains("miner f01000, sector 2"));
    assert!(fails(&mut prove("absent", "proof"), 1).contains("cannot read absent"));
    assert!(fails(&mut prove("1", "absent/proof"), 1).contains("cannot write absent/proof"));
    assert!(fails(prove("1", "proof").env_remove("TENFOLD_TEST_KEYS"), 1).contains("--test-keys"));
    assert!(fails(prove("1", "proof").arg("--keys=."), 1).contains("the 2KiB key is missing"));
    let mut on_gpu = prove("1", "proof");
    assert!(fails(on_gpu.env_remove("TENFOLD_CPU").arg("--gpus=99"), 1).contains("no GPU 99"));
    assert_eq!(fs::read(folder.path().join("proof")).unwrap(), b"older");
}

#[test]
fn a_test_key_stays_out_of_filecoins_folder() {
    let folder = tempfile::tempdir().unwrap();
    for command in [
        &["keys", "generate-test", "--sector-size=2KiB"][..],
        &["demo"],
    ] {
        let mut tenfold = tenfold();
        tenfold
            .env(KeyDir::VARIABLE, folder.path())
            .args(command)
            .arg("--keys")
            .arg(folder.path());
        assert!(fails(&mut tenfold, 1).contains("test keys do not go in"));
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn keys_check_says_what_is_there() {
    let listing = succeeds(tenfold_with_small_key().args(["keys", "check", "--kind=window-post"]));
    assert!(
        listing.contains("2KiB WindowPoSt  test    proving and verifying"),
        "{listing}"
    );

    let folder = tempfile::tempdir().unwrap();
    let vk = SMALL_CIRCUIT.vk_file_name();
    fs::copy(small_keys().join(&vk), folder.path().join(vk)).unwrap();
    let mut check = tenfold_with_small_key();
    check
        .args(["keys", "check", "--kind=window-post", "--keys"])
        .arg(folder.path());
    assert!(succeeds(&mut check).contains("verifying only"));
    fs::write(
        folder.path().join(SMALL_CIRCUIT.params_file_name()),
        [1; 5000],
    )
    .unwrap();
    assert!(fails(&mut check, 1).contains("does not start with the .vk beside it"));
}

#[test]
#[ignore = "slow: a real key"]
fn keys_check_reads_poreps_key_by_default() {
    let listing = succeeds(tenfold_with_keys().args(["keys", "check"]));
    assert!(
        listing.contains("2KiB  test    proving and verifying"),
        "{listing}"
    );
}

/// The JSON report of `tenfold bench` with these arguments.
fn figures(mut tenfold: Command, arguments: &[&str]) -> Value {
    let printed = succeeds(tenfold.args(["bench", "--json"]).args(arguments));
    serde_json::from_str(&printed).unwrap()
}

#[test]
fn bench_witness_gives_both_times() {
    let figures = figures(tenfold(), &["witness"]);
    assert!(
        figures["seconds"].is_f64() && figures["stock_seconds"].is_f64(),
        "{figures}"
    );
}

#[test]
#[ignore = "slow: proves three sectors"]
fn the_proving_benchmarks_account_for_their_time() {
    let trace = tempfile::NamedTempFile::new().unwrap();
    let proved = figures(
        tenfold_with_keys(),
        &["prove", "--trace", trace.path().to_str().unwrap()],
    );
    let trace: Value = serde_json::from_slice(&fs::read(&trace).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    let on_device = events
        .filter(|event| event["tid"] == 1)
        .filter_map(|e| e["dur"].as_f64());
    let difference = on_device.sum::<f64>() / 1e6 - proved["device_seconds"].as_f64().unwrap();
    assert!(difference.abs() < 1e-3, "{proved}");

    let served = figures(tenfold_with_keys(), &["serve", "--sectors=1"]);
    assert_eq!(served["backlog_partitions"], 1);
    assert!(served["idle_sector_seconds"].is_f64(), "{served}");
}

#[test]
fn the_error_that_ends_a_process_is_a_line_of_its_json_log() {
    let flags = [
        "verify",
        "no\nsuch",
        "proof",
        "--log-format=json",
        "--log=off",
    ];
    let line: Value = serde_json::from_str(&fails(tenfold().args(flags), 1)).unwrap();
    assert_eq!(line["level"], "error");
    assert!(line["message"].as_str().unwrap().contains("such"), "{line}");
}

#[test]
fn bash_completes_a_command() {
    let script = succeeds(tenfold().args(["completions", "bash"]));
    let script = format!(
        "{script}\nCOMP_WORDS=(tenfold bridge cu) COMP_CWORD=2\n\
         _tenfold tenfold cu bridge; echo \"${{COMPREPLY[*]}}\""
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, script).unwrap();
    let completed = succeeds(std::process::Command::new("bash").arg(file.path()));
    assert_eq!(completed, "curio\n");
}
