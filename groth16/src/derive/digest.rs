//! The digest of a derived key's file, which is computed as its parts are completed.

use std::os::unix::fs::FileExt;
use std::sync::mpsc;

use super::partial::Partial;
use super::team::both;
use crate::Progress;
use crate::error::{InFile, Result};

pub(super) struct Digest<'a> {
    partial: &'a Partial,
    progress: Progress<'a>,
    hasher: blake2b_simd::State,
}

impl<'a> Digest<'a> {
    pub fn new(partial: &'a Partial, progress: Progress<'a>) -> Digest<'a> {
        Digest {
            partial,
            progress,
            hasher: blake2b_simd::State::new(),
        }
    }

    /// Hashes the file from where the last call ended. Another thread reads ahead.
    pub fn read_to(&mut self, end: u64) -> Result<()> {
        const CHUNK: u64 = 4 << 20;
        let (partial, start) = (self.partial, self.hasher.count() as u64);
        let (sender, chunks) = mpsc::sync_channel(4);
        let read = move || {
            for offset in (start..end).step_by(CHUNK as usize) {
                let mut chunk = vec![0; CHUNK.min(end - offset) as usize];
                (partial.file.read_exact_at(&mut chunk, offset)).in_file(&partial.path)?;
                sender.send(chunk).expect("the hasher takes every chunk");
            }
            Ok(())
        };
        let hash = || {
            for chunk in chunks {
                (self.progress)(self.hasher.update(&chunk).count() as u64, partial.len());
            }
            Ok(())
        };
        both(hash, read)
    }

    pub fn finish(self) -> String {
        self.hasher.finalize().to_hex()[..32].to_owned()
    }
}
