//! One partition's private inputs, and the object in which they travel to a worker.
//!
//! The object is the magic number, a version byte, the proof type and the partition's index as a
//! byte each, the seed, a series of 32-byte field elements whose number the proof type fixes, and
//! the BLAKE3 digest of all that. Node indices are not stored: they follow from the statement.

use blstrs::Scalar;
use tenfold_pce::Witness;

use crate::hash;
use crate::proof_type::{ProofType, SectorSize};
use crate::statement::{PARENTS, Statement};
use crate::trace;

const MAGIC: [u8; 8] = *b"10FLDPRT";
const VERSION: u8 = 1;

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
    /// What the challenged node's label in `layer` hashes.
    pub fn label_parents(&self, layer: usize) -> Vec<Scalar> {
        hash::label_parents(layer, |parent, row| self.parents[parent].column[row])
    }

    /// The challenged node's labels.
    pub fn column(&self, statement: &Statement, node: u32) -> Vec<Scalar> {
        let label = |layer| {
            hash::label(
                statement.replica_id,
                layer,
                node,
                &self.label_parents(layer),
            )
        };
        (1..=statement.sector_size().layers()).map(label).collect()
    }

    fn values(&self) -> impl Iterator<Item = &Scalar> {
        let own = [&self.data_path, &self.replica_path, &self.column_path];
        let parents = (self.parents.iter()).flat_map(|parent| [&parent.column, &parent.path]);
        std::iter::once(&self.data).chain(own.into_iter().chain(parents).flatten())
    }

    fn read(reader: &mut Reader<'_>, size: SectorSize) -> Result<Opening, DecodeError> {
        let parent = |reader: &mut Reader<'_>| {
            Ok(Parent {
                column: reader.scalars(size.layers())?,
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

/// All that one circuit proof needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    pub(crate) statement: Statement,
    pub(crate) index: usize,
    pub(crate) comm_c: Scalar,
    pub(crate) comm_r_last: Scalar,
    pub(crate) openings: Vec<Opening>,
}

/// Why bytes are not a partition.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// Another release wrote them.
    #[error("the partition input has version {0}, and this release reads version {VERSION}")]
    Version(u8),
    /// They are not what was written.
    #[error("the partition input is damaged: {0}")]
    Damaged(&'static str),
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

    /// The circuit's assignment, made a challenge to a thread.
    pub fn witness(&self) -> Witness {
        trace::witness(self)
    }

    /// The partition as an object.
    pub fn encode(&self) -> Vec<u8> {
        let statement = &self.statement;
        let mut bytes = MAGIC.to_vec();
        bytes.extend([
            VERSION,
            u64::from(statement.proof_type) as u8,
            self.index as u8,
        ]);
        bytes.extend(statement.seed);
        let public = [&statement.replica_id, &statement.comm_d, &statement.comm_r];
        let values = (public.into_iter().chain([&self.comm_c, &self.comm_r_last]))
            .chain(self.openings.iter().flat_map(Opening::values));
        values.for_each(|value| bytes.extend(value.to_bytes_le()));
        let digest = blake3::hash(&bytes);
        bytes.extend(digest.as_bytes());
        bytes
    }

    /// Reads what [`Partition::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Result<Partition, DecodeError> {
        let (body, digest) = bytes.split_last_chunk::<32>().ok_or(Reader::SHORT)?;
        let mut reader = Reader(body);
        if reader.bytes()? != MAGIC {
            return Err(DecodeError::Damaged("it does not start as one does"));
        }
        let [version, proof_type, index] = reader.bytes()?;
        if version != VERSION {
            return Err(DecodeError::Version(version));
        }
        if blake3::hash(body) != *digest {
            return Err(DecodeError::Damaged("its checksum is wrong"));
        }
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
            openings: (0..size.challenges())
                .map(|_| Opening::read(&mut reader, size))
                .collect::<Result<_, _>>()?,
        };
        match reader.0 {
            [] => Ok(partition),
            _ => Err(DecodeError::Damaged("it is too long")),
        }
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    const SHORT: DecodeError = DecodeError::Damaged("it ends too soon");

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Self::SHORT)?;
        self.0 = rest;
        Ok(*bytes)
    }

    fn scalar(&mut self) -> Result<Scalar, DecodeError> {
        let value = Scalar::from_bytes_le(&self.bytes()?).into_option();
        value.ok_or(DecodeError::Damaged("a value is not a field element"))
    }

    fn scalars(&mut self, count: usize) -> Result<Vec<Scalar>, DecodeError> {
        (0..count).map(|_| self.scalar()).collect()
    }
}
