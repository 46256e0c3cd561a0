//! Answers a PoSt call from the cluster, or else from the fallback prover.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{Either, select};
use prost::Message;
use tenfold_circuit::Kind;
use tenfold_common::text::plain;
use tokio::time::timeout;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::{Request, Response};

use super::messages::{Outcome, ProveResponse, Status};
use super::{Forward, PROVE, respond};

/// How long the cluster has a PoSt to itself, before the fallback starts on it too.
///
/// A cluster can be slow without knowing it: a dead worker counts as live until its lease ends. Reading
/// the sector, proving and building a block share 20 s, and a WindowPoSt's deadline is 30 minutes.
fn head_start(kind: Kind) -> Duration {
    match kind {
        Kind::WinningPost => Duration::from_secs(4),
        _ => Duration::from_secs(300),
    }
}

/// Returns the first proof, or else why there is none. `fallback` has the call as Curio sent it.
pub(super) async fn answer(
    kind: Kind,
    from_cluster: impl Future<Output = Outcome>,
    fallback: Option<(&Forward, Request<Bytes>)>,
) -> Response<Bytes> {
    let from_cluster = async { completed(from_cluster.await).map(respond) };
    let answer = match fallback {
        None => from_cluster.await,
        Some((prover, call)) => hedge(kind, from_cluster, ask(prover, call)).await,
    };
    answer.unwrap_or_else(|outcome| {
        tracing::error!("a {} has failed: {}", kind.title(), outcome.error_message);
        respond(*outcome)
    })
}

fn completed(outcome: Outcome) -> Result<Outcome, Box<Outcome>> {
    match outcome.status() {
        Status::Completed => Ok(outcome),
        _ => Err(outcome.into()),
    }
}

/// Starts the fallback once the cluster has failed or used up its head start. The first proof wins.
async fn hedge<T>(
    kind: Kind,
    from_cluster: impl Future<Output = Result<T, Box<Outcome>>>,
    from_fallback: impl Future<Output = Result<T, String>>,
) -> Result<T, Box<Outcome>> {
    let (mut from_cluster, from_fallback) = (pin!(from_cluster), pin!(from_fallback));
    let (title, head_start) = (kind.title(), head_start(kind));
    let first = match timeout(head_start, &mut from_cluster).await {
        Ok(answer) => Either::Left((answer, from_fallback)),
        Err(_) => {
            tracing::warn!(
                "the cluster has had a {title} for {head_start:?}, so the fallback starts on it too"
            );
            select(from_cluster, from_fallback).await
        }
    };
    let (mut ours, theirs) = match first {
        Either::Left((Ok(proof), _)) | Either::Right((Ok(proof), _)) => return Ok(proof),
        Either::Left((Err(ours), from_fallback)) => {
            tracing::warn!("a {title} is left to the fallback: {}", ours.error_message);
            match from_fallback.await {
                Ok(proof) => return Ok(proof),
                Err(theirs) => (ours, theirs),
            }
        }
        Either::Right((Err(theirs), from_cluster)) => match from_cluster.await {
            Ok(proof) => return Ok(proof),
            Err(ours) => (ours, theirs),
        },
    };
    // Curio shows the message only with this status.
    ours.set_status(Status::Failed);
    ours.error_message += &format!("; the fallback failed too: {}", plain(&theirs, 500));
    Err(ours)
}

/// The fallback's response, unchanged, if it holds a proof.
async fn ask(prover: &Forward, call: Request<Bytes>) -> Result<Response<Bytes>, String> {
    let response = prover.call(PathAndQuery::from_static(PROVE), call).await;
    let response = response.map_err(|status| status.message().to_owned())?;
    let decoded = ProveResponse::decode(response.get_ref().clone());
    let outcome = decoded.map_err(|error| error.to_string())?.result;
    completed(outcome.unwrap_or_default()).map_err(|outcome| outcome.error_message)?;
    tracing::info!("returning the fallback's proof");
    Ok(response)
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    /// Races two provers, each of which takes some seconds and then succeeds or not. Returns the
    /// winner or the error, and the seconds taken.
    async fn race(ours: (u64, bool), theirs: (u64, bool)) -> (String, u64) {
        let prover = async |name: &str, (seconds, succeeds): (u64, bool)| {
            sleep(Duration::from_secs(seconds)).await;
            (succeeds.then(|| name.to_owned())).ok_or(format!("{name} is down"))
        };
        let outcome = |error_message| Outcome {
            error_message,
            ..Outcome::default()
        };
        let ours = async {
            prover("cluster", ours)
                .await
                .map_err(|it| outcome(it).into())
        };
        let started = Instant::now();
        let answer = hedge(Kind::WinningPost, ours, prover("fallback", theirs)).await;
        let answer = answer.unwrap_or_else(|outcome| outcome.error_message);
        (answer, started.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn the_fallback_starts_when_the_cluster_fails_or_is_late_and_the_first_proof_wins() {
        let both = "cluster is down; the fallback failed too: fallback is down";
        for (ours, theirs, answer, seconds) in [
            ((3, true), (0, true), "cluster", 3),
            ((0, false), (1, true), "fallback", 1),
            ((60, true), (1, true), "fallback", 5),
            ((6, true), (9, true), "cluster", 6),
            ((6, false), (9, true), "fallback", 13),
            ((9, true), (1, false), "cluster", 9),
            ((0, false), (1, false), both, 1),
            ((9, false), (1, false), both, 9),
        ] {
            assert_eq!(race(ours, theirs).await, (answer.to_owned(), seconds));
        }
    }
}
