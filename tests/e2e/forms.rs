//! Every form of a C1 on its way into a command.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use serde_json::Value;
use tenfold_circuit::sample;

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

/// Writes sample 1 in every form, plain and compressed, and returns the files' names.
pub fn write_forms(folder: &Path) -> Vec<String> {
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
    let input = succeeds(tenfold().args(["sample", "--form=lotus", "--data=random"]));
    assert_eq!(figures["input_bytes"], input.len());
    assert!(figures["memory_bytes"].as_u64().unwrap() > 0, "{figures}");
}
