//! The prover on a GPU. The PCE stays on the card, so a proof needs only the packed witness, and
//! gives back only the totals of its MSMs' windows. The key stays there too if it fits, and
//! otherwise streams from the host.

mod circuit;
mod generators;
mod key;
mod resident;
mod shape;
mod slot;
mod streamed;
mod workspace;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use self::generators::Generators;
pub(crate) use self::resident::Resident;
pub(crate) use self::shape::Shape;
pub(crate) use self::streamed::{HostKey, Streamed};

/// Every proof overwrites all that it reads, so what a panicking one left behind does no harm.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
