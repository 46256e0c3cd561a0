//! What describes a deployment, held against the binary and a real Kubernetes API server: the chart,
//! the files in docker/, and the configuration reference.

mod chart;
mod kubernetes;
mod settings;

use std::process::Command;

/// Runs a command in the repository's root, and gives its standard output or else its errors.
fn run(command: &mut Command) -> Result<String, String> {
    let output = command.current_dir(env!("CARGO_MANIFEST_DIR")).output();
    let output = output.unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = |bytes| String::from_utf8(bytes).unwrap();
    match output.status.success() {
        true => Ok(text(output.stdout)),
        false => Err(text(output.stdout) + &text(output.stderr)),
    }
}
