//! What every kind of proof shares for reading a submitter's input, which nothing vouches for:
//! decoding text, bounded parsing, checking Merkle paths, and errors that name the place of a fault.
//!
//! Reading an input takes at most four times its size in memory, the input included, whatever its
//! shape. The coordinator budgets by that, and `tests/allocations.rs` measures it.

pub(crate) mod binary;
pub(crate) mod checks;
mod error;
pub(crate) mod json;
mod known_hashes;
pub(crate) mod lists;
pub(crate) mod merkle;
mod outline;
pub(crate) mod recognise;
mod request;
pub(crate) mod text;
pub(crate) mod wrong_type;

pub(crate) use error::Place;
pub use error::{C1Error, Fault};
pub(crate) use known_hashes::KnownHashes;
pub use outline::abridged;
pub(crate) use request::MAX_VANILLA_PROOFS;
pub use request::Request;

use crate::spec::Kind;

/// A field element, a commitment or a seed as it is serialised.
pub(crate) type Bytes = [u8; 32];

/// The ways in which programs write an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The stock crates' JSON of a C1, with nothing around it. For any other kind, a [`Request`].
    Bare,
    /// The file that `lotus-bench` saves.
    LotusBench,
    /// The body of Lotus's request to a remote prover.
    Lotus,
    /// A request in Curio's proof market.
    Curio,
    /// A task for an external processor of Damocles.
    Damocles,
    /// supraseal's bincode.
    Supraseal,
}

impl Form {
    /// Every form, with the name that a user types for it.
    pub const NAMED: [(&str, Form); 6] = [
        ("bare", Form::Bare),
        ("lotus-bench", Form::LotusBench),
        ("lotus", Form::Lotus),
        ("curio", Form::Curio),
        ("damocles", Form::Damocles),
        ("supraseal", Form::Supraseal),
    ];

    /// Whether an input of this kind can be written in this form.
    pub fn holds(self, kind: Kind) -> bool {
        match kind {
            Kind::PoRep => true,
            Kind::Snap => matches!(self, Form::Bare | Form::Curio | Form::Damocles),
            Kind::WindowPost | Kind::WinningPost => self == Form::Bare,
        }
    }
}
