//! The proof of replication (PoRep), which shows that a sector was sealed.
//!
//! Sealing gives each 32-byte node of the sector a label in each of several layers. A label is a
//! hash of the labels of the node's parents in a fixed graph, and a node's labels form its column.
//! The replica is the data plus the last layer's labels. A proof opens some challenged nodes and
//! their parents in three Merkle trees: over the data, over the columns and over the replica.
//!
//! An input passes through `forms` (recognising it), `wire` (parsing it) and `check`, and becomes a
//! `c1`. That holds the `statement` and each `partition`, from which `witness` works.

mod c1;
mod check;
mod claims;
pub(crate) mod forms;
mod labels;
mod partition;
mod proof_type;
mod sample;
pub(crate) mod shape;
mod statement;
pub(crate) mod stock;
mod verify;
mod wire;
mod witness;
mod write;

pub use c1::{C1, Compact};
pub use claims::{Claims, Miner};
pub use partition::Partition;
pub use proof_type::ProofType;
pub(crate) use sample::sample_with;
pub use sample::{SAMPLE_MINER, sample};
pub use statement::Statement;
