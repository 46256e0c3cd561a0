//! A node's configuration file, in TOML.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use serde::de::DeserializeOwned;
use tenfold_common::text::{decode, plain};
use toml::{Table, Value};

/// Curio's file with all its comments has about 50 kB.
const MAX_BYTES: u64 = 1 << 20;

pub struct Config {
    pub path: PathBuf,
    root: Value,
}

impl Config {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let (mut bytes, name) = (Vec::new(), path.display());
        let read = File::open(path).and_then(|it| it.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        let length = read.with_context(|| format!("cannot read {name}"))?;
        ensure!(
            length as u64 <= MAX_BYTES,
            "{name} has more than 1 MiB, so it is no configuration file"
        );
        Self::parse(path, &bytes)
    }

    /// The error quotes no line, since one may hold a token.
    pub fn parse(path: &Path, bytes: &[u8]) -> anyhow::Result<Self> {
        let text = decode(bytes);
        let table = text.parse::<Table>().map_err(|error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = 1 + before.filter(|&byte| byte == b'\n').count();
            let reason = plain(error.message(), 200);
            anyhow!("{} is not TOML: line {line}: {reason}", path.display())
        })?;
        Ok(Self {
            path: path.to_owned(),
            root: table.into(),
        })
    }

    /// The setting with this name, such as `Cuzk.Address`. Like Go's readers, it ignores case.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> anyhow::Result<Option<T>> {
        let found = name.split('.').try_fold(&self.root, |value, key| {
            let mut entries = value.as_table()?.iter();
            entries.find_map(|(name, value)| name.eq_ignore_ascii_case(key).then_some(value))
        });
        let wrong = |error: toml::de::Error| {
            let reason = plain(error.message(), 200);
            anyhow!("{name} in {}: {reason}", self.path.display())
        };
        found
            .map(|it| it.clone().try_into().map_err(wrong))
            .transpose()
    }

    /// Each table of the array with this name.
    pub fn tables(&self, name: &str) -> anyhow::Result<Vec<Self>> {
        let table = |table: Table| Self {
            path: self.path.clone(),
            root: table.into(),
        };
        let tables: Vec<Table> = self.get(name)?.unwrap_or_default();
        Ok(tables.into_iter().map(table).collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(18),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_setting_is_found_however_it_is_saved_and_damage_never_shows_a_token(
            (table, key) in ("(?i-u)cuzk", "(?i-u)maxpending"),
            end in "\n|\r\n|\r",
            is_utf16: bool,
            damage: (prop::sample::Index, u8),
        ) {
            let text = format!("\u{feff}Token = 'secret'{end}[{table}]{end}  #{key} = 1{end}{key} = 7");
            let mut bytes = match is_utf16 {
                true => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                false => text.into_bytes(),
            };
            let read = |bytes: &[u8]| Config::parse(Path::new("a"), bytes)?.get::<u8>("Cuzk.MaxPending");
            prop_assert_eq!(read(&bytes).unwrap(), Some(7));
            *damage.0.get_mut(&mut bytes) = damage.1;
            prop_assert!(!read(&bytes).is_err_and(|error| error.to_string().contains("secret")));
        }
    }
}
