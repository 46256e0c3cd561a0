//! One partition's private inputs, and the object in which they travel to a worker.
//!
//! The object's body is the proof type and the partition's index as a byte each, the seed, and a
//! series of 32-byte field elements whose number the proof type fixes. Node indices are not stored:
//! they follow from the statement.

use blstrs::Scalar;
use tenfold_pce::Witness;

use super::shape::{self, PARENTS};
use super::{ProofType, Statement, labels, witness};
use crate::intake::merkle::Commitment;
use crate::object::{self, DecodeError, Reader};
use crate::sector_size::SectorSize;
use crate::tree::Tree;

const MAGIC: [u8; 8] = *b"10FLDPRT";

/// The three Merkle trees of a sealed sector.
pub(super) struct Trees {
    pub data: Commitment,
    pub columns: Commitment,
    pub replica: Commitment,
}

impl Trees {
    /// The statement gives the data tree's root. The other two roots are private.
    pub fn new(statement: &Statement, comm_c: Scalar, comm_r_last: Scalar) -> Trees {
        let commitment = |name, tree, root| Commitment {
            name,
            root,
            tree,
            size: statement.sector_size(),
        };
        Trees {
            data: commitment("comm_d", Tree::Data, statement.comm_d),
            columns: commitment("comm_c", Tree::Poseidon, comm_c),
            replica: commitment("comm_r_last", Tree::Poseidon, comm_r_last),
        }
    }
}

/// A parent's labels in all layers, and their path in the column tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Parent {
    pub column: Vec<Scalar>,
    pub path: Vec<Scalar>,
}

/// The answer to one challenge. A path is its sibling hashes, from the leaves up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Opening {
    pub data: Scalar,
    pub data_path: Vec<Scalar>,
    pub replica_path: Vec<Scalar>,
    pub column_path: Vec<Scalar>,
    pub parents: Vec<Parent>,
}

impl Opening {
    /// The parent labels in the preimage of the challenged node's label in `layer`.
    pub fn label_parents(&self, layer: usize) -> Vec<Scalar> {
        labels::parents(layer, |parent, row| self.parents[parent].column[row])
    }

    /// The challenged node's labels.
    pub fn column(&self, statement: &Statement, node: u32) -> Vec<Scalar> {
        let label = |layer| {
            labels::label(
                statement.replica_id,
                layer,
                node,
                &self.label_parents(layer),
            )
        };
        (1..=shape::layers(statement.sector_size()))
            .map(label)
            .collect()
    }

    fn values(&self) -> impl Iterator<Item = &Scalar> {
        let own = [&self.data_path, &self.replica_path, &self.column_path];
        let parents = (self.parents.iter()).flat_map(|parent| [&parent.column, &parent.path]);
        std::iter::once(&self.data).chain(own.into_iter().chain(parents).flatten())
    }

    fn read(reader: &mut Reader<'_>, size: SectorSize) -> Result<Opening, DecodeError> {
        let parent = |reader: &mut Reader<'_>| {
            Ok(Parent {
                column: reader.scalars(shape::layers(size))?,
                path: reader.scalars(size.siblings())?,
            })
        };
        Ok(Opening {
            data: reader.scalar()?,
            data_path: reader.scalars(size.height())?,
            replica_path: reader.scalars(size.siblings())?,
            column_path: reader.scalars(size.siblings())?,
            parents: (0..PARENTS)
                .map(|_| parent(reader))
                .collect::<Result<_, _>>()?,
        })
    }
}

/// All that is needed to make one of a sector's Groth16 proofs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    pub(crate) statement: Statement,
    pub(crate) index: usize,
    pub(crate) comm_c: Scalar,
    pub(crate) comm_r_last: Scalar,
    pub(crate) openings: Vec<Opening>,
}

impl Partition {
    /// The sector's statement.
    pub fn statement(&self) -> &Statement {
        &self.statement
    }

    /// Which of the sector's partitions this is, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Computes the values of all the circuit's variables. The challenges run in parallel, on the
    /// current rayon pool.
    pub fn witness(&self) -> Witness {
        witness::generate(self)
    }

    /// The bytes that are stored for a worker to download.
    pub fn encode(&self) -> Vec<u8> {
        let statement = &self.statement;
        let public = [&statement.replica_id, &statement.comm_d, &statement.comm_r];
        let values = (public.into_iter().chain([&self.comm_c, &self.comm_r_last]))
            .chain(self.openings.iter().flat_map(Opening::values));
        object::write(MAGIC, |bytes| {
            bytes.extend([u64::from(statement.proof_type) as u8, self.index as u8]);
            bytes.extend(statement.seed);
            values.for_each(|value| bytes.extend(value.to_bytes_le()));
        })
    }

    /// Reads what [`Partition::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Result<Partition, DecodeError> {
        let mut reader = Reader::open(MAGIC, bytes)?;
        let [proof_type, index] = reader.bytes()?;
        let proof_type = ProofType::try_from(u64::from(proof_type))
            .ok()
            .filter(|proof_type| usize::from(index) < proof_type.partitions())
            .ok_or(DecodeError::Damaged("no proof type has such a partition"))?;
        let size = proof_type.sector_size();
        let partition = Partition {
            statement: Statement {
                proof_type,
                seed: reader.bytes()?,
                replica_id: reader.scalar()?,
                comm_d: reader.scalar()?,
                comm_r: reader.scalar()?,
            },
            index: index.into(),
            comm_c: reader.scalar()?,
            comm_r_last: reader.scalar()?,
            openings: (0..shape::challenges(size))
                .map(|_| Opening::read(&mut reader, size))
                .collect::<Result<_, _>>()?,
        };
        reader.finish()?;
        Ok(partition)
    }
}
