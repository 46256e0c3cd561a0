//! `tenfold doctor` on a worker's machine, with a real cluster to reach.

use serde_json::Map;
use tempfile::tempdir;
use tenfold_testkit::free_port;

use super::cluster;
use crate::machines::failed_checks;
use crate::support::{small_keys, tenfold_with_small_key};

#[tokio::test(flavor = "multi_thread")]
async fn doctor_passes_a_working_machine_and_names_each_fault() {
    let _queues = cluster::TEST_KEY_QUEUES.lock().await;
    let cluster = cluster::start(small_keys()).await;
    let worker = cluster.worker_command("doctor");
    let doctor = || {
        let mut command = tenfold_with_small_key();
        command.envs(
            worker
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        command.env("TENFOLD_COORDINATOR", &cluster.url);
        command.args(["doctor", "--json", "--sector-size=2KiB"]);
        command.env("CUDA_VISIBLE_DEVICES", "");
        command
    };
    assert_eq!(failed_checks(&mut doctor()), Map::new());
    assert!(cluster.admin.workers().await.unwrap().is_empty());

    let (empty, nowhere) = (tempdir().unwrap(), format!("127.0.0.1:{}", free_port()));
    for (variable, value, check, words) in [
        (
            "TENFOLD_KEYS",
            empty.path().to_str().unwrap(),
            "2KiB WindowPoSt key",
            "tenfold keys fetch",
        ),
        (
            "TENFOLD_TEST_KEYS",
            "false",
            "2KiB WindowPoSt key",
            "not the ceremony's",
        ),
        ("TENFOLD_TOKEN", "wrong", "token", "tenfold tokens create"),
        (
            "TENFOLD_COORDINATOR",
            &format!("http://{nowhere}"),
            "coordinator",
            "firewall",
        ),
        (
            "TENFOLD_AMQP_URL",
            &format!("amqp://{nowhere}"),
            "broker",
            "cannot reach RabbitMQ",
        ),
        (
            "TENFOLD_CACHE_DIR",
            "/dev/null/cache",
            "cache",
            "--cache-dir",
        ),
    ] {
        let faults = failed_checks(doctor().env(variable, value));
        assert!(
            faults.len() == 1 && faults[check].as_str().unwrap().contains(words),
            "{faults:?}"
        );
    }
    let faults = failed_checks(doctor().env_remove("TENFOLD_CPU"));
    assert!(
        faults
            .values()
            .any(|fault| fault.to_string().contains("--cpu")),
        "{faults:?}"
    );
}
