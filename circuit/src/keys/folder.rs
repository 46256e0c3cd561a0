//! The folder of key files, and the rule that keeps test keys apart from the ceremony's.

use std::fs::File;
use std::io::Read;
use std::path::{self, Component, Path, PathBuf};

use bellperson::groth16::VerifyingKey;
use blstrs::Bls12;

use super::content::{ParamsFile, parse_vk, refuse_placeholder, vk_bytes};
use super::error::{KeyError, damaged, is_there, unreadable};
use super::pin::Pin;
use super::published::{Published, short};
use super::srs::{SRS_FILE_NAME, Srs};
use crate::spec::CircuitSpec;
use crate::verifier::Verifier;

const FILECOIN_FOLDER: &str = "/var/tmp/filecoin-proof-parameters";

/// A folder of keys under their stock names.
#[derive(Clone, Debug)]
pub struct KeyDir {
    folder: PathBuf,
    allow_test_keys: bool,
    uses_derived_keys: bool,
    pub(super) pins: Vec<Pin>,
}

impl KeyDir {
    /// The environment variable that tells Filecoin's own software where its keys are.
    pub const VARIABLE: &str = "FIL_PROOFS_PARAMETER_CACHE";

    /// Keys that are not the ceremony's are refused unless `allow_test_keys` is set.
    pub fn new(folder: PathBuf, allow_test_keys: bool) -> KeyDir {
        KeyDir {
            folder,
            allow_test_keys,
            uses_derived_keys: true,
            pins: Vec::new(),
        }
    }

    /// The same folder, in which a prover takes the stock key even if a derived key is there.
    pub fn without_derived_keys(self) -> KeyDir {
        KeyDir {
            uses_derived_keys: false,
            ..self
        }
    }

    /// Whether a prover takes a derived key if one is there.
    pub fn uses_derived_keys(&self) -> bool {
        self.uses_derived_keys
    }

    /// The folder in which Filecoin's own software looks.
    pub fn default_path() -> PathBuf {
        let configured = std::env::var_os(Self::VARIABLE).filter(|path| !path.is_empty());
        configured.map_or_else(|| FILECOIN_FOLDER.into(), PathBuf::from)
    }

    /// The folder's path.
    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// Whether the folder has a file of this name. It fails if the folder cannot be looked into.
    #[doc(hidden)]
    pub fn has(&self, file_name: &str) -> Result<bool, KeyError> {
        is_there(&self.folder.join(file_name))
    }

    /// Loads a circuit's verifying key.
    pub fn load_verifier(&self, circuit: CircuitSpec) -> Result<Verifier, KeyError> {
        let vk = self.read_vk(circuit)?;
        Ok(Verifier::new(circuit, vk.key, vk.digest, vk.is_test_key))
    }

    /// Checks a circuit's verifying key without preparing it for use. Returns whether it is a test key.
    #[doc(hidden)]
    pub fn audit_vk(&self, circuit: CircuitSpec) -> Result<bool, KeyError> {
        Ok(self.read_vk(circuit)?.is_test_key)
    }

    /// Checks that a circuit's proving key belongs to its verifying key, and returns its path.
    ///
    /// The ceremony's key is also checked against its published digest. That reads the whole file,
    /// so the result is kept beside it, until the file changes.
    pub fn checked_params(&self, circuit: CircuitSpec) -> Result<PathBuf, KeyError> {
        let (path, published) = self.find_params(circuit)?;
        if let Some(published) = published {
            ParamsFile::open(&path, circuit)?;
            published.check(&path)?;
        }
        Ok(path)
    }

    /// Reads all of a circuit's proving key, whatever an earlier check found. The ceremony's key
    /// must have its digest. A test key must be whole, and have every point on the curve.
    #[doc(hidden)]
    pub fn audit_params(&self, circuit: CircuitSpec) -> Result<(), KeyError> {
        let (path, published) = self.find_params(circuit)?;
        let file = ParamsFile::open(&path, circuit)?;
        match published {
            Some(published) => published.check_afresh(&path),
            None => file.check_points(),
        }
    }

    /// Checks any other file in Filecoin's list, such as the aggregation SRS. Returns its path, and
    /// whether it is a test file in place of the published one.
    ///
    /// # Panics
    /// If the list has no such name.
    pub fn published(&self, file_name: &str) -> Result<(PathBuf, bool), KeyError> {
        self.check_published(file_name, Published::check)
    }

    /// Reads and checks the SRS, whatever an earlier check found. Returns whether it is a test file.
    #[doc(hidden)]
    pub fn audit_srs(&self) -> Result<bool, KeyError> {
        let (path, is_test_file) = self.check_published(SRS_FILE_NAME, Published::check_afresh)?;
        Srs::check(&path).map(|()| is_test_file)
    }

    /// Where the `.params` and `.vk` of a new test key go, unless the folder is protected.
    pub fn paths_for_test_key(&self, circuit: CircuitSpec) -> Result<(PathBuf, PathBuf), KeyError> {
        self.refuse_if_protected()?;
        let [params, vk] = [circuit.params_file_name(), circuit.vk_file_name()];
        Ok((self.folder.join(params), self.folder.join(vk)))
    }

