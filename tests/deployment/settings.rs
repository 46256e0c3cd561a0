//! The settings that the binary lists in `--help`, and the files that must agree with that list.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use crate::run;

fn tenfold() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenfold"));
    command.env_clear();
    command
}

struct Flag {
    name: String,
    is_switch: bool,
    is_required: bool,
}

/// Maps each environment variable in the `--help` of a command to its flag.
fn flags(command: &[&str]) -> BTreeMap<String, Flag> {
    let help = run(tenfold().args(command).arg("--help")).unwrap();
    let usage = help
        .lines()
        .find(|line| line.starts_with("Usage:"))
        .unwrap();
    let (mut flags, mut latest) = (BTreeMap::new(), "");
    for line in help.lines().map(str::trim) {
        if line.starts_with("--") {
            latest = line;
        }
        if let Some((_, rest)) = line.split_once("[env: ") {
            let mut words = latest.split(' ');
            let name = words.next().unwrap();
            let flag = Flag {
                name: name.to_owned(),
                is_switch: !words.next().is_some_and(|word| word.starts_with('<')),
                is_required: usage.split(' ').any(|word| word == name),
            };
            let variable = rest.split(['=', ']']).next().unwrap();
            flags.insert(variable.to_owned(), flag);
        }
    }
    flags
}

/// Whether the binary accepts these arguments and variables, and requires no others. A value of `None`
/// means that the variable is set at run time, such as from a Secret.
///
/// Nothing is started: each variable is passed as its flag, and `--help` comes last.
pub fn accepts(args: &[&str], variables: &[(&str, Option<&str>)]) -> Result<(), String> {
    let mut flags = flags(args.split(|arg| arg.starts_with('-')).next().unwrap());
    let mut command = tenfold();
    command.args(args);
    for (variable, value) in variables
        .iter()
        .filter(|(name, _)| name.starts_with("TENFOLD"))
    {
        let flag = flags.remove(*variable);
        let flag = flag.ok_or(format!("{variable} is unknown to {args:?}, or set twice"))?;
        match (value, flag.is_switch) {
            (Some(value), false) => _ = command.arg(format!("{}={value}", flag.name)),
            (Some("true" | "false"), true) | (None, _) => {}
            (Some(value), true) => return Err(format!("{variable} is a switch, and is {value}")),
        }
    }
    let is_given = |flag: &Flag| args.iter().any(|arg| arg.starts_with(&flag.name));
    match flags
        .iter()
        .find(|(_, flag)| flag.is_required && !is_given(flag))
    {
        Some((variable, _)) => Err(format!("{variable} is missing")),
        None => run(command.arg("--help")).map(drop),
    }
}

/// The `TENFOLD_*` variables that a file names.
fn named_in(path: &str) -> BTreeSet<String> {
    let text = std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let words = text.split(|c: char| !c.is_ascii_uppercase() && c != '_');
    let variables = words.filter(|word| word.starts_with("TENFOLD_") && !word.ends_with('_'));
    variables.map(str::to_owned).collect()
}

/// The variables of the long-running commands, and the two that the kernels' crate reads itself.
fn known() -> BTreeSet<String> {
    let commands = ["serve", "coordinator", "worker"].into_iter();
    let variables = commands.flat_map(|command| flags(&[command]).into_keys());
    let kernels = ["TENFOLD_NVRTC", "TENFOLD_KERNELS_DIR"].map(str::to_owned);
    variables.chain(kernels).collect()
}

#[test]
fn a_wrong_setting_is_noticed() {
    let broker = ("TENFOLD_AMQP_URL", None);
    assert_eq!(accepts(&["worker"], &[broker]), Ok(()));
    for (args, variables, fault) in [
        (&["coordinator"][..], &[][..], "TENFOLD_AMQP_URL is missing"),
        (&["worker", "--fast"], &[broker], "--fast"),
        (&["worker"], &[broker, ("TENFOLD_LEASE", None)], "unknown"),
        (
            &["worker"],
            &[broker, ("TENFOLD_GRACE", Some("12"))],
            "expected a time",
        ),
        (
            &["worker"],
            &[broker, ("TENFOLD_CPU", Some("2"))],
            "is a switch",
        ),
    ] {
        let error = accepts(args, variables).unwrap_err();
        assert!(error.contains(fault), "{error}");
    }
}

#[test]
fn the_images_and_compose_set_only_variables_that_exist() {
    let known = known();
    for file in ["docker/Dockerfile", "docker/compose.yaml"] {
        let named = named_in(file);
        let unknown: Vec<_> = named.difference(&known).collect();
        assert!(
            !named.is_empty() && unknown.is_empty(),
            "{file}: {unknown:?}"
        );
    }
}

#[test]
fn the_reference_lists_every_variable_and_no_other() {
    let (listed, known) = (named_in("docs/configuration.md"), known());
    let wrong: Vec<_> = listed.symmetric_difference(&known).collect();
    assert!(
        wrong.is_empty(),
        "add to docs/configuration.md, or take out: {wrong:?}"
    );
}
