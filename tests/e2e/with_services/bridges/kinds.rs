//! SnapDeals and PoSt through the bridges.

use std::fs;
use std::path::Path;

use bytes::Bytes;
use prost::encoding::uint64;
use serde_json::Value;
use tenfold_circuit::{AnyInput, CircuitSpec, Kind, Miner, SAMPLE_MINER, SectorSize};
use tenfold_common::api::{JobView, Outcome};
use tenfold_testkit::{Process, eventually, free_port, until};
use tonic::transport::Channel;
use tonic::{Request, Response};

use super::nodes::{Call, Sector};
use crate::curio_client::{
    ask_curio, channel, completed, other_prover, prove_request, vanilla_submit,
};
use crate::simulator::Simulator;
use crate::support::{CIRCUIT, SIZE, keys, sample_of, succeeds, tenfold};
use crate::with_services::cluster::TEST_KEY_QUEUES;
use crate::with_services::rig::Coordinators;

const ALL_KINDS: &str = "--kind=porep,snap,window-post,winning-post";
const ALL_IS_WELL: &str = "live workers hold the WindowPoSt and WinningPoSt keys";

/// A bridge with `--all-kinds`, and Curio's connection to it.
struct Curio {
    bridge: Process,
    channel: Channel,
}

impl Curio {
    fn start(cluster: &Coordinators, flags: &[&str]) -> Self {
        let port = free_port();
        let mut command = cluster.command(["bridge", "curio", "--all-kinds"].iter().chain(flags));
        command.arg(format!("--listen=127.0.0.1:{port}"));
        let mut bridge = Process::start("bridge", command);
        bridge.wait_for_port(port);
        let channel = channel(&format!("http://127.0.0.1:{port}"));
        Self { bridge, channel }
    }

    fn send(&self, request: Bytes) -> Call {
        Call::new(ask_curio(self.channel.clone(), request))
    }

    async fn refusal(&self, request: Bytes) -> String {
        self.send(request).answer().await.unwrap_err()
    }

    async fn logs(&self, text: &str) {
        until(text, async || self.bridge.log().contains(text)).await;
    }
}

/// Curio's request for a sample. For PoRep, that must be the sample of seed 1.
fn request(input: &AnyInput) -> Bytes {
    let circuit = input.statement().circuit();
    match circuit.kind() {
        Kind::PoRep => Sector::new(input.to_json(), SAMPLE_MINER, 1).for_curio(),
        // As the proof market sends it.
        Kind::Snap => prove_request(vanilla_submit(input, 0)),
        _ => prove_request(vanilla_submit(input, circuit.sector_size().bytes())),
    }
}

/// One input of each kind, and a second partition of the WindowPoSt's deadline.
fn every_kind() -> Vec<AnyInput> {
    let firsts = Kind::ALL.iter().map(|&kind| sample_of(kind, 1));
    firsts.chain([sample_of(Kind::WindowPost, 2)]).collect()
}

/// Asserts that the stock verifier accepts the proof, under the keys in `keys`.
pub(super) fn assert_valid(keys: &Path, input: &AnyInput, proof: &[u8]) {
    assert_valid_for((SAMPLE_MINER, 1), keys, input, proof);
}

/// The same for any sector. Only a PoRep's verifier needs its miner and number.
pub(super) fn assert_valid_for(sector: (Miner, u64), keys: &Path, input: &AnyInput, proof: &[u8]) {
    let (folder, mut verify) = (tempfile::tempdir().unwrap(), tenfold());
    fs::write(folder.path().join("input"), input.to_json()).unwrap();
    fs::write(folder.path().join("proof"), proof).unwrap();
    verify.current_dir(&folder).env("TENFOLD_KEYS", keys);
    verify.args(["verify", "input", "proof", "--test-keys", "--stock"]);
    if input.statement().circuit().kind() == Kind::PoRep {
        let (miner, number) = sector;
        verify.args([format!("--miner={miner}"), format!("--sector={number}")]);
    }
    succeeds(&mut verify);
}

