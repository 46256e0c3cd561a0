//! A worker that starts with an empty folder, one URL and one token.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use tempfile::{NamedTempFile, TempDir, tempdir};
use tenfold_circuit::CircuitSpec;
use tenfold_client::Client;
use tenfold_common::api::WorkerDetails;
use tenfold_common::net::http_client;
use tenfold_common::secret::Secret;
use tenfold_coordinator::tokens::{Role, TokenFile};
use tenfold_testkit::{Process, TIMEOUT, eventually, free_port, until};

use crate::machines::key_list;
use crate::simulator::Simulator;
use crate::support::{
    CIRCUIT, SIZE, SMALL_CIRCUIT, fails, small_keys, succeeds, tenfold, tenfold_with_keys_in,
    tenfold_with_small_key,
};

/// A coordinator's process, and what its workers need.
struct Site {
    circuit: CircuitSpec,
    url: String,
    admin: Secret,
    worker: Secret,
    submitter: Secret,
    list: NamedTempFile,
    _process: Process,
    _folder: TempDir,
}

impl Site {
    /// Runs `server` in a new folder, with tokens. Its workers expect the circuit's files in `keys`.
    fn start(mut server: Command, circuit: CircuitSpec, keys: &Path) -> Self {
        let (folder, port) = (tempdir().unwrap(), free_port());
        let tokens = TokenFile::new(folder.path().join("tokens"));
        let [admin, worker, submitter] = [Role::Admin, Role::Worker, Role::Submitter].map(|role| {
            tokens
                .create(role.to_string().parse().unwrap(), role)
                .unwrap()
        });
        server.current_dir(&folder).arg("--tokens=tokens");
        server.arg(format!("--listen=127.0.0.1:{port}"));
        let mut process = Process::start("server", server);
        process.wait_for_port(port);
        Self {
            url: format!("http://127.0.0.1:{port}"),
            admin,
            worker,
            submitter,
            circuit,
            list: key_list(keys, &[circuit.params_file_name(), circuit.vk_file_name()]),
            _process: process,
            _folder: folder,
        }
    }

    fn serve(circuit: CircuitSpec, keys: &Path) -> Self {
        let mut serve = tenfold_with_keys_in(keys);
        serve.args(["serve", "--no-prover", "--kind", circuit.kind().name()]);
        Self::start(serve, circuit, keys)
    }

    fn command(&self, token: &Secret, arguments: &str) -> Command {
        let mut command = tenfold();
        command.env("TENFOLD_COORDINATOR", &self.url);
        command.env("TENFOLD_TOKEN", token.expose());
        command.args(arguments.split(' '));
        command
    }

    fn worker(&self, keys: &Path) -> Command {
        let fetch = "worker --fetch-keys --key-source=coordinator --sector-size=2KiB --test-keys";
        let mut worker = self.command(&self.worker, fetch);
        worker.env("TENFOLD_KIND", self.circuit.kind().name());
        worker.env("TENFOLD_KEY_LIST", self.list.path());
        worker.env("TENFOLD_KEYS", keys).arg("--name=rented");
        worker
    }

    async fn worker_when(&self, what: &str, holds: impl Fn(&WorkerDetails) -> bool) {
        let admin = Client::new(&self.url, Some(self.admin.clone())).unwrap();
        let is_so = async || admin.worker_details().await.unwrap().iter().any(&holds);
        until(what, is_so).await;
    }
}

/// Holds the lock on downloading the proving key, as another process that shares the folder would.
fn hold_up_download(circuit: CircuitSpec, folder: &Path) -> File {
    let lock = File::create(folder.join(circuit.params_file_name() + ".lock")).unwrap();
    lock.lock().unwrap();
    lock
}

fn is_fetching(worker: &WorkerDetails) -> bool {
    (worker.starting.as_ref()).is_some_and(|it| it.step == "fetching a .params")
}

