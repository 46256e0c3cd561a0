//! The seal proof types that the chain has registered. Types of one sector size share a circuit.

use std::fmt;
use std::str::FromStr;

use filecoin_proofs::PoRepConfig;
use filecoin_proofs_api::{ApiFeature, RegisteredSealProof};
use serde::{Deserialize, Serialize};
use storage_proofs_porep::stacked::SetupParams;

use crate::parse_error::ParseError;
use crate::sector_size::SectorSize;

impl SectorSize {
    /// The ordinary interactive seal proof type of this size, `V1_1`.
    pub fn proof_type(self) -> ProofType {
        ProofType(5 + self as u8)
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
    use super::*;
    use crate::porep::{shape, stock};

    #[test]
    fn every_type_has_the_stock_shape() {
        for proof_type in ProofType::all() {
            let (size, setup) = (proof_type.sector_size(), proof_type.setup());
            assert_eq!(u64::from(proof_type), u64::from(setup.porep_id[0]));
            assert_eq!(size.bytes(), 32 * setup.nodes as u64);
            assert_eq!(size.arities().product::<usize>(), setup.nodes);
            assert_eq!(shape::layers(size), setup.num_layers);
            let challenges = setup.challenges.num_challenges_per_partition();
            assert_eq!(shape::challenges(size), challenges);
            let circuit = proof_type.stock().circuit_identifier().unwrap();
            assert_eq!(stock::circuit_identifier(size), circuit);
        }
    }

    #[test]
    fn names_and_numbers_parse() {
        for text in ["8", "StackedDrg32GiBV1_1"] {
            let parsed = text.parse::<ProofType>().unwrap();
            assert_eq!(parsed, SectorSize::GiB32.proof_type());
        }
        assert!("20".parse::<ProofType>().is_err());
    }
}
