//! Sector sizes and registered proof types, and the shape of the circuit that each implies.

use std::fmt;
use std::str::FromStr;

use filecoin_proofs::PoRepConfig;
use filecoin_proofs_api::{ApiFeature, RegisteredSealProof};
use serde::{Deserialize, Serialize};
use storage_proofs_core::parameter_cache::{parameter_id, verifying_key_id};
use storage_proofs_porep::stacked::SetupParams;

/// Text that does not name what it should.
#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

impl ParseError {
    pub(crate) fn new(text: &str, expected: &'static str) -> ParseError {
        ParseError {
            text: text.chars().take(80).collect(),
            expected,
        }
    }
}

/// A sector size. Each has its own circuit and key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum SectorSize {
    #[serde(rename = "2KiB")]
    KiB2,
    #[serde(rename = "8MiB")]
    MiB8,
    #[serde(rename = "512MiB")]
    MiB512,
    #[serde(rename = "32GiB")]
    GiB32,
    #[serde(rename = "64GiB")]
    GiB64,
}

impl SectorSize {
    /// All five, in the order of their proof type ids.
    pub const ALL: [SectorSize; 5] = [
        SectorSize::KiB2,
        SectorSize::MiB8,
        SectorSize::MiB512,
        SectorSize::GiB32,
        SectorSize::GiB64,
    ];

    /// The size in bytes.
    pub fn bytes(self) -> u64 {
        32 << self.height()
    }

    /// The stock name of the proving key's file.
    pub fn params_file_name(self) -> String {
        parameter_id(&self.circuit_id())
    }

    /// The stock name of the verifying key's file.
    pub fn vk_file_name(self) -> String {
        verifying_key_id(&self.circuit_id())
    }

    /// The ordinary interactive proof type of this size, `V1_1`.
    pub fn proof_type(self) -> ProofType {
        ProofType(5 + self as u8)
    }

    /// The number of challenges in a partition, which is the number of blocks in the circuit.
    pub fn challenges(self) -> usize {
        if self >= SectorSize::GiB32 { 18 } else { 2 }
    }

    pub(crate) fn circuit_id(self) -> String {
        let id = self.proof_type().stock().circuit_identifier();
        id.expect("a registered proof type has a circuit")
    }

    pub(crate) fn layers(self) -> usize {
        if self >= SectorSize::GiB32 { 11 } else { 2 }
    }

    /// The height of the binary tree over the sector's 32-byte nodes.
    pub(crate) fn height(self) -> usize {
        [6, 18, 24, 30, 31][self as usize]
    }

    /// The arity of each level of the Poseidon trees, from the leaves up.
    pub(crate) fn arities(self) -> impl Iterator<Item = usize> + Clone {
        let top = std::iter::repeat_n(2, self.height() % 3);
        std::iter::repeat_n(8, self.height() / 3).chain(top)
    }

    /// The number of hashes in a path through a Poseidon tree.
    pub(crate) fn siblings(self) -> usize {
        self.arities().map(|arity| arity - 1).sum()
    }
}

impl fmt::Display for SectorSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["2KiB", "8MiB", "512MiB", "32GiB", "64GiB"][*self as usize])
    }
}

impl FromStr for SectorSize {
    type Err = ParseError;

    /// Takes a name such as `32GiB`, in any case, or a number of bytes.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let name = text.replace(' ', "");
        let names = |size: &SectorSize| {
            name.eq_ignore_ascii_case(&size.to_string()) || name == size.bytes().to_string()
        };
        let expected = "a sector size: use 2KiB, 8MiB, 512MiB, 32GiB or 64GiB";
        (SectorSize::ALL.into_iter().find(names)).ok_or_else(|| ParseError::new(text, expected))
    }
}

/// One of the twenty registered seal proof types. It is stored as its number on the chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "u64", try_from = "u64")]
pub struct ProofType(u8);

impl ProofType {
    const STOCK: [RegisteredSealProof; 20] = {
        use RegisteredSealProof::*;
        [
            StackedDrg2KiBV1,
            StackedDrg8MiBV1,
            StackedDrg512MiBV1,
            StackedDrg32GiBV1,
            StackedDrg64GiBV1,
            StackedDrg2KiBV1_1,
            StackedDrg8MiBV1_1,
            StackedDrg512MiBV1_1,
            StackedDrg32GiBV1_1,
            StackedDrg64GiBV1_1,
            StackedDrg2KiBV1_1_Feat_SyntheticPoRep,
            StackedDrg8MiBV1_1_Feat_SyntheticPoRep,
            StackedDrg512MiBV1_1_Feat_SyntheticPoRep,
            StackedDrg32GiBV1_1_Feat_SyntheticPoRep,
            StackedDrg64GiBV1_1_Feat_SyntheticPoRep,
            StackedDrg2KiBV1_2_Feat_NonInteractivePoRep,
            StackedDrg8MiBV1_2_Feat_NonInteractivePoRep,
            StackedDrg512MiBV1_2_Feat_NonInteractivePoRep,
            StackedDrg32GiBV1_2_Feat_NonInteractivePoRep,
            StackedDrg64GiBV1_2_Feat_NonInteractivePoRep,
        ]
    };
    const EXPECTED: &str = "a seal proof type: use 0 to 19, or a name such as StackedDrg32GiBV1_1";

