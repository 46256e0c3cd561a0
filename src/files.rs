//! The files that commands read and write. `-` stands for standard input or output.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tenfold_circuit::{C1, Claims, Miner, ProofType};
use tenfold_coordinator::{Compression, UnpackError};

use crate::output;

/// A C1 file, and what its owner says about it.
#[derive(clap::Args)]
pub struct C1File {
    /// The C1, in any form, plain or compressed with gzip or zstd; - is standard input
    file: PathBuf,

    /// Refuse the C1 unless it is this miner's, such as f01000
    #[arg(long, requires = "sector")]
    pub miner: Option<Miner>,

    /// Refuse the C1 unless it is for this sector number
    #[arg(long, value_name = "NUMBER", requires = "miner")]
    pub sector: Option<u64>,

    /// The proof type, by id or name. A C1 in bincode needs it, and any other must agree
    #[arg(long, value_name = "TYPE")]
    proof_type: Option<ProofType>,
}

impl C1File {
    pub fn read(&self) -> anyhow::Result<C1> {
        let claims = Claims {
            miner: self.miner,
            sector: self.sector,
            proof_type: self.proof_type,
        };
        let refused = || format!("{} is refused", self.file.display());
        let bytes = decompress(read(&self.file)?).with_context(refused)?;
        let c1 = output::with_spinner("checking the C1", || C1::read(&bytes, &claims));
        c1.with_context(refused)
    }
}

pub fn decompress(bytes: Vec<u8>) -> Result<Vec<u8>, UnpackError> {
    /// The largest C1, pretty-printed, has a few gigabytes.
    const LIMIT: u64 = 8 << 30;
    let Some(compression) = Compression::of(&bytes) else {
        return Ok(bytes);
    };
    let mut unpacked = Vec::new();
    compression.unpack(&bytes[..], &mut unpacked, LIMIT)?;
    Ok(unpacked)
}

pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = match is_standard(path) {
        true => io::stdin().read_to_end(&mut bytes),
        false => File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
    };
    read.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(bytes)
}

/// A place for a result. It is tried before the work, so that a bad path costs none, and it is not
/// changed unless the work succeeds.
pub struct Destination<'a>(&'a Path);

impl<'a> Destination<'a> {
    pub fn new(path: &'a Path) -> anyhow::Result<Self> {
        let failed = || format!("cannot write {}", path.display());
        ensure!(!path.is_dir(), "{}: it is a folder", failed());
        if path.is_file() {
            File::options()
                .write(true)
                .open(path)
                .with_context(failed)?;
        } else if !is_standard(path) && !path.exists() {
            let folder = path.parent().filter(|folder| *folder != Path::new(""));
            tempfile::tempfile_in(folder.unwrap_or(Path::new("."))).with_context(failed)?;
        }
        Ok(Destination(path))
    }

    pub fn write(self, bytes: &[u8]) -> anyhow::Result<()> {
        let mut stdout = io::stdout();
        let written = match is_standard(self.0) {
            true => stdout.write_all(bytes).and_then(|()| stdout.flush()),
            false => fs::write(self.0, bytes),
        };
        written.with_context(|| format!("cannot write {}", self.0.display()))
    }
}
