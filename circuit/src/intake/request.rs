//! The JSON form of SnapDeals and PoSt, which have no input file of their own as PoRep has.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::json;

use super::text::Base64;
use super::{Bytes, C1Error, Fault, Place, json, lists};
use crate::porep::Miner;
use crate::spec::{CircuitSpec, Kind};

/// The longest list of vanilla proofs that is read. At 32 GiB, that many are a gigabyte of text.
pub(crate) const MAX_VANILLA_PROOFS: usize = 1 << 15;

/// A request for a SnapDeals proof or a PoSt, as a node makes it. Nothing in it has been checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// The kind of proof, which is not PoRep.
    pub kind: Kind,
    /// The chain's number for the proof type. SnapDeals and PoSt each have their own numbering.
    pub registered_proof: u64,
    /// For PoSt, the seed of the challenges.
    pub randomness: Option<[u8; 32]>,
    /// For SnapDeals, the commitment to the replica before the update.
    pub comm_r_old: Option<[u8; 32]>,
    /// For SnapDeals, the commitment to the replica after the update.
    pub comm_r_new: Option<[u8; 32]>,
    /// For SnapDeals, the commitment to the new data.
    pub comm_d_new: Option<[u8; 32]>,
    /// The storage provider. No statement depends on it.
    pub miner: Option<Miner>,
    /// The sector of a SnapDeals proof. No statement depends on it.
    pub sector_number: Option<u64>,
    /// For WindowPoSt, the place of the request's first partition in the whole proof.
    pub partition_index: Option<u64>,
    /// The stock crates' bincode: one for each partition of SnapDeals, or for each sector of PoSt.
    pub vanilla_proofs: Vec<Vec<u8>>,
}

#[derive(Deserialize)]
struct Written {
    proof_kind: String,
    #[serde(deserialize_with = "required_number")]
    registered_proof: u64,
    #[serde(default, deserialize_with = "hex_value")]
    randomness: Option<Bytes>,
    #[serde(default, deserialize_with = "hex_value")]
    comm_r_old: Option<Bytes>,
    #[serde(default, deserialize_with = "hex_value")]
    comm_r_new: Option<Bytes>,
    #[serde(default, deserialize_with = "hex_value")]
    comm_d_new: Option<Bytes>,
    #[serde(default, deserialize_with = "number")]
    miner: Option<Miner>,
    #[serde(default, deserialize_with = "number")]
    sector_number: Option<u64>,
    #[serde(default, deserialize_with = "number")]
    partition_index: Option<u64>,
    #[serde(deserialize_with = "lists::list_of_at_most::<MAX_VANILLA_PROOFS, _, _>")]
    vanilla_proofs: Vec<VanillaProof>,
}

/// A decoded vanilla proof. The fault is boxed, which keeps a long list of short strings small.
#[derive(Deserialize)]
#[serde(from = "Base64")]
struct VanillaProof(Result<Vec<u8>, Box<Fault>>);

impl From<Base64> for VanillaProof {
    fn from(Base64(bytes): Base64) -> VanillaProof {
        VanillaProof(bytes.map_err(Box::new))
    }
}

/// Reads 32 bytes in hexadecimal. Go writes an empty string for a field that was never set.
fn hex_value<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Bytes>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?.unwrap_or_default();
    let text = text.trim();
    let digits = (text.strip_prefix("0x").or(text.strip_prefix("0X"))).unwrap_or(text);
    if digits.is_empty() {
        return Ok(None);
    }
    let value = hex::FromHex::from_hex(digits).map(Some);
    value.map_err(|_| D::Error::custom("expected 32 bytes as 64 hexadecimal digits"))
}

/// Reads a number with or without quotes. `null` and an empty string both mean that there is none.
fn number<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: Display>,
{
    struct Number<T>(PhantomData<T>);

    impl<T: FromStr<Err: Display>> Visitor<'_> for Number<T> {
        type Value = Option<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a whole number")
        }

        fn visit_unit<E>(self) -> Result<Option<T>, E> {
            Ok(None)
        }

        fn visit_u64<E: Error>(self, number: u64) -> Result<Option<T>, E> {
            self.visit_str(&number.to_string())
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<Option<T>, E> {
            let text = Some(text.trim()).filter(|text| !text.is_empty());
            text.map(str::parse).transpose().map_err(E::custom)
        }
    }

    deserializer.deserialize_any(Number(PhantomData))
}

fn required_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    number(deserializer)?.ok_or_else(|| D::Error::custom("the value is missing"))
}

impl Request {
    /// A request with none of the optional values.
    pub fn new(kind: Kind, registered_proof: u64, vanilla_proofs: Vec<Vec<u8>>) -> Request {
        Request {
            kind,
            registered_proof,
            randomness: None,
            comm_r_old: None,
            comm_r_new: None,
            comm_d_new: None,
            miner: None,
            sector_number: None,
            partition_index: None,
            vanilla_proofs,
        }
    }

    pub(crate) fn parse(text: &[u8]) -> Result<Request, C1Error> {
        let written: Written = json::parse_request(text)?;
        let kind = written.proof_kind.parse::<Kind>();
        let kind = kind.map_err(|error| Fault::Form(error.to_string()));
        let decoded = |(index, VanillaProof(bytes))| {
            (bytes.map_err(|fault| *fault)).at(format_args!("vanilla proof {index}"))
        };
        let proofs = written.vanilla_proofs.into_iter().enumerate().map(decoded);
        Ok(Request {
            kind: kind.at("proof_kind")?,
            registered_proof: written.registered_proof,
            randomness: written.randomness,
            comm_r_old: written.comm_r_old,
            comm_r_new: written.comm_r_new,
            comm_d_new: written.comm_d_new,
            miner: written.miner,
            sector_number: written.sector_number,
            partition_index: written.partition_index,
            vanilla_proofs: proofs.collect::<Result<_, _>>()?,
        })
    }

    /// The circuit that its kind and proof type select.
    pub fn circuit(&self) -> Result<CircuitSpec, C1Error> {
        let (kind, id) = (self.kind, self.registered_proof);
        let unknown = || Fault::Form(format!("{id} is not a proof type of {}", kind.title()));
        (CircuitSpec::registered(kind, id).ok_or_else(unknown)).at("registered_proof")
    }

    /// The request as JSON. `proof_kind` comes first, so that its first bytes tell how urgent it is.
    pub fn to_json(&self) -> Vec<u8> {
        let in_hex = |value: Option<Bytes>| json!(value.map(hex::encode));
        let values = [
            ("proof_kind", json!(self.kind.name())),
            ("registered_proof", json!(self.registered_proof)),
            ("randomness", in_hex(self.randomness)),
            ("comm_r_old", in_hex(self.comm_r_old)),
            ("comm_r_new", in_hex(self.comm_r_new)),
            ("comm_d_new", in_hex(self.comm_d_new)),
            ("miner", json!(self.miner.map(|miner| miner.0))),
            ("sector_number", json!(self.sector_number)),
            ("partition_index", json!(self.partition_index)),
        ];
        let mut text = String::from("{");
        for (key, value) in values.iter().filter(|(_, value)| !value.is_null()) {
            text += &format!("\"{key}\":{value},");
        }
        // The proofs are encoded in place, since a full WindowPoSt partition is 78 MB of text.
        text += "\"vanilla_proofs\":[";
        for (index, proof) in self.vanilla_proofs.iter().enumerate() {
            text += if index == 0 { "\"" } else { ",\"" };
            STANDARD.encode_string(proof, &mut text);
            text += "\"";
        }
        text += "]}";
        text.into_bytes()
    }
}
