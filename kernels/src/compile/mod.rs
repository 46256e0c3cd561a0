//! Compiling the kernels to cubins, and keeping those on disk. None of this needs a GPU.

mod nvrtc;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use self::nvrtc::Nvrtc;
use crate::error::Result;

macro_rules! sources {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../cuda/", $name)))),*]
    };
}

/// Every file of `cuda/`, by name.
pub(crate) const SOURCES: &[(&str, &str)] = sources![
    "bls12_381.cuh",
    "carry.cuh",
    "curve.cuh",
    "field.cuh",
    "fp2.cuh",
    "g1.cu",
    "g2.cu",
    "montgomery.cuh",
    "msm.cuh",
    "ntt.cu",
    "points.cuh",
    "prelude.cuh",
    "probe.cu",
    "rows.cu",
    "sort.cu",
    "windows.cuh",
];

/// A set of kernels that is compiled as one. Their names start with the module's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Module {
    /// Sums and multiples of points of G1.
    G1,
    /// The same for G2.
    G2,
    /// Number-theoretic transforms.
    Ntt,
    /// Constraint rows.
    Rows,
    /// The MSM's digits and their sort.
    Sort,
    /// Single field and curve operations, for tests.
    Probe,
}

impl Module {
    /// The modules that a prover uses.
    pub const PROVER: &[Module] = &[
        Module::G1,
        Module::G2,
        Module::Ntt,
        Module::Rows,
        Module::Sort,
    ];

    pub(crate) fn file(self) -> &'static str {
        match self {
            Module::G1 => "g1.cu",
            Module::G2 => "g2.cu",
            Module::Ntt => "ntt.cu",
            Module::Rows => "rows.cu",
            Module::Sort => "sort.cu",
            Module::Probe => "probe.cu",
        }
    }

    pub(crate) fn name(self) -> &'static str {
        self.file().trim_end_matches(".cu")
    }
}

/// A module's machine code for an architecture such as 90, which is `sm_90`.
///
/// It is kept in `cache_dir` by source, architecture and compiler version, followed by its BLAKE3
/// digest. A damaged file is compiled again.
pub fn cubin(module: Module, architecture: u32, cache_dir: &Path) -> Result<Vec<u8>> {
    let nvrtc = Nvrtc::load()?;
    let (name, sources, version) = (module.name(), sources_digest(), nvrtc.version());
    let path = cache_dir.join(format!(
        "{name}-{sources}-sm_{architecture}-nvrtc{version}.cubin"
    ));
    if let Some(cubin) = fs::read(&path).ok().and_then(without_digest) {
        return Ok(cubin);
    }
    tracing::info!(
        module = name,
        architecture,
        nvrtc = version,
        "compiling kernels, once"
    );
    let cubin = nvrtc.compile(module.file(), architecture)?;
    if let Err(error) = store(cache_dir, &path, &cubin) {
        tracing::warn!(?path, %error, "cannot cache the compiled kernels");
    }
    Ok(cubin)
}

pub(crate) fn sources_digest() -> String {
    let mut hasher = blake3::Hasher::new();
    for (_, text) in SOURCES {
        hasher.update(text.as_bytes());
    }
    hasher.finalize().to_hex()[..16].to_owned()
}

fn without_digest(mut bytes: Vec<u8>) -> Option<Vec<u8>> {
    let digest = bytes.split_off(bytes.len().checked_sub(blake3::OUT_LEN)?);
    (blake3::hash(&bytes) == *digest).then_some(bytes)
}

fn store(folder: &Path, path: &Path, cubin: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    file.write_all(cubin)?;
    file.write_all(blake3::hash(cubin).as_bytes())?;
    file.persist(path)?;
    Ok(())
}
