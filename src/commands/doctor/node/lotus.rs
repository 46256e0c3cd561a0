//! The checks of a running Lotus miner. None of them joins it as a worker.

use std::path::PathBuf;

use tenfold_bridge::lotus_worker::{MinerApi, MinersWorker};
use tenfold_circuit::Kind;

use super::{Config, Findings};
use crate::flags::MinerFlags;

/// Each kind of PoSt, with the setting that turns off the miner's own prover for it.
const BUILT_IN: [(Kind, &str); 2] = [
    (Kind::WindowPost, "Proving.DisableBuiltinWindowPoSt"),
    (Kind::WinningPost, "Proving.DisableBuiltinWinningPoSt"),
];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    miner: MinerFlags,

    /// The miner's config.toml [default: that in --miner-repo]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Check for both kinds of PoSt, even if no bridge takes them yet
    #[arg(long)]
    post: bool,
}

pub(super) async fn check(findings: &mut Findings, args: &Args) -> anyhow::Result<()> {
    let miner = args.miner.api()?;
    let asked = async { anyhow::Ok((miner.identify().await?, miner.workers().await?)) }.await;
    let remedy = "start the miner, or correct MINER_API_INFO";
    let Some((identity, workers)) = findings.require("miner", asked, remedy) else {
        return Ok(());
    };
    let (actor, size) = (identity.actor, identity.sector_size);
    findings.pass("miner", format!("{actor}, with {size} sectors"));
    check_workers(findings, &workers);

    let is_taken = |kind| workers.iter().any(|it| it.is_bridge() && it.takes(kind));
    let posts = BUILT_IN
        .iter()
        .filter(|(kind, _)| args.post || is_taken(*kind));
    let posts: Vec<_> = posts.collect();
    if posts.is_empty() {
        findings.pass("PoSt", "no bridge takes it");
        return Ok(());
    }
    check_storage(findings, &miner).await;
    let in_repo = || Some(args.miner.miner_repo.as_ref()?.join("config.toml"));
    let Some(path) = args.config.clone().or_else(in_repo) else {
        let detail = "the API does not tell whether the built-in prover is on";
        findings.fail("PoSt", detail, "pass --config or --miner-repo");
        return Ok(());
    };
    let config = Config::read(&path)?;
    for (kind, setting) in posts {
        match config.get(setting)? {
            Some(true) => findings.fail(
                kind.title(),
                "the built-in prover is off, so nothing takes over when the bridge leaves",
                format!("set {setting} = false"),
            ),
            _ => findings.pass(kind.title(), "the built-in prover can take over"),
        }
    }
    Ok(())
}

fn check_workers(findings: &mut Findings, workers: &[MinersWorker]) {
    let remedy =
        "start `tenfold bridge lotus-worker`, or read in its log why it does not offer this";
    if !workers.iter().any(MinersWorker::is_bridge) {
        findings.fail("bridge", "none has joined the miner", remedy);
    }
    for (kind, task) in [
        (Kind::PoRep, "Commit2"),
        (Kind::Snap, "ProveReplicaUpdate2"),
    ] {
        let takers = workers.iter().filter(|worker| worker.takes(kind));
        match takers.map(MinersWorker::name).collect::<Vec<_>>()[..] {
            [] => findings.fail(task, "no worker takes it, so its sectors wait", remedy),
            ref names => findings.pass(task, format!("it goes to {}", names.join(" or "))),
        }
    }
}

async fn check_storage(findings: &mut Findings, miner: &MinerApi) {
    let tried = findings.require(
        "storage",
        miner.try_storage().await,
        "check the miner's log",
    );
    for (server, outcome) in tried.into_iter().flatten() {
        match outcome {
            Ok(()) => findings.pass("storage", format!("{server} answers")),
            Err(why) => findings.fail(
                "storage",
                format!("cannot use {server}, so a PoSt would fail here: {why}"),
                "open it to this machine, with API.RemoteListenAddress if it is the miner's own",
            ),
        }
    }
}
