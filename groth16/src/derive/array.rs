//! An array of points of G1 in a file.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use tenfold_kernels::derive::Encoded;

use super::points::IDENTITY;
use crate::error::{InFile, Result};
use crate::key::read_at;

pub(super) struct Array<'a> {
    pub file: &'a File,
    pub path: &'a Path,
    pub offset: u64,
    /// The indices of the points that the file has. The others are the identity.
    pub stored: Range<usize>,
}

impl Array<'_> {
    pub fn read(&self, first: usize, points: &mut [Encoded]) -> Result<()> {
        let place = |index: usize| index.saturating_sub(first).min(points.len());
        let stored = place(self.stored.start)..place(self.stored.end);
        points[..stored.start].fill(IDENTITY);
        points[stored.end..].fill(IDENTITY);
        let offset = self.offset_of(first.max(self.stored.start));
        read_at(self.file, offset, points[stored].as_flattened_mut()).in_file(self.path)
    }

    pub fn write(&self, first: usize, points: &[Encoded]) -> Result<()> {
        (self.file)
            .write_all_at(points.as_flattened(), self.offset_of(first))
            .in_file(self.path)
    }

    fn offset_of(&self, index: usize) -> u64 {
        self.offset + ((index - self.stored.start) * size_of::<Encoded>()) as u64
    }
}
