//! `tenfold prepare`: computing ahead what a first start would. It needs no GPU.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::ensure;
use rayon::prelude::*;
use tenfold_circuit::{SectorSize, load_pce, pce_path};
use tenfold_groth16::compile::{self, ARCHITECTURES, Module};

use crate::options::CacheOptions;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Compile the kernels with NVRTC, and print their folder
    Kernels {
        /// The architectures, such as 89 for sm_89
        #[arg(long, value_name = "LIST", value_delimiter = ',', default_values_t = ARCHITECTURES)]
        arch: Vec<u32>,

        /// Where to put them [default: kernels in the cache]
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,

        #[command(flatten)]
        cache: CacheOptions,
    },
    /// Record a circuit's PCE in the cache, and print its path
    Circuit {
        /// 2KiB, 8MiB, 512MiB, 32GiB or 64GiB
        #[arg(long, value_name = "SIZES", value_delimiter = ',', required = true)]
        sector_size: Vec<SectorSize>,

        #[command(flatten)]
        cache: CacheOptions,
    },
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match args.command {
        Command::Kernels {
            arch,
            output,
            cache,
        } => {
            let folder = output.map_or_else(
                || cache.dir().map(|dir| dir.join(compile::CACHE_FOLDER)),
                Ok,
            )?;
            kernels(&arch, folder)
        }
        Command::Circuit { sector_size, cache } => {
            let folder = cache.dir()?;
            for size in sector_size {
                output::with_spinner(format!("recording the {size} circuit"), || {
                    load_pce(size, &folder)
                })?;
                // A cache that cannot be written is only a warning to a prover.
                let path = pce_path(size, &folder);
                ensure!(path.exists(), "cannot write {}", path.display());
                output::line(path.display())?;
            }
            Ok(())
        }
    }
}

fn kernels(architectures: &[u32], folder: PathBuf) -> anyhow::Result<()> {
    let modules = |&architecture| {
        Module::PROVER
            .iter()
            .map(move |&module| (module, architecture))
    };
    let all: Vec<_> = architectures.iter().flat_map(modules).collect();
    let done = AtomicU64::new(0);
    output::with_progress("compiling the kernels", |progress| {
        all.par_iter().try_for_each(|&(module, architecture)| {
            compile::prepare(module, architecture, &folder)
                .map(|()| progress(done.fetch_add(1, Ordering::Relaxed) + 1, all.len() as u64))
        })
    })?;
    Ok(output::line(folder.display())?)
}
