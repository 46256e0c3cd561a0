//! For `#[serde(with)]`: stores a field element as its 32 little-endian bytes, and refuses one that is
//! out of range.

use blstrs::Scalar;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn serialize<S: Serializer>(value: &Scalar, serializer: S) -> Result<S::Ok, S::Error> {
    value.to_bytes_le().serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Scalar, D::Error> {
    Scalar::from_bytes_le(&Deserialize::deserialize(deserializer)?)
        .into_option()
        .ok_or_else(|| D::Error::custom("the value is not a field element"))
}