    /// All twenty, in order.
    pub fn all() -> impl Iterator<Item = ProofType> {
        (0..Self::STOCK.len() as u8).map(ProofType)
    }

    /// The same type in the stock crates.
    pub fn stock(self) -> RegisteredSealProof {
        Self::STOCK[usize::from(self.0)]
    }

    /// The size of the sectors that it seals.
    pub fn sector_size(self) -> SectorSize {
        SectorSize::ALL[usize::from(self.0) % SectorSize::ALL.len()]
    }

    /// The number of circuit proofs for one sector.
    pub fn partitions(self) -> usize {
        self.stock().partitions().into()
    }

    /// Whether the chain takes a SnarkPack aggregate of those proofs, as for non-interactive PoRep.
    pub fn is_aggregated(self) -> bool {
        (self.stock()).feature_enabled(ApiFeature::NonInteractivePoRep)
    }

    pub(crate) fn config(self) -> PoRepConfig {
        self.stock().as_v1_config()
    }

    pub(crate) fn setup(self) -> SetupParams {
        let setup = filecoin_proofs::parameters::setup_params(&self.config());
        setup.expect("a registered proof type has a setup")
    }
}

impl From<ProofType> for u64 {
    fn from(proof_type: ProofType) -> u64 {
        proof_type.0.into()
    }
}

impl TryFrom<u64> for ProofType {
    type Error = ParseError;

    fn try_from(id: u64) -> Result<Self, ParseError> {
        (ProofType::all().find(|&proof_type| u64::from(proof_type) == id))
            .ok_or_else(|| ParseError::new(&id.to_string(), Self::EXPECTED))
    }
}

impl From<RegisteredSealProof> for ProofType {
    fn from(stock: RegisteredSealProof) -> ProofType {
        let proof_type = ProofType::all().find(|proof_type| proof_type.stock() == stock);
        proof_type.expect("the table lists every stock type")
    }
}

impl fmt::Display for ProofType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.stock())
    }
}

impl FromStr for ProofType {
    type Err = ParseError;

    /// Takes the number on the chain, or the stock name.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        if let Ok(id) = text.parse::<u64>() {
            return id.try_into();
        }
        (ProofType::all().find(|proof_type| proof_type.to_string().eq_ignore_ascii_case(text)))
            .ok_or_else(|| ParseError::new(text, Self::EXPECTED))
    }
}

#[cfg(test)]
mod tests {
    use storage_proofs_core::parameter_cache::get_parameter_data_from_id;

    use super::*;

    #[test]
    fn every_type_has_the_stock_shape() {
        for proof_type in ProofType::all() {
            let (size, setup) = (proof_type.sector_size(), proof_type.setup());
            assert_eq!(u64::from(proof_type), u64::from(setup.porep_id[0]));
            assert_eq!(size.bytes(), 32 * setup.nodes as u64);
            assert_eq!(size.arities().product::<usize>(), setup.nodes);
            assert_eq!(size.layers(), setup.num_layers);
            let challenges = setup.challenges.num_challenges_per_partition();
            assert_eq!(size.challenges(), challenges);
            let circuit = proof_type.stock().circuit_identifier().unwrap();
            assert_eq!(size.circuit_id(), circuit);
            let name = size.params_file_name();
            let key = get_parameter_data_from_id(&name).unwrap();
            assert_eq!(key.sector_size, size.bytes());
        }
    }

    #[test]
    fn names_and_numbers_parse() {
        for text in ["32GiB", "32 gib", "34359738368"] {
            assert_eq!(text.parse::<SectorSize>().unwrap(), SectorSize::GiB32);
        }
        assert!("32GB".parse::<SectorSize>().is_err());
        for text in ["8", "StackedDrg32GiBV1_1"] {
            let parsed = text.parse::<ProofType>().unwrap();
            assert_eq!(parsed, SectorSize::GiB32.proof_type());
        }
        assert!("20".parse::<ProofType>().is_err());
    }
}
