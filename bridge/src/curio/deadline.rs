//! When a gRPC caller will stop waiting.

use std::time::{Duration, Instant};

use tonic::metadata::MetadataMap;

/// A longer timeout is as good as none.
const LONGEST: Duration = Duration::from_hours(365 * 24);

/// The deadline of a call that has just arrived.
pub(super) fn of(metadata: &MetadataMap) -> Option<Instant> {
    let timeout = timeout(metadata.get("grpc-timeout")?.to_str().ok()?)?;
    Some(Instant::now() + timeout)
}

/// Reads the header `grpc-timeout`, which is up to eight digits and a unit.
fn timeout(header: &str) -> Option<Duration> {
    let (number, unit) = header.split_at_checked(header.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_hours(1),
        "M" => Duration::from_mins(1),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    Some(unit * number.parse().ok()?).filter(|&it| it <= LONGEST)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_timeout_is_read_as_a_grpc_client_writes_it(millis in 0..100_000_000_u64, junk in ".{0,12}") {
            let (sent, mut request) = (Duration::from_millis(millis), tonic::Request::new(()));
            request.set_timeout(sent);
            let header = request.metadata().get("grpc-timeout").unwrap().to_str().unwrap();
            prop_assert_eq!(timeout(header), Some(sent));
            prop_assert_eq!(timeout(&format!("{junk}x")), None);
            prop_assert_eq!(timeout(&format!("{junk}é")), None);
        }
    }
}
