//! The flags that choose circuits.

use anyhow::ensure;
use tenfold_circuit::{CircuitSpec, KeyDir, Kind, SectorSize};
use tenfold_common::ids::ProofKind;
use tenfold_engine::proof_kind;

/// The sector sizes, for help texts.
pub const SIZES: &str = "2KiB, 8MiB, 512MiB, 32GiB or 64GiB";

/// The kinds of proof, for help texts.
pub const KINDS: &str = "porep, snap, window-post or winning-post";

/// Gives the name of one of a circuit's key files.
type KeyFile = fn(CircuitSpec) -> String;

/// The words of a command line that choose these circuits, which have one sector size.
pub fn flags_naming(circuits: &[CircuitSpec]) -> Vec<String> {
    let kinds: Vec<_> = circuits.iter().map(|it| it.kind().name()).collect();
    let mut words = vec![
        "--sector-size".to_owned(),
        circuits[0].sector_size().to_string(),
    ];
    if kinds != [Kind::PoRep.name()] {
        words.extend(["--kind".to_owned(), kinds.join(",")]);
    }
    words
}

/// One circuit.
#[derive(clap::Args)]
pub struct CircuitFlags {
    #[arg(long, default_value_t = Kind::PoRep, help = KINDS)]
    kind: Kind,

    #[arg(long, value_name = "SIZE", default_value_t = SectorSize::KiB2, help = SIZES)]
    sector_size: SectorSize,
}

impl CircuitFlags {
    pub fn circuit(&self) -> CircuitSpec {
        CircuitSpec::new(self.kind, self.sector_size)
    }
}

/// Any number of circuits: each of some kinds, at each of some sizes.
#[derive(clap::Args)]
pub struct CircuitListFlags {
    #[arg(
        long,
        env = "TENFOLD_KIND",
        value_name = "KINDS",
        value_delimiter = ',',
        default_value = Kind::PoRep.name(),
        help = format!("The kinds of proof, with commas between them: {KINDS}")
    )]
    kind: Vec<Kind>,

    /// The sector sizes to prove [default: all whose proving keys are in the folder]
    #[arg(
        long,
        env = "TENFOLD_SECTOR_SIZE",
        value_name = "SIZES",
        value_delimiter = ','
    )]
    sector_size: Vec<SectorSize>,
}

impl CircuitListFlags {
    /// The kinds that the flags name. `coordinator` takes the flag's default away, so that
    /// [`Self::to_accept`] can tell whether `porep` was typed.
    fn kinds(&self) -> &[Kind] {
        match &self.kind[..] {
            [] => &[Kind::PoRep],
            named => named,
        }
    }

    /// The same, each once, as a coordinator knows them.
    pub fn proof_kinds(&self) -> Vec<ProofKind> {
        let named = Kind::ALL.iter().filter(|kind| self.kinds().contains(kind));
        named.copied().map(proof_kind).collect()
    }

    /// The circuits that the flags name, in order. There are none unless they name a size.
    pub fn named(&self) -> Vec<CircuitSpec> {
        circuits(self.kinds(), &self.sector_size).collect()
    }

    /// The circuits that the flags name. Without sizes, it is those that have one of the `files` in
    /// the key folder, and each kind must have one.
    pub fn named_or_found(
        &self,
        keys: &KeyDir,
        files: &[KeyFile],
    ) -> anyhow::Result<Vec<CircuitSpec>> {
        if !self.sector_size.is_empty() {
            return Ok(self.named());
        }
        let found = found(circuits(self.kinds(), &SectorSize::ALL), keys, files)?;
        for &kind in self.kinds() {
            ensure!(
                found.iter().any(|it| it.kind() == kind),
                why_no_key(keys, kind)
            );
        }
        Ok(found)
    }

    /// The circuits that a worker proves.
    pub fn to_prove(&self, keys: &KeyDir) -> anyhow::Result<Vec<CircuitSpec>> {
        self.named_or_found(keys, proving_files(keys))
    }