/// Waits until the bridges' coordinator counts this many workers for some circuit. It may learn of a
/// worker a moment after the other one does.
pub(super) async fn wait_for_workers(cluster: &Coordinators, count: usize) {
    let are_counted = async || {
        let status = succeeds(&mut cluster.command(["status", "--json"]));
        let status: Value = serde_json::from_str(&status).unwrap();
        let mut circuits = status["queue"]["circuits"].as_array().unwrap().iter();
        circuits.any(|circuit| circuit["workers"] == count)
    };
    until("the workers are counted", are_counted).await;
}

/// Whether a worker has an attempt at a sector's job, and that attempt's outcome passes `test`.
fn has_attempt(jobs: &[JobView], worker: &str, test: fn(Option<Outcome>) -> bool) -> bool {
    let sealing = jobs.iter().filter(|job| !job.circuit.kind().is_post());
    let mut attempts = sealing
        .flat_map(|job| &job.partitions)
        .flat_map(|it| &it.attempts);
    attempts.any(|it| it.worker_name.as_str() == worker && test(it.outcome))
}

/// Sends every kind at once to a cluster of the workers `one` and `two`. Calls `kill` with the index
/// of one that is proving a sector, and checks that every call still gets a valid proof.
async fn prove_every_kind_and_kill(cluster: &Coordinators, keys: &Path, kill: impl FnOnce(usize)) {
    wait_for_workers(cluster, 2).await;
    let (curio, inputs) = (Curio::start(cluster, &[]), every_kind());
    curio.logs(ALL_IS_WELL).await;
    let call = |input| tokio::spawn(ask_curio(curio.channel.clone(), request(input)));
    let calls: Vec<_> = inputs.iter().map(call).collect();

    let names = ["one", "two"];
    let busy = async || {
        let jobs = cluster.jobs().await;
        let is_busy = |name: &&str| has_attempt(&jobs, name, |outcome| outcome.is_none());
        (names.iter().position(is_busy)).filter(|_| jobs.len() == inputs.len())
    };
    let victim = eventually("a worker is proving a sector", busy).await;
    kill(victim);
    for (input, call) in inputs.iter().zip(calls) {
        assert_valid(keys, input, &call.await.unwrap().unwrap());
    }
    let jobs = cluster.jobs().await;
    let is_lost = |outcome| matches!(outcome, Some(Outcome::LeaseLost | Outcome::Superseded));
    assert!(has_attempt(&jobs, names[victim], is_lost), "{jobs:#?}");
    assert_eq!(jobs.len(), inputs.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn all_four_kinds_get_simulated_proofs_at_once_although_a_worker_dies() {
    let trapdoor = Simulator::of_kinds(SIZE, Kind::ALL);
    let flags = ["--lease=4s", "--winning-post-deadline=10m"];
    let cluster = Coordinators::start(trapdoor.keys.path(), &flags, &[]).await;
    let provers = [(); 2].map(|()| trapdoor.fork(Kind::ALL));
    // A worker that held a WindowPoSt would take no sector, so only the sectors' proofs wait.
    for statement in [Kind::PoRep, Kind::Snap].map(|kind| sample_of(kind, 1).statement()) {
        provers
            .iter()
            .for_each(|prover| prover.hold_any(&statement));
    }
    let start =
        |index: usize| cluster.simulated_worker(["one", "two"][index], provers[index].clone());
    let workers = [0, 1].map(start);
    let kill = |victim: usize| {
        workers[victim].abort();
        provers[1 - victim].release();
    };
    let _releases = provers.each_ref().map(|prover| prover.release_on_drop());
    prove_every_kind_and_kill(&cluster, trapdoor.keys.path(), kill).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow: makes three more test keys, and a real proof of each kind"]
async fn all_four_kinds_get_real_proofs_at_once_although_a_worker_is_killed() {
    let _queues = TEST_KEY_QUEUES.lock().await;
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for name in [CIRCUIT.vk_file_name(), CIRCUIT.params_file_name()] {
        fs::hard_link(keys().join(&name), folder.path().join(&name)).unwrap();
    }
    let generate =
        "keys generate-test --sector-size=2KiB --kind=snap,window-post,winning-post --keys";
    succeeds(tenfold().args(generate.split(' ')).arg(folder.path()));

    // Two workers share this machine's cores, so a WinningPoSt may take longer than an epoch.
    let cluster = Coordinators::start(folder.path(), &["--winning-post-deadline=30m"], &[]).await;
    let mut workers = ["one", "two"].map(|name| cluster.real_worker(name, &[ALL_KINDS]));
    prove_every_kind_and_kill(&cluster, folder.path(), |victim| workers[victim].kill()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_post_that_the_cluster_cannot_serve_fails_or_falls_back_and_a_sector_waits() {
    let trapdoor = Simulator::of_kinds(SIZE, &[Kind::Snap, Kind::WindowPost]);
    let keys = trapdoor.keys.path();
    let mut cluster = Coordinators::start(keys, &["--lease=4s"], &[]).await;
    let [snap, window, winning] =
        [Kind::Snap, Kind::WindowPost, Kind::WinningPost].map(|kind| sample_of(kind, 1));
    let fallback_port = free_port();
    let alone = Curio::start(&cluster, &[]);
    let backed = Curio::start(
        &cluster,
        &[&format!("--fallback=127.0.0.1:{fallback_port}")],
    );

    // The coordinator has the verifying key, which is not enough.
    alone
        .logs("cannot prove PoSt: no live worker holds a WindowPoSt key")
        .await;
    let error = alone.refusal(request(&window)).await;
    assert_eq!(
        error,
        "status 2: no live worker holds the 2KiB WindowPoSt key"
    );
    let error = alone.refusal(request(&winning)).await;
    assert!(
        error.contains("lacks the 2KiB WinningPoSt verifying key"),
        "{error}"
    );
    let error = backed.refusal(request(&window)).await;
    assert!(
        error.contains("WindowPoSt key; the fallback failed too"),
        "{error}"
    );
    assert!(cluster.jobs().await.is_empty());

    // This fallback's proof is the request as it arrived.
    let echo =
        |call: Request<Bytes>| async { Ok(Response::new(completed(call.into_inner().into()))) };
    let _fallback = other_prover(fallback_port, echo).await;
    let assert_falls_back = async |call: Call, input| {
        assert!(call.answer().await.unwrap() == request(input));
    };
    assert_falls_back(backed.send(request(&winning)), &winning).await;

    // The only worker dies while it has the partition.
    let prover = trapdoor.fork(&[Kind::WindowPost]);
    let _release = prover.release_on_drop();
    prover.hold_any(&window.statement());
    let worker = cluster.simulated_worker("doomed", prover.clone());
    wait_for_workers(&cluster, 1).await;
    let other = sample_of(Kind::WindowPost, 2);
    assert_valid(
        keys,
        &other,
        &backed.send(request(&other)).answer().await.unwrap(),
    );
    let calls = [&alone, &backed].map(|curio| curio.send(request(&window)));
    let is_known = |curio: &Curio| curio.bridge.log().contains("found the job again");
    until("both calls wait", async || {
        is_known(&alone) || is_known(&backed)
    })
    .await;
    drop(worker);
    let [failing, falling_back] = calls;
    assert!(
        failing
            .answer()
            .await
            .unwrap_err()
            .contains("no live worker")
    );
    assert_falls_back(falling_back, &window).await;

    cluster.front.kill();
    let waiting = backed.send(request(&snap));
    backed.logs("holding a call: cannot reach").await;
    assert!(
        alone
            .refusal(request(&window))
            .await
            .contains("cannot reach")
    );
    assert_falls_back(backed.send(request(&window)), &window).await;
    cluster.front.restart();
    let _worker = cluster.simulated_worker("sealer", trapdoor.fork(&[Kind::Snap]));
    assert_valid(keys, &snap, &waiting.answer().await.unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_call_names_its_fault_and_a_stop_waits_for_a_post() {
    let trapdoor = Simulator::of_kinds(SIZE, &[Kind::WindowPost]);
    let cluster = Coordinators::start(trapdoor.keys.path(), &[], &[]).await;
    let prover = trapdoor.fork(&[Kind::WindowPost]);
    let _release = prover.release_on_drop();
    let _worker = cluster.simulated_worker("one", prover.clone());
    wait_for_workers(&cluster, 1).await;
    let (mut curio, window) = (Curio::start(&cluster, &[]), sample_of(Kind::WindowPost, 1));

    // In protobuf a later value of a field replaces the earlier one.
    let with = |mut submit: Vec<u8>, field, value: u64| {
        uint64::encode(field, &value, &mut submit);
        submit
    };
    let good = vanilla_submit(&window, SIZE.bytes());
    for (submit, reason) in [
        (
            with(with(Vec::new(), 2, 3), 4, 10),
            "could read none of the sectors",
        ),
        (with(good.clone(), 3, 8 << 20), "given as 8388608"),
        (with(good.clone(), 4, 0), "registered_proof"),
        (with(good.clone(), 2, 9), "no known proof_kind"),
        // A second copy of the message repeats its sectors.
        (good.repeat(2), "(HTTP 400)"),
        (
            vanilla_submit(&sample_of(Kind::Snap, 1), 0),
            "this is a 2KiB SnapDeals",
        ),
    ] {
        let error = curio.refusal(prove_request(submit)).await;
        assert!(error.contains(reason), "{error}");
    }

    prover.hold_any(&window.statement());
    let call = curio.send(request(&window));
    curio.logs("submitted").await;
    curio.bridge.signal("TERM");
    curio.logs("stopping once").await;
    prover.release();
    assert_valid(trapdoor.keys.path(), &window, &call.answer().await.unwrap());
    let status = eventually("it exits", async || curio.bridge.exit_status()).await;
    assert!(status.success());
}

/// Starts a cluster with a test key for this kind at 32 GiB, and has `is_kept` check what becomes of
/// a call to a bridge without `--test-keys`.
async fn a_test_keys_proof_needs_the_flag(
    kind: Kind,
    is_kept: impl AsyncFnOnce(&Curio, Call, &str),
) {
    let circuit = CircuitSpec::new(kind, SectorSize::GiB32);
    let trapdoor = Simulator::of_kinds(circuit.sector_size(), &[kind]);
    let cluster = Coordinators::start(trapdoor.keys.path(), &[], &[]).await;
    let _worker = cluster.simulated_worker("one", trapdoor.fork(&[kind]));
    wait_for_workers(&cluster, 1).await;
    let input = AnyInput::sample(circuit, 1);

    let trial = Curio::start(&cluster, &["--test-keys"]);
    let proof = trial.send(request(&input)).answer().await.unwrap();
    assert_valid(trapdoor.keys.path(), &input, &proof);

    let curio = Curio::start(&cluster, &[]);
    let reason = format!("proves {circuit} sectors with a test key");
    is_kept(&curio, curio.send(request(&input)), &reason).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_post_under_a_test_key_fails_at_the_chains_sizes() {
    a_test_keys_proof_needs_the_flag(Kind::WinningPost, async |_, call, reason| {
        assert!(call.answer().await.unwrap_err().contains(reason));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn snapdeals_under_a_test_key_is_held_at_the_chains_sizes() {
    a_test_keys_proof_needs_the_flag(Kind::Snap, async |curio, call, reason| {
        curio
            .logs(&format!("holding a call: the cluster {reason}"))
            .await;
        assert!(call.is_pending());
    })
    .await;
}
