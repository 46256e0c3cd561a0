//! Writes valid inputs for each target, into the folder that is its argument.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use serde_json::json;
use tenfold_circuit::{Form, Kind};
use tenfold_coordinator::tokens::{Role, TokenFile};

fn main() -> anyhow::Result<()> {
    let corpus = PathBuf::from(std::env::args_os().nth(1).context("name a folder")?);
    let path = |target: &str, name: &str| {
        let folder = corpus.join(target);
        std::fs::create_dir_all(&folder).map(|()| folder.join(name))
    };
    let save = |target: &str, name: &str, bytes: &[u8]| std::fs::write(path(target, name)?, bytes);

    for &kind in Kind::ALL {
        let sample = tenfold_fuzz::sample(kind);
        for (name, form) in Form::NAMED {
            if let Some(bytes) = sample.to_form(form, 1) {
                save("input", &format!("{kind}-{name}"), &bytes)?;
            }
        }
        if let Some(task) = sample.to_form(Form::Damocles, 1) {
            let line = [br#"{"id":7,"task":"#, &task[..], b"}"].concat();
            save("damocles_line", kind.name(), &line)?;
        }
    }
    save("damocles_line", "id-last", br#"{"task":{"id":"1"},"id":0}"#)?;
    for stage in ["Window2KiBV1_2", "Winning32GiBV1"] {
        let zeros = [0; 32];
        let replica =
            json!({"sector_id": 3, "comm_r": zeros, "cache_dir": "c", "sealed_file": "s"});
        let proof_type = format!("StackedDrg{stage}");
        let task = json!({"miner_id": 1000, "proof_type": proof_type, "replicas": [replica], "seed": zeros});
        let line = json!({"id": 1, "task": task}).to_string();
        save("damocles_line", stage, line.as_bytes())?;
    }
    for (index, request) in tenfold_fuzz::REQUESTS.iter().enumerate() {
        let bytes = [&[index as u8], &request.vanilla_proofs[0][..]].concat();
        save("vanilla_proof", request.kind.name(), &bytes)?;
    }

    // A request around a call that has one vanilla proof.
    save("curio_call", "one-proof", b"\x0a\x05\x5a\x03abc")?;

    let sector = r#"{"ID":{"Miner":1000,"Number":1},"ProofType":5}"#;
    let cid = r#"{"/":"baga6ea4seaqpy7usqklokfx2vxuynmupslkeutzexe2uqurdg5vhtebhxqmpqmy"}"#;
    for (method, rest) in [
        ("SealCommit2", r#""e30=""#.to_owned()),
        (
            "ProveReplicaUpdate2",
            format!(r#"{cid},{cid},{cid},["AA=="]"#),
        ),
    ] {
        let call = format!(r#"{{"id":1,"method":"Filecoin.{method}","params":[{sector},{rest}]}}"#);
        save("lotus_call", method, call.as_bytes())?;
    }
    let randomness = format!("{}=", "A".repeat(43));
    let sealed = json!({"/": "bagboea4b5abcaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"});
    let challenges = json!([{"SealProof": 5, "SectorNumber": 1, "SealedCID": sealed, "Challenge": [7], "Update": false}]);
    for (method, params) in [
        (
            "GenerateWindowPoSt",
            json!([10, 1000, challenges, 0, randomness]),
        ),
        (
            "GenerateWinningPoSt",
            json!([0, 1000, challenges, randomness]),
        ),
    ] {
        let call = json!({"id": 1, "method": format!("Filecoin.{method}"), "params": params});
        save("lotus_call", method, call.to_string().as_bytes())?;
    }
    save(
        "lotus_call",
        "multiaddr",
        b"a.b.c:/ip6/::1/tcp/2345/tls/http",
    )?;
    save("lotus_call", "url", b"MINER_API_INFO=a.b.c:ws://miner:2345")?;

    let text = tenfold_fuzz::sample(Kind::WindowPost).to_json();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(&text)?;
    save("compressed", "gzip", &gzip.finish()?)?;
    save("compressed", "zstd", &zstd::encode_all(&text[..], 3)?)?;

    save("proof_file", "raw", &[0x91; 192])?;
    save("proof_file", "hex", hex::encode([0x91; 192]).as_bytes())?;

    let folder = tempfile::tempdir()?;
    let tokens = folder.path().join("tokens");
    TokenFile::new(tokens.clone()).create("miner".parse()?, Role::Submitter)?;
    let limits = "[miner]\nweight = 2 # paid\nmax_priority = 'low'\nminers = ['f01', 2]\nexpires = 2027-01-01\n";
    let both = format!("{}\x0c{limits}", std::fs::read_to_string(tokens)?);
    std::fs::write(path("tokens_file", "created")?, both)?;
    Ok(())
}
