//! Key files, for workers that hold only a token.

use std::ops::Range;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use futures_util::StreamExt;
use tenfold_common::download::{MirrorError, Piece};

use super::access::Caller;
use super::extract::Path;
use super::{ApiError, Shared};
use crate::tokens::Role;

pub(super) async fn read(
    State(api): Shared,
    caller: Caller,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    caller.require(&[Role::Worker])?;
    let range = headers.get(header::RANGE);
    let range = range.and_then(|value| byte_range(value.to_str().ok()?));
    let Piece { range, total, body } = api.keys.read(&name, range).await.map_err(|error| {
        let status = match error {
            MirrorError::Missing => StatusCode::NOT_FOUND,
            MirrorError::TooShort(_) => StatusCode::RANGE_NOT_SATISFIABLE,
            MirrorError::Failing => StatusCode::SERVICE_UNAVAILABLE,
        };
        ApiError::new(status, error)
    })?;
    let response = Response::builder()
        .header(header::CONTENT_TYPE, "application/octet-stream")
        // Otherwise nginx would copy each range to its disk on the way.
        .header("x-accel-buffering", "no");
    let response = match (range, total) {
        (Some(Range { start, end }), Some(total)) if start < end => response
            .status(StatusCode::PARTIAL_CONTENT)
            .header(
                header::CONTENT_RANGE,
                format!("bytes {start}-{}/{total}", end - 1),
            )
            .header(header::CONTENT_LENGTH, end - start),
        (None, Some(total)) => response.header(header::CONTENT_LENGTH, total),
        _ => response,
    };
    // The connection counts as the token's until the body ends, and is not closed as an idle one.
    let body = body.inspect(move |_| _ = &caller);
    Ok(response
        .body(Body::from_stream(body))
        .expect("the headers are valid"))
}

/// Reads `bytes=FIRST-LAST`. HTTP lets a server answer any other form with the whole file.
fn byte_range(text: &str) -> Option<Range<u64>> {
    let (first, last) = text.strip_prefix("bytes=")?.split_once('-')?;
    let range = first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?;
    (!range.is_empty()).then_some(range)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_one_closed_range_in_order_is_taken(first: u64, last: u64, junk in "[-, a-z]{1,3}") {
            for last in [first, last, u64::MAX] {
                let expected = (first <= last && last < u64::MAX).then(|| first..last + 1);
                prop_assert_eq!(byte_range(&format!("bytes={first}-{last}")), expected);
            }
            for text in [format!("{first}-"), format!("-{last}"), format!("0-{first}{junk}")] {
                prop_assert_eq!(byte_range(&format!("bytes={text}")), None);
            }
        }
    }
}
