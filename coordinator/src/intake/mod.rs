//! Intake turns the body of `POST /v1/jobs` into a checked [`Submission`].
//!
//! The body is written to a temporary file ("spooled"), and is read into memory, decompressed and
//! checked only when there is room for that. [`Limits`] bounds the disk, memory and threads that this
//! takes, and the tokens [share](crate::sharing) each of them. A PoSt has a [`Room`] with all of these
//! to itself, so that it waits behind no sealing.

mod repeats;
mod room;
mod spool;
mod unpack;
mod upload;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tenfold_common::api::SubmitOptions;
use tenfold_common::ids::{Account, Lane};
use tokio::sync::OwnedSemaphorePermit;

pub(crate) use self::repeats::{Fate, PAUSE as QUOTA_PAUSE};
use self::repeats::{Fingerprint, Repeats};
use self::room::Room;
use self::spool::Spool;
pub use self::unpack::{Compression, UnpackError};
pub(crate) use self::upload::Upload;
use crate::pool::cores;
use crate::service::PARALLEL_UPLOADS;
use crate::sharing::{Share, Shortage, User};
use crate::{Circuits, Error, Origin, ReadError, Submission};

/// A body of up to this size is read even at the quota. It is sent before a refusal could arrive.
const SMALL_BODY: u64 = 256 << 10;

/// How far into a body a PoSt's `proof_kind` is looked for.
const ANNOUNCED_WITHIN: usize = 4 << 10;

/// Checking a body reserves this many times its size from [`Limits::memory`].
const MEMORY_PER_BYTE: u64 = 4;

/// Limits on the resources that receiving and checking submissions may use.
///
/// They are those of sealing. A WindowPoSt has as much again, but for a quarter of the uploads. So
/// has a WinningPoSt, whose small body needs no disk and little memory.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The largest body in bytes, both as sent and after decompression.
    pub max_body: u64,
    /// The bytes of memory for all checks together. A body that needs more than this is checked alone.
    pub memory: u64,
    /// The number of threads that check bodies.
    pub threads: usize,
    /// The most bodies that are being received, checked or stored at once. One token gets half.
    pub max_uploads: usize,
    /// The bytes of disk for those bodies, or `max_body` if that is more. One token gets half.
    pub max_spool: u64,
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
            max_spool: 8 << 30,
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
    #[error("{}", .0.of("the places for uploads"))]
    NoPlace(Shortage),
    #[error("{}", .0.of("the disk for uploads (--max-spool)"))]
    NoDisk(Shortage),
    #[error(
        "this token has reached its limit of {0} unfinished jobs (max-open-jobs). The body was not read: \
         if it repeats one of them, send it again after Retry-After"
    )]
    OverQuota(u64),
    #[error(transparent)]
    Forbidden(Error),
    #[error("cannot keep the body on disk: {0}")]
    Disk(#[from] io::Error),
    #[error(transparent)]
    Refused(#[from] ReadError),
    #[error("checking the body failed unexpectedly")]
    Panicked,
}

/// Who sends a body.
pub(crate) struct Sender<'a> {
    pub account: &'a Account,
    pub user: &'a User,
    /// The quota of unfinished jobs, if the token has used it up and is [paused](Repeats::is_paused).
    pub full_quota: Option<u64>,
    /// Why the token may not submit this, if it turns out to be sealing.
    pub no_sealing: Option<Error>,
}

/// A checked submission. It keeps its place and its memory until it is dropped.
pub(crate) struct Checked {
    pub submission: Submission,
    pub origin: Origin,
    /// How long the body took to arrive and be spooled.
    pub received_in: Duration,
    pub took: Duration,
    pub fingerprint: Fingerprint,
    _held: (Arc<Share>, OwnedSemaphorePermit, OwnedSemaphorePermit),
}

pub(crate) struct Intake {
    pub limits: Limits,
    pub repeats: Repeats,
    circuits: Arc<dyn Circuits>,
    /// One for sealing, and one for each PoSt that is served.
    rooms: BTreeMap<Lane, Room>,
}

