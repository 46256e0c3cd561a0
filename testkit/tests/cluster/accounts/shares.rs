//! Tokens' weights and `wanted_by`, from the API to a real worker. The simulation has the finer points.

use std::collections::HashMap;

use serde_json::json;
use tenfold_common::api::{JobDetails, WorkerStatus};
use tenfold_testkit::until;

use super::submit_with;
use crate::checks::{Brake, worker};
use crate::embedded::Embedded;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_late_job_passes_its_own_backlog_and_a_newcomer_passes_everybodys() {
    let server = Embedded::start_untimed().await;
    let large = &server.customer("large", json!({})).await;
    let small = &server.customer("small", json!({"weight": 1000})).await;
    let mut jobs = Vec::new();
    for (root, (client, options)) in (0..).zip([
        (large, ""),
        (large, ""),
        (large, "wanted_by=1ms"),
        (small, ""),
    ]) {
        jobs.push(submit_with(client, root, options).await);
    }
    let ids = Vec::from_iter(jobs.iter().map(|it| it.job.id.clone()));
    until("the late job is first in its line", async || {
        let page = server.client.find_job_details(&Default::default()).await;
        let jobs = page.unwrap().jobs.into_iter();
        let places = HashMap::<_, _>::from_iter(jobs.map(|it| (it.job.id, it.place)));
        (ids.iter().map(|id| places[id])).eq([2, 3, 1, 1].map(Some))
    })
    .await;
    assert!(jobs.iter().all(|it| it.estimated_end_ms.is_none()));
    let shares = server.client.submitters().await.unwrap().into_iter();
    let shares = Vec::from_iter(shares.map(|it| (it.open_jobs, it.queued, it.share)));
    assert_eq!(
        shares,
        [(3, 30, Some(1.0 / 1001.0)), (1, 10, Some(1000.0 / 1001.0))]
    );

    let brake = Brake::new();
    let _worker = server.worker("only", brake.on(server.engine()));
    worker(&server.client, "only", WorkerStatus::Active).await;
    let last = server.client.job_details(&jobs[1].job.id).await.unwrap();
    assert!(last.estimated_end_ms > Some(last.job.submitted_at_ms));
    drop(brake);

    let mut ended = Vec::new();
    for (index, JobDetails { job, .. }) in jobs.iter().enumerate() {
        let job = server.client.wait(&job.id, |_| {}).await.unwrap();
        let claims = job
            .partitions
            .iter()
            .map(|it| it.winner().unwrap().started_at_ms);
        ended.push((claims.max(), index));
    }
    ended.sort();
    assert_eq!(
        Vec::from_iter(ended.iter().map(|(_, index)| *index)),
        [3, 2, 0, 1]
    );
}
