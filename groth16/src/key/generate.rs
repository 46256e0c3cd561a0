//! Writing a test key in the stock layout, so that the stock prover and verifier can use it too.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use tempfile::NamedTempFile;
use tenfold_pce::Pce;

use super::layout::{Layout, Query};
use super::trapdoor::{Run, Trapdoor};
use crate::backend::Backend;
use crate::error::{InFile, Result};
use crate::{Progress, cpu, gpu};

/// Writes the test key of a seed. Anyone who knows the seed can forge its proofs.
///
/// Every backend writes the same bytes. A file gets its name only once it is whole.
pub fn write_test_key(
    params: &Path,
    vk: &Path,
    pce: &Pce,
    seed: u64,
    backend: &Backend,
    progress: Progress<'_>,
) -> Result<()> {
    let layout = Layout::new(pce);
    let params_file = unnamed(params).in_file(params)?;
    let write = |bytes: &[u8], offset| {
        params_file
            .as_file()
            .write_all_at(bytes, offset)
            .in_file(params)
    };
    let write_run = |run: &Run, bytes: &[u8]| write(bytes, layout.offset(run.query, run.first));

    let trapdoor = Trapdoor::new(seed);
    let key = match backend {
        Backend::Cpu => {
            let generators = cpu::Generators::new(&layout);
            trapdoor.expand(pce, &layout, progress, |run| {
                write_run(&run, &generators.encode(&run))
            })?
        }
        Backend::Gpu(card) => {
            let mut generators = gpu::Generators::new(card, &layout)?;
            trapdoor.expand(pce, &layout, progress, |run| {
                write_run(&run, generators.encode(&run)?)
            })?
        }
    };
    let key = key.to_bytes();
    write(&key, 0)?;
    for query in Query::ALL {
        let count = layout.points(query) as u32;
        write(
            &count.to_be_bytes(),
            layout.offset(query, 0) - Layout::COUNT_BYTES,
        )?;
    }

    let mut vk_file = unnamed(vk).in_file(vk)?;
    vk_file.write_all(&key).in_file(vk)?;
    name(params_file, params).in_file(params)?;
    name(vk_file, vk).in_file(vk)
}

/// A temporary file beside `path`.
fn unnamed(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut builder = tempfile::Builder::new();
    builder
        .prefix("unfinished-test-key-")
        .make_in(folder, |name| File::create_new(name))
}

fn name(file: NamedTempFile, path: &Path) -> io::Result<()> {
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
