//! The folder of key files, and the rule that keeps test keys apart from the ceremony's.

mod published;

use std::fs::File;
use std::io::{self, Read};
use std::path::{self, Component, Path, PathBuf};

use bellperson::groth16::VerifyingKey;
use blstrs::Bls12;

pub use self::published::Published;
use self::published::short;
use crate::proof_type::SectorSize;
use crate::statement::PARENTS;
use crate::verifier::Verifier;

const FILECOIN_FOLDER: &str = "/var/tmp/filecoin-proof-parameters";

/// Why a key cannot be used. An operator must mend it: a retry will not help.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The file is not there.
    #[error("the {size} key is missing: there is no {}; `tenfold keys fetch` downloads it", path.display())]
    Missing {
        /// The size whose key was wanted.
        size: SectorSize,
        /// Where it should be.
        path: PathBuf,
    },
    /// A file that serves every size is not there.
    #[error("there is no {}: `tenfold keys fetch` downloads it", .0.display())]
    Absent(PathBuf),
    /// The file could not be read.
    #[error("cannot read {}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// The file is not the key that its name says.
    #[error("{} is not a usable key: {reason}", path.display())]
    Unusable {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The key is not the ceremony's, and test keys were not asked for.
    #[error(
        "{} is not the ceremony's key, so the chain would reject its proofs; if it is a test key, \
         pass --test-keys",
        .0.display()
    )]
    NotCeremony(PathBuf),
    /// A test key was about to be written where a Filecoin node could find it.
    #[error("test keys do not go in {}: {reason}; choose another folder", folder.display())]
    Protected {
        /// The folder that was refused.
        folder: PathBuf,
        /// What marks it as Filecoin's.
        reason: &'static str,
    },
}

impl KeyError {
    /// Whether the key is simply absent.
    pub fn is_missing(&self) -> bool {
        matches!(self, KeyError::Missing { .. } | KeyError::Absent(_))
    }
}

/// A folder of keys under their stock names.
#[derive(Clone, Debug)]
pub struct KeyDir {
    folder: PathBuf,
    allow_test_keys: bool,
}

impl KeyDir {
    /// The environment variable that tells Filecoin's own software where its keys are.
    pub const VARIABLE: &str = "FIL_PROOFS_PARAMETER_CACHE";

    /// Keys that are not the ceremony's are refused unless `allow_test_keys` is set.
    pub fn new(folder: PathBuf, allow_test_keys: bool) -> KeyDir {
        KeyDir {
            folder,
            allow_test_keys,
        }
    }

    /// The folder in which Filecoin's own software looks.
    pub fn default_path() -> PathBuf {
        let configured = std::env::var_os(Self::VARIABLE).filter(|path| !path.is_empty());
        configured.map_or_else(|| FILECOIN_FOLDER.into(), PathBuf::from)
    }

    /// Loads the verifying key of a size.
    pub fn verifier(&self, size: SectorSize) -> Result<Verifier, KeyError> {
        let file = self.read_vk(size)?;
        let key = VerifyingKey::<Bls12>::read(&file.bytes[..])
            .map_err(|error| unusable(&file.path, error))?;
        let (expected, actual) = (inputs(size), key.ic.len());
        if actual != expected {
            let reason = format!("it has {actual} inputs, and the {size} circuit has {expected}");
            return Err(unusable(&file.path, reason));
        }
        Ok(Verifier::new(size, key, file.digest, file.is_test_key))
    }

    /// The path of the proving key of a size, once it is known to belong to the verifying key.
    ///
    /// The ceremony's key is also checked against its published digest. That reads the whole file,
    /// so the result is kept beside it, until the file changes.
    pub fn params(&self, size: SectorSize) -> Result<PathBuf, KeyError> {
        let vk = self.read_vk(size)?;
        let name = size.params_file_name();
        let path = self.folder.join(&name);
        if read_start(&path, vk.bytes.len() as u64, size)? != vk.bytes {
            return Err(unusable(&path, "it does not start with the .vk beside it"));
        }
        if !vk.is_test_key {
            ceremony(&name).check(&path)?;
        }
        Ok(path)
    }

    /// The path of another file in Filecoin's list, and whether a test file stands in for it.
    ///
    /// # Panics
    /// If the list has no such name.
    pub fn published(&self, file_name: &str) -> Result<(PathBuf, bool), KeyError> {
        let path = self.folder.join(file_name);
        match ceremony(file_name).check(&path) {
            Ok(()) => Ok((path, false)),
            Err(KeyError::Unusable { .. }) if self.allow_test_keys => Ok((path, true)),
            Err(KeyError::Unusable { .. }) => Err(KeyError::NotCeremony(path)),
            Err(_) if !path.exists() => Err(KeyError::Absent(path)),
            Err(error) => Err(error),
        }
    }

    /// Where the `.params` and `.vk` of a new test key go, unless the folder is protected.
    pub fn test_key_paths(&self, size: SectorSize) -> Result<(PathBuf, PathBuf), KeyError> {
        self.refuse_if_protected()?;
        let [params, vk] = [size.params_file_name(), size.vk_file_name()];
        Ok((self.folder.join(params), self.folder.join(vk)))
    }

