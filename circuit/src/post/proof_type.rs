//! The PoSt proof types that the chain has registered, and the shape of each one's circuit.

use std::fmt;

use filecoin_proofs_api::RegisteredPoStProof;

use crate::intake::MAX_VANILLA_PROOFS;
use crate::sector_size::SectorSize;
use crate::spec::{CircuitSpec, Kind};

/// The most partitions that one WindowPoSt request may have.
const MAX_PARTITIONS: usize = 128;

/// One of the fifteen registered types, by its number on the chain: five sizes of WinningPoSt, of
/// the retired WindowPoSt `V1`, and of WindowPoSt `V1_1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ProofType(u8);

impl ProofType {
    const STOCK: [RegisteredPoStProof; 15] = {
        use RegisteredPoStProof::*;
        [
            StackedDrgWinning2KiBV1,
            StackedDrgWinning8MiBV1,
            StackedDrgWinning512MiBV1,
            StackedDrgWinning32GiBV1,
            StackedDrgWinning64GiBV1,
            StackedDrgWindow2KiBV1,
            StackedDrgWindow8MiBV1,
            StackedDrgWindow512MiBV1,
            StackedDrgWindow32GiBV1,
            StackedDrgWindow64GiBV1,
            StackedDrgWindow2KiBV1_2,
            StackedDrgWindow8MiBV1_2,
            StackedDrgWindow512MiBV1_2,
            StackedDrgWindow32GiBV1_2,
            StackedDrgWindow64GiBV1_2,
        ]
    };

    pub fn from_id(id: u64) -> Option<ProofType> {
        (id < Self::STOCK.len() as u64).then_some(ProofType(id as u8))
    }

    /// The type that the chain uses today for a PoSt circuit.
    pub fn of(circuit: CircuitSpec) -> ProofType {
        let first = match circuit.kind() {
            Kind::WinningPost => 0,
            _ => 10,
        };
        ProofType(first + circuit.sector_size() as u8)
    }

    pub fn id(self) -> u8 {
        self.0
    }

    /// The same type in the stock crates.
    pub fn stock(self) -> RegisteredPoStProof {
        Self::STOCK[usize::from(self.0)]
    }

    pub fn is_winning(self) -> bool {
        self.0 < 5
    }

    /// Whether a sector's challenges depend on its position in the whole proof, as they did in `V1`.
    pub fn counts_position(self) -> bool {
        (5..10).contains(&self.0)
    }

    pub fn sector_size(self) -> SectorSize {
        SectorSize::ALL[usize::from(self.0) % SectorSize::ALL.len()]
    }

    pub fn circuit(self) -> CircuitSpec {
        let kind = match self.is_winning() {
            true => Kind::WinningPost,
            false => Kind::WindowPost,
        };
        CircuitSpec::new(kind, self.sector_size())
    }

    /// The number of sectors in a full partition.
    pub fn sectors(self) -> usize {
        match self.sector_size() {
            _ if self.is_winning() => 1,
            SectorSize::GiB32 => 2349,
            SectorSize::GiB64 => 2300,
            _ => 2,
        }
    }

    /// The most sectors that one request may have.
    pub fn max_sectors(self) -> usize {
        let partitions = if self.is_winning() { 1 } else { MAX_PARTITIONS };
        (partitions * self.sectors()).min(MAX_VANILLA_PROOFS)
    }

    /// The number of leaves that are opened in each sector.
    pub fn challenges(self) -> usize {
        if self.is_winning() { 66 } else { 10 }
    }

    /// The number of those in one block of the circuit. A WinningPoSt repeats its sector for each.
    pub fn challenges_per_block(self) -> usize {
        if self.is_winning() { 1 } else { 10 }
    }

    pub fn blocks(self) -> usize {
        self.sectors() * self.challenges() / self.challenges_per_block()
    }

    /// The number of public inputs: the constant one, and each block's `comm_r` and leaf indices.
    pub fn inputs(self) -> usize {
        1 + self.blocks() * (1 + self.challenges_per_block())
    }
}

impl fmt::Display for ProofType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.stock())
    }
}

#[cfg(test)]
mod tests {
    use filecoin_proofs::PoStType;
    use storage_proofs_core::api_version::ApiVersion;

    use super::*;

    #[test]
    fn every_post_type_has_the_stock_shape() {
        for proof_type in (0..).map_while(ProofType::from_id) {
            let config = proof_type.stock().as_v1_config();
            assert_eq!(proof_type.sector_size().bytes(), config.sector_size.0);
            assert_eq!(proof_type.is_winning(), config.typ == PoStType::Winning);
            assert_eq!(proof_type.sectors(), config.sector_count);
            assert_eq!(proof_type.challenges(), config.challenge_count);
            let is_v1 = config.typ == PoStType::Window && config.api_version < ApiVersion::V1_2_0;
            assert_eq!(proof_type.counts_position(), is_v1);

            let today = ProofType::of(proof_type.circuit());
            assert!(today == proof_type || is_v1);
            let keys = [today, proof_type].map(|it| it.stock().circuit_identifier().unwrap());
            assert_eq!(keys[0], keys[1]);
        }
    }
}