#[tokio::test]
async fn a_worker_shows_as_starting_while_it_fetches_its_keys_through_the_coordinator() {
    let (site, folder) = (Site::serve(SMALL_CIRCUIT, small_keys()), tempdir().unwrap());
    let held = hold_up_download(SMALL_CIRCUIT, folder.path());
    let _worker = Process::start("worker", site.worker(folder.path()));
    site.worker_when("it is fetching", is_fetching).await;
    let table = succeeds(&mut site.command(&site.admin, "workers"));
    assert!(table.contains("is starting: fetching a .params"), "{table}");

    drop(held);
    // It gets this name only with the right digest.
    let key = folder.path().join(SMALL_CIRCUIT.params_file_name());
    until("the key has arrived", async || key.exists()).await;
}

#[tokio::test]
async fn the_download_does_not_wait_for_the_circuit_and_a_starting_worker_exits_if_asked() {
    // Only PoRep's circuit takes long enough to record. Its proving key is never read here.
    let keys = Simulator::new(SIZE).keys;
    fs::write(keys.path().join(CIRCUIT.params_file_name()), "unread").unwrap();
    let site = Site::serve(CIRCUIT, keys.path());
    let (folder, cache) = (tempdir().unwrap(), tempdir().unwrap());
    let _held = hold_up_download(CIRCUIT, folder.path());
    let mut command = site.worker(folder.path());
    command.env("TENFOLD_CACHE_DIR", cache.path());
    let mut worker = Process::start("worker", command);
    let verifying_key = folder.path().join(CIRCUIT.vk_file_name());
    until("a key has arrived", async || verifying_key.exists()).await;
    let written = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    let recorded = written(&CIRCUIT.pce_path(cache.path()));
    assert!(recorded.is_none() || written(&verifying_key) < recorded);

    site.worker_when("it is known", |it| it.status() == "starting")
        .await;
    succeeds(&mut site.command(&site.admin, "workers drain rented --exit"));
    let status = eventually("it exits", async || worker.exit_status()).await;
    assert!(status.success());
    site.worker_when("it has left", |it| it.status() == "gone")
        .await;
}

/// The coordinator's services do not exist, and it needs none of them for this.
#[tokio::test]
async fn a_coordinator_passes_on_only_key_files_from_its_own_source_and_only_to_workers() {
    let (own, source) = (tempdir().unwrap(), tempdir().unwrap());
    let [params, vk] = [
        SMALL_CIRCUIT.params_file_name(),
        SMALL_CIRCUIT.vk_file_name(),
    ];
    fs::copy(small_keys().join(&vk), own.path().join(&vk)).unwrap();
    fs::write(source.path().join("secret"), "not a key").unwrap();
    let (mut coordinator, nobody) = (tenfold_with_small_key(), free_port());
    coordinator.args(["coordinator", "--store-url=objects"]);
    coordinator.arg(format!("--amqp-url=amqp://127.0.0.1:{nobody}"));
    coordinator.arg(format!("--redis-url=redis://127.0.0.1:{nobody}"));
    coordinator.env("TENFOLD_KEYS", own.path());
    coordinator.env("TENFOLD_KEY_SOURCE", source.path());
    let site = Site::start(coordinator, SMALL_CIRCUIT, small_keys());
    let folder = tempdir().unwrap();
    let error = fails(&mut site.worker(folder.path()), 1);
    assert!(
        error.contains("nor its --key-source has that file"),
        "{error}"
    );

    fs::write(source.path().join(&params), "0123456789").unwrap();
    let derived = CIRCUIT.derived_file_name();
    fs::write(own.path().join(&derived), "derived").unwrap();
    let (http, worker) = (http_client(TIMEOUT), &site.worker);
    for (token, name, range, status, text) in [
        (worker, &*params, "bytes=2-4", 206, "234"),
        (worker, &params, "bytes=8-99", 206, "89"),
        (worker, &params, "pages=1", 200, "0123456789"),
        (worker, &params, "bytes=10-11", 416, "only 10 bytes"),
        (worker, &derived, "", 200, "derived"),
        (worker, "secret", "", 404, "no such key file"),
        (worker, "..%2Ftokens", "", 404, "no such key file"),
        (&site.submitter, &params, "", 403, "may not do this"),
    ] {
        let request = http.get(format!("{}/v1/work/keys/{name}", site.url));
        let request = request.bearer_auth(token.expose()).header("range", range);
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), status, "{name} {range}");
        let body = response.text().await.unwrap();
        assert!(
            body == text || (status >= 400 && body.contains(text)),
            "{body}"
        );
    }
}
