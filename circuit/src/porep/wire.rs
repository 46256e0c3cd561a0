//! The C1 as it is serialised, with nothing assumed about its lengths or values.
//!
//! These types have the stock types' names and order, so they read and write the same JSON and the
//! same bincode. We cannot use the stock types: their fields are private, and they panic on bad data.

use filecoin_proofs_api::RegisteredSealProof;
use serde::{Deserialize, Serialize};

use super::ProofType;
use crate::intake::Bytes;
use crate::intake::lists::{list, lists, values};
use crate::intake::merkle::MerkleProof;
use crate::sector_size::SectorSize;

/// The stock `SealCommitPhase1Output`. A "vanilla proof" is a proof before it is made a SNARK.
#[derive(Serialize, Deserialize)]
#[serde(expecting = "a C1, which is a JSON object")]
pub(crate) struct Output {
    pub registered_proof: RegisteredSealProof,
    pub vanilla_proofs: VanillaProofs,
    pub comm_r: Bytes,
    pub comm_d: Bytes,
    pub replica_id: Bytes,
    pub seed: Bytes,
    pub ticket: Bytes,
}

/// The C1 as supraseal writes it, which is an [`Output`] without the proof type.
#[derive(Deserialize)]
pub(crate) struct Untyped {
    #[serde(deserialize_with = "lists")]
    vanilla_proofs: Partitions,
    comm_r: Bytes,
    comm_d: Bytes,
    replica_id: Bytes,
    seed: Bytes,
    ticket: Bytes,
}

impl Output {
    /// The bytes of an [`Untyped`]. To bincode, a struct is the tuple of its fields.
    pub fn to_bincode(&self) -> Vec<u8> {
        let (_, partitions) = self.vanilla_proofs.parts();
        let values = [
            self.comm_r,
            self.comm_d,
            self.replica_id,
            self.seed,
            self.ticket,
        ];
        bincode::serialize(&(partitions, values)).expect("every list knows its length")
    }
}

impl Untyped {
    pub fn typed(self, proof_type: ProofType) -> Output {
        Output {
            registered_proof: proof_type.stock(),
            vanilla_proofs: VanillaProofs::new(proof_type.sector_size(), self.vanilla_proofs),
            comm_r: self.comm_r,
            comm_d: self.comm_d,
            replica_id: self.replica_id,
            seed: self.seed,
            ticket: self.ticket,
        }
    }
}

/// For each partition, a proof for each challenge.
pub(crate) type Partitions = Vec<Vec<Proof>>;

#[derive(Serialize, Deserialize)]
pub(crate) enum VanillaProofs {
    #[serde(rename = "StackedDrg2KiBV1", deserialize_with = "lists")]
    KiB2(Partitions),
    #[serde(rename = "StackedDrg8MiBV1", deserialize_with = "lists")]
    MiB8(Partitions),
    #[serde(rename = "StackedDrg512MiBV1", deserialize_with = "lists")]
    MiB512(Partitions),
    #[serde(rename = "StackedDrg32GiBV1", deserialize_with = "lists")]
    GiB32(Partitions),
    #[serde(rename = "StackedDrg64GiBV1", deserialize_with = "lists")]
    GiB64(Partitions),
}

impl VanillaProofs {
    pub fn new(size: SectorSize, partitions: Partitions) -> VanillaProofs {
        match size {
            SectorSize::KiB2 => VanillaProofs::KiB2(partitions),
            SectorSize::MiB8 => VanillaProofs::MiB8(partitions),
            SectorSize::MiB512 => VanillaProofs::MiB512(partitions),
            SectorSize::GiB32 => VanillaProofs::GiB32(partitions),
            SectorSize::GiB64 => VanillaProofs::GiB64(partitions),
        }
    }

    pub fn parts(&self) -> (SectorSize, &Partitions) {
        match self {
            VanillaProofs::KiB2(partitions) => (SectorSize::KiB2, partitions),
            VanillaProofs::MiB8(partitions) => (SectorSize::MiB8, partitions),
            VanillaProofs::MiB512(partitions) => (SectorSize::MiB512, partitions),
            VanillaProofs::GiB32(partitions) => (SectorSize::GiB32, partitions),
            VanillaProofs::GiB64(partitions) => (SectorSize::GiB64, partitions),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Proof {
    pub comm_d_proofs: MerkleProof,
    pub comm_r_last_proof: MerkleProof,
    pub replica_column_proofs: ColumnProofs,
    #[serde(deserialize_with = "list")]
    pub labeling_proofs: Vec<LabelProof>,
    pub encoding_proof: LabelProof,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ColumnProofs {
    pub c_x: ColumnProof,
    #[serde(deserialize_with = "list")]
    pub drg_parents: Vec<ColumnProof>,
    #[serde(deserialize_with = "list")]
    pub exp_parents: Vec<ColumnProof>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ColumnProof {
    pub column: Column,
    pub inclusion_proof: MerkleProof,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Column {
    pub index: u32,
    #[serde(deserialize_with = "values")]
    pub rows: Vec<Bytes>,
    /// A marker that the stock type writes as `null`.
    #[serde(default, rename = "_h")]
    pub marker: (),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LabelProof {
    #[serde(deserialize_with = "values")]
    pub parents: Vec<Bytes>,
    pub layer_index: u32,
    pub node: u64,
}
