//! A body on the disk, as it was sent. It is decompressed only into memory, so that a small body
//! cannot take much of the disk.
//!
//! A disk can hang. So every call on the file, closing it included, runs off the async runtime, on a
//! thread that owns the upload's place. That bounds the number of such threads when clients give up.

use std::fs::File;
use std::io::{self, BufReader, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use super::{Compression, IntakeError};
use crate::sharing::Share;

pub(super) struct Spool {
    /// It is `None` only while the spool is dropped.
    open: Option<Open>,
    pub compression: Option<Compression>,
    /// The size of the content. If that is compressed, it is known only after [`Self::measured`].
    pub size: u64,
}

struct Open {
    file: File,
    disk: Share,
    _place: Arc<Share>,
}

impl Spool {
    /// An empty file in `dir`. It has no name, so a crash leaves nothing behind.
    pub async fn create(dir: &Path, disk: Share, place: Arc<Share>) -> Result<Self, IntakeError> {
        let dir = dir.to_owned();
        off_runtime(move || {
            let open = Open {
                file: tempfile::tempfile_in(dir)?,
                disk,
                _place: place,
            };
            Ok(Self {
                open: Some(open),
                compression: None,
                size: 0,
            })
        })
        .await
    }

    fn open(&mut self) -> &mut Open {
        self.open.as_mut().expect("it is not being dropped")
    }

    /// Writes more of the body, if the token's share of the disk can grow to hold it.
    pub async fn append(mut self, bytes: Vec<u8>) -> Result<Self, IntakeError> {
        if self.size == 0 {
            self.compression = Compression::of(&bytes);
        }
        let size = self.size + bytes.len() as u64;
        (self.open().disk.grow_to(size)).map_err(IntakeError::NoDisk)?;
        self.size = size;
        off_runtime(move || self.open().file.write_all(&bytes).map(|()| self)).await
    }

    /// Learns the size of compressed content, which may be at most `limit`. This blocks.
    pub fn measured(mut self, limit: u64) -> Result<Self, IntakeError> {
        if let Some(compression) = self.compression {
            self.size = compression.measure(self.reader()?, limit)?;
        }
        Ok(self)
    }

    /// Reads and decompresses the body, and frees its disk. This blocks.
    pub fn content(mut self) -> Result<Vec<u8>, IntakeError> {
        let size = self.size;
        let Some(compression) = self.compression else {
            return Ok(read_in_parallel(&self.open().file, size)?);
        };
        let mut content = Vec::with_capacity(size as usize);
        compression.unpack(self.reader()?, &mut content, size)?;
        Ok(content)
    }

    fn reader(&mut self) -> io::Result<BufReader<&File>> {
        let file = &mut self.open().file;
        file.rewind()?;
        Ok(BufReader::with_capacity(64 << 10, file))
    }
}

/// Reads a file on the current rayon pool. It is in the page cache, so the time goes to copying it and
/// to faulting in fresh memory, which the threads can share.
fn read_in_parallel(file: &File, size: u64) -> io::Result<Vec<u8>> {
    const PIECE: usize = 2 << 20;
    let mut content = vec![0; size as usize];
    let pieces = content.par_chunks_mut(PIECE).enumerate();
    pieces.try_for_each(|(index, piece)| file.read_exact_at(piece, (index * PIECE) as u64))?;
    Ok(content)
}

impl Drop for Spool {
    fn drop(&mut self) {
        let open = self.open.take();
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn_blocking(move || drop(open));
        }
    }
}

async fn off_runtime(
    call: impl FnOnce() -> io::Result<Spool> + Send + 'static,
) -> Result<Spool, IntakeError> {
    let outcome = spawn_blocking(call).await;
    Ok(outcome.map_err(|_| IntakeError::Panicked)??)
}
