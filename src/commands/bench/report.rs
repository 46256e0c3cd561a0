//! A benchmark's figures, as a table or as JSON, and the process's memory.

use std::io;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value};
use tenfold_circuit::CircuitSpec;

use crate::output;

/// Named figures, in the order in which they were added. A name ends with its unit.
pub struct Report(Vec<(String, Value)>);

impl Report {
    pub fn new(circuit: CircuitSpec) -> Report {
        let mut report = Report(Vec::new());
        report.add("kind", circuit.kind().name());
        report.add("sector_size", circuit.sector_size());
        report
    }

    pub fn add(&mut self, name: impl Into<String>, value: impl Serialize) {
        self.0.push((name.into(), serde_json::json!(value)));
    }

    pub fn seconds(&mut self, name: impl Into<String>, time: Duration) {
        self.add(name, time.as_secs_f64());
    }

    /// Adds the other's figures, but for those that this one has too.
    pub fn merge(&mut self, other: Report) {
        for (name, value) in other.0 {
            if self.0.iter().all(|(own, _)| *own != name) {
                self.0.push((name, value));
            }
        }
    }

    pub fn print(self, json: bool) -> io::Result<()> {
        if json {
            return output::json(&self.0.into_iter().collect::<Map<_, _>>());
        }
        let rows = self.0.iter().filter(|(_, value)| !value.is_null());
        output::table(
            ["FIGURE", "VALUE"],
            rows.map(|(name, value)| row(name, value)),
        )
    }
}

fn row(name: &str, value: &Value) -> [String; 2] {
    let (name, unit) = match name.rsplit_once('_') {
        Some((name, unit @ ("bytes" | "share"))) => (name, unit),
        _ => (name, ""),
    };
    [name.replace('_', " "), show(value, unit)]
}

fn show(value: &Value, unit: &str) -> String {
    match (value, value.as_f64(), unit) {
        (Value::Array(items), ..) => {
            let shown: Vec<_> = items.iter().map(|item| show(item, unit)).collect();
            shown.join(", ")
        }
        (_, Some(bytes), "bytes") => format!("{:.0} MiB", bytes / f64::from(1 << 20)),
        (_, Some(share), "share") => format!("{:.1}%", 100.0 * share),
        (_, Some(number), _) if value.is_f64() => format!("{number:.3}"),
        (Value::String(text), ..) => text.clone(),
        _ => value.to_string(),
    }
}

/// This process's resident memory now, in bytes.
pub fn resident() -> Option<u64> {
    process_status("VmRSS:")
}

/// This process's peak resident memory, in bytes.
pub fn peak_resident() -> Option<u64> {
    process_status("VmHWM:")
}

fn process_status(field: &str) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(1024 * line.trim().strip_suffix(" kB")?.parse::<u64>().ok()?)
}
