//! The PCE's cache file.
//!
//! The file is a magic number, a version, and a series of arrays, each a `u64` count and its
//! elements, all in the machine's byte order. It ends with the BLAKE3 digest of all that. The first
//! array names the circuit. The last holds the copies' shifts, and is absent if there are none.
//!
//! The file is only a cache: one that cannot be used is made again.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use atomic_write_file::unix::OpenOptionsExt;
use blstrs::Scalar;
use bytemuck::Pod;

use crate::system::{Matrix, Pce, Tile};

const MAGIC: [u8; 8] = *b"10FLDPCE";
const VERSION: u32 = 1;

/// Why a PCE file cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// It could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Another release wrote it.
    #[error("it has format version {0}, and this release reads version {VERSION}")]
    Version(u32),
    /// It holds another circuit.
    #[error("it records another circuit")]
    OtherCircuit,
    /// Its bytes are not those that were written.
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
}

impl Pce {
    /// Loads the file at `path`. If it is missing, damaged or outdated, builds the PCE and stores
    /// it there. A cache that cannot be written costs time at the next start, and is no error.
    pub fn cached<E>(
        path: &Path,
        circuit: &str,
        build: impl FnOnce() -> Result<Pce, E>,
    ) -> Result<Pce, E> {
        match Pce::load(path, circuit) {
            Ok(pce) => return Ok(pce),
            Err(FileError::Io(error)) if error.kind() == io::ErrorKind::NotFound => {
                tracing::info!(?path, "recording the circuit, once");
            }
            Err(error) => tracing::warn!(?path, %error, "rebuilding the PCE"),
        }
        let pce = build()?;
        if let Err(error) = pce.store(path, circuit) {
            tracing::warn!(?path, %error, "cannot cache the PCE");
        }
        Ok(pce)
    }

    /// Writes the file atomically, so that no reader sees a part of it.
    pub fn store(&self, path: &Path, circuit: &str) -> io::Result<()> {
        let folder = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut options = AtomicWriteFile::options();
        let file = options
            .preserve_mode(false)
            .preserve_owner(false)
            .open(path)?;
        self.write(file.as_file(), circuit)?;
        file.commit()
    }

    /// Identifies the circuit: it is the checksum of its file, with no name. Derived keys record it.
    #[doc(hidden)]
    pub fn digest(&self) -> [u8; 32] {
        self.write(io::sink(), "").expect("a sink takes anything")
    }

    /// Writes the file's bytes, and gives their checksum.
    fn write(&self, file: impl Write, circuit: &str) -> io::Result<[u8; 32]> {
        let mut writer = Writer {
            file,
            hasher: blake3::Hasher::new(),
        };
        writer.bytes(&MAGIC)?;
        writer.bytes(&VERSION.to_ne_bytes())?;
        writer.array(circuit.as_bytes())?;
        writer.count(self.copies)?;
        let coefficients: Vec<_> = self.coefficients.iter().map(Scalar::to_bytes_le).collect();
        writer.array(&coefficients)?;
        writer.tile(&self.header)?;
        writer.tile(&self.block)?;
        if !self.shifts.is_empty() {
            writer.array(&self.shifts)?;
        }
        let digest = writer.hasher.finalize();
        writer.bytes(digest.as_bytes())?;
        Ok(digest.into())
    }

    /// Reads a file that [`Pce::store`] wrote for the same circuit.
    pub fn load(path: &Path, circuit: &str) -> Result<Pce, FileError> {
        let file = File::open(path)?;
        let mut reader = Reader {
            left: file.metadata()?.len(),
            file,
            hasher: blake3::Hasher::new(),
        };
        if reader.value::<[u8; 8]>()? != MAGIC {
            return Err(FileError::Damaged("it does not start as a PCE does"));
        }
        match reader.value()? {
            VERSION => {}
            other => return Err(FileError::Version(other)),
        }
        if reader.array::<u8>()? != circuit.as_bytes() {
            return Err(FileError::OtherCircuit);
        }
        let copies = reader.count()?;
        let coefficients = reader.array::<[u8; 32]>()?;
        let (header, block) = (reader.tile()?, reader.tile()?);
        let shifts = match reader.left > blake3::OUT_LEN as u64 {
            true => reader.array()?,
            false => Vec::new(),
        };
        let digest = reader.hasher.finalize();
        if digest != reader.value::<[u8; 32]>()? || reader.left != 0 {
            return Err(FileError::Damaged("its checksum is wrong"));
        }
        let coefficients = coefficients
            .iter()
            .map(|bytes| Scalar::from_bytes_le(bytes).into_option())
            .collect::<Option<_>>()
            .ok_or(FileError::Damaged("a coefficient is out of range"))?;
        Ok(Pce {
            header,
            block,
            copies,
            shifts,
            coefficients,
        })
    }
}

struct Writer<W> {
    file: W,
    hasher: blake3::Hasher,
}

impl<W: Write> Writer<W> {
    fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hasher.update(bytes);
        self.file.write_all(bytes)
    }

    fn count(&mut self, count: usize) -> io::Result<()> {
        self.bytes(&(count as u64).to_ne_bytes())
    }

    fn array<T: Pod>(&mut self, items: &[T]) -> io::Result<()> {
        self.count(items.len())?;
        self.bytes(bytemuck::cast_slice(items))
    }

    fn tile(&mut self, tile: &Tile) -> io::Result<()> {
        self.count(tile.inputs)?;
        self.count(tile.aux)?;
        self.array(&tile.wide)?;
        for matrix in &tile.matrices {
            self.array(&matrix.starts)?;
            self.array(&matrix.vars)?;
            self.array(&matrix.coefficients)?;
        }
        Ok(())
    }
}

struct Reader {
    file: File,
    left: u64,
    hasher: blake3::Hasher,
}

impl Reader {
    /// Reads `count` items. A damaged count cannot allocate more than the file holds.
    fn items<T: Pod>(&mut self, count: usize) -> Result<Vec<T>, FileError> {
        self.left = (count as u64)
            .checked_mul(size_of::<T>() as u64)
            .and_then(|bytes| self.left.checked_sub(bytes))
            .ok_or(FileError::Damaged("it ends too soon"))?;
        let mut items = bytemuck::zeroed_vec(count);
        let bytes = bytemuck::cast_slice_mut(&mut items);
        self.file.read_exact(bytes)?;
        self.hasher.update(bytes);
        Ok(items)
    }

    fn value<T: Pod>(&mut self) -> Result<T, FileError> {
        Ok(self.items(1)?[0])
    }

    fn count(&mut self) -> Result<usize, FileError> {
        Ok(self.value::<u64>()? as usize)
    }

    fn array<T: Pod>(&mut self) -> Result<Vec<T>, FileError> {
        let count = self.count()?;
        self.items(count)
    }

    fn matrix(&mut self) -> Result<Matrix, FileError> {
        Ok(Matrix {
            starts: self.array()?,
            vars: self.array()?,
            coefficients: self.array()?,
        })
    }

    fn tile(&mut self) -> Result<Tile, FileError> {
        Ok(Tile {
            inputs: self.count()?,
            aux: self.count()?,
            wide: self.array()?,
            matrices: [self.matrix()?, self.matrix()?, self.matrix()?],
        })
    }
}
