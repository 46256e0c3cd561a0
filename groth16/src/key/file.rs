//! Reading a key file a range of points at a time, so that the host never holds all of it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rayon::prelude::*;
use tenfold_pce::{Pce, Witness};

use super::direct::DirectFile;
use super::header;
use super::layout::{self, COUNT_BYTES};
use super::verifying::VerifyingKey;
use crate::Progress;
use crate::error::{InFile, KeyFault, Result};
use crate::scheme::{Form, Query, Scheme};

/// A key file that is being written from its start to its end, and may yet prove to be the wrong one.
pub trait Download: Send + Sync {
    /// Opens the file once more.
    fn open(&self) -> io::Result<File>;

    /// Waits until the file has this many bytes. Fails if it never will.
    fn wait_for(&self, bytes: u64) -> io::Result<()>;

    /// Waits until the download has ended. Fails unless the file has passed its check.
    fn wait_for_check(&self) -> io::Result<()>;
}

/// A file whose counts and length are right for a circuit, or one that is still being downloaded.
pub(crate) struct KeyFile<'a> {
    file: File,
    path: &'a Path,
    scheme: &'a Scheme,
    download: Option<&'a dyn Download>,
    progress: Progress<'a>,
}

impl<'a> KeyFile<'a> {
    /// The most bytes to read at once: a whole number of points in either group.
    pub const READ_BYTES: usize = 96 << 20;

    pub fn open(
        path: &'a Path,
        scheme: &'a Scheme,
        progress: Progress<'a>,
    ) -> Result<(VerifyingKey, KeyFile<'a>)> {
        KeyFile::open_during(path, None, scheme, progress)
    }

    /// The same, but with a `download` the file need not be at `path` yet. Its counts and length are
    /// then left unchecked, and each read waits for its bytes.
    pub fn open_during(
        path: &'a Path,
        download: Option<&'a dyn Download>,
        scheme: &'a Scheme,
        progress: Progress<'a>,
    ) -> Result<(VerifyingKey, KeyFile<'a>)> {
        let first_query = layout::count_offset(scheme, &scheme.queries[0]);
        let file = match download {
            None => File::open(path),
            Some(download) => download
                .wait_for(first_query)
                .and_then(|()| download.open()),
        };
        let file = file.in_file(path)?;
        if scheme.form == Form::Derived {
            header::check_format(&file, scheme).in_file(path)?;
        }
        if download.is_none() {
            check_frame(&file, scheme).in_file(path)?;
        }
        let mut bytes = vec![0; VerifyingKey::bytes(scheme.inputs)];
        file.read_exact_at(&mut bytes, 0).in_file(path)?;
        let file = KeyFile {
            file,
            path,
            scheme,
            download,
            progress,
        };
        Ok((VerifyingKey::from_bytes(&bytes).in_file(path)?, file))
    }

    /// The same file, for reading past the page cache into buffers like this one.
    pub fn into_direct(self, buffer: &mut [u8]) -> Result<DirectFile> {
        DirectFile::new(self.file, buffer).in_file(self.path)
    }

    pub fn path(&self) -> &Path {
        self.path
    }

    /// Reads a derived key's reference witness, and checks that the key is for this very circuit.
    pub fn reference(&self, pce: &Pce) -> Result<Witness> {
        header::reference(&self.file, self.scheme, pce).in_file(self.path)
    }

    /// Splits a query's points into the ranges to read at once.
    pub fn ranges(query: &Query) -> impl Iterator<Item = Range<usize>> + use<> {
        let (points, step) = (query.points(), Self::READ_BYTES / query.group.point_bytes());
        (0..points)
            .step_by(step)
            .map(move |first| first..points.min(first + step))
    }

    /// Fills `bytes` with the points from `first` on.
    pub fn read(&self, query: &Query, first: usize, bytes: &mut [u8]) -> Result<()> {
        let offset = layout::point_offset(self.scheme, query, first);
        let end = offset + bytes.len() as u64;
        if let Some(download) = self.download {
            download.wait_for(end).in_file(self.path)?;
        }
        read_at(&self.file, offset, bytes).in_file(self.path)?;
        (self.progress)(end, layout::file_bytes(self.scheme));
        Ok(())
    }
}

/// One thread cannot keep up with the page cache or a fast disk, so several read at once.
pub(crate) fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    const SHARE: usize = 2 << 20;
    (bytes.par_chunks_mut(SHARE).enumerate())
        .try_for_each(|(i, share)| file.read_exact_at(share, offset + (i * SHARE) as u64))
}

/// Checks the file's counts and length.
fn check_frame(file: &File, scheme: &Scheme) -> std::result::Result<(), KeyFault> {
    let length = file.metadata()?.len();
    let ic = ("ic", VerifyingKey::IC_COUNT as u64, scheme.inputs);
    let queries = (scheme.queries.iter()).map(|query| {
        (
            query.name,
            layout::count_offset(scheme, query),
            query.points(),
        )
    });
    // The counts are checked before the length, so that a smaller circuit's key is not reported as
    // truncated.
    for (array, offset, expected) in [ic].into_iter().chain(queries) {
        if offset + COUNT_BYTES > length {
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
    if length < layout::file_bytes(scheme) {
        return Err(KeyFault::Truncated {
            expected: layout::file_bytes(scheme),
            actual: length,
        });
    }
    Ok(())
}
