//! `tenfold keys`: fetching, deriving and checking key files, and making test keys.

use anyhow::{bail, ensure};
use tenfold_circuit::{CircuitSpec, KeyDir, KeyError, SRS_FILE_NAME};
use tenfold_engine::Error;
use tenfold_engine::derive::{audit, derive};
use tenfold_engine::fetch::{pinned_files, verifying_files};
use tenfold_engine::keys::generate_test;

use crate::exit::WrongFlags;
use crate::flags::{
    CacheFlag, CircuitListFlags, KeyFlags, KeyFolderFlag, ProverFlags, SIZES, SourceFlags,
    StockKeyFlag,
};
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
        stock: StockKeyFlag,
        #[command(flatten)]
        source: SourceFlags,
    },
    /// Make the key that proves faster from the stock one, and print its digest. It resumes if run again
    #[command(
        mut_arg("kind", |flag| flag.env(None).help("porep or snap, or both with a comma between them")),
        mut_arg("sector_size", |flag| flag.env(None).required(true).help(sizes_help())),
        mut_arg("cpu", |flag| flag.help("Derive on the CPU, which takes hours for the smallest key")),
        mut_arg("batch", |flag| flag.hide(true)),
        mut_arg("no_derived_key", |flag| flag.hide(true))
    )]
    Derive {
        #[command(flatten)]
        circuits: CircuitListFlags,
        #[command(flatten)]
        keys: KeyFlags,
        #[command(flatten)]
        prover: ProverFlags,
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
        #[command(flatten)]
        cache: CacheFlag,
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
            stock,
            source,
        } => {
            let circuits = circuits.named();
            let verifying = verifying_files(&circuits);
            let proving = pinned_files(&circuits, &stock.key_dir(&keys));
            let files = match only {
                Some(Part::Proving) => proving,
                Some(Part::Verifying) => verifying,
                None => [verifying, proving].concat(),
            };
            block_on(source.fetch(&keys, &files))?;
            Ok(output::line(keys.key_dir().path().display())?)
        }
        Command::Derive {
            circuits,
            keys,
            prover,
        } => {
            let circuits = circuits.named();
            ensure!(
                circuits.iter().all(|it| !it.kind().is_post()),
                WrongFlags(
                    "only porep and snap have derived keys: one would not make a PoSt much faster"
                )
            );
            let (keys, hardware) = (keys.key_dir(), prover.hardware()?);
            for circuit in circuits {
                output::line(derive(circuit, &keys, &hardware, &Stderr)?)?;
            }
            Ok(())
        }
        Command::Check {
            circuits,
            keys,
            cache,
        } => check(&circuits, &keys.key_dir(), &cache),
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

/// Judges every file, even after one has failed. It prints a row for each circuit, for each derived key
/// and for the SRS.
fn check(circuits: &CircuitListFlags, keys: &KeyDir, cache: &CacheFlag) -> anyhow::Result<()> {
    let any_file = [
        CircuitSpec::vk_file_name,
        CircuitSpec::params_file_name,
        CircuitSpec::derived_file_name,
    ];
    let mut verdicts: Vec<(_, tenfold_engine::Result<_>)> = Vec::new();
    let described = |(is_test_key, uses): (bool, &str)| (is_test_key, uses.to_owned());
    for circuit in circuits.named_or_found(keys, &any_file)? {
        let label = format!("checking the {circuit} key");
        let verdict = progress::step(&label, || check_key(circuit, keys));
        verdicts.push((
            circuit.to_string(),
            verdict.map(described).map_err(Error::Key),
        ));
        if keys.proving_file(circuit)?.is_derived {
            let verdict = audit(circuit, keys, &cache.dir()?, &Stderr)
                .and_then(|pin| Ok((keys.audit_vk(circuit)?, format!("proving, {pin}"))));
            verdicts.push((format!("{circuit}, derived"), verdict));
        }
    }
    if keys.has(SRS_FILE_NAME)? {
        let verdict = progress::step("checking the SRS", || keys.audit_srs());
        let verdict = verdict.map(|is_test_file| described((is_test_file, "aggregating")));
        verdicts.push(("SRS".to_owned(), verdict.map_err(Error::Key)));
    }
    let rows = verdicts.iter().map(|(name, verdict)| match verdict {
        Ok((true, uses)) => [name, "test", uses].map(str::to_owned),
        Ok((false, uses)) => [name, "ceremony", uses].map(str::to_owned),
        Err(Error::Key(error)) if error.is_missing() => [name, "-", "missing"].map(str::to_owned),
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
