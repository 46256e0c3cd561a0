//! Loading a circuit's keys from a folder, and making test keys.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use tenfold_circuit::{
    CircuitSpec, KeyDir, ProvingFile, Published, SRS_FILE_NAME, Verifier, write_test_srs,
};
use tenfold_groth16::{KeySource, ProvingKey, write_derived_test_key, write_test_key};
use tenfold_pce::Witness;

use crate::error::{Error, Result};
use crate::hardware::Hardware;
use crate::local::Prepared;
use crate::progress::{Progress, step};

/// Loads a circuit's verifying key, and logs a warning if it is a test key.
pub fn verifier(circuit: CircuitSpec, keys: &KeyDir) -> Result<Verifier> {
    let verifier = keys.load_verifier(circuit)?;
    if verifier.is_test_key() {
        tracing::warn!("using a {circuit} test key: the chain would reject these proofs");
    }
    Ok(verifier)
}

/// Loads or records a circuit's PCE, and pairs it with its key file, which need not exist yet.
pub fn proving_key(
    circuit: CircuitSpec,
    keys: &KeyDir,
    cache_dir: &Path,
) -> Result<Arc<ProvingKey>> {
    let file = keys.proving_file(circuit)?;
    let pce = Arc::new(circuit.load_pce(cache_dir)?);
    Ok(Arc::new(ProvingKey::new(source(&file), pce)))
}

/// How a prover reads a key file.
pub fn source(file: &ProvingFile) -> KeySource<'_> {
    match file.is_derived {
        true => KeySource::Derived(&file.path),
        false => KeySource::File(&file.path),
    }
}

/// Checks the file that a circuit is proved with, and logs it if that is a derived key.
pub fn checked_file(circuit: CircuitSpec, keys: &KeyDir) -> Result<ProvingFile> {
    let file = keys.checked_proving_file(circuit)?;
    if file.is_derived {
        tracing::info!("proving {circuit} with the derived key");
    }
    Ok(file)
}

/// The witness that a circuit's derived key is made with.
pub fn reference_witness(circuit: CircuitSpec) -> Result<Witness> {
    (circuit.reference_witness()).ok_or(Error::NoDerivedKey(circuit.kind()))
}

/// Writes the circuit's test key for `seed`, and a test SRS if the folder has no SRS. If it
/// `is_derived`, no stock proving key is written.
pub fn generate_test(
    circuit: CircuitSpec,
    seed: u64,
    is_derived: bool,
    keys: &KeyDir,
    hardware: &Hardware,
    progress: &dyn Progress,
) -> Result<()> {
    let (params, vk) = keys.paths_for_test_key(circuit)?;
    let reference = is_derived.then(|| reference_witness(circuit)).transpose()?;
    let (srs, has_srs) = (keys.path().join(SRS_FILE_NAME), keys.has(SRS_FILE_NAME)?);
    let Prepared { backend, pce, .. } = Prepared::new(hardware, circuit, progress)?;
    let folder = keys.path().display();
    tracing::info!("making a {circuit} test key in {folder} on the {backend}");
    let start = Instant::now();
    step(
        progress,
        "making the test key",
        |written| match &reference {
            None => write_test_key(&params, &vk, &pce, seed, &backend, written),
            Some(reference) => {
                let path = keys.path().join(circuit.derived_file_name());
                Published::forget(&path);
                write_derived_test_key(&path, &vk, &pce, reference, seed, &backend, written)
            }
        },
    )?;
    if !has_srs {
        write_test_srs(&srs, seed).map_err(|error| Error::Write(srs, error))?;
    }
    // The folder may have another seed's key in the other form.
    let other_form = match is_derived {
        true => keys.checked_params(circuit).map(drop),
        false => keys.checked_proving_file(circuit).map(drop),
    };
    if let Some(error) = other_form.err().filter(|error| !error.is_missing()) {
        tracing::warn!("an older key is in the way, so delete it: {error}");
    }
    tracing::info!("made the test key in {:.1?}", start.elapsed());
    Ok(())
}
