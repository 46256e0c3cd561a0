//! What a submitter claims about a C1: its miner, its sector number and its proof type.

use std::fmt;
use std::str::FromStr;

use blstrs::Scalar;
use filecoin_hashers::poseidon::PoseidonHasher;
use serde::de::{self, Deserialize, Deserializer, Visitor};
use storage_proofs_porep::stacked::generate_replica_id;

use super::{ProofType, Statement};
use crate::intake::Fault;
use crate::parse_error::ParseError;

/// A storage provider's actor id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Miner(pub u64);

impl Miner {
    /// The id in LEB128, padded with zeros, as the proofs use it.
    pub fn prover_id(self) -> [u8; 32] {
        let mut bytes = [0; 32];
        let mut rest = self.0;
        for byte in &mut bytes {
            *byte = (rest & 0x7f) as u8;
            rest >>= 7;
            if rest != 0 {
                *byte |= 0x80;
            }
        }
        bytes
    }

    /// The inverse of [`Miner::prover_id`]. Not all bytes are a miner's id.
    pub(crate) fn from_prover_id(bytes: &[u8; 32]) -> Option<Miner> {
        let digits = bytes.iter().rev().map(|byte| u64::from(byte & 0x7f));
        let miner = Miner(digits.fold(0, |id, digit| id << 7 | digit));
        (miner.prover_id() == *bytes).then_some(miner)
    }

    /// The replica id of this miner's sector.
    pub(crate) fn replica_id(
        self,
        sector: u64,
        ticket: &[u8; 32],
        comm_d: Scalar,
        proof_type: ProofType,
    ) -> Scalar {
        let (prover, porep) = (self.prover_id(), proof_type.config().porep_id);
        let comm_d = comm_d.to_bytes_le();
        generate_replica_id::<PoseidonHasher, _>(&prover, sector, ticket, comm_d, &porep).into()
    }
}

impl fmt::Display for Miner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "f0{}", self.0)
    }
}

impl FromStr for Miner {
    type Err = ParseError;

    /// Takes `1000`, `f01000` or `t01000`, in either case and with spaces around it.
    fn from_str(text: &str) -> Result<Miner, ParseError> {
        let plain = text.trim().to_ascii_lowercase();
        let address = ["f0", "t0"].iter().find_map(|net| plain.strip_prefix(net));
        let id = address.unwrap_or(&plain).parse().map(Miner);
        id.map_err(|_| ParseError::new(text, "a miner: write 1000, f01000 or t01000"))
    }
}

impl<'de> Deserialize<'de> for Miner {
    /// Takes a number, or any text that [`Miner::from_str`] does.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Miner, D::Error> {
        struct Written;

        impl Visitor<'_> for Written {
            type Value = Miner;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a miner, such as 1000 or \"f01000\"")
            }

            fn visit_u64<E>(self, id: u64) -> Result<Miner, E> {
                Ok(Miner(id))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Miner, E> {
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_any(Written)
    }
}

/// What a submitter claims about a C1. A C1 that contradicts a claim is refused.
///
/// All are optional, except that a C1 in bincode needs its proof type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Claims {
    /// The sector's owner. It can be checked only together with `sector`.
    pub miner: Option<Miner>,
    /// The sector's number. It can be checked only together with `miner`.
    pub sector: Option<u64>,
    /// The registered proof type.
    pub proof_type: Option<ProofType>,
}

impl Claims {
    /// These claims, with each missing one taken from `others`.
    pub(crate) fn or(&self, others: &Claims) -> Claims {
        Claims {
            miner: self.miner.or(others.miner),
            sector: self.sector.or(others.sector),
            proof_type: self.proof_type.or(others.proof_type),
        }
    }

    pub(crate) fn check(&self, statement: &Statement, ticket: &[u8; 32]) -> Result<(), Fault> {
        let actual = statement.proof_type;
        if let Some(claimed) = self.proof_type.filter(|&claimed| claimed != actual) {
            return Err(Fault::Mismatch(format!(
                "the proof type was given as {claimed}, but the C1 is for {actual}"
            )));
        }
        if let (Some(miner), Some(sector)) = (self.miner, self.sector)
            && miner.replica_id(sector, ticket, statement.comm_d, actual) != statement.replica_id
        {
            return Err(Fault::Mismatch(format!(
                "the replica id is not that of miner {miner}, sector {sector}"
            )));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_miner_is_an_id_address() {
        for text in ["1000", "f01000", "t01000", " F01000 "] {
            assert_eq!(text.parse::<Miner>().unwrap(), Miner(1000));
        }
        assert!("f1000".parse::<Miner>().is_err());
        assert_eq!(Miner(1000).prover_id()[..3], [0xe8, 0x07, 0]);
        for miner in [0, 127, 128, 1000, u64::MAX].map(Miner) {
            assert_eq!(Miner::from_prover_id(&miner.prover_id()), Some(miner));
        }
        assert_eq!(Miner::from_prover_id(&[1; 32]), None);
    }
}
