//! Intake turns the body of `POST /v1/jobs` into a checked [`Submission`].
//!
//! The body is written to a temporary file ("spooled"), decompressed if need be, and only then read
//! into memory and checked. [`Limits`] bounds the disk, memory and threads that this takes.

mod unpack;
mod upload;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tenfold_common::api::SubmitOptions;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub use self::unpack::{Compression, UnpackError};
pub(crate) use self::upload::Upload;
use crate::pool::{Pool, cores};
use crate::{Circuits, Error, ReadError, Submission};

/// Checking a body reserves this many times its size from [`Limits::memory`].
const MEMORY_PER_BYTE: u64 = 4;

/// Limits on the resources that receiving and checking submissions may use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The largest body in bytes, both as sent and after decompression.
    pub max_body: u64,
    /// The bytes of memory for all checks together. A body that needs more than this is checked alone.
    pub memory: u64,
    /// The number of threads that check bodies.
    pub threads: usize,
    /// The most bodies on disk at once.
    pub max_uploads: usize,
    /// How long a client may be silent in the middle of a request.
    pub client_timeout: Duration,
    /// The folder for the temporary files in which bodies wait to be checked.
    pub spool_dir: PathBuf,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_body: 768 << 20,
            memory: 1 << 30,
            threads: cores().min(16),
            max_uploads: 128,
            client_timeout: Duration::from_secs(30),
            spool_dir: std::env::temp_dir(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum IntakeError {
    #[error("the body is larger than the limit of {0} bytes")]
    TooLarge(u64),
    #[error("the body arrived too slowly")]
    TooSlow,
    #[error("the body is incomplete or damaged: {0}")]
    Damaged(String),
    #[error("{0} uploads are under way, which is the limit")]
    Crowded(usize),
    #[error("cannot keep the body on disk: {0}")]
    Disk(#[from] io::Error),
    #[error(transparent)]
    Refused(#[from] ReadError),
    #[error("checking the body failed unexpectedly")]
    Panicked,
}

/// A checked submission. It keeps its share of the memory budget until it is dropped.
pub(crate) struct Checked {
    pub submission: Submission,
    pub took: Duration,
    _memory: OwnedSemaphorePermit,
}

pub(crate) struct Intake {
    pub limits: Limits,
    circuits: Arc<dyn Circuits>,
    pool: Pool,
    uploads: Semaphore,
    /// The memory budget, with one permit for each KiB. Waiters are served in order, so small bodies
    /// cannot starve a large one.
    memory: Arc<Semaphore>,
}

fn kibibytes(bytes: u64) -> u32 {
    bytes.div_ceil(1024).try_into().unwrap_or(u32::MAX)
}

impl Intake {
    pub fn new(circuits: Arc<dyn Circuits>, limits: Limits) -> Result<Self, Error> {
        let dir = &limits.spool_dir;
        let usable = std::fs::create_dir_all(dir).and_then(|()| tempfile::tempfile_in(dir));
        usable.map_err(|e| Error::Unable(format!("cannot spool to {}: {e}", dir.display())))?;
        Ok(Self {
            circuits,
            pool: Pool::new("intake", limits.threads)?,
            uploads: Semaphore::new(limits.max_uploads),
            memory: Arc::new(Semaphore::new(kibibytes(limits.memory) as usize)),
            limits,
        })
    }

    /// Receives, decompresses and checks one body.
    pub async fn check(
        &self,
        upload: Upload,
        options: SubmitOptions,
    ) -> Result<Checked, IntakeError> {
        let too_many = |_| IntakeError::Crowded(self.limits.max_uploads);
        let _slot = self.uploads.try_acquire().map_err(too_many)?;
        let file = upload.spool(&self.limits).await?;

        let started = Instant::now();
        let limits = self.limits.clone();
        let unpacked = self.pool.run(move || unpack::unpack(file, &limits)).await;
        let file = unpacked.ok_or(IntakeError::Panicked)??;

        let size = file.metadata()?.len();
        let share = kibibytes(size.saturating_mul(MEMORY_PER_BYTE).min(self.limits.memory));
        let memory = self.memory.clone().acquire_many_owned(share).await;
        let memory = memory.expect("the semaphore is never closed");

        // The check owns the permit, because it keeps running and using memory if the client leaves.
        let circuits = self.circuits.clone();
        let check = move || {
            Ok(Checked {
                submission: circuits.read(&read_all(file, size)?, &options)?,
                took: started.elapsed(),
                _memory: memory,
            })
        };
        self.pool.run(check).await.ok_or(IntakeError::Panicked)?
    }
}

fn read_all(mut file: File, size: u64) -> io::Result<Vec<u8>> {
    let mut body = Vec::with_capacity(size as usize);
    file.rewind()?;
    file.read_to_end(&mut body)?;
    Ok(body)
}
