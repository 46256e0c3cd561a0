//! A timeline in the Trace Event format, which Perfetto and Chrome open.

use std::ops::Range;
use std::time::Instant;

use serde_json::{Value, json};
use tenfold_engine::local::Done;

const DEVICE: usize = 1;
const WITNESSES: usize = 2;
const FIRST_PROVER: usize = 3;

/// A track for the device, one for witnesses, and one for each proving thread.
pub fn timeline(origin: Instant, done: &[Done]) -> Value {
    let threads = done.iter().map(|done| done.thread + 1).max().unwrap_or(0);
    let tracks = [
        (DEVICE, "device".to_owned()),
        (WITNESSES, "witnesses".to_owned()),
    ];
    let threads = (0..threads).map(|thread| (FIRST_PROVER + thread, format!("prover {thread}")));
    let name = |(track, name)| json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": track, "args": {"name": name}});
    let mut events: Vec<Value> = tracks.into_iter().chain(threads).map(name).collect();

    let micros = |time: Instant| time.saturating_duration_since(origin).as_micros() as u64;
    let mut device_free = origin;
    let mut in_order: Vec<_> = done.iter().enumerate().collect();
    in_order.sort_by_key(|(_, done)| done.prove.end);
    for (partition, done) in in_order {
        let mut slice = |track, name: &str, time: &Range<Instant>| {
            let (start, end) = (micros(time.start), micros(time.end));
            events.push(json!({
                "ph": "X", "name": name, "pid": 1, "tid": track, "ts": start, "dur": end - start,
                "args": {"partition": partition},
            }));
        };
        slice(WITNESSES, "witness", &done.witness);
        slice(FIRST_PROVER + done.thread, "prove", &done.prove);
        slice(FIRST_PROVER + done.thread, "verify", &done.verify);
        for span in done.proved.timings.spans() {
            // The host's timestamps lag the device a little, so consecutive spans can seem to overlap.
            // The format forbids that within a track, so the later one is shifted.
            let start = span.start.max(device_free);
            device_free = start + span.duration;
            slice(DEVICE, span.stage.name(), &(start..device_free));
        }
    }
    json!({"traceEvents": events, "displayTimeUnit": "ms"})
}
