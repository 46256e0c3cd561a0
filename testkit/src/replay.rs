//! A prover that replays the recorded proofs of one 32 GiB sector, after a fixed wait.
//!
//! A GPU made them for `sample(GiB32, 1)` under a test key. They are verified like any others.

use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;
use tenfold_circuit::{
    C1, CircuitSpec, KeyDir, PROOF_BYTES, Partition, SectorSize, Verifier, sample,
};
use tenfold_common::ids::CircuitId;
use tenfold_worker::{Device, Engine, EngineError, Proved};

const CIRCUIT: CircuitSpec = CircuitSpec::porep(SectorSize::GiB32);

/// The recording, as an engine.
pub struct Replay {
    /// A key folder with the verifying key alone.
    pub keys: TempDir,
    /// The ten proofs, in order.
    pub proof: Vec<u8>,
    verifier: Verifier,
    wait: Duration,
}

impl Replay {
    /// The sector that was proved.
    pub fn c1() -> C1 {
        sample(CIRCUIT.sector_size(), 1)
    }

    /// Loads the recording. Each proof takes `wait`.
    pub fn new(wait: Duration) -> Self {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/32GiB");
        let keys = TempDir::new().unwrap();
        std::fs::copy(
            fixture.join("test.vk"),
            keys.path().join(CIRCUIT.vk_file_name()),
        )
        .unwrap();
        Self {
            verifier: KeyDir::new(keys.path().to_owned(), true)
                .load_verifier(CIRCUIT)
                .unwrap(),
            keys,
            proof: std::fs::read(fixture.join("proof.bin")).unwrap(),
            wait,
        }
    }
}

impl Engine for Replay {
    type Witness = usize;
    type Check = Partition;

    fn circuits(&self) -> Vec<CircuitId> {
        vec![tenfold_engine::circuit_id(&self.verifier)]
    }

    fn devices(&self) -> Vec<Device> {
        vec![Device {
            name: "replay".to_owned(),
            concurrency: 1,
        }]
    }

    fn prepare(&self, _: &CircuitId, input: &[u8]) -> Result<(usize, Partition), EngineError> {
        let partition = Partition::decode(input).map_err(|e| EngineError(e.to_string()))?;
        Ok((partition.index(), partition))
    }

    fn prove(&self, _: usize, index: usize) -> Result<Proved, EngineError> {
        std::thread::sleep(self.wait);
        Ok(Proved {
            proof: self.proof[index * PROOF_BYTES..][..PROOF_BYTES].to_vec(),
            device_time: self.wait,
        })
    }

    fn verify(&self, partition: &Partition, proof: &[u8]) -> Result<(), EngineError> {
        let verdict = self
            .verifier
            .verify(partition.statement(), partition.index(), proof);
        verdict.map_err(|error| EngineError(error.to_string()))
    }
}
