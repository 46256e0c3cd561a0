//! The places, disk, memory and threads in which the bodies of one lane are received and checked.

use std::sync::Arc;

use tenfold_common::ids::Lane;
use tokio::sync::OwnedSemaphorePermit;

use super::{IntakeError, Limits, MEMORY_PER_BYTE};
use crate::Error;
use crate::pool::Pool;
use crate::sharing::{Line, Shares, User};

/// The largest body of a WinningPoSt, which is kept in memory. At 64 GiB one has under 256 KiB.
const MAX_WINNING_BODY: u64 = 4 << 20;

pub(super) struct Room {
    pub limits: Limits,
    pub places: Arc<Shares>,
    pub disk: Arc<Shares>,
    /// The writes of inputs to the object store, each of which holds a socket or a file.
    pub writes: Line,
    /// The memory budget, with one permit for each KiB. Waiters are served in order, so small bodies
    /// cannot starve a large one.
    memory: Line,
    /// The pool's threads. Waiting here and not on the pool lets the tokens take turns.
    threads: Line,
    pool: Pool,
}

impl Room {
    /// The room of `lane`, where `limits` are those of sealing.
    pub fn new(lane: Lane, limits: &Limits) -> Result<Self, Error> {
        let mut limits = limits.clone();
        if lane != Lane::Sealing {
            limits.max_uploads = limits.max_uploads.div_ceil(4);
        }
        if lane == Lane::WinningPost {
            limits.max_body = limits.max_body.min(MAX_WINNING_BODY);
            limits.memory = limits.memory.min(MAX_WINNING_BODY * MEMORY_PER_BYTE);
        }
        let name = ["intake", "intake-window", "intake-win"][lane as usize];
        Ok(Self {
            places: Shares::new(limits.max_uploads as u64),
            disk: Shares::new(limits.max_spool.max(limits.max_body)),
            writes: Line::new(limits.max_uploads as u64),
            memory: Line::new(limits.memory.div_ceil(1024)),
            threads: Line::new(limits.threads as u64),
            pool: Pool::new(name, limits.threads)?,
            limits,
        })
    }

    /// Runs `task` on the pool, once it can have a thread and `bytes` of the memory budget.
    pub async fn run<T: Send + 'static>(
        &self,
        user: &User,
        bytes: u64,
        task: impl FnOnce() -> Result<T, IntakeError> + Send + 'static,
    ) -> Result<(T, OwnedSemaphorePermit), IntakeError> {
        let memory = self.memory.acquire(user, bytes.div_ceil(1024)).await;
        let thread = self.threads.acquire(user, 1).await;
        // The task owns the permits, because it keeps running and using memory if the client leaves.
        let task = move || {
            let _thread = thread;
            Ok((task()?, memory))
        };
        self.pool.run(task).await.ok_or(IntakeError::Panicked)?
    }
}
