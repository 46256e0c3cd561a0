//! Log lines in place of a progress bar, for when standard error is a file or a pipe.

use std::convert::Infallible;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::ProgressBar;

/// The time between lines grows from the first of these to the second, so that a long download does
/// not flood the log. A step that is shorter than the first logs nothing.
const SHORTEST_PAUSE: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// Logs a bar's label and message every few seconds, until it is dropped.
pub struct BarLogger {
    /// Dropping it wakes the logging thread, which then ends.
    _running: mpsc::Sender<Infallible>,
}

impl BarLogger {
    /// Starts to log, unless the bar is visible on a terminal.
    pub fn if_hidden(bar: &ProgressBar) -> Option<BarLogger> {
        if !bar.is_hidden() {
            return None;
        }
        let (running, dropped) = mpsc::channel();
        let (bar, span) = (bar.clone(), tracing::Span::current());
        thread::spawn(move || {
            let pause = || (bar.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            while dropped.recv_timeout(pause()) == Err(RecvTimeoutError::Timeout) {
                let (label, seconds) = (bar.prefix(), bar.elapsed().as_secs());
                span.in_scope(|| match bar.message().trim_end() {
                    "" => tracing::info!("{label}: {seconds} s so far"),
                    done => tracing::info!("{label}: {done}, {seconds} s so far"),
                });
            }
        });
        Some(BarLogger { _running: running })
    }
}
