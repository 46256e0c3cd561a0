//! Filecoin's list of published key files, and checking a file against its digest in that list.

use std::fs::{self, File, Metadata};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use storage_proofs_core::parameter_cache::{
    ParameterMap, get_parameter_data_from_id, get_srs_parameter_data_from_id,
};

use super::error::{KeyError, unreadable, unusable};

/// From this length on, a successful check is recorded beside the file. A smaller one is quick to
/// hash each time.
const WORTH_REMEMBERING: u64 = 1 << 20;

/// A file in a list of keys.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Published {
    /// Its name in a folder of keys.
    pub name: String,
    /// Its name at an IPFS gateway.
    pub cid: String,
    /// The first 16 bytes of its BLAKE2b-512, in hexadecimal.
    pub digest: String,
}

impl Published {
    /// The entry for a file in Filecoin's own list.
    pub fn ceremony(name: &str) -> Option<Published> {
        let entry = get_parameter_data_from_id(name).or(get_srs_parameter_data_from_id(name))?;
        Some(Published {
            name: name.to_owned(),
            cid: entry.cid.clone(),
            digest: entry.digest.clone(),
        })
    }

    /// The entries of a list in the form of Filecoin's `parameters.json`.
    pub fn list(path: &Path) -> Result<Vec<Published>, KeyError> {
        let failed = |cause| KeyError::Io {
            path: path.to_owned(),
            cause,
        };
        let bytes = fs::read(path).map_err(failed)?;
        let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
        let entries: ParameterMap = serde_json::from_str(&text).map_err(|error| {
            let reason = format!("it is not a list of keys like parameters.json: {error}");
            failed(io::Error::other(reason))
        })?;
        let entries = entries.into_iter().map(|(name, entry)| Published {
            name,
            cid: entry.cid,
            digest: digest_of(&entry.digest).unwrap_or(entry.digest),
        });
        Ok(entries.collect())
    }

    /// Checks that `path` is this file. A large one is read once, and again only if it changes.
    pub fn check(&self, path: &Path) -> Result<(), KeyError> {
        let metadata = File::open(path).and_then(|file| file.metadata());
        let metadata = metadata.map_err(unreadable(path))?;
        if metadata.len() >= WORTH_REMEMBERING {
            if self.is_recorded(path, &metadata) {
                return Ok(());
            }
            tracing::info!(?path, "checking the key's digest, once");
        }
        self.check_afresh(path)
    }

    /// Reads all of `path` to check that it is this file, and records the result for later checks.
    pub(super) fn check_afresh(&self, path: &Path) -> Result<(), KeyError> {
        let ((actual, metadata), expected) = (hash(path)?, &self.digest);
        if actual == *expected {
            self.store_record(path, &metadata);
            return Ok(());
        }
        if self.is_recorded(path, &metadata) {
            // The digest stays, since nothing else may know a derived key's. If the folder is
            // read-only, the error below is all that can be done.
            let _ = fs::write(record_path(path), format!("{expected} failed\n"));
        }
        let whose = match self.cid.is_empty() {
            true => "expected",
            false => "published",
        };
        Err(unusable(
            path,
            match metadata.len() {
                0 => "it is empty".to_owned(),
                _ => format!("its digest is {actual}, and the {whose} one is {expected}"),
            },
        ))
    }

    /// Records that the caller has just confirmed the file's digest, so that
    /// [`check`](Self::check) need not read it again.
    pub fn remember(&self, path: &Path) {
        if let Ok(metadata) = fs::metadata(path) {
            self.store_record(path, &metadata);
        }
    }

    /// Forgets the checks of a file that is replaced by another on purpose.
    #[doc(hidden)]
    pub fn forget(path: &Path) {
        // There may be none.
        let _ = fs::remove_file(record_path(path));
    }

    /// The digest that `path` had when it last passed a check.
    pub(super) fn recorded_digest(path: &Path) -> Option<String> {
        digest_of(
            fs::read_to_string(record_path(path))
                .ok()?
                .split(' ')
                .next()?,
        )
    }

    /// What is stored after a check: the digest, and the file's length and time of modification.
    fn record(&self, metadata: &Metadata) -> String {
        let modified = metadata.modified().expect("Unix keeps this time");
        format!("{} {} {modified:?}\n", self.digest, metadata.len())
    }

