//! Where a `.params` file has each of a scheme's queries.
//!
//! The file is the verifying key, and then each query as a big-endian `u32` count followed by its
//! uncompressed points. Any further bytes, such as a ceremony's records, are ignored.

use super::verifying::VerifyingKey;
use crate::scheme::{Query, Scheme};

/// The size of a count of points.
pub(super) const COUNT_BYTES: u64 = 4;

/// The offset of a query's count of points.
pub(super) fn count_offset(scheme: &Scheme, query: &Query) -> u64 {
    end_of(scheme, &scheme.queries[..query.index])
}

/// The offset of one of a query's points.
pub(super) fn point_offset(scheme: &Scheme, query: &Query, index: usize) -> u64 {
    count_offset(scheme, query) + COUNT_BYTES + query.bytes(index) as u64
}

/// The length of a file that has nothing after its last query.
pub(super) fn file_bytes(scheme: &Scheme) -> u64 {
    end_of(scheme, &scheme.queries)
}

fn end_of(scheme: &Scheme, queries: &[Query]) -> u64 {
    let bytes = |query: &Query| COUNT_BYTES + query.bytes(query.points()) as u64;
    VerifyingKey::bytes(scheme.inputs) as u64 + queries.iter().map(bytes).sum::<u64>()
}
