//! The pre-compiled constraint evaluator (PCE), and the packed witnesses that it reads.
//!
//! A circuit's constraints do not depend on its inputs, so they are recorded once. A [`Pce`] holds
//! a circuit that is a *header* followed by copies of one *block*, where a block refers only to its
//! own variables and the header's. One block is stored, however many copies there are.
//!
//! Rows are in bellperson's order: the header's, each copy's, and then one row `input · 0 = 0` for
//! each public input, which makes the inputs' polynomials linearly independent.

#![forbid(unsafe_code)]

mod density;
mod evaluate;
mod file;
mod record;
mod system;
mod witness;

#[cfg(test)]
mod tests;
pub mod toy;

pub use density::Density;
pub use file::FileError;
pub use record::{Labels, RecordError};
pub use system::{Matrix, Pce, Side, Slot, Tile, Var};
pub use witness::{PackError, Segment, ShapeError, Witness};
