//! Logs, on standard error.

use std::io::IsTerminal;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
pub struct LogOptions {
    /// How much to log: off, error, warn, info, debug or trace
    #[arg(
        long,
        global = true,
        env = "TENFOLD_LOG",
        value_name = "LEVEL",
        default_value = "info",
        display_order = 999
    )]
    log: LevelFilter,
}

impl LogOptions {
    /// Only our own crates log. The libraries' lines can hold passwords and signed URLs.
    pub fn start(&self) {
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_ansi(std::io::stderr().is_terminal())
            .with_target(false);
        tracing_subscriber::registry()
            .with(lines)
            .with(Targets::new().with_target("tenfold", self.log))
            .init();
    }
}
