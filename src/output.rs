//! Printing: results on standard output, progress on standard error.

use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

/// Prints a line of a result. Unlike `println!`, it does not panic when a pipe's reader has left.
pub fn line(text: impl std::fmt::Display) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

pub fn json(value: &impl serde::Serialize) -> io::Result<()> {
    line(serde_json::to_string_pretty(value)?)
}

/// Prints rows in columns under a header.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: Vec<_> = std::iter::once(header.map(str::to_owned))
        .chain(rows)
        .collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    for row in &rows {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}"));
        line(cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

pub fn seconds(millis: u64) -> String {
    format!("{:.2} s", millis as f64 / 1000.0)
}

/// A bar that shows only on a terminal, and is gone when it is dropped.
pub fn progress_bar(label: impl Into<String>) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{prefix} [{bar:30}] {percent:>3}% {elapsed} {wide_msg}");
    let style = style.expect("a valid template").progress_chars("=> ");
    let bar = ProgressBar::new(1)
        .with_style(style)
        .with_prefix(label.into());
    bar.enable_steady_tick(Duration::from_millis(250));
    bar
}

/// Runs `work` under a bar, which it moves by saying how much is done of how much.
pub fn with_progress<T>(
    label: impl Into<String>,
    work: impl FnOnce(&(dyn Fn(u64, u64) + Sync)) -> T,
) -> T {
    let bar = progress_bar(label);
    let result = work(&|done, total| {
        bar.set_length(total);
        bar.set_position(done);
    });
    bar.finish_and_clear();
    result
}

/// Runs work whose length is not known, under a spinner.
pub fn with_spinner<T>(label: impl Into<String>, work: impl FnOnce() -> T) -> T {
    let bar = progress_bar(label);
    let style = ProgressStyle::with_template("{prefix} {spinner} {elapsed}");
    bar.set_style(style.expect("a valid template"));
    let result = work();
    bar.finish_and_clear();
    result
}
