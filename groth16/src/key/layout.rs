//! Where a key file has each of a scheme's queries.
//!
//! The file is the verifying key, and then each query as a big-endian `u32` count followed by its
//! uncompressed points. Any further bytes, such as a ceremony's records, are ignored. A derived key
//! also has a [header](super::header) after the verifying key.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use tenfold_pce::{Pce, Witness};

use super::header;
use super::verifying::VerifyingKey;
use crate::scheme::{Query, Scheme};

/// The size of a count of points.
pub(super) const COUNT_BYTES: u64 = 4;

/// The offset of a query's count of points.
pub(super) fn count_offset(scheme: &Scheme, query: &Query) -> u64 {
    end_of(scheme, &scheme.queries[..query.index])
}

/// The offset of one of a query's points.
pub(crate) fn point_offset(scheme: &Scheme, query: &Query, index: usize) -> u64 {
    count_offset(scheme, query) + COUNT_BYTES + query.bytes(index) as u64
}

/// The length of a file that has nothing after its last query.
pub(crate) fn file_bytes(scheme: &Scheme) -> u64 {
    end_of(scheme, &scheme.queries)
}

fn end_of(scheme: &Scheme, queries: &[Query]) -> u64 {
    let bytes = |query: &Query| COUNT_BYTES + query.bytes(query.points()) as u64;
    let start = VerifyingKey::bytes(scheme.inputs) + header::bytes(scheme);
    start as u64 + queries.iter().map(bytes).sum::<u64>()
}

/// Writes all of a key file but its queries' points. A derived key, and no other, has a `reference`.
pub(crate) fn write_frame(
    file: &File,
    scheme: &Scheme,
    pce: &Pce,
    key: &VerifyingKey,
    reference: Option<&Witness>,
) -> io::Result<()> {
    let header = reference.map_or(Vec::new(), |it| header::encode(pce, it));
    assert_eq!(header.len(), header::bytes(scheme));
    file.write_all_at(&[key.to_bytes(), header].concat(), 0)?;
    scheme.queries.iter().try_for_each(|query| {
        let count = query.points() as u32;
        file.write_all_at(&count.to_be_bytes(), count_offset(scheme, query))
    })
}
