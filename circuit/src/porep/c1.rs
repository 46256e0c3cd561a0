//! A C1, the output of a seal's commit phase 1: reading it, checking it, and writing it again.

use super::{Claims, Partition, ProofType, Statement, check, forms, write};
use crate::intake::C1Error;

/// A C1 that has passed every check, so each partition satisfies the circuit for the public inputs
/// that a verifier derives from the statement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct C1 {
    pub(crate) ticket: [u8; 32],
    pub(crate) partitions: Vec<Partition>,
}

impl C1 {
    /// Parses a C1 in any form, and checks it completely, on the current rayon pool. It must not be
    /// compressed. Where there are several faults, the first in the file's order is reported.
    pub fn read(bytes: &[u8], claims: &Claims) -> Result<C1, C1Error> {
        C1::check(&forms::parse(bytes, claims.proof_type)?, claims)
    }

    /// The second half of [`C1::read`].
    pub(crate) fn check(parsed: &forms::Parsed, claims: &Claims) -> Result<C1, C1Error> {
        check::check(parsed, claims)
    }

    /// What the proofs will show.
    pub fn statement(&self) -> &Statement {
        self.partitions[0].statement()
    }

    /// The randomness with which the sector was sealed.
    pub fn ticket(&self) -> [u8; 32] {
        self.ticket
    }

    /// The partitions, in order.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    /// One partition.
    ///
    /// # Panics
    /// If the proof type has no such partition.
    pub fn partition(&self, index: usize) -> &Partition {
        &self.partitions[index]
    }

    /// A digest of the content, the same whatever form the C1 came in.
    pub fn digest(&self) -> [u8; 32] {
        self.digest_of(&Vec::from_iter(
            self.partitions.iter().map(Partition::encode),
        ))
    }

    /// The same, from the partitions once they are encoded.
    pub(crate) fn digest_of(&self, objects: &[Vec<u8>]) -> [u8; 32] {
        let mut hasher = blake3::Hasher::new_derive_key("tenfold C1 content, version 1");
        hasher.update(&self.ticket);
        for object in objects {
            hasher.update(object);
        }
        hasher.finalize().into()
    }

    /// The C1 as JSON with no wrapper, byte for byte as the stock crates write it.
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(&write::output(self)).expect("the wire types have no maps")
    }
}

/// A C1 in its smallest form, supraseal's bincode, with the proof type that this form lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Compact {
    /// The proof type, which [`C1::read`] needs among its claims to read these bytes.
    pub proof_type: ProofType,
    /// The bincode.
    pub bytes: Vec<u8>,
}

impl Compact {
    /// Converts a C1 from any form. It checks `claims`, and also what the C1's wrapper claims, since
    /// the wrapper is dropped. Checking the partitions is most of the work, and is left to
    /// [`C1::read`].
    pub fn of(bytes: &[u8], claims: &Claims) -> Result<Compact, C1Error> {
        Compact::with_claims(bytes, claims).map(|(compact, _)| compact)
    }

    /// Like [`Compact::of`]. It also gives `claims`, completed by those of the wrapper.
    #[doc(hidden)]
    pub fn with_claims(bytes: &[u8], claims: &Claims) -> Result<(Compact, Claims), C1Error> {
        let parsed = forms::parse(bytes, claims.proof_type)?;
        let compact = Compact {
            proof_type: check::header(&parsed, claims)?.proof_type,
            bytes: parsed.output.to_bincode(),
        };
        Ok((compact, claims.or(&parsed.stated)))
    }
}
