//! The rules for environment variables, which hold for every command.
//!
//! They are applied to the process's environment before clap reads it, so that they also hold for
//! the variables that libraries read by themselves.

use std::ffi::{OsStr, OsString};

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::parser::ValueSource;
use clap::{Command, Parser};

/// How the names of our settings start, and those of the libraries that we configure. Others are
/// left alone: an empty `CUDA_VISIBLE_DEVICES`, for one, hides every GPU.
const PREFIXES: [&str; 7] = [
    "TENFOLD_",
    "AWS_",
    "AZURE_",
    "GOOGLE_",
    "SSL_CERT_",
    "FIL_PROOFS_",
    "IPFS_GATEWAY",
];

/// The flags that protect a server, and what each turns on. If one's variable is empty, a script has
/// probably failed to fill it, and going on without it would be unsafe.
const PROTECTIONS: [(&str, &str); 3] = [
    ("tokens", "tokens"),
    ("tls-cert", "TLS"),
    ("tls-key", "TLS"),
];

/// Flags that set the same thing in different ways. Any one beats the variables of the others.
const ALTERNATIVES: [&[&str]; 4] = [
    &["token", "token-file"],
    &["miner-api-info", "storage-api-info", "miner-repo"],
    &["cpu", "gpus"],
    &["all-kinds", "forward", "porep-only"],
];

/// A flag of the chosen command that also has a variable.
struct Setting {
    flag: String,
    variable: OsString,
    is_typed: bool,
}

/// Parses the command line and the environment. If they are wrong, prints why and exits with code 2.
///
/// # Safety
/// This changes the environment, so the process must have no other thread.
#[allow(unsafe_code)]
pub unsafe fn parse<Cli: Parser>() -> Cli {
    let settings = settings(Cli::command());
    for (variable, value) in changes(&settings).unwrap_or_else(|error| error.exit()) {
        // SAFETY: The caller promises that no other thread could be reading the environment.
        unsafe {
            match value {
                Some(value) => std::env::set_var(variable, value),
                None => std::env::remove_var(variable),
            }
        }
    }
    Cli::try_parse().unwrap_or_else(|error| name_the_variable(error, &settings).exit())
}

/// The same command, which reads only its command line.
pub fn without_variables(command: Command) -> Command {
    (command.mut_args(|flag| flag.env(None))).mut_subcommands(without_variables)
}

/// The settings of the command that the command line chooses. If it asks for help, there are none.
fn settings(root: Command) -> Vec<Setting> {
    let typed = without_variables(root.clone()).ignore_errors(true);
    let Ok(typed) = typed.try_get_matches() else {
        return Vec::new();
    };
    let levels = std::iter::successors(Some((&root, &typed)), |(command, typed)| {
        let (name, typed) = typed.subcommand()?;
        Some((command.find_subcommand(name)?, typed))
    });
    let settings = levels.flat_map(|(command, typed)| {
        command.get_arguments().filter_map(|flag| {
            let source = typed.value_source(flag.get_id().as_str());
            Some(Setting {
                flag: flag.get_long()?.to_owned(),
                variable: flag.get_env()?.to_owned(),
                is_typed: source == Some(ValueSource::CommandLine),
            })
        })
    });
    settings.collect()
}

/// The variables to change, each with its new value, or with `None` if it is to be unset.
fn changes(settings: &[Setting]) -> Result<Vec<(OsString, Option<String>)>, clap::Error> {
    let mut changes = Vec::new();
    for (variable, value) in std::env::vars_os() {
        let setting = settings.iter().find(|it| it.variable == variable);
        if setting.is_some_and(|setting| is_beaten(setting, settings)) {
            changes.push((variable, None));
        } else if let Some(value) = value.to_str().filter(|_| is_ours(&variable)) {
            // A value that came from a file, such as a Kubernetes Secret, often has its line's end.
            let trimmed = value.trim_matches(['\u{feff}', '\r', '\n']);
            if trimmed.trim().is_empty() {
                setting.map_or(Ok(()), allow_empty)?;
                changes.push((variable, None));
            } else if trimmed != value {
                changes.push((variable, Some(trimmed.to_owned())));
            }
        }
    }
    Ok(changes)
}

fn is_ours(variable: &OsStr) -> bool {
    let name = variable.to_string_lossy();
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether the command line has this setting's flag, or an alternative to it.
fn is_beaten(setting: &Setting, settings: &[Setting]) -> bool {
    let is_typed = |flag: &&str| settings.iter().any(|it| it.is_typed && it.flag == *flag);
    let group = (ALTERNATIVES.iter()).find(|group| group.contains(&setting.flag.as_str()));
    setting.is_typed || group.is_some_and(|group| group.iter().any(is_typed))
}

fn allow_empty(setting: &Setting) -> Result<(), clap::Error> {
    let Some((_, protection)) = PROTECTIONS.iter().find(|(flag, _)| *flag == setting.flag) else {
        return Ok(());
    };
    let variable = setting.variable.display();
    Err(clap::Error::raw(
        ErrorKind::InvalidValue,
        format!(
            "{variable} is empty, which would turn off {protection}: set it to a file's path, or \
             unset it\n"
        ),
    ))
}

/// clap blames a flag for a bad value even if the value came from its variable. This adds that fact.
fn name_the_variable(mut error: clap::Error, settings: &[Setting]) -> clap::Error {
    let (Some(ContextValue::String(usage)), Some(_)) = (
        error.get(ContextKind::InvalidArg),
        error.get(ContextKind::InvalidValue),
    ) else {
        return error;
    };
    // The flag comes as in the help, such as `--lease <TIME>`.
    let flag = usage.trim_start_matches('-').split(' ').next();
    let setting = (settings.iter()).find(|it| Some(it.flag.as_str()) == flag && !it.is_typed);
    if let Some(setting) = setting.filter(|it| std::env::var_os(&it.variable).is_some()) {
        let tip = format!("the value comes from {}", setting.variable.display());
        let tips = ContextValue::StyledStrs(vec![tip.into()]);
        error.insert(ContextKind::Suggested, tips);
    }
    error
}
