//! Progress on standard error: bars on a terminal, and log lines anywhere else.

mod job;
mod logger;
mod watched;

use std::time::Duration;

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tenfold_engine::{Progress, Step};

pub use self::job::{JobBar, JobLog};
use self::logger::BarLogger;
pub use self::watched::Watched;

/// Shows the steps of the engine and of the commands.
pub struct Stderr;

impl Progress for Stderr {
    fn start(&self, label: &str) -> Box<dyn Step> {
        let bar = animate(
            ProgressBar::no_length(),
            label,
            "{prefix} {spinner} {elapsed} {wide_msg}",
        );
        Box::new(StepBar {
            _logger: BarLogger::if_hidden(&bar),
            bar,
        })
    }
}

/// Runs `work` as a step whose length is not known.
pub fn step<T>(label: &str, work: impl FnOnce() -> T) -> T {
    let _step = Stderr.start(label);
    work()
}

/// A spinner, which becomes a bar once the step's length is known.
struct StepBar {
    bar: ProgressBar,
    _logger: Option<BarLogger>,
}

impl StepBar {
    fn advance(&self, done: u64, total: u64, message: String) {
        if self.bar.length().is_none() {
            let template = "{prefix} [{bar:30}] {percent:>3}% {elapsed} {wide_msg}";
            self.bar.set_style(style(template));
        }
        self.bar.set_length(total);
        self.bar.set_position(done);
        self.bar.set_message(message);
    }
}

impl Step for StepBar {
    fn items(&self, done: u64, total: u64) {
        self.advance(done, total, format!("{done} of {total}"));
    }

    fn bytes(&self, done: u64, total: Option<u64>) {
        match total {
            Some(total) => self.advance(
                done,
                total,
                format!("{} of {}", ByteSize(done), ByteSize(total)),
            ),
            None => self.bar.set_message(ByteSize(done).to_string()),
        }
    }
}

/// Labels a bar, keeps its clock running, and has it erased when it is dropped.
fn animate(bar: ProgressBar, label: &str, template: &str) -> ProgressBar {
    let bar = (bar.with_style(style(template)))
        .with_prefix(label.to_owned())
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(250));
    bar
}

fn style(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(template).expect("a valid template");
    style.progress_chars("=> ")
}
