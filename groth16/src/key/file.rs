//! Reading a `.params` file in pieces, so that the host never holds more than one.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rayon::prelude::*;

use super::layout::{Layout, Query};
use super::verifying::VerifyingKey;
use crate::Progress;
use crate::error::{InFile, KeyFault, Result};

/// A file whose counts and length are right for a circuit.
pub(crate) struct KeyFile<'a> {
    file: File,
    path: &'a Path,
    layout: &'a Layout,
    progress: Progress<'a>,
}

impl<'a> KeyFile<'a> {
    /// The most bytes in one piece: a whole number of points in either group.
    pub const PIECE_BYTES: usize = 96 << 20;

    pub fn open(
        path: &'a Path,
        layout: &'a Layout,
        progress: Progress<'a>,
    ) -> Result<(VerifyingKey, KeyFile<'a>)> {
        let file = File::open(path).in_file(path)?;
        let key = read_heading(&file, layout).in_file(path)?;
        let file = KeyFile {
            file,
            path,
            layout,
            progress,
        };
        Ok((key, file))
    }

    pub fn path(&self) -> &Path {
        self.path
    }

    /// The indices of a query's points, piece by piece.
    pub fn pieces(&self, query: Query) -> impl Iterator<Item = Range<usize>> + use<> {
        let (points, step) = (
            self.layout.points(query),
            Self::PIECE_BYTES / query.point_bytes(),
        );
        (0..points)
            .step_by(step)
            .map(move |first| first..points.min(first + step))
    }

    /// Fills `bytes` with the points from `first` on. One thread cannot keep up with the page cache
    /// or a fast disk, so several read at once.
    pub fn read(&self, query: Query, first: usize, bytes: &mut [u8]) -> Result<()> {
        const SHARE: usize = 2 << 20;
        let offset = self.layout.offset(query, first);
        (bytes.par_chunks_mut(SHARE).enumerate())
            .try_for_each(|(i, share)| self.file.read_exact_at(share, offset + (i * SHARE) as u64))
            .in_file(self.path)?;
        (self.progress)(offset + bytes.len() as u64, self.layout.file_bytes());
        Ok(())
    }
}

fn read_heading(file: &File, layout: &Layout) -> std::result::Result<VerifyingKey, KeyFault> {
    let length = file.metadata()?.len();
    let ic = ("ic", VerifyingKey::IC_COUNT as u64, layout.inputs);
    let queries = Query::ALL.map(|query| {
        let offset = layout.offset(query, 0) - Layout::COUNT_BYTES;
        (query.name(), offset, layout.points(query))
    });
    // Counts come before the length, so that a smaller circuit's key is not called truncated.
    for (array, offset, expected) in [ic].into_iter().chain(queries) {
        if offset + Layout::COUNT_BYTES > length {
            break;
        }
        let mut count = [0; 4];
        file.read_exact_at(&mut count, offset)?;
        let actual = u32::from_be_bytes(count) as usize;
        if actual != expected {
            return Err(KeyFault::OtherCircuit {
                array,
                expected,
                actual,
            });
        }
    }
    if length < layout.file_bytes() {
        return Err(KeyFault::Truncated {
            expected: layout.file_bytes(),
            actual: length,
        });
    }
    let mut bytes = vec![0; VerifyingKey::bytes(layout.inputs)];
    file.read_exact_at(&mut bytes, 0)?;
    VerifyingKey::from_bytes(&bytes)
}
