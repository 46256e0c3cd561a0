//! Features, which are on in new state and off in existing state until an admin turns them on.

use tempfile::TempDir;
use tenfold_client::{Client, Submitted};
use tenfold_common::api::{Feature, JobQuery, SubmitQuery};
use tenfold_common::codec;
use tenfold_common::net::http_client;
use tenfold_coordinator::state::{FileState, StateStore, Stored, Swap, Write};
use tenfold_testkit::{TIMEOUT, toy};

use crate::checks::refusal;
use crate::embedded::{Embedded, open};

const LABEL: &str = "s-t01000-7 <b>&";

/// A coordinator on a state that already holds this one record.
async fn start_on(key: &str, body: serde_json::Value, index: Option<&str>) -> Embedded {
    let dir = TempDir::new().unwrap();
    let write = Write {
        key: key.to_owned(),
        value: Some(Stored {
            revision: 1,
            bytes: codec::encode(&body),
        }),
        index: Vec::from_iter(index.map(|index| (index.to_owned(), 0))),
        ..Write::default()
    };
    let state = FileState::open(&dir.path().join("state")).unwrap();
    assert_eq!(state.swap(write).await.unwrap(), Swap::Written);
    drop(state);
    Embedded::start_in(dir, open).await
}

/// Submits a job with a label, and returns the label that the coordinator has stored.
async fn submit_labelled(client: &Client, root: u32) -> (Submitted, Option<String>) {
    let mut query = SubmitQuery::default();
    query.label = Some(LABEL.parse().unwrap());
    query.options.sector = Some(7);
    let submitted = client.submit_query(&toy::input(root), query).await.unwrap();
    let details = client.job_details(&submitted.job.id).await.unwrap();
    (submitted, details.label.map(|label| label.to_string()))
}

#[tokio::test]
async fn in_new_state_every_feature_is_on() {
    let server = Embedded::start().await;
    let features = server.client.features().await.unwrap();
    assert!(Feature::ALL.iter().all(|&it| features.is_enabled(it)));
    let (submitted, label) = submit_labelled(&server.client, 1).await;
    assert_eq!(
        (submitted.left_out, label.as_deref()),
        (vec![], Some(LABEL))
    );
}

#[tokio::test]
async fn in_used_state_a_feature_is_off_until_an_admin_turns_it_on() {
    // All that a coordinator of release 0.1.0 stores if no job or worker ever comes.
    let sample = serde_json::json!({ "at_ms": 0, "circuits": [] });
    let server = start_on("sample/0", sample, Some("samples")).await;
    let client = &server.client;

    let (submitted, label) = submit_labelled(client, 1).await;
    assert_eq!((submitted.left_out, label), (vec![Feature::Labels], None));
    let insisting = http_client(TIMEOUT).post(format!("{}/v1/jobs?label=x", server.url));
    let answer = insisting.body(r#"{"root":2}"#).send().await.unwrap();
    assert_eq!(answer.status(), 409);
    let detail = answer.text().await.unwrap();
    assert!(
        detail.contains("tenfold features enable labels"),
        "{detail}"
    );

    let (status, detail) = refusal(client.enable_feature("../label").await);
    assert!(status == 404 && detail.contains("labels"), "{detail}");
    for _ in 0..2 {
        let features = client.enable_feature("labels").await.unwrap();
        assert!(features.is_enabled(Feature::Labels));
    }
    assert_eq!(submit_labelled(client, 3).await.1.as_deref(), Some(LABEL));

    // These need no index, so they work without the feature `accounts`.
    let mut query = JobQuery::default();
    query.label = LABEL.parse().ok();
    let found = client.find_jobs(&query).await.unwrap().jobs.remove(0).id;
    let short = found.as_str()[..10].parse().unwrap();
    assert_eq!(client.resolve(&short).await.unwrap(), found);
    query.sector = Some(7);
    for (status, detail) in [
        refusal(client.find_jobs(&query).await),
        refusal(client.usage(&Default::default()).await),
    ] {
        assert!(
            status == 409 && detail.contains("enable accounts"),
            "{detail}"
        );
    }
}

#[tokio::test]
async fn a_coordinator_that_does_not_know_a_feature_which_is_on_writes_nothing() {
    let enabled = serde_json::json!({ "names": ["labels", "time-travel"] });
    let server = start_on("features/enabled", enabled, None).await;
    let client = &server.client;
    for (status, detail) in [
        refusal(client.ready().await),
        refusal(client.submit(&toy::input(1), &Default::default()).await),
    ] {
        assert!(status == 503 && detail.contains("time-travel"), "{detail}");
    }
    assert!(client.jobs(10, None).await.unwrap().jobs.is_empty());
}
