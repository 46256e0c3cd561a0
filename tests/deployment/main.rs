//! Checks the Helm chart, the files in docker/ and the configuration reference against the binary and
//! a real Kubernetes API server.

mod chart;
mod settings;
mod with_services;

use std::process::Command;

use tenfold_testkit::services::programs;

/// Helm, with none of this machine's settings, so that it reaches no cluster by default.
fn helm() -> Command {
    let mut command = Command::new(programs("helm").join("helm"));
    command.env_clear();
    command
}

/// Runs a command in the repository's root, and returns its standard output, or all its output if it
/// fails.
fn run(command: &mut Command) -> Result<String, String> {
    let output = command.current_dir(env!("CARGO_MANIFEST_DIR")).output();
    let output = output.unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = |bytes| String::from_utf8(bytes).unwrap();
    match output.status.success() {
        true => Ok(text(output.stdout)),
        false => Err(text(output.stdout) + &text(output.stderr)),
    }
}
