//! A checked PoSt, and the object in which one of its partitions travels to a worker.
//!
//! The object's body is the partition's statement, and then a series of 32-byte field elements whose
//! number that fixes. Leaf indices are not stored: they follow from the statement.

use blstrs::Scalar;

use super::statement::Statement;
use super::wire;
use crate::intake::Request;
use crate::intake::merkle::Commitment;
use crate::object::{self, DecodeError, Reader};
use crate::sector_size::SectorSize;
use crate::tree::Tree;

const MAGIC: [u8; 8] = *b"10FLDPST";

/// A PoSt that has passed every check. Each of its partitions is such an input too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    pub(super) statement: Statement,
    /// One for each of the statement's sectors.
    pub(super) sectors: Vec<PrivateSector>,
}

/// The two roots that a sector's `comm_r` is the hash of, and the answers to its challenges.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct PrivateSector {
    pub comm_c: Scalar,
    pub comm_r_last: Scalar,
    pub openings: Vec<Opening>,
}

/// A leaf of tree R and its path, from the leaves up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Opening {
    pub leaf: Scalar,
    pub siblings: Vec<Scalar>,
    /// The hash of each level. Intake has computed them, and with them a witness's hashes need not
    /// wait for one another.
    pub ancestors: Vec<Scalar>,
}

/// A sector's tree R.
pub(super) fn tree_r(size: SectorSize, comm_r_last: Scalar) -> Commitment {
    Commitment {
        name: "comm_r_last",
        root: comm_r_last,
        tree: Tree::Poseidon,
        size,
    }
}

impl PrivateSector {
    fn values(&self) -> impl Iterator<Item = &Scalar> {
        let openings = self.openings.iter().flat_map(|opening| {
            (std::iter::once(&opening.leaf).chain(&opening.siblings)).chain(&opening.ancestors)
        });
        [&self.comm_c, &self.comm_r_last]
            .into_iter()
            .chain(openings)
    }

    fn read(reader: &mut Reader<'_>, statement: &Statement) -> Result<PrivateSector, DecodeError> {
        let (comm_c, comm_r_last) = (reader.scalar()?, reader.scalar()?);
        let size = statement.proof_type().sector_size();
        let opening = |_| {
            Ok(Opening {
                leaf: reader.scalar()?,
                siblings: reader.scalars(size.siblings())?,
                ancestors: reader.scalars(size.arities().count())?,
            })
        };
        let openings = (0..statement.proof_type().challenges()).map(opening);
        Ok(PrivateSector {
            comm_c,
            comm_r_last,
            openings: openings.collect::<Result<_, _>>()?,
        })
    }
}

impl Input {
    pub(crate) fn statement(&self) -> &Statement {
        &self.statement
    }

    /// A digest of the content. The statement's is enough, since only one answer passes the checks.
    pub(crate) fn digest(&self) -> [u8; 32] {
        blake3::derive_key("tenfold PoSt content, version 1", &self.statement.encode())
    }

    /// The request that a node would make for it.
    pub(crate) fn to_request(&self) -> Request {
        let seed = self.statement.seed;
        let proof_type = seed.proof_type;
        let proofs = (0..self.sectors.len()).map(|index| {
            let public = self.statement.sectors[index];
            let proof = wire::VanillaProof {
                sector_number: public.number,
                comm_r: public.comm_r.to_bytes_le(),
                sectors: vec![self.sector_proof(index)],
            };
            bincode::serialize(&proof).expect("the wire types are plain data")
        });
        let (kind, id) = (proof_type.circuit().kind(), proof_type.id().into());
        let partition_index = seed.first_position / proof_type.sectors() as u64;
        Request {
            randomness: Some(seed.randomness.to_bytes_le()),
            partition_index: (partition_index > 0).then_some(partition_index),
            ..Request::new(kind, id, proofs.collect())
        }
    }

    /// The answers of the sector at `index`, as the stock crates lay them out.
    pub(super) fn sector_proof(&self, index: usize) -> wire::SectorProof {
        let (seed, sector) = (self.statement.seed, &self.sectors[index]);
        let tree = tree_r(seed.proof_type.sector_size(), sector.comm_r_last);
        let leaves = seed.leaves(index, self.statement.sectors[index].number);
        let proofs = (leaves.into_iter().zip(&sector.openings))
            .map(|(node, opening)| tree.proof(node, opening.leaf, &opening.siblings));
        wire::SectorProof {
            inclusion_proofs: proofs.collect(),
            comm_c: sector.comm_c.to_bytes_le(),
            comm_r_last: sector.comm_r_last.to_bytes_le(),
        }
    }

    /// Splits it into partitions, each with only its own sectors.
    pub(crate) fn into_partitions(self) -> impl Iterator<Item = Input> {
        let (whole, mut sectors) = (self.statement, self.sectors.into_iter());
        (0..whole.partitions()).map(move |index| {
            let statement = whole.partition(index);
            let sectors = sectors.by_ref().take(statement.sectors.len()).collect();
            Input { statement, sectors }
        })
    }

    /// The bytes that are stored of a partition, for a worker to download.
    pub(crate) fn encode(&self) -> Vec<u8> {
        object::write(MAGIC, |bytes| {
            self.statement.write(bytes);
            let values = self.sectors.iter().flat_map(PrivateSector::values);
            values.for_each(|value| bytes.extend(value.to_bytes_le()));
        })
    }

    /// Reads what [`Input::encode`] wrote of a partition.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Input, DecodeError> {
        let mut reader = Reader::open(MAGIC, bytes)?;
        let statement = Statement::read(&mut reader)?;
        if statement.partitions() > 1 {
            return Err(DecodeError::Damaged("it holds several partitions"));
        }
        let sectors = (statement.sectors.iter())
            .map(|_| PrivateSector::read(&mut reader, &statement))
            .collect::<Result<_, _>>()?;
        reader.finish()?;
        Ok(Input { statement, sectors })
    }
}
