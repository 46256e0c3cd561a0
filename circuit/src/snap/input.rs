//! A SnapDeals input: checking a request, and writing it again.

use rayon::prelude::*;

use super::{Partition, Statement, check, wire};
use crate::intake::{C1Error, Request};
use crate::spec::Kind;

/// An update that has passed every check, so each partition satisfies the circuit for the public
/// inputs that a verifier derives from the statement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    pub(crate) partitions: Vec<Partition>,
}

impl Input {
    /// Checks a request completely, on the current rayon pool.
    pub(crate) fn check(request: &Request) -> Result<Input, C1Error> {
        check::check(request).map(|partitions| Input { partitions })
    }

    /// What the proofs will show.
    pub fn statement(&self) -> &Statement {
        self.partitions[0].statement()
    }

    /// A digest of the content, the same whatever form the input came in.
    pub fn digest(&self) -> [u8; 32] {
        Input::digest_of(&Vec::from_iter(
            self.partitions.iter().map(Partition::encode),
        ))
    }

    /// The same, from the partitions once they are encoded.
    pub(crate) fn digest_of(objects: &[Vec<u8>]) -> [u8; 32] {
        let mut hasher = blake3::Hasher::new_derive_key("tenfold SnapDeals content, version 1");
        for object in objects {
            hasher.update(object);
        }
        hasher.finalize().into()
    }

    /// The request for this input. Its vanilla proofs are the stock crates', byte for byte.
    pub fn to_request(&self) -> Request {
        let statement = self.statement();
        let proofs = self.partitions.par_iter().map(wire::write).collect();
        Request {
            comm_r_old: Some(statement.comm_r_old.to_bytes_le()),
            comm_d_new: Some(statement.comm_d_new.to_bytes_le()),
            comm_r_new: Some(statement.comm_r_new.to_bytes_le()),
            ..Request::new(Kind::Snap, statement.proof_type() as u64, proofs)
        }
    }
}
