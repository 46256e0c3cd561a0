//! Writing a test key in the stock layout, so that the stock prover and verifier can use it too.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use atomic_write_file::unix::OpenOptionsExt;
use tenfold_pce::Pce;

use super::layout;
use super::trapdoor::{Logarithms, Trapdoor};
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
    write_key(
        params,
        vk,
        pce,
        &Scheme::stock(pce),
        seed,
        backend,
        progress,
    )
}

pub(crate) fn write_key(
    params: &Path,
    vk: &Path,
    pce: &Pce,
    scheme: &Scheme,
    seed: u64,
    backend: &Backend,
    progress: Progress<'_>,
) -> Result<()> {
    // Both are opened first, so that a bad path fails before the long part.
    let params_file = create(params).in_file(params)?;
    let mut vk_file = create(vk).in_file(vk)?;
    let write = |bytes: &[u8], offset| params_file.write_all_at(bytes, offset).in_file(params);
    let write_points = |logs: &Logarithms, points: &[u8]| {
        write(points, layout::point_offset(scheme, logs.query, logs.first))
    };

    let trapdoor = Trapdoor::new(seed);
    let key = match backend {
        Backend::Cpu => {
            let generators = cpu::Generators::new(scheme);
            trapdoor.expand(pce, scheme, progress, |logs| {
                write_points(&logs, &generators.encode(&logs))
            })?
        }
        Backend::Gpu(card) => {
            let mut generators = gpu::Generators::new(card, scheme)?;
            trapdoor.expand(pce, scheme, progress, |logs| {
                write_points(&logs, generators.encode(&logs)?)
            })?
        }
    };
    let key = key.to_bytes();
    write(&key, 0)?;
    for query in &scheme.queries {
        let count = query.points() as u32;
        write(&count.to_be_bytes(), layout::count_offset(scheme, query))?;
    }

    vk_file.write_all(&key).in_file(vk)?;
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
