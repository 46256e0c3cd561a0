//! Names from earlier releases, kept so that programs written against them still compile.

#![allow(deprecated)]

use std::fmt;

use bytesize::ByteSize;

/// The earlier name of [`KeyCache`](crate::KeyCache).
#[deprecated(note = "use `KeyCache`")]
pub type Shelf = crate::KeyCache;

/// Displays a number of bytes in binary units.
#[deprecated(note = "use `bytesize::ByteSize`")]
#[derive(Clone, Copy, Debug)]
pub struct Bytes(pub usize);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", ByteSize(self.0 as u64))
    }
}
