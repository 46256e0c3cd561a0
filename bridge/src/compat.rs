//! Released names that have since been replaced.

/// A C1, with what the node's protocol says about it.
#[deprecated(note = "renamed to `ProofRequest`")]
pub type Order = crate::ProofRequest;
