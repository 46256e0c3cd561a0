//! Valid proofs under the default 2 KiB test key, made in milliseconds from the key's secrets.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use bellperson::groth16::{Proof, VerifyingKey};
use blstrs::{Bls12, G1Projective, Scalar};
use ff::Field;
use tenfold_circuit::{KeyDir, Partition, Verifier};
use tenfold_common::ids::CircuitId;
use tenfold_worker::{Device, Engine, EngineError, Proved};

use crate::e2e::SIZE;

pub struct Simulator {
    pub circuit: CircuitId,
    pub verifier: Verifier,
    key: VerifyingKey<Bls12>,
}

/// One of the secrets that `tenfold keys generate-test` derives from its default seed.
fn secret(name: &str) -> Scalar {
    let mut bytes: [u8; 32] = blake3::hash(format!("tenfold test key 1 {name}").as_bytes()).into();
    bytes[31] &= 0x3f;
    Scalar::from_bytes_le(&bytes).unwrap()
}

impl Simulator {
    /// `keys` is a folder that holds the verifying key.
    pub fn new(keys: &Path) -> Self {
        let verifier = KeyDir::new(keys.to_owned(), true).verifier(SIZE).unwrap();
        let file = File::open(keys.join(SIZE.vk_file_name())).unwrap();
        Self {
            circuit: CircuitId::new("porep-2KiB", &verifier.digest()).unwrap(),
            verifier,
            key: VerifyingKey::read(file).unwrap(),
        }
    }

    /// The proof of the partition whose stored input is `input`.
    ///
    /// Groth16 checks e(A, B) = e(α, β) · e(I, γ) · e(C, δ), where I is the sum of the key's points
    /// for the public inputs. That holds for A = α, B = β and C = −I · γ / δ.
    pub fn proof(&self, input: &[u8]) -> Vec<u8> {
        let partition = Partition::decode(input).unwrap();
        let inputs = partition.statement().public_inputs(partition.index());
        let inputs = std::iter::once(Scalar::ONE).chain(inputs);
        let sum: G1Projective = self.key.ic.iter().zip(inputs).map(|(p, x)| p * x).sum();
        let proof = Proof::<Bls12> {
            a: self.key.alpha_g1,
            b: self.key.beta_g2,
            c: (-sum * (secret("gamma") * secret("delta").invert().unwrap())).into(),
        };
        let mut bytes = Vec::new();
        proof.write(&mut bytes).unwrap();
        bytes
    }
}

impl Engine for Simulator {
    /// The proof itself.
    type Witness = Vec<u8>;
    type Check = ();

    fn circuits(&self) -> Vec<CircuitId> {
        vec![self.circuit.clone()]
    }

    fn devices(&self) -> Vec<Device> {
        vec![Device {
            name: "simulator".to_owned(),
            concurrency: 1,
        }]
    }

    fn prepare(&self, _: &CircuitId, input: &[u8]) -> Result<(Vec<u8>, ()), EngineError> {
        Ok((self.proof(input), ()))
    }

    fn prove(&self, _: usize, proof: Vec<u8>) -> Result<Proved, EngineError> {
        let device_time = Duration::ZERO;
        Ok(Proved { proof, device_time })
    }

    /// The coordinator verifies the proof.
    fn verify(&self, (): &(), _: &[u8]) -> Result<(), EngineError> {
        Ok(())
    }
}
