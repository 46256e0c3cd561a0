//! The checks of a Curio process's layers.

use std::time::Duration;

use anyhow::Context;
use serde::de::DeserializeOwned;
use tenfold_common::text::plain;

use super::{Config, Findings};

/// Curio's defaults.
const MAX_PENDING: i64 = 10;
const PROVE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// More calls than a Curio process has under way, even while the cluster is down.
const AMPLE: i64 = 1000;

/// A later layer overrides an earlier one.
fn setting<T: DeserializeOwned>(layers: &[Config], name: &str) -> anyhow::Result<Option<T>> {
    let mut values = layers.iter().rev().map(|layer| layer.get(name).transpose());
    values.find_map(|value| value).transpose()
}

pub(super) fn check(findings: &mut Findings, layers: &[Config]) -> anyhow::Result<()> {
    let enabled = |names: &[&'static str]| {
        let mut enabled = Vec::new();
        for name in names {
            let is_on = setting(layers, &format!("Subsystems.{name}"))? == Some(true);
            enabled.extend(is_on.then_some(*name));
        }
        anyhow::Ok(enabled.join(" and "))
    };
    let post = enabled(&["EnableWindowPost", "EnableWinningPost"])?;
    let sealing = enabled(&["EnablePoRepProof", "EnableUpdateProve", "EnableProofShare"])?;

    let (name, mut base) = ("Cuzk.Address", layers.iter());
    let base = base.find(|it| it.path.file_stem().is_some_and(|stem| stem == "base"));
    let in_base = base.map(|it| it.get::<String>(name)).transpose()?.flatten();
    let address = plain(&setting::<String>(layers, name)?.unwrap_or_default(), 200);
    if address.is_empty() {
        let remedy = "set it to the bridge's --listen, and name every layer of the process here";
        findings.fail(name, "it is not set, so Curio sends no proof", remedy);
        return Ok(());
    } else if let Some(("http" | "https", _)) = address.split_once("://") {
        let detail = "gRPC cannot connect to a URL, so every proof fails";
        findings.fail(name, detail, "write it as HOST:PORT or unix:///PATH");
    } else if in_base.is_some_and(|it| !it.is_empty()) {
        let detail = "it is in the base layer, so every Curio process sends its PoSt there";
        findings.fail(name, detail, "move it to a layer of its own");
    } else {
        findings.pass(name, &address);
    }

    match (post.is_empty(), sealing.is_empty()) {
        (true, _) => findings.pass("PoSt", "this process runs none"),
        (false, true) => findings.pass(
            "PoSt",
            format!("it goes to {address}, whose bridge needs --all-kinds or --forward"),
        ),
        (false, false) => findings.fail(
            "PoSt",
            format!("with {post} beside {sealing}, waiting sectors count against PoSt's limit"),
            "run PoSt in a Curio process of its own",
        ),
    }

    let name = "Cuzk.MaxPending";
    match setting(layers, name)?.unwrap_or(MAX_PENDING) {
        limit @ 1..AMPLE => findings.fail(
            name,
            format!("with {limit} calls under way, this process starts no proof, not even a PoSt"),
            format!("set MaxPending = {AMPLE}"),
        ),
        limit => findings.pass(name, limit),
    }

    let name = "Cuzk.ProveTimeout";
    let written = setting::<String>(layers, name)?.map(|it| humantime::parse_duration(&it));
    let limit = (written.transpose()).with_context(|| format!("{name} is not a time"))?;
    let limit = limit.unwrap_or(PROVE_TIMEOUT);
    let shown = humantime::format_duration(limit);
    match limit.is_zero() || limit >= PROVE_TIMEOUT {
        true => findings.pass(name, shown),
        false => findings.fail(
            name,
            format!("a call fails after {shown}, and ten failures give up a sector"),
            "set ProveTimeout = \"30m\", or more if the cluster's backlog can be hours long",
        ),
    }
    Ok(())
}