    fn is_recorded(&self, path: &Path, metadata: &Metadata) -> bool {
        fs::read_to_string(record_path(path)).ok() == Some(self.record(metadata))
    }

    fn store_record(&self, path: &Path, metadata: &Metadata) {
        if metadata.len() >= WORTH_REMEMBERING
            && !self.is_recorded(path, metadata)
            && let Err(error) = fs::write(record_path(path), self.record(metadata))
        {
            tracing::warn!(?path, %error, "the key will be hashed at every start");
        }
    }
}

/// Reads all of a file. Returns its digest, and its metadata from before the reading.
pub(super) fn hash(path: &Path) -> Result<(String, Metadata), KeyError> {
    let file = File::open(path).map_err(unreadable(path))?;
    let metadata = file.metadata().map_err(unreadable(path))?;
    let mut hasher = blake2b_simd::State::new();
    io::copy(&mut BufReader::with_capacity(1 << 20, file), &mut hasher)
        .map_err(unreadable(path))?;
    Ok((hex::encode(short(hasher.finalize())), metadata))
}

/// The digest that a person has given. `b2sum` prints the whole hash, and Windows tools print capitals.
pub(super) fn digest_of(text: &str) -> Option<String> {
    Some(hex::encode(hex::decode(text.trim()).ok()?.get(..16)?))
}

/// This drops the key's extension, so a derived key's name differs from the stock one's before that.
fn record_path(path: &Path) -> PathBuf {
    path.with_extension("tenfold-checked")
}

/// The first 16 bytes of a hash, which is all that Filecoin's list gives.
pub(super) fn short(hash: blake2b_simd::Hash) -> [u8; 16] {
    std::array::from_fn(|i| hash.as_bytes()[i])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_digest(digest: &str) -> Published {
        Published {
            name: "key.params".to_owned(),
            cid: String::new(),
            digest: digest.to_owned(),
        }
    }

    #[test]
    fn a_digest_is_the_start_of_blake2b_512() {
        // From RFC 7693, appendix A.
        const ABC: &str = "ba80a53f981c4d0d6a2797b69f12f6e9";
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key.params");
        fs::write(&path, "abc").unwrap();
        with_digest(ABC).check(&path).unwrap();
        fs::write(&path, "abcd").unwrap();
        let error = with_digest(ABC).check(&path).unwrap_err().to_string();
        assert!(
            error.contains("key.params") && error.contains(ABC),
            "{error}"
        );
    }

    #[test]
    fn a_large_file_is_hashed_once_and_again_when_it_changes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key.params");
        let mut bytes = vec![7; WORTH_REMEMBERING as usize];
        let listed = with_digest(&hex::encode(short(blake2b_simd::blake2b(&bytes))));
        fs::write(&path, &bytes).unwrap();
        listed.check(&path).unwrap();

        // Only a check that does not read the file can miss this change.
        let modified = fs::metadata(&path).unwrap().modified().unwrap();
        bytes[9] = 8;
        fs::write(&path, &bytes).unwrap();
        let file = File::options().write(true).open(&path).unwrap();
        file.set_modified(modified).unwrap();
        listed.check(&path).unwrap();

        file.set_modified(modified + std::time::Duration::from_secs(1))
            .unwrap();
        assert!(matches!(
            listed.check(&path),
            Err(KeyError::Unusable { .. })
        ));

        // A fresh check finds it whatever the time, and later checks then find it too.
        file.set_modified(modified).unwrap();
        listed.check(&path).unwrap();
        listed.check_afresh(&path).unwrap_err();
        listed.check(&path).unwrap_err();
    }

    #[test]
    fn filecoins_list_has_the_keys_and_the_srs() {
        let circuits = crate::CircuitSpec::all();
        let keys = circuits.flat_map(|it| [it.vk_file_name(), it.params_file_name()]);
        for name in keys.chain(["v28-fil-inner-product-v1.srs".to_owned()]) {
            let listed = Published::ceremony(&name).unwrap();
            assert!(listed.cid.starts_with("Qm") && listed.digest.len() == 32);
        }
        assert_eq!(Published::ceremony("other.vk"), None);
    }
}
