//! From a bare machine to a worker: fetching keys, preparing, `doctor`, and the refusals at start.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use serde_json::{Map, Value, json};
use tempfile::{NamedTempFile, TempDir, tempdir};
use tenfold_circuit::{CircuitSpec, Published, SRS_FILE_NAME, SectorSize};
use tenfold_testkit::{Process, free_port, until};

use crate::simulator::Simulator;
use crate::support::{
    CIRCUIT, SIZE, SMALL_CIRCUIT, cache_dir, fails, small_keys, succeeds, tenfold,
    tenfold_with_keys, tenfold_with_keys_in, tenfold_with_small_key,
};

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// A file for `--key-list` that names these files of `folder`. `b2sum` computes the digests, so that
/// they do not depend on our code.
pub fn key_list(folder: &Path, names: &[String]) -> NamedTempFile {
    let entry = |name: &String| {
        let digest = succeeds(Command::new("b2sum").arg(folder.join(name)));
        (
            name.clone(),
            json!({"cid": "none", "digest": digest[..32], "sector_size": 0}),
        )
    };
    let list = NamedTempFile::new().unwrap();
    serde_json::to_writer(&list, &names.iter().map(entry).collect::<Map<_, _>>()).unwrap();
    list
}

/// The command of a worker or a coordinator that fetches test keys from `source` into `folder`. The
/// servers that it is told to connect to do not exist.
fn fetching(service: &str, source: &Path, folder: &Path, list: &NamedTempFile) -> Command {
    let mut command = tenfold_with_keys_in(folder);
    command.args([service, "--fetch-keys", "--sector-size=2KiB"]);
    command.arg(format!("--amqp-url=amqp://127.0.0.1:{}", free_port()));
    command.env(
        "TENFOLD_COORDINATOR",
        format!("http://127.0.0.1:{}", free_port()),
    );
    command.env("TENFOLD_KEY_SOURCE", source);
    command.env("TENFOLD_KEY_LIST", list.path());
    command
}

