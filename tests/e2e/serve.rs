//! `tenfold serve`, and the commands that call it.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use filecoin_proofs_api::RegisteredSealProof::StackedDrg2KiBV1_1;
use serde_json::Value;
use tempfile::TempDir;
use tenfold_circuit::{SectorSize, sample};
use tenfold_client::Client;
use tenfold_common::api::{JobState, JobView, Outcome, Via};
use tenfold_testkit::{Process, eventually, free_port, until};

use crate::simulator::Simulator;
use crate::support::{
    SIZE, fails, keys, seal, succeeds, tenfold, tenfold_with_keys_in, tenfold_with_small_key,
    with_stock_keys,
};

const SECRET: &str = "hunter2-of-the-test";

fn in_folder(folder: &Path, mut command: Command, arguments: &str) -> Command {
    command.current_dir(folder).args(arguments.split(' '));
    command
}

/// A `tenfold serve` that asks for a token, in a folder of its own.
struct Server {
    process: Process,
    folder: TempDir,
    port: u16,
    token: String,
}

impl Server {
    fn start(keys: &Path, flags: &[&str]) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let create = "tokens create node --role submitter --tokens tokens";
        let token = succeeds(&mut in_folder(folder.path(), tenfold(), create));
        let serve = format!("serve --listen 127.0.0.1:{port} --data-dir data --tokens tokens");
        let mut serve = in_folder(folder.path(), tenfold_with_keys_in(keys), &serve);
        serve.args(flags);
        let mut process = Process::start("serve", serve);
        process.wait_for_port(port);
        Self {
            process,
            folder,
            port,
            token,
        }
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// A command that calls this server, in its folder.
    fn call(&self, arguments: &str) -> Command {
        let mut command = in_folder(self.folder.path(), tenfold(), arguments);
        command
            .env("TENFOLD_COORDINATOR", self.url())
            .env("TENFOLD_TOKEN", &self.token);
        command
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.folder.path().join(name), bytes).unwrap();
    }
}

/// Submits a sample and cancels it, before the server can have proved it.
fn assert_cancels(server: &Server) {
    server.write("other", &sample(SIZE, 2).to_json());
    let other = succeeds(&mut server.call("submit other"))
        .trim_end()
        .to_owned();
    succeeds(&mut server.call(&format!("cancel {other}")));
    assert!(
        fails(&mut server.call(&format!("status {other} --wait")), 5).contains("was cancelled")
    );
}

