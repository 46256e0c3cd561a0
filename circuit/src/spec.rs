//! What identifies a circuit, and the names and files that follow from that.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use rayon::prelude::*;
use storage_proofs_core::parameter_cache::{parameter_id, verifying_key_id};
use tenfold_pce::{Pce, RecordError, Witness};

use crate::gadgets::poseidon;
use crate::parse_error::ParseError;
use crate::sample::SampleData;
use crate::sector_size::SectorSize;
use crate::{porep, post, snap};

/// A kind of proof that a storage provider makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// The proof of replication, which commit phase 2 (C2) of sealing a sector makes.
    PoRep,
    /// SnapDeals: the proof that new data was put into a sealed sector.
    Snap,
    /// The proof of spacetime that a provider owes for each of its sectors every day.
    WindowPost,
    /// The proof of spacetime of one sector, which a provider needs to make a block.
    WinningPost,
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Kind] = &[Kind::PoRep, Kind::Snap, Kind::WindowPost, Kind::WinningPost];

    /// The kind's name in circuit ids and file names. It is stored, so it never changes.
    pub fn name(self) -> &'static str {
        match self {
            Kind::PoRep => "porep",
            Kind::Snap => "snap",
            Kind::WindowPost => "window-post",
            Kind::WinningPost => "winning-post",
        }
    }

    /// The kind's name in prose.
    pub fn title(self) -> &'static str {
        match self {
            Kind::PoRep => "PoRep",
            Kind::Snap => "SnapDeals",
            Kind::WindowPost => "WindowPoSt",
            Kind::WinningPost => "WinningPoSt",
        }
    }

    /// Whether it is a proof of spacetime.
    pub fn is_post(self) -> bool {
        matches!(self, Kind::WindowPost | Kind::WinningPost)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Kind {
    type Err = ParseError;

    /// Takes [`Kind::name`] or [`Kind::title`], in either case.
    fn from_str(text: &str) -> Result<Kind, ParseError> {
        let is_typed = |name: &str| name.eq_ignore_ascii_case(text);
        let mut kinds = Kind::ALL.iter().copied();
        let expected = "a kind of proof: use porep, snap, window-post or winning-post";
        (kinds.find(|kind| is_typed(kind.name()) || is_typed(kind.title())))
            .ok_or_else(|| ParseError::new(text, expected))
    }
}

/// A circuit: one kind of proof, at one sector size. Each has its own key and its own PCE.
///
/// Circuits sort by kind, and then from the smallest size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CircuitSpec {
    kind: Kind,
    size: SectorSize,
}

impl CircuitSpec {
    /// The circuit of this kind and size.
    pub const fn new(kind: Kind, size: SectorSize) -> CircuitSpec {
        CircuitSpec { kind, size }
    }

    /// The PoRep circuit of this size.
    pub const fn porep(size: SectorSize) -> CircuitSpec {
        CircuitSpec::new(Kind::PoRep, size)
    }

    /// The circuit of the proof type that the chain gives this number, if the kind has such a type.
    pub fn registered(kind: Kind, id: u64) -> Option<CircuitSpec> {
        let circuit = match kind {
            Kind::PoRep => CircuitSpec::porep(porep::ProofType::try_from(id).ok()?.sector_size()),
            Kind::Snap => CircuitSpec::new(kind, *SectorSize::ALL.get(usize::try_from(id).ok()?)?),
            Kind::WindowPost | Kind::WinningPost => post::ProofType::from_id(id)?.circuit(),
        };
        (circuit.kind == kind).then_some(circuit)
    }

    /// Every circuit, in order.
    pub fn all() -> impl Iterator<Item = CircuitSpec> + Clone {
        (Kind::ALL.iter()).flat_map(|&kind| SectorSize::ALL.map(|size| CircuitSpec { kind, size }))
    }

    /// The kind of proof.
    pub fn kind(self) -> Kind {
        self.kind
    }

    /// The size of the sectors.
    pub fn sector_size(self) -> SectorSize {
        self.size
    }

    /// The stored name, such as `porep-32GiB`. It starts the circuit's id, and names its PCE file.
    pub fn name(self) -> String {
        format!("{}-{}", self.kind.name(), self.size)
    }

    /// The stock name of the proving key's file.
    pub fn params_file_name(self) -> String {
        parameter_id(&self.stock_id())
    }

    /// The name of the derived key's file. It has the version of that format, and is no name that
    /// Filecoin's own software reads.
    pub fn derived_file_name(self) -> String {
        let stock = self.params_file_name();
        format!("{}-derived-v1.key", stock.trim_end_matches(".params"))
    }

    /// The stock name of the verifying key's file.
    pub fn vk_file_name(self) -> String {
        verifying_key_id(&self.stock_id())
    }

    /// The number of public inputs, counting the constant one.
    pub fn inputs(self) -> usize {
        match self.kind {
            Kind::PoRep => porep::shape::inputs(self.size),
            Kind::Snap => snap::Shape::INPUTS,
            Kind::WindowPost | Kind::WinningPost => post::ProofType::of(self).inputs(),
        }
    }

