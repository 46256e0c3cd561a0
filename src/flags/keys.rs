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
            derived_digest: None,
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
        value_parser = pins
    )]
    derived_digest: Option<Pins>,
}

#[derive(Clone, Default)]
struct Pins(Vec<Pin>);

/// `keys derive` prints a line for each kind, so lines separate pins as commas do.
fn pins(text: &str) -> anyhow::Result<Pins> {
    let mut pins = Vec::<Pin>::new();
    for item in text.split([',', '\n']).filter(|it| !it.trim().is_empty()) {
        let pin: Pin = item.parse()?;
        let contradicts = |it: &Pin| it.circuit() == pin.circuit() && *it != pin;
        anyhow::ensure!(
            !pins.iter().any(contradicts),
            "the {} key has two digests",
            pin.circuit()
        );
        pins.push(pin);
    }
    Ok(Pins(pins))
}

impl KeyFlags {
    pub fn key_dir(&self) -> KeyDir {
        let folder = self.folder.keys.clone();
        KeyDir::new(folder.unwrap_or_else(KeyDir::default_path), self.test_keys)
            .with_pins(self.derived_digest.clone().unwrap_or_default().0)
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

#[derive(Clone, clap::Args)]
pub struct StockKeyFlag {
    /// Use the stock key, even if a derived one is in the folder or has a --derived-digest
    #[arg(long, env = "TENFOLD_NO_DERIVED_KEY", value_parser = BoolishValueParser::new())]
    no_derived_key: bool,
}

impl StockKeyFlag {
    /// The folder of keys, as a prover sees it.
    pub fn key_dir(&self, keys: &KeyFlags) -> KeyDir {
        match self.no_derived_key {
            true => keys.key_dir().without_derived_keys(),
            false => keys.key_dir(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pins_are_read_as_pasted_and_must_not_contradict_each_other() {
        let pin = |kind, digit: &str| format!("{kind}-32GiB={}", digit.repeat(32));
        let (porep, snap, other) = (pin("porep", "a"), pin("snap", "b"), pin("porep", "c"));
        for between in [",", ", ", "\n", "\r\n"] {
            let Pins(read) = pins(&format!("{porep}{between}{snap}{between}")).unwrap();
            assert_eq!(
                Vec::from_iter(read.iter().map(Pin::to_string)),
                [&*porep, &snap]
            );
        }
        let error = pins(&format!("{porep},{snap},{other}")).err().unwrap();
        assert!(error.to_string().contains("two digests"));
    }
}
