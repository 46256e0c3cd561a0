//! A coordinator that lacks the SRS, the file that aggregating needs.

use filecoin_proofs_api::RegisteredSealProof;
use tenfold_circuit::SRS_FILE_NAME;

use super::rig::Rig;
use crate::support::{self, SIZE, fails, succeeds};

#[tokio::test(flavor = "multi_thread")]
async fn without_the_srs_a_coordinator_takes_only_what_it_can_finish() {
    let rig = Rig::start(SIZE, &[]).await;
    let kind = RegisteredSealProof::StackedDrg2KiBV1_2_Feat_NonInteractivePoRep;
    std::fs::write(rig.folder.path().join("c1"), support::seal(kind, 2).json()).unwrap();
    let run = |arguments: &str| {
        let mut command = rig.command(arguments.split(' '));
        command.env("TENFOLD_KEYS", rig.prover.keys.path());
        command.env("TENFOLD_TEST_KEYS", "true");
        command
    };
    let refusal = fails(&mut run("submit c1"), 3);
    assert!(refusal.contains(SRS_FILE_NAME), "{refusal}");
    assert!(refusal.contains("format=partitions"), "{refusal}");
    assert!(rig.jobs().await.is_empty());

    let id = succeeds(&mut run("submit c1 --format partitions -o plain"));
    succeeds(&mut run("verify c1 plain"));
    let unable = rig.admin.proof(&id.trim_end().parse().unwrap()).await;
    assert!(unable.unwrap_err().to_string().contains(SRS_FILE_NAME));

    // The coordinator finds the SRS without a restart, and no partition is proved again.
    rig.prover.add_srs();
    assert_eq!(succeeds(&mut run("submit c1 -o aggregate")), id);
    let ask_stock = |proof| {
        run(&format!(
            "verify c1 {proof} --stock --miner 1234 --sector 2"
        ))
    };
    assert_eq!(
        succeeds(&mut ask_stock("aggregate")),
        "valid under a test key\n"
    );
    assert!(fails(&mut ask_stock("plain"), 1).contains("only their aggregate"));
}
