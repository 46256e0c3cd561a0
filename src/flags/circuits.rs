//! The flags that choose circuits.

use anyhow::ensure;
use tenfold_circuit::{CircuitSpec, KeyDir, Kind, SectorSize};

/// The sector sizes, for help texts.
pub const SIZES: &str = "2KiB, 8MiB, 512MiB, 32GiB or 64GiB";

/// The kind of proof that the commands work on.
const KIND: Kind = Kind::PoRep;

/// The words of a command line that choose this circuit.
pub fn flags_naming(circuit: CircuitSpec) -> Vec<String> {
    vec![
        "--sector-size".to_owned(),
        circuit.sector_size().to_string(),
    ]
}

/// One circuit.
#[derive(clap::Args)]
pub struct CircuitFlags {
    #[arg(long, value_name = "SIZE", default_value_t = SectorSize::KiB2, help = SIZES)]
    sector_size: SectorSize,
}

impl CircuitFlags {
    pub fn circuit(&self) -> CircuitSpec {
        CircuitSpec::new(KIND, self.sector_size)
    }
}

/// Any number of circuits.
#[derive(clap::Args)]
pub struct CircuitListFlags {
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
    /// The circuits that the flags name, in the order typed.
    pub fn named(&self) -> Vec<CircuitSpec> {
        self.of_sizes(&self.sector_size)
    }

    /// The circuits that the flags would name with these sizes.
    pub fn of_sizes(&self, sizes: &[SectorSize]) -> Vec<CircuitSpec> {
        let circuit = |&size| CircuitSpec::new(KIND, size);
        sizes.iter().map(circuit).collect()
    }

    /// The circuits that the flags name, from the smallest. If they name none, it is those that have
    /// one of the `files` in the key folder.
    pub fn named_or_found(
        &self,
        keys: &KeyDir,
        files: &[fn(CircuitSpec) -> String],
    ) -> anyhow::Result<Vec<CircuitSpec>> {
        let (named, folder) = (self.named(), keys.path());
        let mut circuits = self.of_sizes(&SectorSize::ALL);
        circuits.retain(|&circuit| match named.is_empty() {
            true => files.iter().any(|file| folder.join(file(circuit)).exists()),
            false => named.contains(&circuit),
        });
        ensure!(
            !circuits.is_empty(),
            "there is no PoRep key in {}: name the right folder with --keys, or run `tenfold keys fetch`",
            folder.display()
        );
        Ok(circuits)
    }

    /// The circuits that a worker proves.
    pub fn to_prove(&self, keys: &KeyDir) -> anyhow::Result<Vec<CircuitSpec>> {
        self.named_or_found(keys, &[CircuitSpec::params_file_name])
    }
}
