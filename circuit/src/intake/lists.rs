//! Deserialising lists up to a maximum length, so that a false length cannot exhaust memory.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};

use super::Bytes;

/// The longest list in a valid C1 has 126 items. A somewhat longer one is still parsed, so that the
/// check can say which length it expected.
pub(crate) const MAX_ITEMS: usize = 255;

struct Bounded<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Bounded<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        list(deserializer).map(Bounded)
    }
}

struct Items<T, const MAX: usize>(PhantomData<T>);

impl<'de, T: Deserialize<'de>, const MAX: usize> Visitor<'de> for Items<T, MAX> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Vec<T>, A::Error> {
        let too_long = || A::Error::custom(format!("a list has more than {MAX} items"));
        let declared = source.size_hint().unwrap_or(0);
        if declared > MAX {
            return Err(too_long());
        }
        let mut items = Vec::with_capacity(declared);
        while let Some(item) = source.next_element()? {
            if items.len() == MAX {
                return Err(too_long());
            }
            items.push(item);
        }
        // Spare capacity would make a short list take several times the memory of its text.
        items.shrink_to_fit();
        Ok(items)
    }
}

/// Reads a list, for `#[serde(deserialize_with)]`.
pub(crate) fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    list_of_at_most::<MAX_ITEMS, _, _>(deserializer)
}

/// Reads a list that may be longer than [`MAX_ITEMS`].
pub(crate) fn list_of_at_most<'de, const MAX: usize, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_seq(Items::<T, MAX>(PhantomData))
}

/// Reads a list of 32-byte values, for `#[serde(deserialize_with)]`. These are nearly all of an input.
pub(crate) fn values<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Bytes>, D::Error> {
    if deserializer.is_human_readable() {
        return list(deserializer);
    }
    // bincode reads an array one item at a time, and to it two little-endian numbers are the same bytes.
    let values: Vec<[u128; 2]> = list(deserializer)?;
    let bytes = values.iter().map(|[low, high]| {
        let mut bytes = [0; 32];
        bytes[..16].copy_from_slice(&low.to_le_bytes());
        bytes[16..].copy_from_slice(&high.to_le_bytes());
        bytes
    });
    Ok(bytes.collect())
}

/// Reads a list of lists, for `#[serde(deserialize_with)]`.
pub(crate) fn lists<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<Vec<T>>, D::Error> {
    let lists: Vec<Bounded<T>> = list(deserializer)?;
    Ok(lists.into_iter().map(|Bounded(items)| items).collect())
}
