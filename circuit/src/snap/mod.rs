//! SnapDeals, the proof that new data was put into a sealed sector without sealing it again. The
//! stock crates call it the empty sector update.
//!
//! Each node of the new replica is `old + data · rho`, where rho is a hash of the commitments and of
//! the high bits of the node's index. A proof opens some challenged nodes in three Merkle trees:
//! over the old replica, the new data and the new replica.
//!
//! Each partition challenges its own share of the sector. So its paths through the data tree all end
//! in one small subtree, the *apex tree*, which the circuit hashes only once.
//!
//! An input passes through `forms` (a node's JSON), `wire` (the bincode inside it) and `check`, and
//! becomes an `input`. That holds the `statement` and each `partition`, from which `witness` works.

mod check;
pub(crate) mod forms;
mod input;
mod partition;
mod sample;
mod shape;
mod statement;
pub(crate) mod stock;
mod wire;
mod witness;

pub use input::Input;
pub use partition::Partition;
pub(crate) use sample::sample;
pub(crate) use shape::Shape;
pub use statement::Statement;
