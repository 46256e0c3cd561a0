//! Witness generators for the gadgets that Filecoin's circuits are built from.
//!
//! Each function appends to a witness the values that the stock gadget would allocate, in the same
//! order. It computes them directly, whereas the stock gadget spends most of its time on linear
//! combinations that a witness does not need. Tests compare the two bit for bit.

pub(crate) mod deferred;
pub(crate) mod merkle;
pub(crate) mod poseidon;
pub(crate) mod sha256;
