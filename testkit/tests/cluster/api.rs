//! The job routes, as a user sees them.

use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use tenfold_client::Client;
use tenfold_common::api::{JobQuery, JobState, PartitionState, Problem, SubmitOptions};
use tenfold_common::ids::Priority;
use tenfold_common::net::http_client;
use tenfold_common::queue::{Publisher, QueueId};
use tenfold_coordinator::tokens::Role;
use tenfold_testkit::toy::{self, PARTITIONS};
use tenfold_testkit::{TIMEOUT, until};

use crate::checks::{files, refusal, submit, submit_with};
use crate::embedded::{Embedded, open};

#[tokio::test]
async fn a_job_waits_says_why_and_is_proved() {
    let server = Embedded::start().await;
    let client = &server.client;
    let job = submit(client, 3).await;
    let waiting = job.view(client).await;
    assert_eq!(waiting.state, JobState::Queued);
    assert!(waiting.test_key);
    assert!(
        waiting
            .detail
            .unwrap()
            .contains("no active worker holds the key")
    );
    assert_eq!(refusal(client.proof(&job.id).await).0, 409);
    assert_eq!(
        client.queue().await.unwrap().circuits[0].queued,
        PARTITIONS as u64
    );

    let _worker = server.worker("worker", server.engine());
    assert_eq!(
        client.job(&job.id, TIMEOUT).await.unwrap().state,
        JobState::Done
    );
    let done = job.proved(client).await;
    assert!(
        done.partitions
            .iter()
            .all(|p| p.winner().unwrap().stages.is_some())
    );
    let queue = client.queue().await.unwrap();
    assert_eq!(
        (queue.circuits[0].queued, queue.circuits[0].running),
        (0, 0)
    );
}

