//! The proofs of spacetime (PoSt), which show that a provider still holds its sealed sectors.
//!
//! Both open some leaves of a sector's tree R, which a random seed chooses. A WinningPoSt, for the
//! right to make a block, opens 66 leaves of one sector. A WindowPoSt, which is due daily, opens ten
//! leaves of each of many sectors. Their circuits are copies of the same block: the hash that ties
//! tree R to the sector's `comm_r`, and then some Merkle paths.
//!
//! A request passes through `wire` (parsing each vanilla proof) and `check`, and becomes an `input`.
//! That holds the `statement` and the openings, from which `witness` works.

mod check;
mod input;
mod proof_type;
mod sample;
mod statement;
pub(crate) mod stock;
mod wire;
mod witness;

pub use input::Input;
pub(crate) use proof_type::ProofType;
pub(crate) use sample::sample;
pub use statement::Statement;
