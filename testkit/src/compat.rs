//! Names that the released tests use.

use std::time::Duration;

/// The old name of [`TIMEOUT`](crate::TIMEOUT).
#[deprecated(note = "use `TIMEOUT`")]
pub const PATIENCE: Duration = crate::TIMEOUT;
