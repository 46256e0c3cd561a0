//! The public half of a PoSt: its seed and its sectors, and the leaves that those cause to be opened.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use blstrs::Scalar;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::ProofType;
use crate::intake::text::from_base64;
use crate::object::{self, DecodeError, Reader};
use crate::spec::CircuitSpec;

const MAGIC: [u8; 8] = *b"10FLDPSS";

/// All that is needed to verify a PoSt. It is serialised as a string of base64, which is a third of
/// the size of the same numbers in JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Statement {
    pub(super) seed: Seed,
    /// At least one, by rising number.
    pub(super) sectors: Vec<PublicSector>,
}

/// What decides a sector's challenges, besides its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Seed {
    pub proof_type: ProofType,
    pub randomness: Scalar,
    /// How many sectors of the whole proof come before these. It is zero unless the type counts them.
    pub first_position: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PublicSector {
    pub number: u64,
    pub comm_r: Scalar,
}

impl Seed {
    /// Derives the challenged leaves of the sector at `index` in the list, as a verifier does.
    pub fn leaves(self, index: usize, sector_number: u64) -> Vec<u32> {
        let challenges = self.proof_type.challenges() as u64;
        let first = match self.proof_type.counts_position() {
            true => (self.first_position + index as u64) * challenges,
            false => 0,
        };
        let leaves = 1 << self.proof_type.sector_size().height();
        let hasher = Sha256::new()
            .chain_update(self.randomness.to_bytes_le())
            .chain_update(sector_number.to_le_bytes());
        let leaf = |challenge: u64| {
            let digest = (hasher.clone().chain_update(challenge.to_le_bytes())).finalize();
            u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]]) % leaves
        };
        (first..first + challenges).map(leaf).collect()
    }

    /// The seed of the same proof's sectors from partition `partition` on.
    pub fn skip(mut self, partition: u64) -> Seed {
        if self.proof_type.counts_position() {
            self.first_position += partition * self.proof_type.sectors() as u64;
        }
        self
    }
}

impl Statement {
    pub(crate) fn proof_type(&self) -> ProofType {
        self.seed.proof_type
    }

    pub(crate) fn circuit(&self) -> CircuitSpec {
        self.proof_type().circuit()
    }

    pub(crate) fn partitions(&self) -> usize {
        self.sectors.len().div_ceil(self.proof_type().sectors())
    }

    /// The statement of one partition alone.
    pub(super) fn partition(&self, partition: usize) -> Statement {
        let mut partitions = self.sectors.chunks(self.proof_type().sectors());
        let sectors = partitions.nth(partition).expect("the partition exists");
        Statement {
            seed: self.seed.skip(partition as u64),
            sectors: sectors.to_vec(),
        }
    }

    /// A partition's public inputs, without the constant one.
    pub(crate) fn public_inputs(&self, partition: usize) -> Vec<Scalar> {
        let Statement { seed, sectors } = self.partition(partition);
        let per_block = seed.proof_type.challenges_per_block();
        let mut inputs = Vec::new();
        for (index, sector) in sectors.iter().enumerate() {
            for leaves in seed.leaves(index, sector.number).chunks(per_block) {
                inputs.push(sector.comm_r);
                inputs.extend(leaves.iter().map(|&leaf| Scalar::from(u64::from(leaf))));
            }
        }
        // A short partition repeats its last sector, with the same leaves.
        while 1 + inputs.len() < seed.proof_type.inputs() {
            inputs.extend_from_within(inputs.len() - (1 + per_block)..);
        }
        inputs
    }

    pub(super) fn write(&self, bytes: &mut Vec<u8>) {
        bytes.push(self.proof_type().id());
        bytes.extend(self.seed.randomness.to_bytes_le());
        bytes.extend(self.seed.first_position.to_le_bytes());
        bytes.extend((self.sectors.len() as u32).to_le_bytes());
        for sector in &self.sectors {
            bytes.extend(sector.number.to_le_bytes());
            bytes.extend(sector.comm_r.to_bytes_le());
        }
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Statement, DecodeError> {
        let [id] = reader.bytes()?;
        let proof_type = ProofType::from_id(id.into());
        let seed = Seed {
            proof_type: proof_type.ok_or(DecodeError::Damaged("no PoSt has its proof type"))?,
            randomness: reader.scalar()?,
            first_position: u64::from_le_bytes(reader.bytes()?),
        };
        let count = u32::from_le_bytes(reader.bytes()?) as usize;
        if !(1..=seed.proof_type.max_sectors()).contains(&count) || seed.first_position >> 48 != 0 {
            return Err(DecodeError::Damaged("no PoSt has so many sectors"));
        }
        let sector = |_| {
            Ok(PublicSector {
                number: u64::from_le_bytes(reader.bytes()?),
                comm_r: reader.scalar()?,
            })
        };
        let sectors = (0..count).map(sector).collect::<Result<_, _>>()?;
        Ok(Statement { seed, sectors })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        object::write(MAGIC, |bytes| self.write(bytes))
    }
}

impl From<Statement> for String {
    fn from(statement: Statement) -> String {
        STANDARD.encode(statement.encode())
    }
}

impl TryFrom<String> for Statement {
    type Error = Box<dyn std::error::Error>;

    fn try_from(text: String) -> Result<Statement, Self::Error> {
        let bytes = from_base64(text.as_bytes())?;
        let mut reader = Reader::open(MAGIC, &bytes)?;
        let statement = Statement::read(&mut reader)?;
        reader.finish()?;
        Ok(statement)
    }
}
