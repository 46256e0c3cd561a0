//! The OpenAPI document, checked against the server that it describes.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tenfold_circuit::sample;
use tenfold_common::net::http_client;
use tenfold_testkit::TIMEOUT;

use super::rig::Rig;
use crate::support::{SIZE, succeeds};

/// Every `$ref` under `value`.
fn references(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(references).collect(),
        Value::Object(fields) => (fields.get("$ref").and_then(Value::as_str).into_iter())
            .chain(fields.values().flat_map(references))
            .collect(),
        _ => Vec::new(),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_document_needs_no_token_has_no_broken_reference_and_has_the_manuals_routes() {
    let rig = Rig::start(SIZE, &[]).await;
    let request = http_client(TIMEOUT).get(format!("{}/openapi.json", rig.admin_url));
    let document: Value = request.send().await.unwrap().json().await.unwrap();
    for reference in references(&document) {
        assert!(document.pointer(&reference[1..]).is_some(), "{reference}");
    }
    let manual = include_str!("../../../docs/api.md");
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.contains_key("/v1/jobs/{id}/proof"));
    for (path, methods) in paths {
        for method in methods.as_object().unwrap().keys() {
            let route = format!("`{} {path}`", method.to_uppercase());
            assert!(manual.contains(&route), "docs/api.md lacks {route}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow: installs schemathesis, which sends thousands of requests"]
async fn schemathesis_finds_no_fault() {
    let rig = Rig::start(SIZE, &[]).await;
    // Schemathesis reuses the ids that it sees in responses, so give it real jobs and attempts.
    for seed in 1..=3 {
        let c1 = sample(SIZE, seed).to_json().into();
        let submitted = rig.admin.submit(&c1, &Default::default()).await.unwrap();
        rig.admin.job(&submitted.job.id, TIMEOUT).await.unwrap();
    }
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let authorization = format!("Authorization: Bearer {}", rig.admin_token.expose());
    let mut command = Command::new(root.join("scripts/schemathesis"));
    command
        .current_dir(&rig.folder)
        .arg("--config-file")
        .arg(root.join("tests/e2e/with_services/schemathesis.toml"))
        .args(["run", &format!("{}/openapi.json", rig.admin_url)])
        .args(["--checks=all", "--seed=1", "--header", &authorization]);
    println!("{}", succeeds(&mut command));
}
