//! The text of the limits file: TOML, with a table for each token that has limits.
//!
//! The limits are not in the tokens file, because release 0.1.0 refuses every token if a line of that
//! has a fourth field. People edit this one too, and an edit keeps their comments.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde_json::{Map, Value as Json, json};
use tenfold_common::api::{Role, TokenLimits};
use tenfold_common::ids::Account;
use tenfold_common::text::plain;
use tenfold_common::time::Moment;
use toml_edit::{DocumentMut, Item, Value};

use super::Holder;

pub(super) struct LimitsFile {
    document: DocumentMut,
    limits: BTreeMap<Account, TokenLimits>,
}

impl LimitsFile {
    pub fn names(&self) -> impl Iterator<Item = &Account> {
        self.limits.keys()
    }

    /// The holder, with its name's limits.
    pub fn apply_to(&self, holder: &Holder) -> Holder {
        Holder {
            limits: self
                .limits
                .get(&holder.account)
                .cloned()
                .unwrap_or_default(),
            ..holder.clone()
        }
    }

    /// Replaces a token's limits, and says whether that changed them.
    pub fn set(&mut self, name: &Account, limits: &TokenLimits) -> bool {
        let before = self
            .limits
            .insert(name.clone(), limits.clone())
            .unwrap_or_default();
        let [old, new] = [&before, limits]
            .map(|it| toml_edit::ser::to_document(it).expect("limits are plain data"));
        if new.is_empty() {
            self.document.remove(name.as_str());
            return before != *limits;
        }
        let table = self
            .document
            .entry(name.as_str())
            .or_insert_with(toml_edit::table);
        let table = table.as_table_like_mut().expect("it was read as a table");
        let text = |item: Option<&Item>| item.map(ToString::to_string);
        for key in old.iter().chain(new.iter()).map(|(key, _)| key) {
            match new.get(key) {
                None => drop(table.remove(key)),
                same if text(same) == text(old.get(key)) => {}
                Some(item) => replace(table.entry(key).or_insert(Item::None), item.clone()),
            }
        }
        before != *limits
    }
}

/// Replaces a value, and keeps the comment on its line.
fn replace(old: &mut Item, mut new: Item) {
    if let (Some(old), Some(new)) = (old.as_value(), new.as_value_mut()) {
        *new.decor_mut() = old.decor().clone();
    }
    *old = new;
}

/// A value as the API would send it. TOML has dates of its own, and a miner may be a bare number.
fn to_json(value: &Value, is_in_list: bool) -> Json {
    match value {
        Value::String(text) => json!(text.value()),
        Value::Integer(number) if is_in_list => json!(number.value().to_string()),
        Value::Integer(number) => json!(number.value()),
        Value::Float(number) => json!(number.value()),
        Value::Boolean(flag) => json!(flag.value()),
        Value::Datetime(time) => json!(time.value().to_string()),
        Value::Array(items) => items.iter().map(|it| to_json(it, true)).collect(),
        Value::InlineTable(_) => json!({}),
    }
}

fn read_table(item: &Item) -> Result<TokenLimits, String> {
    let table = item
        .as_table_like()
        .ok_or("expected a table of limits under [NAME]")?;
    let field = |(key, item): (&str, &Item)| {
        (
            key.to_owned(),
            item.as_value().map_or(json!({}), |it| to_json(it, false)),
        )
    };
    let fields: Map<_, _> = table.iter().map(field).collect();
    let limits: TokenLimits =
        serde_path_to_error::deserialize(Json::Object(fields)).map_err(|it| it.to_string())?;
    limits.check(Role::Submitter)?;
    match limits.expires {
        Some(Moment::FromNow(_)) => {
            Err("expires must be a date or a time, since a length would never end".into())
        }
        _ => Ok(limits),
    }
}

impl FromStr for LimitsFile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| {
            let start = error
                .span()
                .and_then(|span| text.get(..span.start))
                .unwrap_or("");
            let line = start.matches('\n').count() + 1;
            format!("line {line} is not TOML: {}", plain(error.message(), 200))
        })?;
        let read = |(name, item): (&str, &Item)| {
            let in_table = |why: String| plain(&format!("[{name}]: {why}"), 400);
            let account = name
                .parse::<Account>()
                .map_err(|it| in_table(it.to_string()))?;
            Ok((account, read_table(item).map_err(in_table)?))
        };
        let limits = document.iter().map(read).collect::<Result<_, String>>()?;
        Ok(Self { document, limits })
    }
}

impl fmt::Display for LimitsFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.document.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::option;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use tenfold_common::ids::{MinerId, Priority};
    use tenfold_common::time::Timestamp;

    use super::*;

    const TYPED: &str =
        "# Zoë's\n[acme]\nweight = 2 # paid\nminers = [1000, 't01001']\nexpires = 2027-03-01\n";

    #[test]
    fn a_file_is_read_as_people_type_it_and_an_edit_keeps_the_rest() {
        let (mut file, name) = (
            TYPED.parse::<LimitsFile>().unwrap(),
            "acme".parse().unwrap(),
        );
        let mut limits = file.limits[&name].clone();
        assert_eq!(limits.miners, Some(vec![MinerId(1000), MinerId(1001)]));
        assert_eq!(limits.expires.unwrap().to_string(), "2027-03-01T00:00:00Z");
        assert!(!file.set(&name, &limits));
        (limits.weight, limits.max_priority) = (Some(5), Some(Priority::High));
        assert!(file.set(&name, &limits));
        assert_eq!(
            file.to_string(),
            TYPED.replace("= 2 #", "= 5 #") + "max_priority = \"high\"\n"
        );
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, expected) in [
            ("[a]\nweight = 0", "[a]: weight must be from 1"),
            ("[a]\nmax_open_jobs = 9000000000", "must be at most"),
            ("[a]\nweight = 1.5", "[a]: weight: invalid type"),
            ("[a]\nmax-priority = 'low'", "max_priority"),
            ("[a]\nminers = []", "leave it out"),
            ("[a]\nexpires = '30d'", "would never end"),
            ("[a]\nexpires = 2027-03-01T12:00:00", "a zone"),
            ("weight = 2", "under [NAME]"),
            ("[a]\n\nmax_priority = low", "line 3 is not TOML"),
        ] {
            let error = text.parse::<LimitsFile>().err().unwrap();
            assert!(error.contains(expected), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn whatever_is_set_is_read_back(
            name in "acme|[A-Za-z0-9_-]{1,8}",
            weight in option::of(1..=1000_u32),
            jobs in 0..5_u64,
            miners in option::of(prop::collection::vec(any::<u64>().prop_map(MinerId), 1..4)),
            expires in option::of(0..1_u64 << 42),
        ) {
            let (name, mut limits) = (name.parse().unwrap(), TokenLimits::default());
            (limits.weight, limits.max_open_jobs, limits.miners) = (weight, jobs.try_into().ok(), miners);
            limits.expires = expires.map(|it| Moment::At(Timestamp(it)));
            let mut file: LimitsFile = TYPED.parse().unwrap();
            file.set(&name, &limits);
            let read: LimitsFile = file.to_string().parse().unwrap();
            prop_assert_eq!(read.limits.get(&name).cloned().unwrap_or_default(), limits);
        }
    }
}
