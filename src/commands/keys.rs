//! `tenfold keys`: fetching and checking key files, and making test keys.

use anyhow::bail;
use tenfold_circuit::{CircuitSpec, KeyDir, KeyError, SRS_FILE_NAME};
use tenfold_engine::fetch::{proving_files, verifying_files};
use tenfold_engine::keys::generate_test;

use crate::flags::{CircuitListFlags, KeyFlags, KeyFolderFlag, ProverFlags, SIZES, SourceFlags};
use crate::output;
use crate::progress::{self, Stderr};
use crate::runtime::block_on;

/// The seed of a test key, unless another is asked for.
pub const DEFAULT_SEED: u64 = 1;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Download the ceremony's keys, and print their folder. It resumes if run again
    #[command(mut_arg("sector_size", |flag| flag.required(true).help(sizes_help())))]
    Fetch {
        #[command(flatten)]
        circuits: CircuitListFlags,

        /// Fetch only what one part of a cluster needs
        #[arg(long, value_name = "PART")]
        only: Option<Part>,

        #[command(flatten)]
        keys: KeyFlags,
        #[command(flatten)]
        source: SourceFlags,
    },
    /// Read every key of --kind in a folder, and the SRS, and say what is wrong with each
    #[command(
        mut_arg("kind", |flag| flag.env(None)),
        mut_arg("sector_size", |flag| flag.env(None).help("The sizes to check [default: all that are there]"))
    )]
    Check {
        #[command(flatten)]
        circuits: CircuitListFlags,
        #[command(flatten)]
        keys: KeyFlags,
    },
    /// Make test keys, and print their folder. The chain rejects their proofs
    #[command(
        mut_arg("kind", |flag| flag.env(None)),
        mut_arg("sector_size", |flag| flag.env(None).required(true).help(sizes_help())),
        mut_arg("keys", |flag| flag.help("Where to write them, which must not be Filecoin's folder [default: test-keys in the cache]"))
    )]
    GenerateTest {
        #[command(flatten)]
        circuits: CircuitListFlags,

        /// The same seed always gives the same key
        #[arg(long, value_name = "N", default_value_t = DEFAULT_SEED)]
        seed: u64,

        /// Write the derived key, in place of the stock one
        #[arg(long)]
        derived: bool,

        #[command(flatten)]
        keys: KeyFolderFlag,
        #[command(flatten)]
        prover: ProverFlags,
    },
}

fn sizes_help() -> String {
    format!("{SIZES}. A key takes up to 63 GB")
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// What a worker needs: the proving and verifying keys
    Proving,
    /// What a coordinator needs: the verifying keys, and PoRep's aggregation SRS
    Verifying,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match args.command {
        Command::Fetch {
            circuits,
            only,
            keys,
            source,
        } => {
            let circuits = circuits.named();
            let (verifying, proving) = (verifying_files(&circuits), proving_files(&circuits));
            let files = match only {
                Some(Part::Proving) => proving,
                Some(Part::Verifying) => verifying,
                None => [verifying, proving].concat(),
            };
            block_on(source.fetch(&keys, &files))?;
            Ok(output::line(keys.key_dir().path().display())?)
        }
        Command::Check { circuits, keys } => check(&circuits, &keys.key_dir()),
        Command::GenerateTest {
            circuits,
            seed,
            derived,
            keys,
            prover,
        } => {
            let keys = keys.for_test_keys(&prover.cache)?.key_dir();
            let hardware = prover.hardware()?;
            for circuit in circuits.named() {
                generate_test(circuit, seed, derived, &keys, &hardware, &Stderr)?;
            }
            Ok(output::line(keys.path().display())?)
        }
    }
}

/// Judges every file, even after one has failed, and prints a row for each circuit and for the SRS.
fn check(circuits: &CircuitListFlags, keys: &KeyDir) -> anyhow::Result<()> {
    let either_file = [CircuitSpec::vk_file_name, CircuitSpec::params_file_name];
    let mut verdicts = Vec::new();
    for circuit in circuits.named_or_found(keys, &either_file)? {
        let label = format!("checking the {circuit} key");
        let verdict = progress::step(&label, || check_key(circuit, keys));
        verdicts.push((circuit.to_string(), verdict));
    }
    if keys.has(SRS_FILE_NAME)? {
        let verdict = progress::step("checking the SRS", || keys.audit_srs());
        let verdict = verdict.map(|is_test_file| (is_test_file, "aggregating"));
        verdicts.push(("SRS".to_owned(), verdict));
    }
    let rows = verdicts.iter().map(|(name, verdict)| match verdict {
        Ok((true, uses)) => [name, "test", uses].map(str::to_owned),
        Ok((false, uses)) => [name, "ceremony", uses].map(str::to_owned),
        Err(error) if error.is_missing() => [name, "-", "missing"].map(str::to_owned),
        Err(_) => [name, "-", "unusable"].map(str::to_owned),
    });
    output::table(["SIZE", "ORIGIN", "KEYS"], rows)?;
    let mut faults = verdicts.into_iter().filter_map(|(_, it)| it.err());
    let Some(last) = faults.next_back() else {
        return Ok(());
    };
    faults.for_each(|fault| tracing::error!("{fault}"));
    bail!(last)
}

/// Returns whether a circuit's key is a test key, and what its files are enough for.
fn check_key(circuit: CircuitSpec, keys: &KeyDir) -> Result<(bool, &'static str), KeyError> {
    let is_test_key = keys.audit_vk(circuit)?;
    match keys.audit_params(circuit) {
        Ok(()) => Ok((is_test_key, "proving and verifying")),
        Err(error) if error.is_missing() => Ok((is_test_key, "verifying only")),
        Err(error) => Err(error),
    }
}