    /// Fails if test keys must not be written here: in Filecoin's own folder, or in any that holds
    /// a ceremony key. A node that picked one up would make proofs that the chain rejects.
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
        if CircuitSpec::all().any(|circuit| holds_ceremony_key(&folder, circuit)) {
            return Err(protected("it holds a key from the ceremony"));
        }
        Ok(())
    }

    fn check_published(
        &self,
        file_name: &str,
        check: fn(&Published, &Path) -> Result<(), KeyError>,
    ) -> Result<(PathBuf, bool), KeyError> {
        let path = self.folder.join(file_name);
        if !is_there(&path)? {
            return Err(KeyError::Absent(path));
        }
        match check(&ceremony(file_name), &path) {
            Ok(()) => Ok((path, false)),
            Err(KeyError::Unusable { .. }) if self.allow_test_keys => Ok((path, true)),
            Err(KeyError::Unusable { .. }) => {
                if file_name == SRS_FILE_NAME {
                    Srs::check(&path)?;
                }
                Err(KeyError::NotCeremony(path))
            }
            Err(error) => Err(error),
        }
    }

    /// The path of a proving key that starts with its verifying key, and its entry in Filecoin's
    /// list unless it is a test key.
    fn find_params(&self, circuit: CircuitSpec) -> Result<(PathBuf, Option<Published>), KeyError> {
        let name = circuit.params_file_name();
        let path = self.folder.join(&name);
        let is_test_key = self.check_start(&path, circuit)?;
        Ok((path, (!is_test_key).then(|| ceremony(&name))))
    }

    /// Checks that a proving key starts with the circuit's verifying key. Returns whether that is a
    /// test key.
    pub(super) fn check_start(&self, path: &Path, circuit: CircuitSpec) -> Result<bool, KeyError> {
        let vk = self.read_vk(circuit)?;
        let start = read_start(path, vk_bytes(circuit), circuit)?;
        if start != vk.bytes {
            refuse_placeholder(&start, path)?;
            let reason = match vk.bytes.starts_with(&start) {
                true => "it is cut short",
                false => "it does not start with the .vk beside it",
            };
            return Err(damaged(path, reason));
        }
        Ok(vk.is_test_key)
    }

    fn read_vk(&self, circuit: CircuitSpec) -> Result<VkFile, KeyError> {
        let name = circuit.vk_file_name();
        let path = self.folder.join(&name);
        // A longer file is no key of this circuit, and reading part of it is enough to refuse it.
        let bytes = read_start(&path, vk_bytes(circuit) + (1 << 20), circuit)?;
        // Parse it first, so that a damaged file is never taken for a test key.
        let key = parse_vk(&bytes, circuit, &path)?;
        let digest = short(blake2b_simd::blake2b(&bytes));
        let is_test_key = hex::encode(digest) != ceremony(&name).digest;
        if is_test_key && !self.allow_test_keys {
            return Err(KeyError::NotCeremony(path));
        }
        Ok(VkFile {
            key,
            bytes,
            digest,
            is_test_key,
        })
    }
}

struct VkFile {
    key: VerifyingKey<Bls12>,
    bytes: Vec<u8>,
    digest: [u8; 16],
    is_test_key: bool,
}

/// Whether the circuit's `.vk` or a proving key in the folder starts with the ceremony's verifying key.
fn holds_ceremony_key(folder: &Path, circuit: CircuitSpec) -> bool {
    let vk = circuit.vk_file_name();
    [
        &vk,
        &circuit.params_file_name(),
        &circuit.derived_file_name(),
    ]
    .into_iter()
    .any(|name| {
        let start = read_start(&folder.join(name), vk_bytes(circuit), circuit).unwrap_or_default();
        hex::encode(short(blake2b_simd::blake2b(&start))) == ceremony(&vk).digest
    })
}

/// Reads up to `limit` bytes from the start of one of the circuit's key files.
fn read_start(path: &Path, limit: u64, circuit: CircuitSpec) -> Result<Vec<u8>, KeyError> {
    if !is_there(path)? {
        let (size, path) = (circuit.sector_size(), path.to_owned());
        return Err(KeyError::Missing { size, path });
    }
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes));
    read.map_err(unreadable(path))?;
    Ok(bytes)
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
    use crate::SectorSize;

    const CIRCUIT: CircuitSpec = CircuitSpec::porep(SectorSize::KiB2);

    #[test]
    fn another_srs_needs_the_flag() {
        const SRS: &str = "v28-fil-inner-product-v1.srs";
        let folder = tempfile::tempdir().unwrap();
        let find = |allow| KeyDir::new(folder.path().into(), allow).published(SRS);
        assert!(find(true).unwrap_err().is_missing());
        crate::write_test_srs(&folder.path().join(SRS), 1).unwrap();
        assert!(matches!(find(false), Err(KeyError::NotCeremony(_))));
        assert_eq!(find(true).unwrap(), (folder.path().join(SRS), true));
    }

    #[test]
    fn a_file_that_is_no_key_is_unusable_with_or_without_the_flag() {
        let folder = tempfile::tempdir().unwrap();
        let load = |allow| {
            KeyDir::new(folder.path().into(), allow)
                .load_verifier(CIRCUIT)
                .err()
                .unwrap()
        };
        assert!(load(true).is_missing());
        fs::write(folder.path().join(CIRCUIT.vk_file_name()), "<html>").unwrap();
        assert!(matches!(load(false), KeyError::Unusable { .. }));
        assert!(matches!(load(true), KeyError::Unusable { .. }));
    }

    #[test]
    fn filecoins_folder_is_protected_under_any_name() {
        let scratch = tempfile::tempdir().unwrap();
        let link = scratch.path().join("link");
        std::os::unix::fs::symlink("/var/tmp", &link).unwrap();
        let paths = |folder: PathBuf| KeyDir::new(folder, true).paths_for_test_key(CIRCUIT);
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
