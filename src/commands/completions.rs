//! `tenfold completions`: a shell's completion script.

use clap_complete::Shell;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: &Args, mut command: clap::Command) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "tenfold", &mut script);
    Ok(output::line(String::from_utf8(script)?.trim_end())?)
}
