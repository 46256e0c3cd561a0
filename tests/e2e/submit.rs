//! `tenfold submit`, and every form of a C1 on its way into a command or a coordinator.

use std::fs::{self, File};
use std::io::Write;

use serde_json::Value;
use tenfold_circuit::sample;
use tenfold_common::ids::Priority;
use tenfold_common::net::http_client;
use tenfold_testkit::PATIENCE;

use crate::rig::Rig;
use crate::simulator::Simulator;
use crate::support::{SIZE, fails, succeeds, tenfold};

const FORMS: [&str; 6] = [
    "bare",
    "lotus-bench",
    "lotus",
    "curio",
    "damocles",
    "supraseal",
];

/// Writes sample 1 in every form, plain and compressed, and gives the files' names.
fn write_forms(folder: &std::path::Path) -> Vec<String> {
    let write = |form: &str| {
        let mut command = tenfold();
        succeeds((command.current_dir(folder)).args(["sample", "--form", form, "-o", form]));
        let plain = fs::read(folder.join(form)).unwrap();
        let names = ["", ".gz", ".zst"].map(|ending| format!("{form}{ending}"));
        let file = |name| File::create(folder.join(name)).unwrap();
        let mut gzip = flate2::write::GzEncoder::new(file(&names[1]), Default::default());
        gzip.write_all(&plain).unwrap();
        zstd::stream::copy_encode(&plain[..], file(&names[2]), 1).unwrap();
        names
    };
    FORMS.into_iter().flat_map(write).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_form_of_a_c1_is_one_job() {
    let rig = Rig::start(SIZE, &[]).await;
    let names = write_forms(rig.folder.path());
    let mut submit = rig.command(["submit", "--proof-type=5", "--miner=t01000", "--sector=1"]);
    let printed = succeeds(submit.args(&names));
    let [job] = &rig.jobs().await[..] else {
        panic!("{printed}");
    };
    let lines = names.iter().map(|name| format!("{}  {name}\n", job.id));
    assert_eq!(printed, lines.collect::<String>());

    let mut piped = rig.command(["submit", "-", "-o", "-"]);
    piped.stdin(File::open(rig.folder.path().join("lotus.gz")).unwrap());
    let (proof, c1) = (piped.output().unwrap().stdout, sample(SIZE, 1));
    (rig.prover.verifier.verify_sector(c1.statement(), &proof)).unwrap();
    for (name, kind) in [
        ("supraseal", "application/json"),
        ("curio.gz", "application/x-www-form-urlencoded"),
        ("bare", "multipart/form-data"),
    ] {
        let request = http_client(PATIENCE)
            .post(format!("{}/v1/jobs?proof_type=5", rig.admin_url))
            .bearer_auth(rig.token.expose())
            .header("content-type", kind)
            .body(fs::read(rig.folder.path().join(name)).unwrap());
        let same: Value = request.send().await.unwrap().json().await.unwrap();
        assert_eq!(same["id"], job.id.as_str());
    }
    let untyped = fails(&mut rig.command(["submit", "supraseal"]), 3);
    assert!(untyped.contains("holds no proof type"), "{untyped}");
}

#[test]
fn a_command_reads_every_form_from_a_file_or_a_pipe() {
    let simulator = Simulator::new(SIZE);
    let folder = simulator.keys.path();
    let proof = simulator.proof(sample(SIZE, 1).statement(), 0);
    fs::write(folder.join("proof"), proof).unwrap();
    let verify = |c1: &str| {
        let mut command = tenfold();
        command.current_dir(folder).args(["verify", c1, "proof"]);
        command.args(["--keys=.", "--test-keys", "--proof-type=5"]);
        command
    };
    for name in write_forms(folder) {
        match name.ends_with(".zst") {
            true => succeeds(verify("-").stdin(File::open(folder.join(name)).unwrap())),
            false => succeeds(&mut verify(&name)),
        };
    }
    let packed = fs::read(folder.join("curio.zst")).unwrap();
    let skippable = [0x50, 0x2a, 0x4d, 0x18, 0, 0, 0, 0];
    fs::write(folder.join("pzstd"), [&skippable, &packed[..]].concat()).unwrap();
    succeeds(&mut verify("pzstd"));
    fs::write(folder.join("cut"), &packed[..packed.len() / 2]).unwrap();
    assert!(fails(&mut verify("cut"), 3).contains("its zstd is cut short"));
}

#[test]
fn bench_intake_measures_a_sample() {
    let printed = succeeds(tenfold().args(["bench", "intake", "--form=lotus", "--json"]));
    let figures: Value = printed.parse().unwrap();
    let input = succeeds(tenfold().args(["sample", "--form=lotus"]));
    assert_eq!(figures["input_bytes"], input.len());
    assert!(figures["memory_bytes"].as_u64().unwrap() > 0, "{figures}");
}

#[tokio::test(flavor = "multi_thread")]
async fn one_bad_file_among_many_stops_no_other() {
    let mut rig = Rig::start(SIZE, &[]).await;
    let folder = rig.folder.path().to_owned();
    fs::create_dir(folder.join("other")).unwrap();
    for (name, seed) in [("a.json", 1), ("b.json", 2), ("other/a.json", 3)] {
        fs::write(folder.join(name), sample(SIZE, seed).to_json()).unwrap();
    }
    fs::write(folder.join("pc1"), r#"{"labels": {}}"#).unwrap();
    let assert_proves = |name: &str, seed| {
        let (proof, c1) = (fs::read(folder.join(name)).unwrap(), sample(SIZE, seed));
        (rig.prover.verifier.verify_sector(c1.statement(), &proof)).unwrap();
    };

    let arguments = "submit a.json pc1 absent b.json --json --priority high -o proofs";
    let output = rig.command(arguments.split(' ')).output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(3), "{log}");
    assert!(log.contains("2 of 4 files failed"), "{log}");
    assert!(log.contains("partition 0: proved on simulator"), "{log}");
    let lines = String::from_utf8(output.stdout).unwrap();
    let lines: Vec<Value> = (lines.lines().map(|line| line.parse().unwrap())).collect();
    let files: Vec<_> = lines.iter().map(|line| &line["file"]).collect();
    assert_eq!(files, ["a.json", "pc1", "absent", "b.json"]);
    assert!(lines[0]["state"] == "done" && lines[0]["error"].is_null());
    assert!(lines[1]["error"].as_str().unwrap().contains("PC1"));
    assert!(lines[2]["error"].as_str().unwrap().contains("cannot read"));
    assert_proves("proofs/a.json.proof", 1);
    assert_proves("proofs/b.json.proof", 2);
    let jobs = rig.jobs().await;
    assert!(jobs.iter().all(|job| job.priority == Priority::High));

    // Files of one name must not overwrite each other's proofs.
    let printed = succeeds(&mut rig.command(["submit", "a.json", "other/a.json", "-o", "proofs"]));
    for (line, seed) in printed.lines().zip([1, 3]) {
        let (job, _) = line.split_once(' ').unwrap();
        assert_proves(&format!("proofs/{job}.proof"), seed);
    }

    let unwritable = fails(&mut rig.command(["submit", "b.json", "-o", "no/proof"]), 1);
    assert!(unwritable.contains("cannot write no/proof"), "{unwritable}");
    rig.front.kill();
    assert!(fails(&mut rig.command(["submit", "a.json", "b.json"]), 4).contains("cannot reach"));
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
