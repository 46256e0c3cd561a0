//! The framing of a partition's input, as the object that a worker downloads.
//!
//! An object is a magic number that names its kind, a version byte, a body, and the BLAKE3 digest of
//! all that.

use blstrs::Scalar;

const VERSION: u8 = 1;

/// Why an object is not a partition's input.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// Another release wrote it, in a format that this one does not read.
    #[error("the partition input has version {0}, and this release reads version {VERSION}")]
    Version(u8),
    /// Its bytes have changed since they were written.
    #[error("the partition input is damaged: {0}")]
    Damaged(&'static str),
}

/// Makes an object whose body `write_body` appends.
pub(crate) fn write(magic: [u8; 8], write_body: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = magic.to_vec();
    bytes.push(VERSION);
    write_body(&mut bytes);
    let digest = blake3::hash(&bytes);
    bytes.extend(digest.as_bytes());
    bytes
}

/// The part of an object's body that has not been read yet.
pub(crate) struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    const SHORT: DecodeError = DecodeError::Damaged("it ends too soon");

    /// Checks the framing, and stands at the start of the body.
    pub fn open(magic: [u8; 8], object: &[u8]) -> Result<Reader<'_>, DecodeError> {
        let (content, digest) = object.split_last_chunk::<32>().ok_or(Reader::SHORT)?;
        let mut reader = Reader(content);
        if reader.bytes()? != magic {
            return Err(DecodeError::Damaged("its magic number is wrong"));
        }
        let [version] = reader.bytes()?;
        if version != VERSION {
            return Err(DecodeError::Version(version));
        }
        if blake3::hash(content) != *digest {
            return Err(DecodeError::Damaged("its checksum is wrong"));
        }
        Ok(reader)
    }

    pub fn bytes<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Self::SHORT)?;
        self.0 = rest;
        Ok(*bytes)
    }

    pub fn scalar(&mut self) -> Result<Scalar, DecodeError> {
        let value = Scalar::from_bytes_le(&self.bytes()?).into_option();
        value.ok_or(DecodeError::Damaged("a value is not a field element"))
    }

    pub fn scalars(&mut self, count: usize) -> Result<Vec<Scalar>, DecodeError> {
        (0..count).map(|_| self.scalar()).collect()
    }

    /// Fails unless the whole body has been read.
    pub fn finish(self) -> Result<(), DecodeError> {
        match self.0 {
            [] => Ok(()),
            _ => Err(DecodeError::Damaged("it is too long")),
        }
    }
}
