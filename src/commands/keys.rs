//! `tenfold keys`: fetching and checking key files, and making test keys.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, ensure};
use tenfold_circuit::{SRS_FILE_NAME, SectorSize, write_test_srs};
use tenfold_groth16::write_test_key;

use crate::fetch::{SourceOptions, proving_files, verifying_files};
use crate::options::{KeyOptions, ProverOptions};
use crate::service::block_on;
use crate::{local, output};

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
    Fetch {
        /// 2KiB, 8MiB, 512MiB, 32GiB or 64GiB. The keys take from 1.1 to 48 GB
        #[arg(
            long,
            env = "TENFOLD_SECTOR_SIZE",
            value_name = "SIZES",
            value_delimiter = ',',
            required = true
        )]
        sector_size: Vec<SectorSize>,

        /// Fetch only what one part of a cluster needs
        #[arg(long, value_name = "PART")]
        only: Option<Part>,

        #[command(flatten)]
        keys: KeyOptions,
        #[command(flatten)]
        source: SourceOptions,
    },
    /// Check the keys in a folder against the ceremony's digests
    Check {
        /// The sizes to check [default: all that are there]
        #[arg(long, value_name = "SIZES", value_delimiter = ',')]
        sector_size: Vec<SectorSize>,

        #[command(flatten)]
        keys: KeyOptions,
    },
    /// Make a test key, and print its folder. The chain rejects its proofs
    GenerateTest {
        /// 2KiB, 8MiB, 512MiB, 32GiB or 64GiB. The keys take from 1.1 to 48 GB
        #[arg(long, value_name = "SIZE")]
        sector_size: SectorSize,

        /// The same seed always gives the same key
        #[arg(long, value_name = "N", default_value_t = DEFAULT_SEED)]
        seed: u64,

        /// Where to write it, which is never Filecoin's folder [default: test-keys in the cache]
        #[arg(long, env = "TENFOLD_KEYS", value_name = "DIR")]
        keys: Option<PathBuf>,

        #[command(flatten)]
        prover: ProverOptions,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// A worker's: the proving and verifying keys
    Proving,
    /// A coordinator's: the verifying keys and the aggregation SRS
    Verifying,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match args.command {
        Command::Fetch {
            sector_size,
            only,
            keys,
            source,
        } => {
            let (verifying, proving) = (verifying_files(&sector_size), proving_files(&sector_size));
            let files = match only {
                Some(Part::Proving) => proving,
                Some(Part::Verifying) => verifying,
                None => [verifying, proving].concat(),
            };
            block_on(source.fetch(&keys, &files, &Default::default()))?;
            Ok(output::line(keys.folder().display())?)
        }
        Command::Check { sector_size, keys } => check(&sector_size, &keys),
        Command::GenerateTest {
            sector_size,
            seed,
            keys,
            prover,
        } => {
            let keys = test_keys(keys, &prover)?;
            generate_test(sector_size, seed, &keys, &prover)?;
            Ok(output::line(keys.folder().display())?)
        }
    }
}

fn check(sizes: &[SectorSize], keys: &KeyOptions) -> anyhow::Result<()> {
    let (key_dir, mut rows) = (keys.key_dir(), Vec::new());
    let found = [SectorSize::vk_file_name, SectorSize::params_file_name]
        .map(|name| keys.sizes(sizes, name));
    let is_wanted = |size: &SectorSize| found.iter().flatten().any(|sizes| sizes.contains(size));
    for size in SectorSize::ALL.into_iter().filter(is_wanted) {
        let origin = if key_dir.verifier(size)?.is_test_key() {
            "test"
        } else {
            "ceremony"
        };
        let files =
            match output::with_spinner(format!("checking the {size} key"), || key_dir.params(size))
            {
                Err(error) if error.is_missing() => "verifying only",
                checked => checked.map(|_| "proving and verifying")?,
            };
        rows.push([size.to_string(), origin.to_owned(), files.to_owned()]);
    }
    ensure!(
        !rows.is_empty(),
        "there is no PoRep key in {}",
        keys.folder().display()
    );
    Ok(output::table(["SIZE", "ORIGIN", "KEYS"], rows)?)
}

/// The folder of test keys: the one given, or one in the cache.
pub fn test_keys(folder: Option<PathBuf>, prover: &ProverOptions) -> anyhow::Result<KeyOptions> {
    let folder = match folder {
        Some(folder) => folder,
        None => prover.cache_dir()?.join("test-keys"),
    };
    Ok(KeyOptions {
        keys: Some(folder),
        test_keys: true,
    })
}

pub fn generate_test(
    size: SectorSize,
    seed: u64,
    keys: &KeyOptions,
    prover: &ProverOptions,
) -> anyhow::Result<()> {
    let (params, vk) = keys.key_dir().test_key_paths(size)?;
    let (device, pce) = local::prepare(prover, size)?;
    let backend = &device.backend;
    tracing::info!(
        "making a {size} test key in {} on the {backend}",
        keys.folder().display()
    );
    let start = Instant::now();
    output::with_progress("making the test key", |progress| {
        write_test_key(&params, &vk, &pce, seed, backend, progress)
    })?;
    let srs = keys.folder().join(SRS_FILE_NAME);
    if !srs.exists() {
        write_test_srs(&srs, seed).with_context(|| format!("cannot write {}", srs.display()))?;
    }
    tracing::info!("made the test key in {:.1?}", start.elapsed());
    Ok(())
}
