//! The coordinator's side: checking submitted inputs, and verifying and aggregating proofs.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use tenfold_circuit::{
    AnyInput, AnyPartition, AnyStatement, CircuitSpec, ClaimedType, DecodeError, KeyDir, Kind,
    Verifier,
};
use tenfold_common::api::{ProofFormat, SubmitOptions};
use tenfold_common::ids::{CircuitId, MinerId, ProofKind};
use tenfold_common::text::describe;
use tenfold_coordinator::{Circuits, Origin, ReadError, Submission, VerifyError};

use crate::aggregation::LazyAggregationKey;
use crate::error::Error;
use crate::keys;

/// The id under which a cluster knows a circuit: its name and its verifying key's digest, such as
/// `porep-32GiB-…`. Workers with different keys therefore never get each other's jobs.
pub fn circuit_id(verifier: &Verifier) -> CircuitId {
    let id = CircuitId::new(&verifier.circuit().name(), &verifier.digest());
    id.expect("a circuit's name is a short word")
}

/// A kind as a cluster knows it. The two types are apart because a client must not need Filecoin's
/// crates, nor the circuits a broker's.
#[doc(hidden)]
pub fn proof_kind(kind: Kind) -> ProofKind {
    kind.name().parse().expect("both types have the same names")
}

/// The circuits that a process serves, with their verifying keys. Clones share the keys.
#[derive(Clone)]
pub struct Verifiers {
    by_id: Arc<BTreeMap<CircuitId, Arc<Verifier>>>,
    aggregation: Arc<LazyAggregationKey>,
}

impl Verifiers {
    /// Loads the verifying keys of `circuits`.
    pub fn load(keys: &KeyDir, circuits: &[CircuitSpec]) -> Result<Self, Error> {
        Self::load_with_optional(keys, circuits, &[])
    }

    /// Also loads those of `optional`. One of these that is unusable is left out, with a warning.
    #[doc(hidden)]
    pub fn load_with_optional(
        keys: &KeyDir,
        circuits: &[CircuitSpec],
        optional: &[CircuitSpec],
    ) -> Result<Self, Error> {
        let mut by_id = BTreeMap::new();
        for circuit in circuits.iter().chain(optional) {
            match keys::verifier(*circuit, keys) {
                Ok(verifier) => drop(by_id.insert(circuit_id(&verifier), Arc::new(verifier))),
                Err(error) if circuits.contains(circuit) => return Err(error),
                Err(error) => tracing::warn!("not accepting {circuit}: {}", describe(&error)),
            }
        }
        by_id.values().for_each(|it| it.circuit().prepare_hashes());
        Ok(Self {
            by_id: Arc::new(by_id),
            aggregation: Arc::new(LazyAggregationKey::new(keys.clone())),
        })
    }

    /// A circuit's id and verifying key, if it is served.
    pub(crate) fn find(&self, circuit: CircuitSpec) -> Option<(&CircuitId, &Arc<Verifier>)> {
        (self.by_id.iter()).find(|(_, verifier)| verifier.circuit() == circuit)
    }

    /// The verifying key and the parsed statement of a stored job.
    fn open_job(
        &self,
        circuit: &CircuitId,
        statement: &str,
    ) -> Result<(&Verifier, AnyStatement), VerifyError> {
        let missing =
            || VerifyError::Unable(format!("this coordinator lacks the key of {circuit}"));
        let verifier = self.by_id.get(circuit).ok_or_else(missing)?;
        let statement = AnyStatement::from_json(statement).map_err(|error| {
            VerifyError::Unable(format!("the job's statement is unreadable: {error}"))
        })?;
        Ok((verifier, statement))
    }
}

impl Circuits for Verifiers {
    fn served(&self) -> Vec<CircuitId> {
        self.by_id.keys().cloned().collect()
    }

    fn is_test_key(&self, circuit: &CircuitId) -> bool {
        self.by_id.get(circuit).is_some_and(|it| it.is_test_key())
    }

    fn kind_of(&self, start: &[u8]) -> ProofKind {
        proof_kind(AnyInput::kind_of(start))
    }

    fn read(&self, body: &[u8], options: &SubmitOptions) -> Result<Submission, ReadError> {
        Ok(self.read_with_origin(body, options)?.0)
    }

