//! Decompressing a body. Its first bytes tell whether it is gzip or zstd.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};

use super::{IntakeError, Limits};

/// A compression format that a body may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// gzip, with one member or several.
    Gzip,
    /// Zstandard.
    Zstd,
}

impl Compression {
    /// The format of a body that begins with `start`, or `None` if it is not compressed.
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // pzstd starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Decompresses `packed` into `unpacked`, and fails as soon as the output exceeds `limit` bytes.
    pub fn unpack(
        self,
        packed: impl BufRead,
        unpacked: &mut impl Write,
        limit: u64,
    ) -> Result<(), UnpackError> {
        let (format, mut reader): (_, Box<dyn Read>) = match self {
            Self::Gzip => {
                let reader = flate2::bufread::MultiGzDecoder::new(packed);
                ("gzip", Box::new(reader))
            }
            Self::Zstd => ("zstd", Box::new(zstd::Decoder::with_buffer(packed)?)),
        };
        let mut buffer = vec![0; 256 << 10];
        let mut size = 0;
        loop {
            let read = reader.read(&mut buffer);
            let read = read.map_err(|cause| UnpackError::Damaged { format, cause })?;
            if read == 0 {
                return Ok(());
            }
            size += read as u64;
            if size > limit {
                return Err(UnpackError::TooLarge(limit));
            }
            unpacked.write_all(&buffer[..read])?;
        }
    }
}

/// A body could not be decompressed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UnpackError {
    /// The compressed data is cut short or corrupt.
    #[error("its {format} is cut short or damaged: {cause}")]
    Damaged {
        /// The format's name.
        format: &'static str,
        /// The decoder's error.
        cause: io::Error,
    },
    /// The output would exceed this limit, in bytes.
    #[error("it decompresses to more than {0} bytes")]
    TooLarge(u64),
    /// The output could not be written, for example because the disk is full.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Decompresses `file` into a new temporary file. Returns `file` itself if it is not compressed.
pub(super) fn unpack(mut file: File, limits: &Limits) -> Result<File, IntakeError> {
    file.rewind()?;
    let mut packed = BufReader::new(file);
    let Some(compression) = Compression::of(packed.fill_buf()?) else {
        return Ok(packed.into_inner());
    };
    let mut unpacked = tempfile::tempfile_in(&limits.spool_dir)?;
    match compression.unpack(packed, &mut unpacked, limits.max_body) {
        Ok(()) => Ok(unpacked),
        Err(UnpackError::TooLarge(limit)) => Err(IntakeError::TooLarge(limit)),
        Err(UnpackError::Io(error)) => Err(error.into()),
        Err(UnpackError::Damaged { format, cause }) => {
            Err(IntakeError::Damaged(format!("{format}: {cause}")))
        }
    }
}