#[tokio::test]
async fn the_same_content_is_the_same_job_until_it_is_given_up() {
    let server = Embedded::start().await;
    let submit = async |body: &str, priority| {
        let options = SubmitOptions {
            priority: Some(priority),
            ..SubmitOptions::default()
        };
        server
            .client
            .submit(&Vec::from(body).into(), &options)
            .await
            .unwrap()
    };
    let racers = join_all([Priority::Normal; 8].map(|p| submit(r#"{"root":3}"#, p))).await;
    assert_eq!(racers.iter().filter(|racer| racer.is_new).count(), 1);
    assert_eq!(files(&server.dir.path().join("objects")).len(), PARTITIONS);
    let id = &racers[0].job.id;

    for (asked, expected) in [
        (Priority::High, Priority::High),
        (Priority::Low, Priority::High),
    ] {
        let again = submit(r#" { "circuit": 0, "root": 3 } "#, asked).await;
        assert_eq!(
            (&again.job.id, again.is_new, again.job.priority),
            (id, false, expected)
        );
    }

    for _ in 0..2 {
        let cancelled = server.client.cancel(id).await.unwrap();
        assert_eq!(cancelled.state, JobState::Cancelled);
        assert!(
            cancelled
                .partitions
                .iter()
                .all(|p| p.state == PartitionState::Dropped)
        );
    }
    for queue in QueueId::all(&server.circuits) {
        let is_empty = async || server.queue.depth(&queue).await.unwrap() == 0;
        until("the cancelled job's messages are gone", is_empty).await;
    }
    let next = submit(r#"{"root":3}"#, Priority::Normal).await;
    assert_eq!((next.job.id, next.is_new), (id.next(), true));
}

#[tokio::test]
async fn every_error_is_a_problem_that_names_its_cause() {
    let server = Embedded::start_with(open).await;
    let absent = "/v1/jobs/0123456789abcdef01234567-1";
    let cases = [
        (
            Method::POST,
            "/v1/jobs",
            "{\"root\": -1}",
            400,
            "line 1 column",
        ),
        (Method::POST, "/v1/jobs", "", 400, "EOF"),
        (
            Method::POST,
            "/v1/jobs",
            r#"{"root":1,"circuit":9}"#,
            422,
            "no circuit 9",
        ),
        (
            Method::POST,
            "/v1/jobs?priority=now",
            r#"{"root":1}"#,
            400,
            "priority",
        ),
        (
            Method::POST,
            "/v1/jobs?prority=low",
            r#"{"root":1}"#,
            400,
            "prority",
        ),
        (Method::GET, absent, "", 404, "there is no job"),
        (Method::DELETE, absent, "", 404, "there is no job"),
        (
            Method::GET,
            "/v1/jobs/..%2Fstate",
            "",
            404,
            "expected a job id",
        ),
        (Method::GET, &format!("{absent}?wait=soon"), "", 400, "wait"),
        (Method::GET, "/v1/jobs?limit=0", "", 400, "limit"),
        (Method::GET, "/v1/jobs?after=x", "", 400, "after"),
        (
            Method::POST,
            "/v1/workers/0123456789abcdef/drain",
            "",
            404,
            "no worker",
        ),
        (
            Method::POST,
            "/v1/work/claim",
            r#"{"worker":"a\nb"}"#,
            400,
            "worker name",
        ),
        (Method::GET, "/v2/jobs", "", 404, "route"),
        (Method::PUT, "/v1/jobs", "", 405, "method"),
    ];
    for (method, path, body, status, cause) in cases {
        let request = http_client(TIMEOUT).request(method, format!("{}{path}", server.url));
        let response = request.body(body).send().await.unwrap();
        assert_eq!(response.status(), status, "{path}");
        assert_eq!(
            response.headers()["content-type"],
            "application/problem+json"
        );
        let problem: Problem = response.json().await.unwrap();
        assert!(problem.detail.contains(cause), "{path}: {}", problem.detail);
    }
    assert!(server.client.jobs(10, None).await.unwrap().jobs.is_empty());
    assert!(
        server
            .client
            .submit(&toy::input(1), &Default::default())
            .await
            .unwrap()
            .is_new
    );
}

#[tokio::test]
async fn pages_list_every_job_once_newest_first() {
    let server = Embedded::start().await;
    let client = &server.client;
    // All at once, so that some share a millisecond.
    let jobs = join_all((0..21).map(|root| submit(client, root))).await;
    let (mut listed, mut after) = (Vec::new(), None);
    for _ in 0..7 {
        let page = client.jobs(3, after.as_deref()).await.unwrap();
        listed.extend(page.jobs);
        after = page.next;
    }
    assert_eq!((after, listed.len()), (None, jobs.len()));
    assert!(listed.is_sorted_by(|a, b| a.submitted_at_ms >= b.submitted_at_ms));
    assert!(jobs.iter().all(|job| listed.iter().any(|l| l.id == job.id)));
}

#[tokio::test]
async fn filters_find_old_jobs_behind_many_others() {
    let server = Embedded::start().await;
    let (admin, [other]) = (
        &server.client,
        server.clients([("other", Role::Submitter)]).await,
    );
    let urgent = SubmitOptions {
        priority: Some(Priority::High),
        ..SubmitOptions::default()
    };
    let mut cancelled = Vec::new();
    for root in 0..3 {
        cancelled.push(submit(admin, root).await.id);
        admin.cancel(&cancelled[root as usize]).await.unwrap();
    }
    let theirs = vec![submit_with(&other, 0, &urgent).await.id];
    // More than the coordinator examines at once.
    join_all((3..110).map(|root| submit(admin, root))).await;

    let find = async |client: &Client, filter: serde_json::Value| {
        let (mut query, mut found) = (JobQuery::deserialize(filter).unwrap(), Vec::new());
        loop {
            let page = client.find_jobs(&query).await.unwrap();
            assert!(page.jobs.len() <= query.limit.unwrap_or(50));
            found.extend(page.jobs.into_iter().map(|job| job.id));
            query.after = page.next;
            if query.after.is_none() {
                found.sort();
                return found;
            }
        }
    };
    cancelled.sort();
    let ended = json!({"state": "failed,cancelled", "limit": 2});
    assert_eq!(find(admin, ended).await, cancelled);
    assert_eq!(find(admin, json!({"state": "queued"})).await.len(), 108);
    for filter in [
        json!({"priority": "high", "limit": 1}),
        json!({"submitter": "other"}),
        json!({"submitter": "other", "state": "queued,proving"}),
    ] {
        assert_eq!(find(admin, filter).await, theirs);
    }
    let kind = admin.job(&theirs[0], Duration::ZERO).await.unwrap().kind;
    let own = json!({"kind": kind, "circuit": server.circuits[0], "state": "queued"});
    assert_eq!(find(&other, own).await, theirs);
    for filter in [
        json!({"submitter": "admin"}),
        json!({"kind": "another"}),
        json!({"circuit": server.circuits[1]}),
    ] {
        assert_eq!(find(&other, filter).await, []);
    }
}

#[tokio::test]
async fn a_job_fails_at_its_deadline_and_is_collected_with_its_objects() {
    let server = Embedded::start_with(|policy, _| {
        policy.job_deadline = Duration::from_secs(1);
        policy.retention = Duration::from_secs(3);
    })
    .await;
    let client = &server.client;
    let job = submit(client, 1).await;
    let failed = job.ended(client).await;
    assert_eq!(failed.state, JobState::Failed);
    assert!(
        failed
            .detail
            .unwrap()
            .contains("deadline passed with 0 of 10")
    );

    until("it is collected", async || {
        client.job(&job.id, Duration::ZERO).await.is_err()
    })
    .await;
    assert!(files(&server.dir.path().join("objects")).is_empty());
    assert!(client.jobs(10, None).await.unwrap().jobs.is_empty());
}
