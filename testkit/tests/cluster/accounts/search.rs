//! Finding a job by its sector, its label, its time or the start of its id.

use std::time::Duration;

use serde_json::json;
use tenfold_client::Client;
use tenfold_common::api::JobQuery;
use tenfold_common::ids::{JobId, MinerId};

use super::{query, submit_with};
use crate::checks::refusal;
use crate::embedded::Embedded;

/// Every job that the filters find, in pages of two.
async fn find(client: &Client, filters: &str) -> Vec<JobId> {
    let (mut query, mut found) = (query::<JobQuery>(&format!("limit=2&{filters}")), Vec::new());
    loop {
        let page = client.find_jobs(&query).await.unwrap();
        found.extend(page.jobs.into_iter().map(|job| job.id));
        query.after = page.next;
        if query.after.is_none() {
            return found;
        }
    }
}

#[tokio::test]
async fn each_filter_finds_its_jobs_and_a_submitter_only_its_own() {
    let server = Embedded::start().await;
    let (admin, acme) = (&server.client, &server.customer("acme", json!({})).await);
    let mut jobs = Vec::new();
    for (root, (client, options)) in (0..).zip([
        (acme, "miner=1001&sector=12&label=a/b"),
        (acme, "miner=f01001&sector=13"),
        (acme, "miner=t01002&sector=12&label=a/b"),
        (admin, "miner=f01001&sector=12&label=a/b"),
        (acme, "miner=f01001&sector=18446744073709551615"),
        (acme, ""),
    ]) {
        jobs.push(submit_with(client, root, options).await);
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    assert_eq!(
        (jobs[0].miner, jobs[0].sector),
        (Some(MinerId(1001)), Some(12))
    );
    let time = |index: usize| jobs[index].job.submitted_at_ms.0;
    for (filters, expected) in [
        ("miner=f01001&sector=12", &[3, 0][..]),
        ("miner=f01001", &[4, 3, 1, 0]),
        ("sector=12", &[3, 2, 0]),
        ("sector=18446744073709551615", &[4]),
        ("sector=18446744073709551614", &[]),
        ("label=a/b", &[3, 2, 0]),
        ("label=a/b&miner=1002", &[2]),
        ("label=a", &[]),
        ("sector=12&state=done", &[]),
        (&format!("from={}&to={}", time(1), time(5)), &[4, 3, 2, 1]),
        (&format!("miner=1001&to={}", time(3)), &[1, 0]),
        (&format!("state=queued&from={}", time(4)), &[5, 4]),
        ("to=1h", &[]),
        (&format!("id={}", &jobs[3].job.id.as_str()[..8]), &[3]),
    ] {
        let ids = |own: bool| {
            let shown = expected.iter().filter(|&&index| !own || index != 3);
            Vec::from_iter(shown.map(|&index| jobs[index].job.id.clone()))
        };
        assert_eq!(find(admin, filters).await, ids(false), "{filters}");
        assert_eq!(find(acme, filters).await, ids(true), "{filters}");
    }

    let backwards = admin.find_jobs(&query("from=1h&to=2h")).await;
    assert!(
        backwards
            .unwrap_err()
            .to_string()
            .contains("to must be later than from")
    );

    // A repeat fills in what was not known, and changes nothing that was.
    for (root, miner) in [(5, 7), (0, 1001)] {
        assert_eq!(
            submit_with(acme, root, "miner=7").await.miner,
            Some(MinerId(miner))
        );
    }
    assert_eq!(find(admin, "miner=f07").await, [jobs[5].job.id.clone()]);
}

#[tokio::test]
async fn a_short_id_stands_for_the_generation_that_the_dashboard_shows_it_for() {
    let server = Embedded::start().await;
    let (admin, other) = (&server.client, server.customer("other", json!({})).await);
    let first = submit_with(admin, 1, "").await.job.id;
    admin.cancel(&first).await.unwrap();
    let second = submit_with(admin, 1, "").await.job.id;
    let short = |end: &str| format!("{}{end}", &first.as_str()[..10]).parse().unwrap();
    assert_eq!(admin.resolve(&short("")).await.unwrap(), first);
    assert_eq!(admin.resolve(&short("-2")).await.unwrap(), second);
    assert_eq!(refusal(admin.resolve(&short("-3")).await).0, 404);
    assert_eq!(refusal(other.resolve(&short("")).await).0, 404);
}
