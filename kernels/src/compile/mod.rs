//! Compiling the kernels to cubins, and keeping those on disk. None of this needs a GPU.

mod nvrtc;
mod stored;
mod version;

use std::path::{Path, PathBuf};

use self::nvrtc::Nvrtc;
use self::version::{Target, Version};
use crate::driver::driver_version;
use crate::error::Result;

/// The architectures that a release has cubins for. Each also suits the later ones of its major
/// version.
pub const ARCHITECTURES: [u32; 7] = [75, 80, 86, 89, 90, 100, 120];

/// No kernel of the prover needs a larger stack than this. At a kernel's first launch, the driver
/// takes that much GPU memory for every thread that could run.
#[doc(hidden)]
pub const STACK_BYTES: usize = 4 << 10;

/// The cubins' folder in the cache.
pub const CACHE_FOLDER: &str = "kernels";

macro_rules! sources {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../cuda/", $name)))),*]
    };
}

/// Every file of `cuda/`, by name.
pub(crate) const SOURCES: &[(&str, &str)] = sources![
    "bls12_381.cuh",
    "carry.cuh",
    "columns.cuh",
    "curve.cuh",
    "derive.cu",
    "field.cuh",
    "fp2.cuh",
    "g1.cu",
    "g2.cu",
    "glv.cuh",
    "hold.cu",
    "integer.cuh",
    "montgomery.cuh",
    "msm.cuh",
    "ntt.cu",
    "occupancy.cuh",
    "patterns.cuh",
    "points.cuh",
    "prelude.cuh",
    "probe.cu",
    "rows.cu",
    "select.cuh",
    "sort.cu",
    "subset.cuh",
    "tensor.cuh",
    "warp_factor.cuh",
    "warp_field.cuh",
    "warp_multiple.cuh",
    "warp_sum.cuh",
    "wide.cuh",
    "windows.cuh",
    "witness.cu",
];

/// A set of kernels that is compiled together. Each kernel's name starts with the module's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Module {
    /// Sums and multiples of points of G1.
    G1,
    /// Sums and multiples of points of G2.
    G2,
    /// Number-theoretic transforms.
    Ntt,
    /// Constraint rows.
    Rows,
    /// Splitting an MSM's scalars into digits, and sorting points by digit.
    Sort,
    /// Single field and curve operations, for tests.
    Probe,
    /// Keeping other work off the GPU during an urgent proof.
    Hold,
    /// The hashes that a witness has deferred.
    Witness,
    /// Linear algebra on points of G1, for deriving a key.
    Derive,
}

impl Module {
    /// The modules that a prover uses.
    pub const PROVER: &[Module] = &[
        Module::G1,
        Module::G2,
        Module::Ntt,
        Module::Rows,
        Module::Sort,
        Module::Hold,
        Module::Witness,
    ];

    pub(crate) fn file(self) -> &'static str {
        match self {
            Module::G1 => "g1.cu",
            Module::G2 => "g2.cu",
            Module::Ntt => "ntt.cu",
            Module::Rows => "rows.cu",
            Module::Sort => "sort.cu",
            Module::Probe => "probe.cu",
            Module::Hold => "hold.cu",
            Module::Witness => "witness.cu",
            Module::Derive => "derive.cu",
        }
    }

    pub(crate) fn name(self) -> &'static str {
        self.file().trim_end_matches(".cu")
    }
}

/// Where a release keeps its cubins: in `TENFOLD_KERNELS_DIR`, or `../lib/tenfold/kernels` from the
/// binary's folder.
pub fn shipped_dir() -> Option<PathBuf> {
    let beside_binary = || {
        let binary = std::env::current_exe().ok()?;
        Some(binary.parent()?.parent()?.join("lib/tenfold/kernels"))
    };
    let named = std::env::var_os("TENFOLD_KERNELS_DIR").filter(|dir| !dir.is_empty());
    named.map(PathBuf::from).or_else(beside_binary)
}

/// A module's machine code for a card: shipped if there is any, and otherwise cached or compiled.
/// Only compiling needs NVRTC. Code that this machine's driver cannot load is passed over.
pub fn for_card(
    module: Module,
    architecture: u32,
    shipped_dir: Option<&Path>,
    cache_dir: &Path,
) -> Result<Vec<u8>> {
    let driver = driver_version()?.map(|(major, minor)| Version(major, minor));
    let target = Target {
        architecture,
        driver,
    };
    let find = |folder| stored::find(folder, module, target);
    match shipped_dir.and_then(find) {
        Some(shipped) => Ok(shipped),
        None => cached(module, target, cache_dir).or_else(|error| find(cache_dir).ok_or(error)),
    }
}

/// A module's machine code for an architecture such as 90, which is `sm_90`.
///
/// It is kept in `cache_dir` by source, architecture and compiler version. A damaged file is
/// compiled again.
pub fn cubin(module: Module, architecture: u32, cache_dir: &Path) -> Result<Vec<u8>> {
    cached(module, for_any_driver(architecture), cache_dir)
}

fn for_any_driver(architecture: u32) -> Target {
    Target {
        architecture,
        driver: None,
    }
}

fn cached(module: Module, target: Target, cache_dir: &Path) -> Result<Vec<u8>> {
    let (cubin, stored) = compile_once(module, target, cache_dir)?;
    if let Err(error) = stored {
        tracing::warn!(%error, "the kernels will be compiled at every start");
    }
    Ok(cubin)
}

/// Makes sure that `folder` has a module's machine code for an architecture.
pub fn prepare(module: Module, architecture: u32, folder: &Path) -> Result<()> {
    compile_once(module, for_any_driver(architecture), folder)?.1
}

/// Reads a module from `folder`, or compiles it and stores it there. The inner result says whether
/// storing worked.
fn compile_once(module: Module, target: Target, folder: &Path) -> Result<(Vec<u8>, Result<()>)> {
    let nvrtc = Nvrtc::load(target)?;
    let (architecture, version) = (target.architecture, nvrtc.version());
    let path = stored::path(folder, module, architecture, version);
    if let Some(cubin) = stored::read(&path) {
        return Ok((cubin, Ok(())));
    }
    tracing::info!(
        module = module.name(),
        architecture,
        nvrtc = %version,
        "compiling kernels, once"
    );
    let cubin = nvrtc.compile(module.file(), architecture)?;
    let stored = stored::write(&path, &cubin);
    Ok((cubin, stored))
}

pub(crate) fn sources_digest() -> String {
    let mut hasher = blake3::Hasher::new();
    for (_, text) in SOURCES {
        hasher.update(text.as_bytes());
    }
    hasher.finalize().to_hex()[..16].to_owned()
}
