//! Damocles's external processor: a line of JSON for each request, and one for each answer.

mod id;
mod post;
mod post_task;

use std::pin::pin;
use std::{fmt, io};

use bytes::Bytes;
use serde_json::{Value, json};
use tenfold_circuit::{Claims, Kind, UncheckedInput};
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
};
use tokio::task::JoinSet;
use tracing::Instrument;

use self::id::id_of;
use crate::task::Task;
use crate::{Bridge, DEFAULT_MAX_BODY, Failure};

/// The stage of Damocles that a processor serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Commit phase 2, which makes a PoRep.
    C2,
    /// The proof of a SnapDeals update.
    SnapProve,
    /// A deadline's WindowPoSt.
    WindowPost,
    /// The WinningPoSt of a block.
    WinningPost,
}

impl Stage {
    /// Every stage.
    pub const ALL: &[Stage] = &[
        Stage::C2,
        Stage::SnapProve,
        Stage::WindowPost,
        Stage::WinningPost,
    ];

    /// The stage's name in Damocles's configuration, and in the line that says the processor is ready.
    pub fn name(self) -> &'static str {
        match self {
            Stage::C2 => "c2",
            Stage::SnapProve => "snap_prove",
            Stage::WindowPost => "window_post",
            Stage::WinningPost => "winning_post",
        }
    }

    /// The kind of proof that the stage makes.
    pub fn kind(self) -> Kind {
        match self {
            Stage::C2 => Kind::PoRep,
            Stage::SnapProve => Kind::Snap,
            Stage::WindowPost => Kind::WindowPost,
            Stage::WinningPost => Kind::WinningPost,
        }
    }
}

/// The buffer is large because a request for a 32 GiB sector is one line of 39 MB.
const READ_BUFFER: usize = 1 << 20;

/// Answers `c2` requests, in any order, until `input` ends. The end of `input` means that Damocles has
/// exited, so the calls under way are dropped. A request may have up to 768 MiB.
pub async fn serve(
    bridge: Bridge,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    serve_up_to(bridge, input, output, DEFAULT_MAX_BODY).await
}

/// Like [`serve`], for requests of up to `max_body` bytes.
pub async fn serve_up_to(
    bridge: Bridge,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
    max_body: usize,
) -> io::Result<()> {
    serve_stage(bridge, Stage::C2, input, output, max_body).await
}

/// Like [`serve_up_to`], for any stage.
pub async fn serve_stage(
    bridge: Bridge,
    stage: Stage,
    input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
    max_body: usize,
) -> io::Result<()> {
    write_line(&mut output, format!("{} processor ready", stage.name())).await?;
    let mut input = BufReader::with_capacity(READ_BUFFER, input);
    let (mut line, mut calls) = (Vec::new(), JoinSet::new());
    let kinds = [stage.kind()];
    let consequence = "Such a task would FAIL, which costs blocks or power";
    let mut alarm = pin!(bridge.coverage.watch(&bridge.client, &kinds, consequence));
    loop {
        tokio::select! {
            // If the other branch wins, the bytes read so far stay in `line` for the next round.
            read = read_line(&mut input, &mut line, max_body.saturating_add(1)) => {
                read?;
                if line.is_empty() {
                    return Ok(());
                }
                let request = Bytes::from(std::mem::take(&mut line));
                match id_of(&request) {
                    Some(id) if request.len() > max_body => {
                        let reason = format!("the request is larger than --max-body, which is {max_body} bytes");
                        tracing::warn!(id, "returning an error: {reason}");
                        write_line(&mut output, refusal(id, reason)).await?;
                    }
                    Some(id) => drop(calls.spawn(answer(bridge.clone(), stage, id, request))),
                    None if request.trim_ascii().is_empty() => {}
                    None => tracing::error!("a line has no id, so it cannot be answered"),
                }
            }
            // If a call panicked, exit. Damocles restarts a processor that exits, but would wait
            // forever for the missing answer.
            Some(answer) = calls.join_next() => write_line(&mut output, answer?).await?,
            never = &mut alarm, if stage.kind().is_post() => match never {},
        }
    }
}

async fn answer(bridge: Bridge, stage: Stage, id: u64, request: Bytes) -> Value {
    let proving = async {
        Ok::<_, Failure>(match stage {
            Stage::C2 => json!({"proof": bridge.prove(request.into()).await?.proof}),
            Stage::SnapProve => {
                let convert = move || snap_task(&request);
                json!(bridge.prove_task(Kind::Snap, None, convert).await?.proof)
            }
            Stage::WindowPost | Stage::WinningPost => {
                post::answer(&bridge, stage.kind(), request).await?
            }
        })
    };
    match proving.instrument(tracing::info_span!("request", id)).await {
        Ok(output) => json!({"id": id, "err_msg": null, "output": output}),
        Err(failure) => refusal(id, failure),
    }
}

/// Rewrites the task's lists of numbers in base64, which takes less than half the space.
fn snap_task(request: &[u8]) -> Result<Task, Failure> {
    let input = UncheckedInput::parse_snap_prove(request)?.check(&Claims::default())?;
    Ok(Task::of_json(input.statement().circuit(), input.to_json()))
}

fn refusal(id: u64, reason: impl ToString) -> Value {
    json!({"id": id, "err_msg": reason.to_string(), "output": null})
}

/// Reads to the end of a line or of the input, and drops what does not fit in a `line` of `limit` bytes.
async fn read_line(
    input: &mut (impl AsyncBufRead + Unpin),
    line: &mut Vec<u8>,
    limit: usize,
) -> io::Result<()> {
    let room = (limit - line.len()) as u64;
    input.take(room).read_until(b'\n', line).await?;
    let mut is_whole = line.len() < limit || line.ends_with(b"\n");
    while !is_whole {
        let mut excess = Vec::new();
        let mut next = input.take(READ_BUFFER as u64);
        is_whole = next.read_until(b'\n', &mut excess).await? == 0 || excess.ends_with(b"\n");
    }
    Ok(())
}

async fn write_line(
    output: &mut (impl AsyncWrite + Unpin),
    line: impl fmt::Display,
) -> io::Result<()> {
    output.write_all(format!("{line}\n").as_bytes()).await?;
    output.flush().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_faulty_snap_prove_task_is_not_called_a_c1() {
        for (task, expected) in [
            (
                "{}",
                "task: the request is malformed: missing field `registered_proof`",
            ),
            ("null", "task: the request is malformed: invalid type: null"),
            (
                r#"{"registered_proof": "StackedDrg2KiBV1", "vanilla_proofs": []}"#,
                "missing field `vannilla_proofs`",
            ),
            (
                r#"{"c1out": {}}"#,
                "serves snap_prove, and the task is a PoRep",
            ),
        ] {
            let line = format!(r#"{{"id": 1, "task": {task}}}"#);
            let error = snap_task(line.as_bytes()).err().unwrap().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
