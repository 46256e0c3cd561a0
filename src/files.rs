//! The files that commands read and write. `-` stands for standard input or output.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use tenfold_coordinator::{Compression, UnpackError};

/// Removes one layer of gzip or zstd, if there is one.
pub fn decompress(bytes: Vec<u8>) -> Result<Vec<u8>, UnpackError> {
    /// The largest C1, pretty-printed, has a few gigabytes.
    const LIMIT: u64 = 8 << 30;
    let Some(compression) = Compression::of(&bytes) else {
        return Ok(bytes);
    };
    let mut unpacked = Vec::new();
    compression.unpack(&bytes[..], &mut unpacked, LIMIT)?;
    Ok(unpacked)
}

/// Whether the path stands for standard input or output.
pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = match is_standard(path) {
        true => io::stdin().read_to_end(&mut bytes),
        false => File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
    };
    read.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(bytes)
}

/// The file that a result goes to. Creating this checks that the file can be written, so that a bad
/// path is found before the work. The file does not change until the result is there.
pub struct Destination<'a>(&'a Path);

impl<'a> Destination<'a> {
    pub fn new(path: &'a Path) -> anyhow::Result<Self> {
        let failed = || format!("cannot write {}", path.display());
        ensure!(!path.is_dir(), "{}: it is a folder", failed());
        if path.is_file() {
            File::options()
                .write(true)
                .open(path)
                .with_context(failed)?;
        } else if !is_standard(path) && !path.exists() {
            let folder = path.parent().filter(|folder| *folder != Path::new(""));
            tempfile::tempfile_in(folder.unwrap_or(Path::new("."))).with_context(failed)?;
        }
        Ok(Destination(path))
    }

    pub fn write(self, bytes: &[u8]) -> anyhow::Result<()> {
        let mut stdout = io::stdout();
        let written = match is_standard(self.0) {
            true => stdout.write_all(bytes).and_then(|()| stdout.flush()),
            false => fs::write(self.0, bytes),
        };
        written.with_context(|| format!("cannot write {}", self.0.display()))
    }
}
