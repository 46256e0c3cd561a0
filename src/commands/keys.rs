//! `tenfold keys`: fetching and checking key files, and making test keys.

use tenfold_circuit::{CircuitSpec, KeyDir};
use tenfold_engine::fetch::{proving_files, verifying_files};
use tenfold_engine::keys::generate_test;

use crate::flags::{
    CircuitFlags, CircuitListFlags, KeyFlags, KeyFolderFlag, ProverFlags, SIZES, SourceFlags,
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
        source: SourceFlags,
    },
    /// Check the keys in a folder against the ceremony's digests
    #[command(mut_arg("sector_size", |flag| flag.env(None).help("The sizes to check [default: all that are there]")))]
    Check {
        #[command(flatten)]
        circuits: CircuitListFlags,
        #[command(flatten)]
        keys: KeyFlags,
    },
    /// Make a test key, and print its folder. The chain rejects its proofs
    #[command(
        mut_arg("sector_size", |flag| flag.default_value(None).required(true).help(sizes_help())),
        mut_arg("keys", |flag| flag.help("Where to write it, which must not be Filecoin's folder [default: test-keys in the cache]"))
    )]
    GenerateTest {
        #[command(flatten)]
        circuit: CircuitFlags,

        /// The same seed always gives the same key
        #[arg(long, value_name = "N", default_value_t = DEFAULT_SEED)]
        seed: u64,

        #[command(flatten)]
        keys: KeyFolderFlag,
        #[command(flatten)]
        prover: ProverFlags,
    },
}

fn sizes_help() -> String {
    format!("{SIZES}. The keys take from 1.1 to 48 GB")
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// What a worker needs: the proving and verifying keys
    Proving,
    /// What a coordinator needs: the verifying keys and the aggregation SRS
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
            block_on(source.fetch(&keys, &files, &Default::default()))?;
            Ok(output::line(keys.key_dir().path().display())?)
        }
        Command::Check { circuits, keys } => check(&circuits, &keys.key_dir()),
        Command::GenerateTest {
            circuit,
            seed,
            keys,
            prover,
        } => {
            let keys = keys.for_test_keys(&prover.cache)?.key_dir();
            generate_test(circuit.circuit(), seed, &keys, &prover.hardware()?, &Stderr)?;
            Ok(output::line(keys.path().display())?)
        }
    }
}

fn check(circuits: &CircuitListFlags, keys: &KeyDir) -> anyhow::Result<()> {
    let either_file = [CircuitSpec::vk_file_name, CircuitSpec::params_file_name];
    let mut rows = Vec::new();
    for circuit in circuits.named_or_found(keys, &either_file)? {
        let origin = match keys.load_verifier(circuit)?.is_test_key() {
            true => "test",
            false => "ceremony",
        };
        let label = format!("checking the {circuit} key");
        let files = match progress::step(&label, || keys.checked_params(circuit)) {
            Err(error) if error.is_missing() => "verifying only",
            checked => checked.map(|_| "proving and verifying")?,
        };
        rows.push([circuit.to_string(), origin.to_owned(), files.to_owned()]);
    }
    Ok(output::table(["SIZE", "ORIGIN", "KEYS"], rows)?)
}
