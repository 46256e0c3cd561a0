//! The checks of the external processors in damocles-worker.toml or ext-prover.cfg.

use clap::CommandFactory;
use tenfold_bridge::damocles::Stage;
use tenfold_common::text::plain;

use super::{Config, Findings};
use crate::Cli;
use crate::environment::without_variables;

/// Where each stage's processors are listed, and how many tasks one of them gets by default.
const SECTIONS: [(&str, Stage, Option<u64>); 5] = [
    ("processors.c2", Stage::C2, None),
    ("processors.snap_prove", Stage::SnapProve, None),
    ("processors.window_post", Stage::WindowPost, None),
    ("WdPost", Stage::WindowPost, Some(1)),
    ("WinPost", Stage::WinningPost, Some(1)),
];

pub(super) fn check(findings: &mut Findings, config: &Config) -> anyhow::Result<()> {
    for (section, stage, concurrent) in SECTIONS {
        for processor in config.tables(section)? {
            let args: Vec<String> = processor.get("args")?.unwrap_or_default();
            let has = |word| {
                args.iter()
                    .flat_map(|it| it.split(' '))
                    .any(|it| it == word)
            };
            if !(has("bridge") && has("damocles")) {
                continue;
            }
            let concurrent = processor.get("concurrent")?.or(concurrent);
            let mut faults = faults_of_arguments(stage, &args);
            faults.extend(faults_of_settings(config, &processor, stage, concurrent)?);
            if faults.is_empty() {
                let mut detail = format!("the bridge serves {}", stage.name());
                if stage.kind().is_post() {
                    detail += ", which has no fallback if the cluster is down";
                }
                findings.pass(section, detail);
            }
            for (detail, remedy) in faults {
                findings.fail(section, detail, remedy);
            }
        }
    }
    if findings.0.is_empty() {
        let remedy = "add one whose arguments start with \"bridge\", \"damocles\"";
        findings.fail("processors", "none of them is a tenfold bridge", remedy);
    }
    Ok(())
}

/// What is wrong, and the remedy.
type Fault = (String, String);

fn faults_of_arguments(stage: Stage, args: &[String]) -> Vec<Fault> {
    let command = ["tenfold"]
        .into_iter()
        .chain(args.iter().map(String::as_str));
    if let Err(error) = without_variables(Cli::command()).try_get_matches_from(command) {
        let error = error.to_string();
        let reason = plain(error.lines().next().unwrap_or_default(), 200);
        let remedy = "correct args, one word to a string, by `tenfold bridge damocles --help`";
        return vec![(format!("the bridge exits with {reason}"), remedy.into())];
    }
    let (name, mut faults) = (stage.name(), Vec::new());
    let words = || args.iter().flat_map(|arg| arg.splitn(2, '='));
    let given = words().skip_while(|&word| word != "--stage").nth(1);
    let given = given.unwrap_or(Stage::C2.name());
    if given != name {
        let detail = format!(
            "the bridge serves {}, so Damocles will not start",
            plain(given, 40)
        );
        faults.push((detail, format!("pass \"--stage\", \"{name}\"")));
    }
    if words().any(|word| word == "--test-keys") {
        let detail = "--test-keys lets through proofs that the chain rejects";
        faults.push((detail.into(), "remove it, unless this is a trial".into()));
    }
    faults
}

fn faults_of_settings(
    config: &Config,
    processor: &Config,
    stage: Stage,
    concurrent: Option<u64>,
) -> anyhow::Result<Vec<Fault>> {
    let mut faults = Vec::new();
    let mut add = |detail: &str, remedy: &str| faults.push((detail.into(), remedy.into()));
    if processor.get::<String>("bin")?.is_none() {
        add(
            "without bin, Damocles starts its own prover",
            "set bin to tenfold's path",
        );
    }
    if concurrent.is_some_and(|tasks| tasks <= 1) {
        add(
            "each task waits for the one before it",
            "set concurrent = 16",
        );
    }
    if processor
        .get::<Vec<String>>("locks")?
        .is_some_and(|it| !it.is_empty())
    {
        add(
            "a task keeps its locks while it waits for the cluster",
            "remove locks",
        );
    }
    if processor.get("auto_restart")? == Some(false) {
        add(
            "if the bridge exits, its stage stops",
            "remove auto_restart",
        );
    }
    for table in ["processors.limitation.concurrent", "processors.limit"] {
        let name = format!("{table}.{}", stage.name());
        let limit = config.get::<u64>(&name)?;
        if let Some(limit) = limit.filter(|&limit| limit < concurrent.unwrap_or(2)) {
            let detail = format!("{name} lets only {limit} of its tasks run at once");
            add(&detail, "raise that to the processor's concurrent");
        }
    }
    Ok(faults)
}
