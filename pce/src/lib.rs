//! The pre-compiled constraint evaluator (PCE): a circuit's R1CS matrices, recorded once, and the
//! packed witnesses that they are multiplied by.
//!
//! A circuit's constraints do not depend on its inputs, so a prover need not synthesise them for
//! each proof. A [`Pce`] holds a circuit that is a *header* followed by copies of one *block*,
//! where a block refers only to its own variables and the header's. Only one block is stored,
//! however many copies there are. Two more words recur in this crate:
//!
//! - a [`Tile`] is the stored form of the header or of the block;
//! - a *segment* is one occurrence of a tile in the circuit: segment 0 is the header, and the
//!   others are the copies of the block. A [`Witness`] has a [`Segment`] of values for each.
//!
//! The header may hold some bits for each copy, as SnapDeals' holds each copy's challenge. The block
//! then refers to the first copy's bits, and [`Pce::shifts`] says where those of the others are.
//!
//! Rows are in bellperson's order: the header's, each copy's, and then one row `input · 0 = 0` for
//! each public input, which makes the inputs' polynomials linearly independent.
//!
//! # Example
//!
//! ```
//! use tenfold_pce::toy::Toy;
//! use tenfold_pce::{Pce, Side, Witness};
//!
//! // Two blocks are enough to record a circuit that has five.
//! let circuit = Toy { blocks: 5, rounds: 1, secret: 42 };
//! let pce = Pce::record(Toy { blocks: 2, ..circuit }, Toy::LABELS, 5)?;
//!
//! let witness = Witness::synthesize(circuit, Toy::LABELS)?;
//! assert_eq!(pce.first_unsatisfied(&witness)?, None);
//!
//! let [a, b, c] = Side::ALL.map(|side| pce.evaluate(side, &witness));
//! assert_eq!(a?[7] * b?[7], c?[7]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod density;
mod evaluate;
mod file;
mod poseidon;
mod record;
mod segment;
mod selection;
mod system;
mod witness;
mod witness_bytes;

#[cfg(test)]
mod tests;
pub mod toy;

pub use density::Density;
pub use file::FileError;
#[doc(hidden)]
pub use poseidon::{Poseidon, SparseMatrix};
pub use record::{Labels, RecordError};
pub use segment::Segment;
#[doc(hidden)]
pub use segment::{HashGadget, Piece};
pub use system::{Matrix, Pce, Side, Slot, Tile, Var};
pub use witness::{PackError, ShapeError, Witness};
