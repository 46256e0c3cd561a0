//! Commands, bridges and workers on their way to a coordinator: through outages, proxies, certificates
//! and changes of token.

mod certificates_with_services;
mod front;
mod outages;
mod proxies;
mod site;
mod tokens;
mod workers;

use tenfold_testkit::{Process, eventually, until};

async fn logs(process: &Process, text: &str) {
    until(text, async || process.log().contains(text)).await;
}

/// Waits until the process has exited, and returns its exit code.
async fn exit_code(process: &mut Process) -> i32 {
    let status = eventually("it exits", async || process.exit_status()).await;
    status.code().unwrap()
}

/// Runs a command to its end, and returns its exit code and all that it printed.
async fn run(command: std::process::Command) -> (i32, String) {
    let mut process = Process::start("command", command);
    (exit_code(&mut process).await, process.log())
}
