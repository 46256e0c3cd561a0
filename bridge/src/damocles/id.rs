//! Finding the id in a request's line, which nothing vouches for.

use std::fmt;

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

/// The request's id. Parsing stops there, so a request that is malformed later on still gets an answer.
pub(super) fn id_of(request: &[u8]) -> Option<u64> {
    struct UpToId<'a>(&'a mut Option<u64>);

    impl<'de> Visitor<'de> for UpToId<'_> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a request")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while map.next_key::<String>()?.is_some_and(|key| key != "id") {
                map.next_value::<IgnoredAny>()?;
            }
            *self.0 = Some(map.next_value()?);
            Ok(())
        }
    }

    let mut id = None;
    // serde's error would quote the whole of a string that stands in place of the object or the id.
    let request = tenfold_circuit::abridged(request);
    // serde_json returns an error because the rest of the object was not read. That is intended.
    let _ = serde_json::Deserializer::from_slice(&request).deserialize_map(UpToId(&mut id));
    id
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_found_at_any_position_and_whatever_follows() {
        assert_eq!(id_of(br#"{"id": 7, "task": {"c1out": [1,"#), Some(7));
        assert_eq!(id_of(br#"{"task": {"id": 1}, "id": 0}"#), Some(0));
        assert_eq!(id_of(br#"{"task": {"id": 1}}"#), None);
        assert_eq!(id_of(b"id"), None);
    }
}
