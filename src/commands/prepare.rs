//! `tenfold prepare`: doing ahead of time the slow work of a first start. It needs no GPU.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, ensure};
use rayon::prelude::*;
use tenfold_engine::Progress;
use tenfold_groth16::compile::{self, ARCHITECTURES, Module};

use crate::flags::{CacheFlag, CircuitListFlags, SIZES};
use crate::output;
use crate::progress::{self, Stderr};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Compile the kernels with NVRTC, and print their folder
    Kernels {
        /// The architectures, such as 89, 8.9 or sm_89
        #[arg(long, value_name = "LIST", value_delimiter = ',', default_values_t = ARCHITECTURES, value_parser = architecture)]
        arch: Vec<u32>,

        /// Where to put them [default: kernels in the cache]
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,

        #[command(flatten)]
        cache: CacheFlag,
    },
    /// Record a circuit's constraints (its PCE) in the cache, and print the file's path
    #[command(
        mut_arg("kind", |flag| flag.env(None)),
        mut_arg("sector_size", |flag| flag.env(None).required(true).help(SIZES))
    )]
    Circuit {
        #[command(flatten)]
        circuits: CircuitListFlags,
        #[command(flatten)]
        cache: CacheFlag,
    },
}

/// Reads an architecture as NVIDIA writes it, whether as a target or as a compute capability.
fn architecture(text: &str) -> Result<u32, &'static str> {
    let digits = text.trim().trim_start_matches("sm_").replacen('.', "", 1);
    (digits.parse().ok().filter(|&number| number >= 50))
        .ok_or("expected an architecture such as 89, 8.9 or sm_89")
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
        Command::Circuit { circuits, cache } => {
            let folder = cache.dir()?;
            // A folder that cannot be made is reported before the slow work.
            let failed = || format!("cannot make the folder {}", folder.display());
            std::fs::create_dir_all(&folder).with_context(failed)?;
            for circuit in circuits.named() {
                let label = format!("recording the {circuit} circuit");
                progress::step(&label, || circuit.load_pce(&folder))?;
                // `load_pce` only warns if it cannot write the file, but here the file is the result.
                let path = circuit.pce_path(&folder);
                ensure!(path.exists(), "cannot write {}", path.display());
                output::line(path.display())?;
            }
            Ok(())
        }
    }
}

fn kernels(architectures: &[u32], folder: PathBuf) -> anyhow::Result<()> {
    let modules = |&architecture| {
        (Module::PROVER.iter().chain(&[Module::Derive])).map(move |&module| (module, architecture))
    };
    let all: Vec<_> = architectures.iter().flat_map(modules).collect();
    let done = AtomicU64::new(0);
    let step = Stderr.start("compiling the kernels");
    all.par_iter().try_for_each(|&(module, architecture)| {
        compile::prepare(module, architecture, &folder)
            .map(|()| step.items(done.fetch_add(1, Ordering::Relaxed) + 1, all.len() as u64))
    })?;
    drop(step);
    Ok(output::line(folder.display())?)
}