    fn read_with_origin(
        &self,
        body: &[u8],
        options: &SubmitOptions,
    ) -> Result<(Submission, Origin), ReadError> {
        let miner = parse_option("miner", &options.miner)?;
        let claimed: Option<ClaimedType> = parse_option("proof_type", &options.proof_type)?;
        let input = AnyInput::read_as(body, miner, options.sector, claimed);
        let (input, known) = input.map_err(|error| ReadError::Invalid(describe(&error)))?;
        let statement = input.statement();
        let circuit = statement.circuit();
        let Some((id, verifier)) = self.find(circuit) else {
            let served = self.by_id.values().map(|it| it.circuit().to_string());
            return Err(ReadError::Unserved(format!(
                "this is a {} {}, and the coordinator has keys only for {}",
                circuit.sector_size(),
                circuit.kind().title(),
                served.collect::<Vec<_>>().join(", ")
            )));
        };
        let mut test_key = verifier.is_test_key();
        if statement.aggregated().is_some() {
            match self.aggregation.get() {
                Ok(key) => test_key |= key.is_test_key,
                Err(_) if options.format == Some(ProofFormat::Partitions) => {}
                Err(error) => return Err(ReadError::Unserved(without_srs(&error))),
            }
        }
        let (digest, objects) = input.into_objects();
        let submission = Submission {
            circuit: id.clone(),
            test_key,
            kind: statement.proof_type_name(),
            digest,
            statement: statement.to_json(),
            inputs: objects.into_iter().map(Into::into).collect(),
        };
        let miner = known.miner.map(|miner| MinerId(miner.0));
        Ok((submission, Origin::new(miner, known.sector)))
    }

    fn verify(
        &self,
        circuit: &CircuitId,
        statement: &str,
        partition: usize,
        proof: &[u8],
    ) -> Result<(), VerifyError> {
        let (verifier, statement) = self.open_job(circuit, statement)?;
        let verdict = verifier.verify_partition(&statement, partition, proof);
        verdict.map_err(|error| VerifyError::Invalid(error.to_string()))
    }

    fn is_damaged(&self, circuit: &CircuitId, input: &[u8]) -> bool {
        self.by_id.get(circuit).is_some_and(|verifier| {
            let decoded = AnyPartition::decode(verifier.circuit().kind(), input);
            matches!(decoded, Err(DecodeError::Damaged(_)))
        })
    }

    fn is_aggregated(&self, statement: &str) -> bool {
        // If the statement does not parse, return true, so that `aggregate` reports the error.
        let statement = AnyStatement::from_json(statement).ok();
        statement.is_none_or(|statement| statement.aggregated().is_some())
    }

    fn aggregate(
        &self,
        circuit: &CircuitId,
        statement: &str,
        proofs: &[u8],
    ) -> Result<Vec<u8>, VerifyError> {
        let (verifier, statement) = self.open_job(circuit, statement)?;
        let statement = statement.aggregated().ok_or_else(|| {
            let proof_type = statement.proof_type_name();
            VerifyError::Unable(format!("a {proof_type} proof has no aggregate"))
        })?;
        let key = self.aggregation.get();
        let key = key.map_err(|error| VerifyError::Unable(without_srs(&error)))?;
        let aggregate = verifier.aggregate(&key.srs, statement, proofs);
        aggregate.map_err(|error| VerifyError::Invalid(error.to_string()))
    }
}

/// Parses one of a submission's options, and names it in the error.
fn parse_option<T: FromStr<Err: Display>>(
    name: &str,
    text: &Option<String>,
) -> Result<Option<T>, ReadError> {
    let value = text.as_deref().map(str::parse).transpose();
    value.map_err(|error| ReadError::Invalid(format!("{name}: {error}")))
}

fn without_srs(error: &Error) -> String {
    format!(
        "this coordinator can give only format=partitions for this sector: {}",
        describe(error)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_circuits_and_the_cluster_have_the_same_kinds() {
        let converted = Kind::ALL.iter().map(|&kind| proof_kind(kind));
        assert!(converted.eq(ProofKind::ALL.iter().copied()));
        assert!((Kind::ALL.iter()).all(|&kind| proof_kind(kind).is_post() == kind.is_post()));
    }

    #[test]
    fn a_bodys_start_tells_its_kind_in_any_encoding_but_not_from_a_nested_key() {
        let verifiers = Verifiers::load(&KeyDir::new("unused".into(), false), &[]).unwrap();
        let start = "\u{feff}{\r\n \"miner\": 7, \"proof_kind\" :\t\"window-post\", \"rand";
        let utf16: Vec<_> = start.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for start in [start.as_bytes(), &utf16] {
            assert_eq!(verifiers.kind_of(start), ProofKind::WindowPost);
        }
        let nested = br#"{"note": {"proof_kind": "winning-post"}, "vanilla_proofs": {"#;
        assert_eq!(verifiers.kind_of(nested), ProofKind::PoRep);
    }
}
