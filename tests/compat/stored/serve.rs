//! Today's `tenfold serve` on the release's data folder.

use std::time::Duration;

use super::upgrade::Upgrade;
use crate::e2e::{self, SIZE};
use crate::support::version::Version::Today;

/// One real proof, on a CPU that other tests use too.
const PROVING_LIMIT: Duration = Duration::from_secs(1200);

#[tokio::test]
async fn the_data_folder_opens_whole_and_its_jobs_finish() {
    let (upgrade, keys) = (Upgrade::of("serve"), e2e::keys());
    let vk = SIZE.vk_file_name();
    assert!(
        std::fs::read(keys.join(&vk)).unwrap() == upgrade.fixture.read(&format!("keys/{vk}")),
        "the default seed no longer gives the release's test key"
    );
    let serve = (upgrade.fixture).serve(Today.tenfold(), &upgrade.clock, keys);
    let admin = serve.api("admin");
    upgrade.assert_opens_whole(&serve).await;
    upgrade.assert_finds_open_jobs(&serve).await;
    upgrade.report_uploaded_proof(&serve).await;

    // Simulated proofs finish all partitions but one, which the built-in worker then really proves.
    upgrade.clock.advance(Duration::from_secs(60));
    let worker = upgrade.worker(&serve, "simulator");
    while admin.get("/v1/queue").await["circuits"][0]["queued"] != 1 {
        worker.prove(&worker.claim_overdue().await).await;
    }
    admin.direct("embedded", "release").await;
    let finishing = admin.wait_for_all_jobs(PROVING_LIMIT);
    upgrade.clock.run_during(finishing).await;

    upgrade.assert_finished(&serve).await;
    upgrade.assert_collected_later(&serve).await;
}
