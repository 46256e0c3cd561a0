//! Reading a C1's lists within a bound, so that no length can make us allocate much.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};

/// The longest real list has 126 items. Up to here, the check says which length was expected.
pub(super) const MAX_ITEMS: usize = 255;

struct Bounded<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Bounded<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        list(deserializer).map(Bounded)
    }
}

struct Items<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Vec<T>, A::Error> {
        let too_long = || A::Error::custom(format!("a list has more than {MAX_ITEMS} items"));
        let declared = source.size_hint().unwrap_or(0);
        if declared > MAX_ITEMS {
            return Err(too_long());
        }
        let mut items = Vec::with_capacity(declared);
        while let Some(item) = source.next_element()? {
            if items.len() == MAX_ITEMS {
                return Err(too_long());
            }
            items.push(item);
        }
        Ok(items)
    }
}

pub(super) fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_seq(Items(PhantomData))
}

pub(super) fn lists<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<Vec<T>>, D::Error> {
    let lists: Vec<Bounded<T>> = list(deserializer)?;
    Ok(lists.into_iter().map(|Bounded(items)| items).collect())
}
