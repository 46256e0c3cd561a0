//! Damocles's external processor: a line of JSON for each request, and one for each answer.

use std::{fmt, io};

use bytes::Bytes;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::Bridge;

const READY: &str = "c2 processor ready";

/// The buffer is large because a request for a 32 GiB sector is one line of 39 MB.
const READ_BUFFER: usize = 1 << 20;

/// Answers requests, in any order, until `input` ends. The end of `input` means that Damocles has
/// exited, so the calls under way are dropped.
pub async fn serve(
    bridge: Bridge,
    input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    write_line(&mut output, READY).await?;
    let mut input = BufReader::with_capacity(READ_BUFFER, input);
    let (mut line, mut calls) = (Vec::new(), JoinSet::new());
    loop {
        tokio::select! {
            // If the other branch wins, the bytes read so far stay in `line` for the next round.
            read = input.read_until(b'\n', &mut line) => {
                if read? == 0 {
                    return Ok(());
                }
                let request = Bytes::from(std::mem::take(&mut line));
                match id_of(&request) {
                    Some(id) => drop(calls.spawn(answer(bridge.clone(), id, request))),
                    None if request.trim_ascii().is_empty() => {}
                    None => tracing::error!("a line has no id, so it cannot be answered"),
                }
            }
            // If a call panicked, exit. Damocles restarts a processor that exits, but would wait
            // forever for the missing answer.
            Some(answer) = calls.join_next() => write_line(&mut output, answer?).await?,
        }
    }
}

async fn answer(bridge: Bridge, id: u64, request: Bytes) -> Value {
    let span = tracing::info_span!("request", id);
    match bridge.prove(request.into()).instrument(span).await {
        Ok(proved) => json!({"id": id, "err_msg": null, "output": {"proof": proved.proof}}),
        Err(failure) => json!({"id": id, "err_msg": failure.to_string(), "output": null}),
    }
}

async fn write_line(
    output: &mut (impl AsyncWrite + Unpin),
    line: impl fmt::Display,
) -> io::Result<()> {
    output.write_all(format!("{line}\n").as_bytes()).await?;
    output.flush().await
}

/// The request's id. Parsing stops there, so a request that is malformed later on still gets an answer.
fn id_of(request: &[u8]) -> Option<u64> {
    struct UpToId<'a>(&'a mut Option<u64>);

    impl<'de> Visitor<'de> for UpToId<'_> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a request")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while map.next_key::<String>()?.is_some_and(|key| key != "id") {
                map.next_value::<IgnoredAny>()?;
            }
            *self.0 = Some(map.next_value()?);
            Ok(())
        }
    }

    let mut id = None;
    // serde_json returns an error because the rest of the object was not read. That is intended.
    let _ = serde_json::Deserializer::from_slice(request).deserialize_map(UpToId(&mut id));
    id
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_found_at_any_position_and_whatever_follows() {
        assert_eq!(id_of(br#"{"id": 7, "task": {"c1out": [1,"#), Some(7));
        assert_eq!(id_of(br#"{"task": {"id": 1}, "id": 0}"#), Some(0));
        assert_eq!(id_of(br#"{"task": {"id": 1}}"#), None);
        assert_eq!(id_of(b"id"), None);
    }
}
