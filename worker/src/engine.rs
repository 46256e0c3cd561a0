//! The interface to the prover: all that the worker knows about proving.

use std::time::Duration;

use tenfold_common::ids::CircuitId;

/// A prover with its keys loaded. Its methods block, and are called on threads of their own.
pub trait Engine: Send + Sync + 'static {
    /// The input of the device stage. It may be large, and is dropped as soon as it is proved.
    type Witness: Send + 'static;

    /// What checking the proof needs.
    type Check: Send + 'static;

    /// The circuits that it can prove.
    fn circuits(&self) -> Vec<CircuitId>;

    /// Its GPUs, or its CPU. There is at least one.
    fn devices(&self) -> Vec<Device>;

    /// The circuits whose keys are in a device's memory now. It must not wait for a key to load.
    ///
    /// The coordinator prefers to give the worker those. By default none is named, and the
    /// coordinator assumes that the worker holds only the key that it last needed.
    fn loaded(&self, _device: usize) -> Vec<CircuitId> {
        Vec::new()
    }

    /// The input of a partition that is known to be provable. A device that keeps failing is disabled
    /// only if it fails this too. By default there is none, and its failures alone decide.
    fn sample(&self, _circuit: &CircuitId) -> Option<Vec<u8>> {
        None
    }

    /// The CPU stage: from a partition's input to its witness.
    fn prepare(
        &self,
        circuit: &CircuitId,
        input: &[u8],
    ) -> Result<(Self::Witness, Self::Check), EngineError>;

    /// The device stage, on the device with this index in [`devices`](Self::devices).
    fn prove(&self, device: usize, witness: Self::Witness) -> Result<Proved, EngineError>;

    /// Whether a device proves in batches, which end only as a whole. It must then take one call of
    /// [`prove_urgently`](Self::prove_urgently) on top of its concurrency.
    fn batches(&self, _device: usize) -> bool {
        false
    }

    /// The device stage of a critical partition, which must not wait for a batch, or of a WinningPoSt,
    /// which should wait for nothing. Any device gets one WinningPoSt on top of all its other calls.
    fn prove_urgently(&self, device: usize, witness: Self::Witness) -> Result<Proved, EngineError> {
        self.prove(device, witness)
    }

    /// Checks a proof before it is sent.
    fn verify(&self, check: &Self::Check, proof: &[u8]) -> Result<(), EngineError>;
}

/// A GPU, or the CPU.
#[derive(Clone, Debug)]
pub struct Device {
    /// For display.
    pub name: String,
    /// How many calls of [`Engine::prove`] keep it busy.
    pub concurrency: usize,
}

/// The result of the device stage.
#[derive(Clone, Debug)]
pub struct Proved {
    /// The partition's proof.
    pub proof: Vec<u8>,
    /// The device's time, by the prover's own count.
    pub device_time: Duration,
}

/// A stage failed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct EngineError(pub String);
