//! A key file that is read: the stock key that is derived from, or a derived key that is audited.

use std::fs::File;
use std::path::Path;

use rayon::prelude::*;
use tenfold_pce::Pce;

use super::array::Array;
use crate::error::{InFile, KeyFault, Result};
use crate::key::{KeyFile, VerifyingKey, layout, read_at, read_point};
use crate::scheme::{Query, Scheme, with_group};

pub(super) struct Source<'a> {
    file: File,
    path: &'a Path,
    scheme: Scheme,
    pub verifying_key: VerifyingKey,
}

impl<'a> Source<'a> {
    pub fn open(path: &'a Path, scheme: Scheme) -> Result<Source<'a>> {
        Ok(Source {
            verifying_key: KeyFile::open(path, &scheme, &|_, _| {})?.0,
            file: File::open(path).in_file(path)?,
            path,
            scheme,
        })
    }

    /// H, with the identity as its last point.
    pub fn h(&self) -> Array<'_> {
        self.array("h", 0)
    }

    /// L, with the identity for each input.
    pub fn l(&self) -> Array<'_> {
        self.array("l", self.scheme.inputs)
    }

    fn array(&self, name: &str, first: usize) -> Array<'_> {
        let query = self.scheme.query(name);
        Array {
            file: &self.file,
            path: self.path,
            offset: layout::point_offset(&self.scheme, query, 0),
            stored: first..first + query.points(),
        }
    }

    /// Gives `take` all of a query's points, a range at a time with the index of its first. Fails
    /// at a point that is not on the curve.
    pub fn read(&self, name: &str, mut take: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
        let (query, mut bytes) = (self.scheme.query(name), Vec::new());
        KeyFile::ranges(query).try_for_each(|range| {
            bytes.resize(query.bytes(range.len()), 0);
            let offset = layout::point_offset(&self.scheme, query, range.start);
            read_at(&self.file, offset, &mut bytes).in_file(self.path)?;
            self.check(query, range.start, &bytes)?;
            take(range.start, &bytes)
        })
    }

    fn check(&self, query: &Query, first: usize, bytes: &[u8]) -> Result<()> {
        let points = bytes.par_chunks(query.group.point_bytes()).enumerate();
        with_group!(query.group, G => points.try_for_each(|(index, bytes)| {
            read_point::<G>(bytes, query.name, first + index).map(drop)
        }))
        .in_file(self.path)
    }
}

/// Reads all of a derived key. It must be for this circuit, have every point on the curve, and end
/// with the last.
pub fn audit_derived_key(path: &Path, pce: &Pce) -> Result<()> {
    let key = Source::open(path, Scheme::derived(pce))?;
    let expected = layout::file_bytes(&key.scheme);
    let actual = key.file.metadata().in_file(path)?.len();
    if actual > expected {
        return Err(KeyFault::TooLong { expected, actual }).in_file(path);
    }
    (KeyFile::open(path, &key.scheme, &|_, _| {})?.1).reference(pce)?;
    (key.scheme.queries.iter()).try_for_each(|query| key.read(query.name, |_, _| Ok(())))
}
