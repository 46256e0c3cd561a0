//! All that a coordinator says about its state, and how today's answers may differ from the release's.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fixture::Coordinator;
use super::http::text;

/// A GET request, and what the release answered.
#[derive(Serialize, Deserialize)]
pub struct Answer {
    /// The caller's token, by name.
    pub token: String,
    pub path: String,
    pub status: u16,
    pub body: Value,
}

/// Reads every job, proof and worker, through each index that lists them, and tries every token.
pub async fn record(coordinator: &Coordinator) -> Vec<Answer> {
    let mut requests = Vec::new();
    for token in coordinator.secrets.keys() {
        let paths = ["/v1/caller", "/v1/jobs", "/v1/workers"];
        requests.extend(paths.map(|path| (token.as_str(), path.to_owned())));
    }
    let open = "/v1/jobs?state=queued,proving";
    let paths = [
        open,
        "/v1/jobs?limit=3",
        "/v1/queue",
        "/v1/history",
        "/metrics",
    ];
    requests.extend(paths.map(|path| ("admin", path.to_owned())));
    for job in coordinator.api("admin").jobs().await {
        let job = format!("/v1/jobs/{}", text(&job["id"]));
        requests.push(("admin", format!("{job}/proof?format=partitions")));
        requests.push(("admin", job));
    }
    let mut answers = Vec::new();
    for (token, path) in requests {
        answers.push(ask(coordinator, token, &path).await);
    }
    answers
}

async fn ask(coordinator: &Coordinator, token: &str, path: &str) -> Answer {
    let request = coordinator.api(token).request(Method::GET, path);
    let response = request.send().await.unwrap();
    let (status, bytes) = (response.status(), response.bytes().await.unwrap());
    let body = match serde_json::from_slice(&bytes) {
        // An error's status is promised, and its wording is not.
        _ if !status.is_success() => Value::Null,
        Ok(json) => json,
        Err(_) if path == "/metrics" => metric_types(str::from_utf8(&bytes).unwrap()),
        Err(_) => STANDARD.encode(&bytes).into(),
    };
    Answer {
        token: token.to_owned(),
        path: path.to_owned(),
        status: status.as_u16(),
        body,
    }
}

/// Each metric's type, by its name.
fn metric_types(page: &str) -> Value {
    let lines = page.lines();
    let types = lines.filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
    types.collect()
}

/// Repeats each request, and fails unless the answer holds all that the release's did.
pub async fn assert_same(coordinator: &Coordinator, released: &[Answer]) {
    let mut found = Vec::new();
    for released in released {
        let today = ask(coordinator, &released.token, &released.path).await;
        let place = format!("GET {} as {}: ", released.path, released.token);
        let [released, today] =
            [released, &today].map(|a| json!({ "status": a.status, "body": a.body }));
        found.extend(differences(&place, &released, &today));
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

/// Where `today` lacks or changes something in `released`. New keys in an object are allowed.
pub fn differences(place: &str, released: &Value, today: &Value) -> Vec<String> {
    match (released, today) {
        (Value::Object(fields), Value::Object(today)) => {
            let compare = |(key, old): (&String, &Value)| match today.get(key) {
                None => vec![format!("{place}.{key} is missing")],
                Some(new) if old.is_string() && new.is_string() && may_change(released, key) => {
                    Vec::new()
                }
                Some(new) => differences(&format!("{place}.{key}"), old, new),
            };
            fields.iter().flat_map(compare).collect()
        }
        (Value::Array(released), Value::Array(today)) if released.len() == today.len() => {
            let pairs = released.iter().zip(today).enumerate();
            let compare = |(i, (old, new))| differences(&format!("{place}[{i}]"), old, new);
            pairs.flat_map(compare).collect()
        }
        (Value::Array(released), Value::Array(today)) => {
            let (old, new) = (released.len(), today.len());
            vec![format!("{place} had {old} items, and has {new}")]
        }
        _ if released == today => Vec::new(),
        _ => vec![format!("{place} was {released}, and is {today}")],
    }
}

/// Whether a text comes from the running program and not from the stored state, so that it may be
/// reworded.
fn may_change(object: &Value, key: &str) -> bool {
    let is_embedded_worker = object["name"] == "embedded";
    let is_caller = object.get("role").is_some();
    let is_open_job = object["state"] == "queued" || object["state"] == "proving";
    match key {
        "version" => is_embedded_worker || is_caller,
        "detail" => is_open_job || object["standing"] == "quarantined",
        _ => false,
    }
}

#[test]
fn only_new_keys_and_reworded_explanations_are_allowed() {
    let released =
        json!({ "state": "queued", "detail": "a", "list": [{ "detail": "b" }], "x": null });
    let changed = |change: fn(&mut Value)| {
        let mut today = released.clone();
        change(&mut today);
        differences("", &released, &today)
    };
    assert!(changed(|job| job["new"] = json!(1)).is_empty());
    assert!(changed(|job| job["detail"] = json!("c")).is_empty());
    let lost = changed(|job| job["detail"] = Value::Null);
    assert_eq!(lost, [r#".detail was "a", and is null"#]);
    let stored = changed(|job| job["list"][0]["detail"] = json!("c"));
    assert_eq!(stored, [r#".list[0].detail was "b", and is "c""#]);
    let emptied = changed(|job| job["list"] = json!([]));
    assert_eq!(emptied, [".list had 1 items, and has 0"]);
    let removed = changed(|job| drop(job.as_object_mut().unwrap().remove("x")));
    assert_eq!(removed, [".x is missing"]);
}