    /// Keeps test keys out of Filecoin's own folder, and any other that holds a ceremony key.
    pub fn refuse_if_protected(&self) -> Result<(), KeyError> {
        let protected = |reason| KeyError::Protected {
            folder: self.folder.clone(),
            reason,
        };
        let folder = resolve(&self.folder);
        if folder == resolve(FILECOIN_FOLDER.as_ref()) || folder == resolve(&Self::default_path()) {
            return Err(protected(
                "Filecoin's own software looks for its keys there",
            ));
        }
        if SectorSize::ALL
            .iter()
            .any(|&size| holds_ceremony_key(&folder, size))
        {
            return Err(protected("it holds a key from the ceremony"));
        }
        Ok(())
    }

    fn read_vk(&self, size: SectorSize) -> Result<VkFile, KeyError> {
        let name = size.vk_file_name();
        let path = self.folder.join(&name);
        // The largest real one has 32 kB.
        let bytes = read_start(&path, 1 << 20, size)?;
        let digest = short(blake2b_simd::blake2b(&bytes));
        let is_test_key = hex::encode(digest) != ceremony(&name).digest;
        if is_test_key && !self.allow_test_keys {
            return Err(KeyError::NotCeremony(path));
        }
        Ok(VkFile {
            path,
            bytes,
            digest,
            is_test_key,
        })
    }
}

struct VkFile {
    path: PathBuf,
    bytes: Vec<u8>,
    digest: [u8; 16],
    is_test_key: bool,
}

/// The constant one, three commitments, and for each challenge its parents and four nodes.
fn inputs(size: SectorSize) -> usize {
    4 + size.challenges() * (PARENTS + 4)
}

/// Whether a `.vk` or a `.params` in the folder starts with the ceremony's verifying key.
fn holds_ceremony_key(folder: &Path, size: SectorSize) -> bool {
    let (vk, vk_bytes) = (size.vk_file_name(), 868 + 96 * inputs(size) as u64);
    [&vk, &size.params_file_name()].into_iter().any(|name| {
        let start = read_start(&folder.join(name), vk_bytes, size).unwrap_or_default();
        hex::encode(short(blake2b_simd::blake2b(&start))) == ceremony(&vk).digest
    })
}

fn unusable(path: &Path, reason: impl ToString) -> KeyError {
    KeyError::Unusable {
        path: path.to_owned(),
        reason: reason.to_string(),
    }
}

fn read_start(path: &Path, limit: u64, size: SectorSize) -> Result<Vec<u8>, KeyError> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes));
    let path = path.to_owned();
    match read {
        Ok(_) => Ok(bytes),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            Err(KeyError::Missing { size, path })
        }
        Err(cause) => Err(KeyError::Io { path, cause }),
    }
}

fn ceremony(file_name: &str) -> Published {
    Published::ceremony(file_name).expect("the stock list has every key that we name")
}

/// The folder that a path names, through links and `..`, even if it does not exist yet.
fn resolve(path: &Path) -> PathBuf {
    let absolute = path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let mut resolved = PathBuf::new();
    for component in absolute.components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn another_srs_needs_the_flag() {
        const SRS: &str = "v28-fil-inner-product-v1.srs";
        let folder = tempfile::tempdir().unwrap();
        let find = |allow| KeyDir::new(folder.path().into(), allow).published(SRS);
        assert!(find(true).unwrap_err().is_missing());
        fs::write(folder.path().join(SRS), "a test file").unwrap();
        assert!(matches!(find(false), Err(KeyError::NotCeremony(_))));
        assert_eq!(find(true).unwrap(), (folder.path().join(SRS), true));
    }

    #[test]
    fn another_key_needs_the_flag_and_must_still_be_a_key() {
        let folder = tempfile::tempdir().unwrap();
        let size = SectorSize::KiB2;
        let load = |allow| {
            KeyDir::new(folder.path().into(), allow)
                .verifier(size)
                .err()
                .unwrap()
        };
        assert!(load(true).is_missing());
        fs::write(folder.path().join(size.vk_file_name()), "<html>").unwrap();
        assert!(matches!(load(false), KeyError::NotCeremony(_)));
        assert!(matches!(load(true), KeyError::Unusable { .. }));
    }

    #[test]
    fn filecoins_folder_is_protected_under_any_name() {
        let scratch = tempfile::tempdir().unwrap();
        let link = scratch.path().join("link");
        std::os::unix::fs::symlink("/var/tmp", &link).unwrap();
        let paths = |folder: PathBuf| KeyDir::new(folder, true).test_key_paths(SectorSize::KiB2);
        for folder in [
            KeyDir::default_path(),
            "/var/tmp/absent/../filecoin-proof-parameters/".into(),
            link.join("filecoin-proof-parameters"),
        ] {
            assert!(matches!(paths(folder), Err(KeyError::Protected { .. })));
        }
        assert!(paths(scratch.path().join("keys")).is_ok());
    }
}
