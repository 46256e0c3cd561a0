//! The provers on a GPU.
//!
//! The circuit's matrices stay in GPU memory. So a proof uploads only the packed witness, and
//! downloads only a few points for each MSM.
//!
//! Two provers are for *sparse* circuits, whose variables are mostly bits. [`resident`] keeps the
//! whole key on the GPU, and [`streamed`] copies what does not fit from the host or its disk
//! during each proof. [`dense`] does either for the other circuits.

mod bits;
mod circuit;
pub(crate) mod dense;
mod generators;
mod key;
pub(crate) mod resident;
mod results;
mod server;
mod slot;
mod steps;
mod stopwatch;
pub(crate) mod streamed;
pub(crate) mod tiers;
mod wide;
mod wide_points;
mod workspace;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use self::generators::Generators;
pub(crate) use self::server::Server;
pub(crate) use self::wide::WideLayout;

/// Locks a mutex even if it is poisoned. Every proof overwrites all the state that it reads, so
/// what a panicking proof left behind does no harm.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
