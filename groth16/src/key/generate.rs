//! Writing a test key: in the stock layout, which the stock prover can use too, or derived.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use atomic_write_file::unix::OpenOptionsExt;
use tenfold_pce::{Pce, Witness};

use super::trapdoor::{Logarithms, Trapdoor};
use super::{layout, write_frame};
use crate::backend::Backend;
use crate::error::{InFile, Result};
use crate::scheme::Scheme;
use crate::{Progress, cpu, gpu};

/// Writes the test key of a seed. Anyone who knows the seed can forge its proofs.
///
/// Every backend writes the same bytes. Each file appears only once it is whole and on the disk.
pub fn write_test_key(
    params: &Path,
    vk: &Path,
    pce: &Pce,
    seed: u64,
    backend: &Backend,
    progress: Progress<'_>,
) -> Result<()> {
    write_key([params, vk], pce, None, seed, backend, progress)
}

/// Writes the key that deriving gives from [`write_test_key`]'s, but straight from the seed.
pub fn write_derived_test_key(
    derived: &Path,
    vk: &Path,
    pce: &Pce,
    reference: &Witness,
    seed: u64,
    backend: &Backend,
    progress: Progress<'_>,
) -> Result<()> {
    write_key([derived, vk], pce, Some(reference), seed, backend, progress)
}

fn write_key(
    [params, vk]: [&Path; 2],
    pce: &Pce,
    reference: Option<&Witness>,
    seed: u64,
    backend: &Backend,
    progress: Progress<'_>,
) -> Result<()> {
    let scheme = &match reference {
        None => Scheme::stock(pce),
        Some(_) => Scheme::derived(pce),
    };
    // Both are opened first, so that a bad path fails before the long part.
    let params_file = create(params).in_file(params)?;
    let mut vk_file = create(vk).in_file(vk)?;
    let write_points = |logs: &Logarithms, points: &[u8]| {
        let offset = layout::point_offset(scheme, logs.query, logs.first);
        params_file.write_all_at(points, offset).in_file(params)
    };

    let trapdoor = Trapdoor::new(seed);
    let key = match backend {
        Backend::Cpu => {
            let generators = cpu::Generators::new(scheme);
            trapdoor.expand(pce, scheme, reference, progress, |logs| {
                write_points(&logs, &generators.encode(&logs))
            })?
        }
        Backend::Gpu(card) => {
            let mut generators = gpu::Generators::new(card, scheme)?;
            trapdoor.expand(pce, scheme, reference, progress, |logs| {
                write_points(&logs, generators.encode(&logs)?)
            })?
        }
    };
    write_frame(&params_file, scheme, pce, &key, reference).in_file(params)?;
    vk_file.write_all(&key.to_bytes()).in_file(vk)?;
    params_file.commit().in_file(params)?;
    vk_file.commit().in_file(vk)
}

/// Opens a file that has no name until it is committed, so a killed process leaves nothing behind.
/// On a file system without `O_TMPFILE` it has a hidden name.
fn create(path: &Path) -> io::Result<AtomicWriteFile> {
    fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
    // The new file gets the usual mode. Preserving that of a symbolic link would make it 0777.
    let mut options = AtomicWriteFile::options();
    options
        .preserve_mode(false)
        .preserve_owner(false)
        .open(path)
}
