//! Features in a cluster that is upgraded from the release.

use serde_json::Value;
use tempfile::TempDir;
use tenfold_common::ids::Priority;

use super::toy_cluster::{Coordinator, ToyCluster};
use crate::e2e::{fails, succeeds};
use crate::support::version::Version::{Released, Today};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs the released binary: run scripts/check-compat"]
async fn released_binary_gets_no_label_and_none_is_stored_until_an_admin_says_so() {
    let (cluster, folder) = (ToyCluster::start(), TempDir::new().unwrap());
    let released = cluster.coordinator(Released).await;
    released.submit(0, Priority::Low).await;
    let today = cluster.coordinator(Today).await;

    let command = |coordinator: &Coordinator, arguments: &[&str]| {
        let mut command = Today.tenfold();
        command.env("TENFOLD_COORDINATOR", &coordinator.url);
        command.current_dir(&folder).args(arguments);
        command
    };
    let stored_job = |id: &str| -> Value {
        let printed = succeeds(&mut command(&today, &["status", id, "--json"]));
        printed.parse().unwrap()
    };
    // Returns the job's id, and whether `submit` warned that it left the label out.
    let submit = |coordinator, root: u32| {
        std::fs::write(folder.path().join("input"), format!(r#"{{"root":{root}}}"#)).unwrap();
        let mut submit = command(coordinator, &["submit", "input", "--label", "batch 7"]);
        let output = submit.output().unwrap();
        let [id, log] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(output.status.success(), "{log}");
        (id.trim_end().to_owned(), log.contains("left out"))
    };

    for (coordinator, root) in [(&released, 1), (&today, 2)] {
        let (id, warned) = submit(coordinator, root);
        assert!(warned && stored_job(&id).get("label").is_none());
    }
    let refusal = fails(
        &mut command(&released, &["features", "enable", "labels"]),
        1,
    );
    assert!(refusal.contains("too old"), "{refusal}");
    assert!(succeeds(&mut command(&today, &["features"])).contains("labels    off"));

    succeeds(&mut command(&today, &["features", "enable", "labels"]));
    let (id, warned) = submit(&today, 3);
    assert!(!warned && stored_job(&id)["label"] == "batch 7");
    for listing in [&["status", "--json"][..], &["submit", "input", "--json"]] {
        assert!(succeeds(&mut command(&today, listing)).contains("batch 7"));
    }

    // This is the damage that the switch prevents. The job itself survives it.
    succeeds(&mut command(&released, &["cancel", &id]));
    let rewritten = stored_job(&id);
    assert!(rewritten["state"] == "cancelled" && rewritten.get("label").is_none());
}
