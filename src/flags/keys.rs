//! The flags that say where the keys are.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use tenfold_circuit::{CircuitSpec, KeyDir, Pin};
use tenfold_common::download::{Mirror, Source};
use tenfold_engine::fetch::proving_files;

use super::CacheFlag;

#[derive(Clone, clap::Args)]
pub struct KeyFolderFlag {
    /// The folder of keys [default: FIL_PROOFS_PARAMETER_CACHE, or Filecoin's usual folder]
    #[arg(long, env = "TENFOLD_KEYS", value_name = "DIR")]
    pub keys: Option<PathBuf>,
}

impl KeyFolderFlag {
    /// The flags for a folder of test keys, which by default is in the cache.
    pub fn for_test_keys(&self, cache: &CacheFlag) -> anyhow::Result<KeyFlags> {
        let folder = match &self.keys {
            Some(folder) => folder.clone(),
            None => cache.dir()?.join("test-keys"),
        };
        Ok(KeyFlags {
            folder: KeyFolderFlag { keys: Some(folder) },
            test_keys: true,
            derived_digest: Vec::new(),
        })
    }
}

#[derive(Clone, clap::Args)]
pub struct KeyFlags {
    #[command(flatten)]
    pub folder: KeyFolderFlag,

    /// Accept keys that are not from Filecoin's ceremony. The chain rejects their proofs
    #[arg(long, env = "TENFOLD_TEST_KEYS", value_parser = BoolishValueParser::new())]
    pub test_keys: bool,

    /// Fetch and prove with the derived key of this digest, as `keys derive` prints it. Several have commas between them
    #[arg(
        long,
        env = "TENFOLD_DERIVED_DIGEST",
        value_name = "CIRCUIT=DIGEST",
        value_delimiter = ','
    )]
    derived_digest: Vec<Pin>,
}

impl KeyFlags {
    pub fn key_dir(&self) -> KeyDir {
        let folder = self.folder.keys.clone();
        KeyDir::new(folder.unwrap_or_else(KeyDir::default_path), self.test_keys)
            .with_pins(self.derived_digest.clone())
    }

    /// The keys that a coordinator serves to its workers: those in the folder, or else at `others`.
    pub fn mirror(&self, others: Vec<Source>) -> anyhow::Result<Mirror> {
        let folder = Source::folder(self.key_dir().path())?;
        let mut names = proving_files(&Vec::from_iter(CircuitSpec::all()));
        names.extend(CircuitSpec::all().map(CircuitSpec::derived_file_name));
        Ok(Mirror {
            names,
            sources: [folder].into_iter().chain(others).collect(),
        })
    }
}
