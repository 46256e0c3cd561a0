//! One partition's private inputs, and the object in which they travel to a worker.
//!
//! The object's body is the proof type and the partition's index as a byte each, and a series of
//! 32-byte field elements whose number the proof type fixes. The challenged nodes and their new
//! values are not stored: they follow from the rest.

use blstrs::Scalar;
use tenfold_pce::Witness;

use super::{Shape, Statement, witness};
use crate::intake::merkle::Commitment;
use crate::object::{self, DecodeError, Reader};
use crate::sector_size::SectorSize;
use crate::tree::Tree;

const MAGIC: [u8; 8] = *b"10FLDSNP";

/// The three Merkle trees of an update.
pub(super) struct Trees {
    pub old: Commitment,
    pub data: Commitment,
    pub new: Commitment,
}

impl Trees {
    /// The statement gives the data tree's root. The replicas' roots are private.
    pub fn new(statement: &Statement, root_r_old: Scalar, root_r_new: Scalar) -> Trees {
        let size = statement.sector_size;
        let [old, data, new] = [
            ("the old replica's root", Tree::Poseidon, root_r_old),
            ("comm_d_new", Tree::Data, statement.comm_d_new),
            ("the new replica's root", Tree::Poseidon, root_r_new),
        ]
        .map(|(name, tree, root)| Commitment {
            name,
            root,
            tree,
            size,
        });
        Trees { old, data, new }
    }
}

/// The answer to one challenge. A path is its sibling hashes, from the leaves up to the root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Opening {
    /// The node's value in the old replica.
    pub old: Scalar,
    pub data: Scalar,
    pub old_path: Vec<Scalar>,
    pub data_path: Vec<Scalar>,
    pub new_path: Vec<Scalar>,
}

impl Opening {
    fn values(&self) -> impl Iterator<Item = &Scalar> {
        let paths = [&self.old_path, &self.data_path, &self.new_path];
        ([&self.old, &self.data].into_iter()).chain(paths.into_iter().flatten())
    }

    fn read(reader: &mut Reader<'_>, size: SectorSize) -> Result<Opening, DecodeError> {
        Ok(Opening {
            old: reader.scalar()?,
            data: reader.scalar()?,
            old_path: reader.scalars(size.siblings())?,
            data_path: reader.scalars(size.height())?,
            new_path: reader.scalars(size.siblings())?,
        })
    }
}

/// All that is needed to make one of an update's Groth16 proofs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    pub(super) statement: Statement,
    pub(super) index: usize,
    pub(super) comm_c: Scalar,
    pub(super) root_r_old: Scalar,
    pub(super) root_r_new: Scalar,
    pub(super) apex_leaves: Vec<Scalar>,
    pub(super) openings: Vec<Opening>,
}

impl Partition {
    /// The update's statement.
    pub fn statement(&self) -> &Statement {
        &self.statement
    }

    /// Which of the update's partitions this is, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Computes the values of all the circuit's variables, on the current rayon pool.
    pub fn witness(&self) -> Witness {
        witness::generate(self)
    }

    /// The path from the apex tree's root to `comm_d_new`. Every challenge's data path ends with it.
    pub(super) fn apex_path(&self) -> &[Scalar] {
        &self.openings[0].data_path[self.statement.shape().random_bits()..]
    }

    /// The bytes that are stored for a worker to download.
    pub fn encode(&self) -> Vec<u8> {
        let statement = &self.statement;
        let public = [
            statement.comm_r_old,
            statement.comm_d_new,
            statement.comm_r_new,
        ];
        let private = [self.comm_c, self.root_r_old, self.root_r_new];
        let values = (public.iter().chain(&private).chain(&self.apex_leaves))
            .chain(self.openings.iter().flat_map(Opening::values));
        object::write(MAGIC, |bytes| {
            bytes.extend([statement.sector_size as u8, self.index as u8]);
            bytes.extend(values.flat_map(Scalar::to_bytes_le));
        })
    }

    /// Reads what [`Partition::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Result<Partition, DecodeError> {
        let mut reader = Reader::open(MAGIC, bytes)?;
        let [proof_type, index] = reader.bytes()?.map(usize::from);
        let size = *(SectorSize::ALL.get(proof_type))
            .filter(|&&size| index < Shape(size).partitions())
            .ok_or(DecodeError::Damaged("no proof type has such a partition"))?;
        let partition = Partition {
            statement: Statement {
                sector_size: size,
                comm_r_old: reader.scalar()?,
                comm_d_new: reader.scalar()?,
                comm_r_new: reader.scalar()?,
            },
            index,
            comm_c: reader.scalar()?,
            root_r_old: reader.scalar()?,
            root_r_new: reader.scalar()?,
            apex_leaves: reader.scalars(Shape(size).apex_leaves())?,
            openings: (0..Shape(size).challenges())
                .map(|_| Opening::read(&mut reader, size))
                .collect::<Result<_, _>>()?,
        };
        reader.finish()?;
        Ok(partition)
    }
}
