//! Receiving a body onto the disk.

use std::fs::File;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use futures_util::StreamExt;
use tenfold_common::text::describe;
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::time::{Instant, timeout, timeout_at};

use super::{IntakeError, Limits};

/// An upload whose average speed falls below this times out, so a slow client cannot keep its slot.
const MIN_BYTES_PER_SECOND: u64 = 32 << 10;

/// How long the rest of a refused body is read and discarded. `Upload::drop` says why.
const LINGER: Duration = Duration::from_secs(10);

const WRITE_BUFFER: usize = 512 << 10;

/// A body that has not been read yet.
pub(crate) struct Upload {
    /// The `Content-Length`, or 0 if there is none.
    declared: u64,
    /// The rest of the body, or `None` once it has ended or timed out.
    chunks: Option<BodyDataStream>,
}

impl Upload {
    pub fn new(body: Body) -> Self {
        Self {
            declared: body.size_hint().lower(),
            chunks: Some(body.into_data_stream()),
        }
    }

    /// Writes the body to a temporary file. The file has no name, so a crash leaves nothing behind.
    pub(super) async fn spool(mut self, limits: &Limits) -> Result<File, IntakeError> {
        if self.declared > limits.max_body {
            return Err(IntakeError::TooLarge(limits.max_body));
        }
        let file = tokio::fs::File::from_std(tempfile::tempfile_in(&limits.spool_dir)?);
        let mut file = BufWriter::with_capacity(WRITE_BUFFER, file);
        let started = Instant::now();
        let mut received = 0;
        while let Some(chunks) = &mut self.chunks {
            // A client at the minimum speed would have sent `received` bytes by this time.
            let due = started + Duration::from_secs(received / MIN_BYTES_PER_SECOND);
            let deadline = due.min(Instant::now()) + limits.client_timeout;
            match timeout_at(deadline, chunks.next()).await {
                Err(_) => {
                    self.chunks = None;
                    return Err(IntakeError::TooSlow);
                }
                Ok(None) => self.chunks = None,
                Ok(Some(Err(error))) => return Err(IntakeError::Damaged(describe(&error))),
                Ok(Some(Ok(chunk))) => {
                    received += chunk.len() as u64;
                    if received > limits.max_body {
                        return Err(IntakeError::TooLarge(limits.max_body));
                    }
                    file.write_all(&chunk).await?;
                }
            }
        }
        file.flush().await?;
        Ok(file.into_inner().into_std().await)
    }
}

impl Drop for Upload {
    /// Closing a socket with unread data resets it, and a client that is still sending would see
    /// that instead of the reason for the refusal. So the rest is read for a while, and discarded.
    fn drop(&mut self) {
        if let Some(mut chunks) = self.chunks.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let discard = async move { while let Some(Ok(_)) = chunks.next().await {} };
            runtime.spawn(async { timeout(LINGER, discard).await });
        }
    }
}