impl Intake {
    pub fn new(circuits: Arc<dyn Circuits>, limits: Limits) -> Result<Self, Error> {
        let dir = &limits.spool_dir;
        let usable = std::fs::create_dir_all(dir).and_then(|()| tempfile::tempfile_in(dir));
        usable.map_err(|e| Error::Unable(format!("cannot spool to {}: {e}", dir.display())))?;
        let mut rooms = BTreeMap::new();
        let served = circuits.served();
        for lane in Lane::ALL {
            if lane == Lane::Sealing || served.iter().any(|it| it.lane() == lane) {
                rooms.insert(lane, Room::new(lane, &limits)?);
            }
        }
        Ok(Self {
            circuits,
            repeats: Repeats::default(),
            rooms,
            limits,
        })
    }

    /// Receives, decompresses and checks one body.
    pub async fn check(
        &self,
        mut upload: Upload,
        mut sender: Sender<'_>,
        options: SubmitOptions,
    ) -> Result<Checked, IntakeError> {
        let began = Instant::now();
        let (lane, user) = (self.lane_of(&mut upload).await?, sender.user);
        let room = &self.rooms[&lane];
        let (limits, declared) = (&room.limits, upload.declared_within(&room.limits)?);
        // A PoSt's quota is larger, and is left to the write of its job.
        sender.full_quota.take_if(|_| lane != Lane::Sealing);
        // A small body may be a PoSt that does not say so at its start.
        let is_sealing = lane == Lane::Sealing && (self.rooms.len() == 1 || !is_small(&upload));
        if let Some(refusal) = sender.no_sealing.take_if(|_| is_sealing) {
            return Err(IntakeError::Forbidden(refusal));
        }
        self.screen(&upload, None, &sender)?;
        let place = Arc::new(room.places.take(user, 1).map_err(IntakeError::NoPlace)?);
        let disk = (room.disk.take(user, declared)).map_err(IntakeError::NoDisk)?;
        let start = upload.hash_start(limits).await?;
        self.screen(&upload, Some(start), &sender)?;

        let circuits = self.circuits.clone();
        let read = move |content: Vec<u8>| Ok(circuits.read_with_origin(&content, &options)?);
        let started;
        let ((submission, origin), memory) = if lane == Lane::WinningPost {
            let content = upload.read_to_end(limits).await?;
            started = Instant::now();
            let memory = content.len() as u64 * MEMORY_PER_BYTE;
            room.run(user, memory, move || read(content)).await?
        } else {
            let spool = Spool::create(&limits.spool_dir, disk, place.clone()).await?;
            let mut body = upload.write_to(spool, limits).await?;
            started = Instant::now();
            if let Some(compression) = body.compression {
                let limit = limits.max_body;
                let measure = move || body.measured(limit);
                (body, _) = room
                    .run(user, compression.window().min(limit), measure)
                    .await?;
            }
            let memory = body.size.saturating_mul(MEMORY_PER_BYTE);
            room.run(user, memory, move || read(body.content()?))
                .await?
        };
        let took = started.elapsed();

        let writes = submission.inputs.len().min(PARALLEL_UPLOADS);
        let writes = room.writes.acquire(user, writes as u64).await;
        let length = upload.received;
        Ok(Checked {
            submission,
            origin,
            received_in: started - began,
            took,
            fingerprint: Fingerprint { length, start },
            _held: (place, memory, writes),
        })
    }

    /// The lane whose room the body goes to. Where only sealing is served, none of it is read.
    async fn lane_of(&self, upload: &mut Upload) -> Result<Lane, IntakeError> {
        upload.declared_within(&self.limits)?;
        if self.rooms.len() == 1 {
            return Ok(Lane::Sealing);
        }
        let start = upload.peek(ANNOUNCED_WITHIN, &self.limits).await?;
        let lane = Some(self.circuits.kind_of(start).lane());
        Ok((lane.filter(|lane| self.rooms.contains_key(lane))).unwrap_or_default())
    }

    /// Refuses a token at its quota, once it is plain that the body is not one that it sent before.
    fn screen(
        &self,
        upload: &Upload,
        start: Option<u64>,
        sender: &Sender<'_>,
    ) -> Result<(), IntakeError> {
        let may_repeat = || {
            let is_unknown = upload.declared.or(start).is_none();
            is_unknown || self.repeats.has(sender.account, upload.declared, start)
        };
        match sender.full_quota {
            Some(quota) if !is_small(upload) && !may_repeat() => Err(IntakeError::OverQuota(quota)),
            _ => Ok(()),
        }
    }
}

fn is_small(upload: &Upload) -> bool {
    upload.has_ended() || upload.declared.is_some_and(|size| size <= SMALL_BODY)
}
