//! Receiving a body onto the disk.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::http::{HeaderMap, header};
use bytes::Bytes;
use futures_util::StreamExt;
use tenfold_common::text::describe;
use tokio::time::{Instant, timeout, timeout_at};

use super::spool::Spool;
use super::{IntakeError, Limits};

/// An upload whose average speed falls below this times out, so a slow client cannot keep its slot.
const MIN_BYTES_PER_SECOND: u64 = 32 << 10;

/// How long the rest of a refused body is read and discarded. `Upload::drop` says why.
const LINGER: Duration = Duration::from_secs(10);

const WRITE_BUFFER: usize = 512 << 10;

/// How much of a body's start is hashed to recognise it. Any two C1s differ well within this.
const START_BYTES: usize = 64 << 10;

/// A body that has not been read to its end.
pub(crate) struct Upload {
    /// The `Content-Length`, if there is one.
    pub declared: Option<u64>,
    /// The rest of the body, or `None` once it has ended or timed out.
    chunks: Option<BodyDataStream>,
    /// The client sends nothing until it is told to continue, which the first read does.
    is_held_back: bool,
    /// What has been received, and not yet written.
    unwritten: Vec<u8>,
    pub(super) received: u64,
    started: Instant,
}

impl Upload {
    pub fn new(headers: &HeaderMap, body: Body) -> Self {
        Self {
            declared: body.size_hint().exact(),
            chunks: Some(body.into_data_stream()),
            is_held_back: headers.contains_key(header::EXPECT),
            unwritten: Vec::new(),
            received: 0,
            started: Instant::now(),
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.chunks.is_none()
    }

    /// The declared length or zero, unless that is more than `limits` allow.
    pub(super) fn declared_within(&self, limits: &Limits) -> Result<u64, IntakeError> {
        let declared = Some(self.declared.unwrap_or(0)).filter(|&size| size <= limits.max_body);
        declared.ok_or(IntakeError::TooLarge(limits.max_body))
    }

    async fn next_chunk(&mut self, limits: &Limits) -> Result<Option<Bytes>, IntakeError> {
        let Some(chunks) = &mut self.chunks else {
            return Ok(None);
        };
        self.is_held_back = false;
        // A client at the minimum speed would have sent `received` bytes by this time.
        let due = self.started + Duration::from_secs(self.received / MIN_BYTES_PER_SECOND);
        let deadline = due.min(Instant::now()) + limits.client_timeout;
        match timeout_at(deadline, chunks.next()).await {
            Ok(Some(Ok(chunk))) => {
                self.received += chunk.len() as u64;
                match self.received > limits.max_body {
                    true => Err(IntakeError::TooLarge(limits.max_body)),
                    false => Ok(Some(chunk)),
                }
            }
            Ok(Some(Err(error))) => Err(IntakeError::Damaged(describe(&error))),
            ended => {
                self.chunks = None;
                ended.map(|_| None).map_err(|_| IntakeError::TooSlow)
            }
        }
    }

    /// Receives until `size` bytes are unwritten, or the body ends.
    async fn fill(&mut self, size: usize, limits: &Limits) -> Result<(), IntakeError> {
        while self.unwritten.len() < size
            && let Some(chunk) = self.next_chunk(limits).await?
        {
            self.unwritten.extend_from_slice(&chunk);
        }
        Ok(())
    }

    /// Receives the body's first `size` bytes, or all of a shorter one. None may have been written.
    pub(super) async fn peek(
        &mut self,
        size: usize,
        limits: &Limits,
    ) -> Result<&[u8], IntakeError> {
        // The time that the coordinator took to admit the upload is not the client's.
        if self.received == 0 {
            self.started = Instant::now();
        }
        self.fill(size, limits).await?;
        Ok(&self.unwritten[..self.unwritten.len().min(size)])
    }

    /// Receives the body's first bytes, and hashes them.
    pub(super) async fn hash_start(&mut self, limits: &Limits) -> Result<u64, IntakeError> {
        let hash = blake3::hash(self.peek(START_BYTES, limits).await?);
        let first = hash.as_bytes().first_chunk().expect("a hash has 32 bytes");
        Ok(u64::from_le_bytes(*first))
    }

    /// Receives the rest, and returns the whole body.
    pub(super) async fn read_to_end(&mut self, limits: &Limits) -> Result<Vec<u8>, IntakeError> {
        self.fill(usize::MAX, limits).await?;
        Ok(std::mem::take(&mut self.unwritten))
    }

    /// Receives the rest, and writes the whole body to `spool`.
    pub(super) async fn write_to(
        &mut self,
        mut spool: Spool,
        limits: &Limits,
    ) -> Result<Spool, IntakeError> {
        loop {
            spool = spool.append(std::mem::take(&mut self.unwritten)).await?;
            if self.has_ended() {
                return Ok(spool);
            }
            self.fill(WRITE_BUFFER, limits).await?;
        }
    }
}

impl Drop for Upload {
    /// Closing a socket with unread data resets it, and a client that is still sending would see
    /// that instead of the reason for the refusal. So the rest is read for a while, and discarded.
    fn drop(&mut self) {
        if let Some(mut chunks) = self.chunks.take()
            && !self.is_held_back
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let discard = async move { while let Some(Ok(_)) = chunks.next().await {} };
            runtime.spawn(async { timeout(LINGER, discard).await });
        }
    }
}
