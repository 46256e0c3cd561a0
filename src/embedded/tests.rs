//! The real engine on two devices of one card, with a failure injected into one.
//!
//! A real GPU fault cannot test this: both devices live in the card's one context, and would fail together.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use clap::Parser;
use tenfold_circuit::{CircuitSpec, PROOF_BYTES, SectorSize, sample};
use tenfold_common::ids::CircuitId;
use tenfold_engine::NoProgress;
use tenfold_engine::keys::generate_test;
use tenfold_worker::{Device, Engine, EngineError, Proved};

use super::Embedded;
use crate::commands::keys::DEFAULT_SEED;
use crate::commands::serve;
use crate::flags::KeyFolderFlag;
use crate::runtime::block_on;

const SIZE: SectorSize = SectorSize::GiB32;
const CIRCUIT: CircuitSpec = CircuitSpec::porep(SIZE);

/// What the test shares with the engine.
#[derive(Default)]
struct Controls {
    second_is_broken: AtomicBool,
    /// How many proofs each device has made.
    proofs: [AtomicUsize; 2],
}

struct Breakable<E>(E, Arc<Controls>);

impl<E: Engine> Engine for Breakable<E> {
    type Witness = E::Witness;
    type Check = E::Check;

    fn circuits(&self) -> Vec<CircuitId> {
        self.0.circuits()
    }

    fn devices(&self) -> Vec<Device> {
        self.0.devices()
    }

    fn sample(&self, circuit: &CircuitId) -> Option<Vec<u8>> {
        self.0.sample(circuit)
    }

    fn prepare(
        &self,
        circuit: &CircuitId,
        input: &[u8],
    ) -> Result<(E::Witness, E::Check), EngineError> {
        self.0.prepare(circuit, input)
    }

    fn prove(&self, device: usize, witness: E::Witness) -> Result<Proved, EngineError> {
        if device == 1 && self.1.second_is_broken.load(SeqCst) {
            return Err(EngineError("an injected failure".to_owned()));
        }
        let proved = self.0.prove(device, witness)?;
        self.1.proofs[device].fetch_add(1, SeqCst);
        Ok(proved)
    }

    fn verify(&self, check: &E::Check, proof: &[u8]) -> Result<(), EngineError> {
        self.0.verify(check, proof)
    }
}

/// A sound device that failed its sample would be disabled for a partition's fault.
fn assert_proves_its_sample(engine: &impl Engine) {
    let circuit = &engine.circuits()[0];
    let (witness, check) = engine
        .prepare(circuit, &engine.sample(circuit).unwrap())
        .unwrap();
    engine
        .verify(&check, &engine.prove(0, witness).unwrap().proof)
        .unwrap();
}

/// This test shares the test key of `tenfold demo --sector-size 32GiB`, since a disk may hold only one.
#[test]
#[ignore = "needs a GPU with 24 GiB, 52 GiB of host memory and 48 GB of disk"]
fn on_a_gpu_two_devices_share_a_job_and_the_failure_of_one_loses_nothing() -> anyhow::Result<()> {
    let prover = serve::Args::parse_from(["serve", "--gpus=0,0", "--batch=1"]).prover;
    let keys = KeyFolderFlag { keys: None }.for_test_keys(&prover.cache)?;
    let folder = keys.key_dir();
    if folder.checked_params(CIRCUIT).is_err() {
        generate_test(
            CIRCUIT,
            DEFAULT_SEED,
            false,
            &folder,
            &prover.hardware()?,
            &NoProgress,
        )?;
    }
    let (verifier, controls) = (
        folder.load_verifier(CIRCUIT)?,
        Arc::new(Controls::default()),
    );
    let shared = controls.clone();
    block_on(async {
        let adapt = |engine| {
            assert_proves_its_sample(&engine);
            Breakable(engine, shared)
        };
        let server = Embedded::start_with(&[CIRCUIT], &keys, &prover, adapt).await?;
        let prove = async |sector| -> anyhow::Result<[usize; 2]> {
            let c1 = sample(SIZE, sector);
            let job = server.submit(c1.to_json().into()).await?;
            let (_, proof) = server.finish(&job).await?;
            assert_eq!(proof.len(), 10 * PROOF_BYTES);
            for (index, proof) in proof.chunks(PROOF_BYTES).enumerate() {
                verifier.verify(c1.statement(), index, proof)?;
            }
            Ok(controls
                .proofs
                .each_ref()
                .map(|count| count.swap(0, SeqCst)))
        };

        let shares = prove(1).await?;
        assert!(shares.iter().all(|&share| share > 0), "{shares:?}");

        controls.second_is_broken.store(true, SeqCst);
        assert_eq!(prove(2).await?, [10, 0]);
        let devices = &server.client.workers().await?[0].devices;
        let failed: Vec<_> = devices.iter().map(|it| it.ends_with("failed")).collect();
        assert_eq!(failed, [false, true], "{devices:?}");
        server.stop().await
    })
}
