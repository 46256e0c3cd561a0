//! Each version's `tenfold` as a client and a worker of the other's coordinator, with real proofs.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use serde_json::Value;
use tenfold_testkit::Process;

use super::site::Site;
use crate::e2e::{fails, succeeds};
use crate::support::http::{Api, items, text};
use crate::support::simulator::Simulator;
use crate::support::version::Version::{self, Released, Today};
use crate::support::version::released_keys;

/// One real proof, on a CPU that other tests use too.
const PROVING_LIMIT: Duration = Duration::from_secs(1200);

impl Site {
    /// Runs the client's commands and a worker, all of `version`, against the coordinator at `url`.
    async fn use_cluster(&self, version: Version, url: &str, token: &str) {
        let command = |arguments: &str| {
            let mut command = self.command(version, arguments);
            command
                .env("TENFOLD_COORDINATOR", url)
                .env("TENFOLD_TOKEN", token)
                .env("TENFOLD_AMQP_URL", self.broker.rabbit.worker_url());
            command
        };
        let run = |arguments: &str| succeeds(&mut command(arguments)).trim_end().to_owned();
        let json = |arguments: &str| run(arguments).parse::<Value>().unwrap();
        let api = Api::when_ready(url, token).await;

        run("sample --seed 1 -o c1");
        fails(&mut command("submit c1 --miner f099 --sector 1"), 3);
        let cancelled = run("submit c1 --priority low");
        run(&format!("cancel {cancelled}"));
        fails(&mut command(&format!("status {cancelled} --wait")), 5);
        let options = "--miner f01000 --sector 1 --proof-type StackedDrg2KiBV1_1 --format chain";
        let id = run(&format!("submit c1 --priority high {options}"));
        assert_eq!(json("status --json")["jobs"][0]["id"], id);

        let name = version.to_string();
        let _worker = Process::start(&name, command(&format!("worker --name {name}")));
        api.wait_for_all_jobs(PROVING_LIMIT).await;
        let job = json(&format!("status {id} --json -o proof"));
        let attempts = items(&job["partitions"][0]["attempts"]);
        assert_eq!(attempts.last().unwrap()["worker_name"], name, "{job:#}");
        run("verify c1 proof --stock --miner f01000 --sector 1");

        let workers = json("workers --json");
        let worker = items(&workers).iter().find(|w| w["name"] == name).unwrap();
        for (action, status) in [("drain", "drained"), ("release", "active")] {
            let changed = json(&format!("workers {action} {} --json", text(&worker["id"])));
            assert_eq!(changed[0]["standing"], status);
        }
    }

    /// The names and inodes of the cache's files. Replacing a file changes its inode.
    fn cached_files(&self) -> Vec<(std::ffi::OsString, u64)> {
        let entries = fs::read_dir(self.folder.path().join("cache")).unwrap();
        let identify = |entry: fs::DirEntry| (entry.file_name(), entry.metadata().unwrap().ino());
        let mut files: Vec<_> = entries.map(|entry| identify(entry.unwrap())).collect();
        files.sort();
        files
    }
}

#[tokio::test]
#[ignore = "needs the released binary: run scripts/check-compat"]
async fn released_binary_is_a_client_a_worker_and_a_second_coordinator() {
    let site = Site::start(released_keys(), &Simulator::new(released_keys()).circuit).await;
    let [released_token, todays_token] = [Released, Today].map(|version| site.admin_token(version));
    let (_released, released_url) = site.coordinator(Released);
    let (_today, todays_url) = site.coordinator(Today);

    (site.use_cluster(Released, &todays_url, &released_token)).await;
    let cached = site.cached_files();
    assert!(cached.iter().any(|(name, _)| name == "porep-2KiB.pce"));
    site.use_cluster(Today, &released_url, &todays_token).await;
    assert_eq!(site.cached_files(), cached, "the PCE was recorded again");
}
