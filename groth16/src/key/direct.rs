//! Reading a file past the page cache.
//!
//! A key that fits in no memory is read in the same order again and again, so the cache would never
//! have the part that is needed next. Going through it would only cost a copy, and push out the
//! pages of other files.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use rustix::fs::{OFlags, fcntl_setfl};

/// A direct read's offset, length and address are multiples of this.
const BLOCK: usize = 4 << 10;
/// A disk needs several reads in flight to reach its speed. Each has this many bytes.
const SHARE: usize = 4 << 20;
const READS_IN_FLIGHT: usize = 8;

pub(crate) struct DirectFile {
    file: File,
    /// On the global pool, reads and witnesses would wait for each other.
    threads: ThreadPool,
}

impl DirectFile {
    /// How much longer a buffer must be than the ranges that are read into it.
    pub const SLACK: usize = 3 * BLOCK;

    /// Tries one read into `buffer`. Some file systems refuse direct reads, as do some drivers'
    /// page-locked buffers, and then the page cache is used after all.
    pub fn new(file: File, buffer: &mut [u8]) -> io::Result<DirectFile> {
        let block = aligned(buffer, BLOCK);
        let direct = fcntl_setfl(&file, OFlags::DIRECT).map_err(io::Error::from);
        if let Err(error) = direct.and_then(|()| file.read_at(&mut buffer[block], 0)) {
            tracing::info!(%error, "reading through the page cache, since direct reads fail");
            fcntl_setfl(&file, OFlags::empty())?;
        }
        let threads = ThreadPoolBuilder::new().num_threads(READS_IN_FLIGHT);
        let threads = threads.build().map_err(io::Error::other)?;
        Ok(DirectFile { file, threads })
    }

    /// Reads a range of the file into `buffer`, and gives the index there of its first byte.
    pub fn read(&self, range: &Range<u64>, buffer: &mut [u8]) -> io::Result<usize> {
        let before = range.start as usize % BLOCK;
        let offset = range.start - before as u64;
        let needed = (range.end - offset) as usize;
        let blocks = aligned(buffer, needed.next_multiple_of(BLOCK));
        let read_share = |(index, share): (usize, &mut [u8])| {
            let start = index * SHARE;
            self.read_at_least(needed - start, offset + start as u64, share)
        };
        let shares = buffer[blocks.clone()].par_chunks_mut(SHARE).enumerate();
        self.threads.install(|| shares.try_for_each(read_share))?;
        Ok(blocks.start + before)
    }

    /// Fills `bytes`, or at least `needed` of them, since the file may end within the last block.
    fn read_at_least(&self, needed: usize, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let mut done = 0;
        while done < needed.min(bytes.len()) {
            match self.file.read_at(&mut bytes[done..], offset + done as u64) {
                Ok(0) => return Err(io::Error::other("it has been cut short")),
                Ok(count) => done += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// The first `len` bytes of a buffer that start at a block's address.
fn aligned(buffer: &[u8], len: usize) -> Range<usize> {
    let start = buffer.as_ptr().align_offset(BLOCK);
    start..start + len
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn any_range_reads_into_any_buffer_up_to_the_files_last_byte() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut content = vec![0; 2 * SHARE + 1234];
        rng.fill(&mut content[..]);
        let mut file = tempfile::tempfile_in(crate::test_cache()).unwrap();
        file.write_all(&content).unwrap();
        let mut buffer = vec![0; content.len() + 1 + DirectFile::SLACK + BLOCK];
        let direct = DirectFile::new(file, &mut buffer).unwrap();

        let end = content.len();
        let random = |_| {
            let start = rng.gen_range(0..end);
            start..rng.gen_range(start..end)
        };
        let edges = [0..end, end - 1..end, 5..5, BLOCK - 1..BLOCK + 1];
        for (shift, range) in (0..20).map(random).chain(edges).enumerate() {
            let buffer = &mut buffer[shift * 170..][..range.len() + DirectFile::SLACK];
            let first = direct.read(&(range.start as u64..range.end as u64), buffer);
            assert!(buffer[first.unwrap()..][..range.len()] == content[range]);
        }
        let error = direct.read(&(0..end as u64 + 1), &mut buffer).unwrap_err();
        assert_eq!(error.to_string(), "it has been cut short");
    }
}
