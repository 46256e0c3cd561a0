//! Today's `tenfold serve` on the release's data folder.

use std::time::Duration;

use tenfold_testkit::until;

use super::upgrade::Upgrade;
use crate::e2e::{self, SIZE};
use crate::support::fixture::Coordinator;
use crate::support::version::Version::Today;

/// One real proof, on a CPU that other tests use too.
const PROVING_LIMIT: Duration = Duration::from_secs(1200);

#[tokio::test]
async fn the_data_folder_opens_whole_and_its_jobs_finish() {
    let upgrade = Upgrade::of("serve");
    let mut tenfold = Today.tenfold();
    tenfold.env("TENFOLD_NO_PROVER", "true");
    let serve = (upgrade.fixture).serve(tenfold, &upgrade.clock, &upgrade.fixture.path("keys"));
    open_and_prove_all_but(0, &upgrade, &serve).await;
    assert_all_end(&upgrade, &serve).await;
}

#[tokio::test]
#[ignore = "slow: a real key and a real proof"]
async fn the_built_in_worker_proves_a_partition_that_the_release_stored() {
    let (upgrade, keys) = (Upgrade::of("serve"), e2e::keys());
    let vk = SIZE.vk_file_name();
    assert!(
        std::fs::read(keys.join(&vk)).unwrap() == upgrade.fixture.read(&format!("keys/{vk}")),
        "the default seed no longer gives the release's test key"
    );
    let serve = (upgrade.fixture).serve(Today.tenfold(), &upgrade.clock, keys);
    open_and_prove_all_but(1, &upgrade, &serve).await;
    serve.api("admin").direct("embedded", "release").await;
    assert_all_end(&upgrade, &serve).await;
}

/// Checks what the release stored, and gives simulated proofs until `left` partitions remain.
async fn open_and_prove_all_but(left: u64, upgrade: &Upgrade, serve: &Coordinator) {
    upgrade.assert_opens_whole(serve).await;
    upgrade.assert_finds_open_jobs(serve).await;
    upgrade.report_uploaded_proof(serve).await;

    let (admin, worker) = (serve.api("admin"), upgrade.worker(serve, "simulator"));
    let count = async |state| {
        admin.get("/v1/queue").await["circuits"][0][state]
            .as_u64()
            .unwrap()
    };
    // A worker that holds a lease never returns, so time must pass. One large step would count as an
    // outage, which a lease outlives.
    until("its lease has ended", async || {
        upgrade.clock.advance(Duration::from_millis(500));
        count("running").await == 0
    })
    .await;
    // A partition that has waited for longer than a lease goes to whoever asks.
    upgrade.clock.advance(Duration::from_secs(60));
    while count("queued").await > left {
        worker.prove(&worker.claim_overdue().await).await;
    }
}

async fn assert_all_end(upgrade: &Upgrade, serve: &Coordinator) {
    let admin = serve.api("admin");
    let finishing = admin.wait_for_all_jobs(PROVING_LIMIT);
    upgrade.clock.run_during(finishing).await;
    upgrade.assert_finished(serve).await;
    upgrade.assert_collected_later(serve).await;
}
