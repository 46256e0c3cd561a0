//! Decompressing a spooled body, which is recognised by its first bytes.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};

use super::{IntakeError, Limits};

const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

/// `file` itself, or a new one with what it decompresses to.
pub(super) fn unpack(mut file: File, limits: &Limits) -> Result<File, IntakeError> {
    file.rewind()?;
    let mut packed = BufReader::new(file);
    let start = packed.fill_buf()?;
    let (format, mut reader): (_, Box<dyn Read>) = if start.starts_with(GZIP) {
        (
            "gzip",
            Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
        )
    } else if start.starts_with(ZSTD) {
        ("zstd", Box::new(zstd::Decoder::with_buffer(packed)?))
    } else {
        return Ok(packed.into_inner());
    };

    let mut unpacked = tempfile::tempfile_in(&limits.spool_dir)?;
    let mut buffer = vec![0; 256 << 10];
    let mut size = 0;
    loop {
        let read = reader.read(&mut buffer);
        let read = read.map_err(|error| IntakeError::Damaged(format!("{format}: {error}")))?;
        if read == 0 {
            return Ok(unpacked);
        }
        size += read as u64;
        if size > limits.max_body {
            return Err(IntakeError::TooLarge(limits.max_body));
        }
        unpacked.write_all(&buffer[..read])?;
    }
}
