//! Cubins on disk. A name says what the file was compiled from, for and by, and the code is
//! followed by its BLAKE3 digest.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Module, sources_digest};
use crate::error::{Error, Result};

/// All of a name but the compiler's version.
fn stem(module: Module, architecture: u32) -> String {
    format!(
        "{}-{}-sm_{architecture}-nvrtc",
        module.name(),
        sources_digest()
    )
}

pub(super) fn path(folder: &Path, module: Module, architecture: u32, compiler: &str) -> PathBuf {
    folder.join(format!("{}{compiler}.cubin", stem(module, architecture)))
}

/// The sound cubin that suits a card best, by any compiler. A card runs the code of earlier
/// architectures in its own decade.
pub(super) fn find(folder: &Path, module: Module, architecture: u32) -> Option<Vec<u8>> {
    let files: Vec<_> = fs::read_dir(folder).ok()?.flatten().collect();
    (architecture / 10 * 10..=architecture)
        .rev()
        .find_map(|suitable| {
            let stem = stem(module, suitable);
            (files.iter())
                .filter(|file| file.file_name().to_string_lossy().starts_with(&stem))
                .find_map(|file| read(&file.path()))
        })
}

/// The code in a file, unless it is missing or damaged.
pub(super) fn read(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = fs::read(path).ok()?;
    let digest = bytes.split_off(bytes.len().checked_sub(blake3::OUT_LEN)?);
    (blake3::hash(&bytes) == *digest).then_some(bytes)
}

pub(super) fn write(path: &Path, cubin: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
        file.write_all(cubin)?;
        file.write_all(blake3::hash(cubin).as_bytes())?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|cause| Error::Store {
        path: path.to_owned(),
        cause: cause.to_string(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_gets_the_nearest_sound_cubin_of_its_decade() {
        let folder = tempfile::tempdir().unwrap();
        let path = |architecture| path(folder.path(), Module::Ntt, architecture, "12.9");
        for architecture in [80, 86, 100] {
            write(&path(architecture), &[architecture as u8]).unwrap();
        }
        let found = |architecture| find(folder.path(), Module::Ntt, architecture);
        assert_eq!(found(89), Some(vec![86]));
        assert_eq!(found(80), Some(vec![80]));
        assert_eq!(found(103), Some(vec![100]));
        assert_eq!((found(75), found(90), found(120)), (None, None, None));
        assert_eq!(find(folder.path(), Module::G1, 86), None);
        fs::write(path(86), [86; 40]).unwrap();
        assert_eq!(found(89), Some(vec![80]));
    }
}
