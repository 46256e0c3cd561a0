//! Bridges from a storage provider's node to a coordinator.
//!
//! Each of [`curio`], [`lotus`] and [`damocles`] speaks its node's protocol, and leaves the rest to
//! a [`Bridge`]. Nodes treat an error harshly: they count it against the sector, or give the sector
//! up at once. So a call is held through every trouble that time can mend.

#![forbid(unsafe_code)]

mod bridge;
mod callers;
pub mod curio;
pub mod damocles;
mod failure;
pub mod lotus;

pub use bridge::{Bridge, BridgeOptions, Order, Proved};
pub use failure::Failure;