    /// How often the circuit repeats its block of constraints. WindowPoSt has a block for each sector
    /// of a full partition, and the other kinds have one for each challenge.
    pub fn blocks(self) -> usize {
        match self.kind {
            Kind::PoRep => porep::shape::challenges(self.size),
            Kind::Snap => snap::Shape(self.size).challenges(),
            Kind::WindowPost | Kind::WinningPost => post::ProofType::of(self).blocks(),
        }
    }

    /// The most sectors that one input may have.
    pub fn max_sectors(self) -> usize {
        match self.kind {
            Kind::WindowPost => post::ProofType::of(self).max_sectors(),
            _ => 1,
        }
    }

    /// Records the PCE by running the stock circuit.
    pub fn record_pce(self) -> Result<Pce, RecordError> {
        match self.kind {
            Kind::PoRep => porep::stock::record_pce(self.size),
            Kind::Snap => snap::stock::record_pce(self.size),
            Kind::WindowPost | Kind::WinningPost => {
                post::stock::record_pce(post::ProofType::of(self))
            }
        }
    }

    /// The witness from which a derived key proves differences: that of the first partition of a fixed
    /// sample whose data is all zeros. It is part of that key's format, so it never changes.
    ///
    /// Only the data tree can be alike in two sectors, since all else depends on the replica id. Every
    /// path through zeros hashes the same values. A committed-capacity sector has only such paths, and
    /// any other has them in the padding around its deals. SnapDeals does not open the old data, so
    /// its old sector's being empty gives nothing to share, and its reference has empty *new* data.
    /// A PoSt opens no data, and has no reference.
    pub fn reference_witness(self) -> Option<Witness> {
        // No benchmark uses this seed, so none proves the reference itself.
        let (size, seed, data) = (self.size, u64::MAX, SampleData::Empty);
        match self.kind {
            Kind::PoRep => Some(porep::sample_with(size, seed, data).partitions[0].witness()),
            Kind::Snap => Some(snap::sample(size, seed, data).partitions[0].witness()),
            Kind::WindowPost | Kind::WinningPost => None,
        }
    }

    /// Computes the constants of the circuit's hashes now, on the current rayon pool. Otherwise the
    /// process's first input waits for them, one hash after another.
    #[doc(hidden)]
    pub fn prepare_hashes(self) {
        let column = (self.kind == Kind::PoRep).then(|| porep::shape::layers(self.size));
        let arities = [2, 8].into_par_iter().chain(column);
        arities.for_each(|arity| _ = poseidon::of_arity(arity));
    }

    /// Where the PCE is cached.
    pub fn pce_path(self, cache_dir: &Path) -> PathBuf {
        cache_dir.join(format!("{}.pce", self.name()))
    }

    /// Loads the PCE from `cache_dir`. If it is missing or damaged, records it and caches it there.
    pub fn load_pce(self, cache_dir: &Path) -> Result<Pce, RecordError> {
        // The key's name changes whenever the stock circuit does, so it exposes an outdated file.
        let version = self.params_file_name();
        Pce::cached(&self.pce_path(cache_dir), &version, || self.record_pce())
    }

    /// The stock crates' identifier of the circuit, from which they name its key files.
    fn stock_id(self) -> String {
        match self.kind {
            Kind::PoRep => porep::stock::circuit_identifier(self.size),
            Kind::Snap => snap::stock::circuit_identifier(self.size),
            Kind::WindowPost | Kind::WinningPost => {
                post::stock::circuit_identifier(post::ProofType::of(self))
            }
        }
    }
}

/// The circuit as messages name it. PoRep is the default kind, so it goes by its size alone.
impl fmt::Display for CircuitSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::PoRep => self.size.fmt(f),
            kind => f.pad(&format!("{} {}", self.size, kind.title())),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use storage_proofs_core::parameter_cache::get_parameter_data_from_id;

    use super::*;

    #[test]
    fn every_circuit_has_its_own_name_and_its_own_published_keys() {
        let mut names = BTreeSet::new();
        for circuit in CircuitSpec::all() {
            assert!(names.insert(circuit.name()) && names.insert(circuit.to_string()));
            for file in [circuit.params_file_name(), circuit.vk_file_name()] {
                let published = get_parameter_data_from_id(&file).unwrap();
                assert_eq!(published.sector_size, circuit.sector_size().bytes());
                assert!(names.insert(file));
            }
        }
    }

    #[test]
    fn the_stored_names_do_not_change() {
        let circuit = CircuitSpec::porep(SectorSize::GiB32);
        assert_eq!(circuit.name(), "porep-32GiB");
        let path = circuit.pce_path(Path::new("cache"));
        assert_eq!(path, Path::new("cache/porep-32GiB.pce"));
        let circuit = CircuitSpec::new(Kind::WindowPost, SectorSize::GiB32);
        assert_eq!(circuit.name(), "window-post-32GiB");
    }

    #[test]
    fn a_kind_parses_from_its_name_or_its_title() {
        for &kind in Kind::ALL {
            assert_eq!(kind.to_string().parse::<Kind>().unwrap(), kind);
            assert_eq!(kind.title().parse::<Kind>().unwrap(), kind);
        }
        assert!("post".parse::<Kind>().is_err());
    }
}
