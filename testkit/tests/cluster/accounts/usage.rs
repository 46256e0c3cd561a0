//! Usage, as an operator and a customer read it.

use std::time::Duration;

use serde_json::json;
use tenfold_common::api::UsageRow;
use tenfold_testkit::until;

use super::query;
use crate::checks::{refusal, submit};
use crate::embedded::Embedded;

fn totals(rows: &[UsageRow]) -> [u64; 3] {
    let sum = |figure: fn(&UsageRow) -> u64| rows.iter().map(figure).sum();
    [
        sum(|it| it.jobs),
        sum(|it| it.partitions),
        sum(|it| it.time_ms),
    ]
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn usage_counts_each_proof_once_and_outlives_its_jobs() {
    let server =
        Embedded::start_with(|policy, _| policy.retention = Duration::from_millis(1)).await;
    let (admin, acme) = (&server.client, &server.customer("acme", json!({})).await);
    for (client, root) in [(acme, 1), (acme, 1), (acme, 2), (admin, 1)] {
        submit(client, root).await;
    }
    let _worker = server.worker_with(admin, "=cmd|' /C calc'!A0", server.engine(), |options| {
        options.price_per_hour = "3600".parse().ok();
    });
    until("the jobs are done and forgotten", async || {
        admin.jobs(9, None).await.unwrap().jobs.is_empty()
    })
    .await;

    let all = admin.usage(&query("")).await.unwrap().rows;
    let [jobs, partitions, time_ms] = totals(&all);
    let cost: f64 = all.iter().filter_map(|it| it.cost).sum();
    assert_eq!(
        (jobs, partitions, (cost * 1000.0).round() as u64),
        (3, 30, time_ms)
    );
    assert!(time_ms > 0);
    let by_worker = admin.usage(&query("by=worker")).await.unwrap();
    assert_eq!(totals(&by_worker.rows), totals(&all));
    assert!(
        by_worker
            .to_csv()
            .contains(",admin,'=cmd|' /C calc'!A0,porep,")
    );

    let own = acme.usage(&query("")).await.unwrap().rows;
    assert_eq!(totals(&own)[..2], [2, 20]);
    assert!(
        own.iter()
            .all(|it| it.account.as_str() == "acme" && it.cost.is_none())
    );
    assert_eq!(refusal(acme.usage(&query("by=worker")).await).0, 403);
    let of_acme = admin.usage(&query("submitter=acme")).await.unwrap();
    assert_eq!(totals(&of_acme.rows), totals(&own));
    assert_eq!(
        acme.usage(&query("submitter=admin")).await.unwrap().rows,
        []
    );

    let day = all[0].day;
    assert_eq!(
        admin
            .usage(&query(&format!("to={day}")))
            .await
            .unwrap()
            .rows,
        []
    );
    for wrong in [format!("from={day}&to={day}"), "from=2020-01-01".to_owned()] {
        let (status, detail) = refusal(admin.usage(&query(&wrong)).await);
        assert!(
            status == 400 && detail.contains("1 to 366 days"),
            "{detail}"
        );
    }
}