fn get(port: u16, path: &str) -> String {
    let (mut socket, mut answer) = (
        TcpStream::connect(("127.0.0.1", port)).unwrap(),
        String::new(),
    );
    write!(socket, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    socket.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn a_worker_with_a_pin_fetches_and_loads_the_derived_key_and_no_other() {
    let (source, folder) = (Simulator::new(SIZE).keys, tempdir().unwrap());
    let [derived, vk] = [CIRCUIT.derived_file_name(), CIRCUIT.vk_file_name()];
    let start = fs::read(source.path().join(&vk)).unwrap();
    fs::write(source.path().join(&derived), [start, vec![0; 99]].concat()).unwrap();
    let digest = succeeds(Command::new("b2sum").arg(source.path().join(&derived)));

    let list = key_list(source.path(), std::slice::from_ref(&vk));
    let refusal = |digest: &str| {
        let mut worker = fetching("worker", source.path(), folder.path(), &list);
        fails(
            worker.arg(format!("--derived-digest=porep-2KiB={digest}")),
            1,
        )
    };
    // The file has no points, which only loading it can find.
    let error = refusal(&digest[..32]);
    assert!(error.contains("it is not a derived key"), "{error}");
    assert_eq!(names_in(folder.path()), [derived, vk]);
    assert!(refusal(&"0".repeat(32)).contains("is in the way"));
}

#[tokio::test]
async fn a_worker_is_alive_while_it_fetches_its_keys_and_ready_afterwards() {
    let (folder, port) = (tempdir().unwrap(), free_port());
    let [params, vk] = [
        SMALL_CIRCUIT.params_file_name(),
        SMALL_CIRCUIT.vk_file_name(),
    ];
    let list = key_list(small_keys(), &[params.clone(), vk.clone()]);
    // Hold the download lock, as another process that shares the folder would.
    let other = File::create(folder.path().join(format!("{params}.lock"))).unwrap();
    other.lock().unwrap();

    let mut command = fetching("worker", small_keys(), folder.path(), &list);
    command.args(["--kind", SMALL_CIRCUIT.kind().name()]);
    command.arg(format!("--metrics-listen=127.0.0.1:{port}"));
    let mut worker = Process::start("worker", command);
    worker.wait_for_port(port);
    until("it waits", async || {
        worker.log().contains("waiting for another process")
    })
    .await;
    assert!(get(port, "/healthz").contains(" 200 ") && get(port, "/readyz").contains(" 503 "));
    other.unlock().unwrap();
    until("it is ready", async || {
        get(port, "/readyz").contains(" 200 ")
    })
    .await;
    assert!(get(port, "/metrics").contains("\ntenfold_worker_ready 1\n"));
    let record = params.replace(".params", ".tenfold-checked");
    assert_eq!(names_in(folder.path()), [params, record, vk]);
}

#[test]
fn a_coordinator_fetches_only_the_verifying_key_and_the_srs() {
    let (folder, store, port) = (tempdir().unwrap(), tempdir().unwrap(), free_port());
    let names = [SRS_FILE_NAME.to_owned(), CIRCUIT.vk_file_name()];
    let simulator = Simulator::new(SIZE);
    simulator.add_srs();
    let source = simulator.keys.path();
    fs::write(source.join(CIRCUIT.params_file_name()), "not to be fetched").unwrap();
    let list = key_list(source, &names);
    let mut command = fetching("coordinator", source, folder.path(), &list);
    command.arg(format!("--listen=127.0.0.1:{port}"));
    command.arg(format!("--redis-url=redis://127.0.0.1:{}", free_port()));
    command.env("TENFOLD_STORE_URL", store.path());
    Process::start("coordinator", command).wait_for_port(port);
    assert_eq!(names_in(folder.path()), names);
}

#[test]
fn fetch_asks_the_gateway_for_the_ceremonys_file_and_takes_no_other() {
    let (folder, gateway) = (
        tempdir().unwrap(),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let url = format!("http://{}/ipfs", gateway.local_addr().unwrap());
    let (asked, requests) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut socket in gateway.incoming().flatten() {
            let lines = BufReader::new(&socket).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            asked.send(head[0].clone()).unwrap();
            let _ = socket.write_all(b"HTTP/1.0 200 OK\r\n\r\nanother key");
        }
    });
    let mut fetch = tenfold();
    fetch
        .args(["keys", "fetch", "--sector-size=32GiB", "--keys"])
        .arg(folder.path());
    let error = fails(fetch.env("IPFS_GATEWAY", url), 1);
    let listed =
        Published::ceremony(&CircuitSpec::porep(SectorSize::GiB32).vk_file_name()).unwrap();
    assert!(
        error.contains(&listed.name) && error.contains(&listed.digest),
        "{error}"
    );
    assert_eq!(
        requests.recv().unwrap(),
        format!("GET /ipfs/{} HTTP/1.1", listed.cid)
    );
    let path = folder.path().join(&listed.name);
    assert!(!path.exists());

    fs::write(&path, "someone's file").unwrap();
    assert!(fails(&mut fetch, 1).contains("is in the way"));
    assert_eq!(fs::read(&path).unwrap(), b"someone's file");
}

/// A folder whose proving key is cut short.
fn truncated_key() -> TempDir {
    let (folder, params) = (tempdir().unwrap(), SMALL_CIRCUIT.params_file_name());
    fs::copy(
        small_keys().join(SMALL_CIRCUIT.vk_file_name()),
        folder.path().join(SMALL_CIRCUIT.vk_file_name()),
    )
    .unwrap();
    let mut start = File::open(small_keys().join(&params))
        .unwrap()
        .take(1 << 20);
    std::io::copy(
        &mut start,
        &mut File::create(folder.path().join(&params)).unwrap(),
    )
    .unwrap();
    folder
}

#[test]
fn a_worker_that_cannot_work_is_refused_at_start() {
    let worker = || {
        let mut command = tenfold_with_small_key();
        command.args([
            "worker",
            &format!("--amqp-url=amqp://127.0.0.1:{}", free_port()),
        ]);
        command.arg(format!("--coordinator=http://127.0.0.1:{}", free_port()));
        command.env("CUDA_VISIBLE_DEVICES", "");
        command
    };
    assert!(fails(worker().env_remove("TENFOLD_CPU"), 1).contains("pass --cpu"));
    let error = fails(worker().env_remove("TENFOLD_CPU").arg("--gpus=1"), 1);
    assert!(error.contains("no GPU 1: this machine has 0"), "{error}");
    assert!(fails(worker().arg("--fetch-keys"), 1).contains("needs --sector-size"));

    let (folder, params) = (truncated_key(), SMALL_CIRCUIT.params_file_name());
    let error = fails(worker().env("TENFOLD_KEYS", folder.path()), 1);
    assert!(
        error.contains(&params) && error.contains("cut short"),
        "{error}"
    );
}

#[test]
fn prepare_names_the_file_that_it_made() {
    let printed = succeeds(tenfold().args(["prepare", "circuit", "--sector-size=2KiB"]));
    assert_eq!(
        Path::new(printed.trim_end()),
        cache_dir().join("porep-2KiB.pce")
    );
    let mut kernels = tenfold();
    kernels
        .args(["prepare", "kernels"])
        .env("TENFOLD_NVRTC", "/absent");
    assert!(fails(&mut kernels, 1).contains("cannot load NVRTC"));
}

/// Runs `doctor`, and maps the name of each failed check to its detail and remedy.
pub fn failed_checks(doctor: &mut Command) -> Map<String, Value> {
    let output = doctor.output().unwrap();
    let findings: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    let failed = findings.iter().filter(|finding| finding["ok"] == false);
    let fault = |it: &Value| {
        let text = |field: &str| it[field].as_str().unwrap().to_owned();
        (
            text("check"),
            (text("detail") + " " + &text("remedy")).into(),
        )
    };
    let faults: Map<_, _> = failed.map(fault).collect();
    assert_eq!(output.status.success(), faults.is_empty());
    faults
}

#[test]
fn doctor_checks_the_keys_and_the_disk_of_a_machine_without_a_card() {
    let doctor = |keys: &TempDir| {
        let mut command = tenfold_with_small_key();
        command.args(["doctor", "--offline", "--json", "--sector-size=2KiB"]);
        command
            .env_remove("TENFOLD_CPU")
            .env("CUDA_VISIBLE_DEVICES", "");
        command.env("TENFOLD_KEYS", keys.path());
        command
    };
    let cut = failed_checks(&mut doctor(&truncated_key()));
    assert!(
        cut["2KiB WindowPoSt key"].to_string().contains("cut short"),
        "{cut:?}"
    );

    let empty = tempdir().unwrap();
    let report = String::from_utf8(doctor(&empty).output().unwrap().stdout).unwrap();
    assert!(report.contains("enough for the missing keys"), "{report}");
    let unknown = failed_checks(doctor(&empty).env("TENFOLD_CACHE_DIR", "/dev/null/cache"));
    assert!(
        unknown["disk"].to_string().contains("unknown"),
        "{unknown:?}"
    );
}

#[test]
#[ignore = "slow: compiles the kernels, and records the 32 GiB circuit"]
fn shipped_kernels_need_no_nvrtc_and_a_card_too_small_is_refused_with_the_sizes() {
    let (driver, shipped) = (tempdir().unwrap(), tempdir().unwrap());
    let emulator = tenfold_kernels::emulator::library(env!("CARGO_TARGET_TMPDIR").as_ref());
    std::os::unix::fs::symlink(emulator, driver.path().join("libcuda.so")).unwrap();
    let on_card = |arguments: &[&str]| {
        let mut command = tenfold_with_keys();
        command.args(arguments).env_remove("TENFOLD_CPU");
        command
            .env("LD_LIBRARY_PATH", driver.path())
            .env("TENFOLD_NVRTC", "/absent");
        command.env("TENFOLD_KERNELS_DIR", shipped.path());
        command
    };
    let doctor = |flags: &[&str]| on_card(&[&["doctor", "--offline"], flags].concat());
    assert!(
        failed_checks(&mut doctor(&["--json"]))["GPU 0"]
            .to_string()
            .contains("cannot load NVRTC")
    );

    let mut prepare = tenfold();
    prepare.envs(std::env::vars_os().filter(|(name, _)| name == "TENFOLD_NVRTC"));
    succeeds(
        prepare
            .args(["prepare", "kernels", "--arch=90", "-o"])
            .arg(shipped.path()),
    );
    let count = |flags: &[&str], words| succeeds(&mut doctor(flags)).matches(words).count();
    assert_eq!(
        count(
            &[],
            "GPU 0: emulator, 4.0 GiB holds the whole 2KiB key with its precomputed multiples"
        ),
        1
    );
    assert_eq!(
        count(&["--gpu-memory=2GiB"], "of the 2KiB key and streams"),
        1
    );
    assert_eq!(count(&["--gpus=0,0"], "room to sum it only in chunks"), 2);

    succeeds(&mut on_card(&["prepare", "circuit", "--sector-size=32GiB"]));
    let (absent, empty) = (format!("127.0.0.1:{}", free_port()), tempdir().unwrap());
    let mut worker = on_card(&["worker", "--sector-size=32GiB", "--fetch-keys"]);
    worker
        .arg(format!("--amqp-url=amqp://{absent}"))
        .arg(format!("--coordinator=http://{absent}"));
    worker
        .arg(format!("--key-source=http://{absent}"))
        .arg("--keys")
        .arg(empty.path());
    let error = fails(&mut worker, 1);
    assert!(
        error.contains("GPU 0 is too small") && error.contains("3.7 GiB of memory to spare"),
        "{error}"
    );
    assert_eq!(names_in(empty.path()), [""; 0]);
}
