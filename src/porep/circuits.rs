//! Intake and verifying, for the coordinator.

use std::fmt::Display;
use std::str::FromStr;

use tenfold_circuit::{C1, Claims, Statement, Verifier};
use tenfold_common::api::{ProofFormat, SubmitOptions};
use tenfold_common::ids::CircuitId;
use tenfold_common::text::describe;
use tenfold_coordinator::{Circuits, ReadError, Submission, VerifyError};

use super::Porep;

fn parse<T: FromStr<Err: Display>>(
    name: &str,
    text: &Option<String>,
) -> Result<Option<T>, ReadError> {
    let value = text.as_deref().map(str::parse).transpose();
    value.map_err(|error| ReadError::Invalid(format!("{name}: {error}")))
}

impl Circuits for Porep {
    fn served(&self) -> Vec<CircuitId> {
        self.verifiers.keys().cloned().collect()
    }

    fn is_test_key(&self, circuit: &CircuitId) -> bool {
        self.verifiers.get(circuit).is_some_and(|v| v.is_test_key())
    }

    fn read(&self, body: &[u8], options: &SubmitOptions) -> Result<Submission, ReadError> {
        let claims = Claims {
            miner: parse("miner", &options.miner)?,
            sector: options.sector,
            proof_type: parse("proof_type", &options.proof_type)?,
        };
        let c1 = C1::read(body, &claims).map_err(|error| ReadError::Invalid(describe(&error)))?;
        let statement = c1.statement();
        let size = statement.sector_size();
        let Some((circuit, verifier)) =
            self.verifiers.iter().find(|(_, v)| v.sector_size() == size)
        else {
            let served = self.verifiers.values().map(|v| v.sector_size().to_string());
            return Err(ReadError::Unserved(format!(
                "this is a {size} sector, and the coordinator has keys only for {}",
                served.collect::<Vec<_>>().join(", ")
            )));
        };
        let mut test_key = verifier.is_test_key();
        if statement.proof_type().is_aggregated() {
            match self.aggregation.get() {
                Ok(key) => test_key |= key.is_test_key,
                Err(_) if options.format == Some(ProofFormat::Partitions) => {}
                Err(error) => return Err(ReadError::Unserved(without_srs(&error))),
            }
        }
        Ok(Submission {
            circuit: circuit.clone(),
            test_key,
            kind: statement.proof_type().to_string(),
            digest: c1.digest(),
            statement: serde_json::to_string(statement).expect("a statement is plain data"),
            inputs: c1.partitions().iter().map(|p| p.encode().into()).collect(),
        })
    }

    fn verify(
        &self,
        circuit: &CircuitId,
        statement: &str,
        partition: usize,
        proof: &[u8],
    ) -> Result<(), VerifyError> {
        let (verifier, statement) = self.open(circuit, statement)?;
        let verdict = verifier.verify(&statement, partition, proof);
        verdict.map_err(|error| VerifyError::Invalid(error.to_string()))
    }

    fn is_aggregated(&self, statement: &str) -> bool {
        // In doubt it is, and aggregating then says what is wrong.
        let statement = serde_json::from_str::<Statement>(statement).ok();
        statement.is_none_or(|statement| statement.proof_type().is_aggregated())
    }

    fn aggregate(
        &self,
        circuit: &CircuitId,
        statement: &str,
        proofs: &[u8],
    ) -> Result<Vec<u8>, VerifyError> {
        let (verifier, statement) = self.open(circuit, statement)?;
        let key = self.aggregation.get();
        let key = key.map_err(|error| VerifyError::Unable(without_srs(&error)))?;
        let aggregate = verifier.aggregate(&key.srs, &statement, proofs);
        aggregate.map_err(|error| VerifyError::Invalid(error.to_string()))
    }
}

impl Porep {
    /// A job's key and statement.
    fn open(
        &self,
        circuit: &CircuitId,
        statement: &str,
    ) -> Result<(&Verifier, Statement), VerifyError> {
        let missing =
            || VerifyError::Unable(format!("this coordinator lacks the key of {circuit}"));
        let verifier = self.verifiers.get(circuit).ok_or_else(missing)?;
        let statement = serde_json::from_str(statement).map_err(|error| {
            VerifyError::Unable(format!("the job's statement is unreadable: {error}"))
        })?;
        Ok((verifier, statement))
    }
}

fn without_srs(error: &anyhow::Error) -> String {
    format!(
        "this coordinator can give only format=partitions for this sector: {}",
        describe(&**error)
    )
}