    /// The circuits to check when some kind has no key: each kind at the sizes for which any has a
    /// proving key, or else at 32 GiB.
    pub fn to_diagnose(&self, keys: &KeyDir) -> Vec<CircuitSpec> {
        let candidates = circuits(self.kinds(), &SectorSize::ALL);
        let found = found(candidates, keys, proving_files(keys)).unwrap_or_default();
        let sizes = match found.is_empty() {
            true => vec![SectorSize::GiB32],
            false => found.iter().map(|it| it.sector_size()).collect(),
        };
        circuits(self.kinds(), &sizes).collect()
    }

    /// The circuits of every kind whose verifying key is in the folder, at the named sizes if there
    /// are any. First come those without which a coordinator should not start, and then the rest.
    pub fn to_accept(&self, keys: &KeyDir) -> anyhow::Result<[Vec<CircuitSpec>; 2]> {
        let sizes = match &self.sector_size[..] {
            [] => &SectorSize::ALL,
            named => named,
        };
        let mut rest = found(
            circuits(Kind::ALL, sizes),
            keys,
            &[CircuitSpec::vk_file_name],
        )?;
        // Where `porep` is only the default, a folder that has other kinds in its place is enough.
        let has_size = |size| rest.iter().any(|it| it.sector_size() == size);
        let has_only_others = rest.first().is_some_and(|it| it.kind() != Kind::PoRep)
            && self.sector_size.iter().copied().all(has_size);
        let required = match self.kind.is_empty() && has_only_others {
            true => rest.clone(),
            false => self.named_or_found(keys, &[CircuitSpec::vk_file_name])?,
        };
        rest.retain(|circuit| !required.contains(circuit));
        Ok([required, rest])
    }
}

fn circuits(kinds: &[Kind], sizes: &[SectorSize]) -> impl Iterator<Item = CircuitSpec> {
    CircuitSpec::all().filter(|it| kinds.contains(&it.kind()) && sizes.contains(&it.sector_size()))
}

/// The files of which a prover needs one.
fn proving_files(keys: &KeyDir) -> &'static [KeyFile] {
    match keys.uses_derived_keys() {
        true => &[
            CircuitSpec::params_file_name,
            CircuitSpec::derived_file_name,
        ],
        false => &[CircuitSpec::params_file_name],
    }
}

/// Those of the circuits that have one of the `files` in the key folder.
fn found(
    circuits: impl Iterator<Item = CircuitSpec>,
    keys: &KeyDir,
    files: &[KeyFile],
) -> anyhow::Result<Vec<CircuitSpec>> {
    let mut found = Vec::new();
    for circuit in circuits {
        let mut is_there = false;
        for file in files {
            is_there |= keys.has(&file(circuit))?;
        }
        found.extend(is_there.then_some(circuit));
    }
    Ok(found)
}

/// Says what a folder has in place of the keys that a command needs for `kind`.
fn why_no_key(keys: &KeyDir, kind: Kind) -> String {
    let (folder, title) = (keys.path().display(), kind.title());
    let has = |kind: Kind, file: KeyFile| {
        let has_file = |size| {
            keys.path()
                .join(file(CircuitSpec::new(kind, size)))
                .exists()
        };
        SectorSize::ALL.into_iter().any(has_file)
    };
    let cause = if !keys.path().exists() {
        format!("the key folder {folder} does not exist")
    } else if has(kind, |circuit| circuit.params_file_name() + ".part") {
        format!("the download of a key into {folder} is unfinished")
    } else if has(kind, CircuitSpec::vk_file_name) {
        format!("for {title}, {folder} has a verifying key (.vk), but no proving key (.params)")
    } else if has(kind, CircuitSpec::params_file_name) {
        format!("for {title}, {folder} has a proving key (.params), but no verifying key (.vk)")
    } else {
        let others = Kind::ALL
            .iter()
            .filter(|&&it| has(it, CircuitSpec::vk_file_name));
        match others
            .map(|it| it.name())
            .collect::<Vec<_>>()
            .join(",")
            .as_str()
        {
            "" => format!("there is no {title} key in {folder}"),
            others => {
                format!("there is no {title} key in {folder}, which has keys for --kind {others}")
            }
        }
    };
    let flag = match kind {
        Kind::PoRep => String::new(),
        _ => format!(" --kind {kind}"),
    };
    format!("{cause}: run `tenfold keys fetch{flag}`, or name the right folder with --keys")
}
