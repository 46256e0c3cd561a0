//! Decompressing a body, which is recognised by its first bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};

use super::{IntakeError, Limits};

/// A compression that a body may come in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// That of a body which starts so, if it has one.
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // pzstd starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Writes out what `packed` decompresses to, if that is at most `limit` bytes.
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
    /// It is not what its first bytes say.
    #[error("its {format} is cut short or damaged: {cause}")]
    Damaged {
        /// The compression's name.
        format: &'static str,
        /// The decoder's reason.
        cause: io::Error,
    },
    /// It holds more than the limit.
    #[error("it decompresses to more than {0} bytes")]
    TooLarge(u64),
    /// There is no room for the result.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// `file` itself, or a new one with what it decompresses to.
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
