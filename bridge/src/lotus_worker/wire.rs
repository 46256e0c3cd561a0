//! The JSON of Lotus's calls, and of the values in them.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use data_encoding::BASE32_NOPAD;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;
use tenfold_common::text::plain;
use uuid::Uuid;

use crate::Failure;

/// JSON-RPC's error code for a method that the server lacks.
pub(super) const METHOD_NOT_FOUND: i64 = -32601;

/// A JSON-RPC request. Its parameters are not copied, since a Commit2 has 51 MB of them.
#[derive(Deserialize)]
pub(super) struct RpcRequest<'a> {
    #[serde(default)]
    pub id: Value,
    method: String,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

impl<'a> RpcRequest<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, Failure> {
        serde_json::from_slice(body).map_err(|error| malformed("the call is not JSON-RPC", error))
    }

    /// The method's name, without Lotus's prefix.
    pub fn method(&self) -> &str {
        (self.method.strip_prefix("Filecoin.")).unwrap_or(&self.method)
    }

    /// The parameters, as a tuple.
    pub fn params<T: Deserialize<'a>>(&self) -> Result<T, Failure> {
        serde_json::from_str(self.params.map_or("[]", RawValue::get))
            .map_err(|error| malformed("the call's parameters are wrong", error))
    }
}

fn malformed(what: &str, error: serde_json::Error) -> Failure {
    Failure::Refused(format!("{what}: {}", plain(&error.to_string(), 300)))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct SectorId {
    pub miner: u64,
    pub number: u64,
}

/// A sector, with the proof type that sealed it.
#[derive(Deserialize)]
pub(super) struct SectorRef {
    #[serde(rename = "ID")]
    pub id: SectorId,
    #[serde(rename = "ProofType")]
    pub seal_type: u64,
}

/// The name that a worker gives a sealing call, and under which it later returns the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(super) struct CallId {
    #[serde(rename = "Sector")]
    pub sector: SectorId,
    #[serde(rename = "ID")]
    pub uuid: Uuid,
}

/// Bytes, which Go writes in base64.
pub(super) struct Base64(pub Vec<u8>);

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

        let bytes = STANDARD.decode(&*Text::deserialize(deserializer)?.0);
        (bytes.map(Self)).map_err(|error| D::Error::custom(format!("bad base64: {error}")))
    }
}

/// The CID of a commitment.
#[derive(Serialize, Deserialize)]
pub(super) struct Cid {
    #[serde(rename = "/")]
    text: String,
}

impl Cid {
    /// The commitment, if this is a CIDv1 of a sealed sector with a Poseidon hash.
    pub fn comm_r(&self) -> Result<[u8; 32], Failure> {
        self.digest(b"\x01\x82\xe2\x03\x81\xe8\x02\x20", "a replica")
    }

    /// The commitment, if this is a CIDv1 of an unsealed sector with a truncated SHA-256.
    pub fn comm_d(&self) -> Result<[u8; 32], Failure> {
        self.digest(b"\x01\x81\xe2\x03\x92\x20\x20", "a sector's data")
    }

    fn digest(&self, prefix: &[u8], of: &str) -> Result<[u8; 32], Failure> {
        let digest = || {
            let digits = self.text.strip_prefix('b')?.to_ascii_uppercase();
            let bytes = BASE32_NOPAD.decode(digits.as_bytes()).ok()?;
            bytes.strip_prefix(prefix)?.try_into().ok()
        };
        let wrong = || format!("{} is not the CID of {of}", plain(&self.text, 80));
        digest().ok_or_else(|| Failure::Refused(wrong()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The CID that Filecoin gives the data of an empty 2 KiB sector.
    const EMPTY: &str = "baga6ea4seaqpy7usqklokfx2vxuynmupslkeutzexe2uqurdg5vhtebhxqmpqmy";

    #[test]
    fn a_cid_gives_its_commitment_only_as_what_it_is() {
        let cid = Cid { text: EMPTY.into() };
        assert_eq!(cid.comm_d().unwrap()[..4], [0xfc, 0x7e, 0x92, 0x82]);
        let error = cid.comm_r().unwrap_err().to_string();
        assert_eq!(error, format!("{EMPTY} is not the CID of a replica"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_cid_that_is_cut_or_extended_is_refused(kept in 0..EMPTY.len(), extra in "[a-z2-7é]{1,9}") {
            for text in [EMPTY[..kept].to_owned(), format!("{EMPTY}{extra}")] {
                let cid = Cid { text };
                prop_assert!(cid.comm_d().is_err());
            }
        }

        #[test]
        fn bytes_survive_the_escapes_that_json_allows(bytes: Vec<u8>) {
            let json = serde_json::to_string(&Base64(bytes.clone())).unwrap();
            let escaped = json.replace('/', "\\/").replace('=', "\\u003d");
            prop_assert_eq!(serde_json::from_str::<Base64>(&escaped).unwrap().0, bytes);
        }
    }
}