#[tokio::test]
async fn serve_refuses_bad_input_and_ends_cleanly_with_no_token_in_its_log() {
    let simulator = Simulator::new(SIZE);
    let mut server = Server::start(simulator.keys.path(), &["--no-prover"]);
    let json = sample(SIZE, 1).to_json();
    let mut reseeded: Value = serde_json::from_slice(&json).unwrap();
    reseeded["seed"][0] = (reseeded["seed"][0].as_u64().unwrap() ^ 1).into();
    let bad_inputs = [
        (
            json[..json.len() / 2].to_vec(),
            "submit bad",
            "cut short (HTTP 400)",
        ),
        (
            reseeded.to_string().into(),
            "submit bad",
            "partition 0, challenge ",
        ),
        (json.clone(), "submit bad --miner f099 --sector 1", "f099"),
        (json.clone(), "submit bad --proof-type seven", "proof_type"),
        (
            sample(SectorSize::MiB8, 1).to_json(),
            "submit bad",
            "keys only for 2KiB (HTTP 422)",
        ),
    ];
    for (body, arguments, cause) in bad_inputs {
        server.write("bad", &body);
        let refusal = fails(&mut server.call(arguments), 3);
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert!(fails(server.call("status").env_remove("TENFOLD_TOKEN"), 1).contains("HTTP 401"));
    assert!(succeeds(&mut server.call("status")).contains("There are no jobs."));
    assert_cancels(&server);

    server.process.signal("TERM");
    let status = eventually("it exits", async || server.process.exit_status()).await;
    assert!(status.success());
    assert!(!server.process.log().contains(server.token.trim_end()));
    assert!(fails(&mut server.call("status --retry-for=1ms"), 4).contains("cannot reach"));
}

#[test]
#[ignore = "slow: a real key and a real proof"]
fn serve_survives_kill_9_and_returns_a_proof_that_verify_seal_accepts() {
    with_stock_keys(prove_through_a_restart);
}

#[tokio::main(flavor = "current_thread")]
async fn prove_through_a_restart() {
    let mut server = Server::start(keys(), &[]);
    let client = Client::new(&server.url(), Some(server.token.clone().into())).unwrap();
    let sealed = seal(StackedDrg2KiBV1_1, 1);
    server.write("c1", &sealed.json());
    let id = succeeds(&mut server.call("submit c1"))
        .trim_end()
        .to_owned();
    let is_proving = async || {
        let job = client
            .job(&id.parse().unwrap(), Duration::ZERO)
            .await
            .unwrap();
        job.state == JobState::Proving
    };
    until("it is being proved", is_proving).await;
    server.process.restart();
    server.process.wait_for_port(server.port);

    // The server answers requests during the seconds that it takes to load the key again.
    assert_cancels(&server);

    let job: JobView =
        serde_json::from_str(&succeeds(&mut server.call("submit c1 --json -o proof"))).unwrap();
    assert_eq!((job.id.as_str(), job.test_key), (id.as_str(), true));
    let attempts: Vec<_> = job.partitions[0]
        .attempts
        .iter()
        .map(|a| (a.via, a.outcome))
        .collect();
    assert_eq!(
        attempts,
        [Outcome::LeaseLost, Outcome::Proved].map(|o| (Via::Queue, Some(o)))
    );
    assert_eq!(job.state, JobState::Done);
    let proof = fs::read(server.folder.path().join("proof")).unwrap();
    assert!(sealed.is_proved_by(&proof));
    assert!(!seal(StackedDrg2KiBV1_1, 2).is_proved_by(&proof));

    server.process.signal("TERM");
    assert!(
        eventually("it exits", async || server.process.exit_status())
            .await
            .success()
    );
    assert!(!server.process.log().contains(server.token.trim_end()));
}

#[tokio::test]
async fn serve_logs_the_port_that_the_system_gave_it() {
    let folder = tempfile::tempdir().unwrap();
    let serve = "serve --listen 127.0.0.1:0 --data-dir data";
    let server = Process::start(
        "serve",
        in_folder(folder.path(), tenfold_with_small_key(), serve),
    );
    let url = eventually("it listens", async || {
        let log = server.log();
        let (url, _) = log.split_once("listening on ")?.1.split_once('\n')?;
        Some(url.to_owned())
    });
    let status = succeeds(tenfold().args(["status", "--coordinator", &url.await]));
    assert!(status.contains("There are no jobs."), "{status}");
}

#[test]
fn an_open_api_beyond_loopback_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    for arguments in [
        "serve --listen 0.0.0.0:0",
        "coordinator --listen 0.0.0.0:0 --amqp-url x --redis-url x --store-url x",
    ] {
        let refusal = fails(&mut in_folder(folder.path(), tenfold(), arguments), 1);
        assert!(
            refusal.contains("--tokens FILE, or --allow-anonymous"),
            "{refusal}"
        );
    }
}

#[test]
fn no_secret_shows_in_help_or_in_the_error_for_a_bad_url() {
    let folder = tempfile::tempdir().unwrap();
    let good = [
        (
            "TENFOLD_AMQP_URL",
            format!("amqp://user:{SECRET}@127.0.0.1:1"),
        ),
        (
            "TENFOLD_REDIS_URL",
            format!("redis://:{SECRET}@127.0.0.1:1"),
        ),
        ("TENFOLD_STORE_URL", "objects".to_owned()),
        ("TENFOLD_TOKEN", SECRET.to_owned()),
    ];
    let run = |arguments: &str| {
        let mut command = in_folder(folder.path(), tenfold(), arguments);
        command.envs(good.clone());
        command
    };
    for command in ["coordinator", "worker", "submit", "workers drain"] {
        let help = succeeds(&mut run(&format!("{command} --help")));
        assert!(
            help.contains("TENFOLD_") && !help.contains(SECRET),
            "{help}"
        );
    }
    for (command, variable, scheme) in [
        ("coordinator", "TENFOLD_AMQP_URL", "amqp"),
        ("coordinator", "TENFOLD_REDIS_URL", "redis"),
        ("coordinator", "TENFOLD_STORE_URL", "s3"),
        ("worker", "TENFOLD_AMQP_URL", "amqp"),
        ("worker", "TENFOLD_COORDINATOR", "http"),
    ] {
        let bad = format!("{scheme}://user:{SECRET}@127.0.0.1:port");
        let refusal = fails(run(command).env(variable, bad), 1);
        assert!(
            refusal.contains("URL") && !refusal.contains(SECRET),
            "{refusal}"
        );
    }
}

/// The coordinator opens the store before it looks for key files, and opening sends no request. So
/// even without the refusal, it would stop at the missing key files before reaching any server.
#[test]
fn a_bucket_without_credentials_is_refused_rather_than_left_to_the_clouds_metadata() {
    let folder = tempfile::tempdir().unwrap();
    for store in ["s3://bucket", "gs://bucket", "az://container"] {
        let services = "--amqp-url amqp://127.0.0.1:1 --redis-url redis://127.0.0.1:1";
        let arguments = format!("coordinator --keys . {services} --store-url {store}");
        let refusal = fails(&mut in_folder(folder.path(), tenfold(), &arguments), 1);
        assert!(refusal.contains("no credentials"), "{refusal}");
    }
}
