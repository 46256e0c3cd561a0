//! Deriving a circuit's key from its stock key, and checking a derived key.

use std::path::Path;
use std::time::Instant;

use tenfold_circuit::{CircuitSpec, KeyDir, Pin};
use tenfold_groth16::{Backend, Derivation, audit_derived_key};

use crate::error::Result;
use crate::hardware::Hardware;
use crate::keys::reference_witness;
use crate::progress::{Progress, step};

/// Makes a circuit's derived key in the folder of its stock key, on all of the devices. If the folder
/// has the derived key already, this audits it instead.
pub fn derive(
    circuit: CircuitSpec,
    keys: &KeyDir,
    hardware: &Hardware,
    progress: &dyn Progress,
) -> Result<Pin> {
    let name = circuit.derived_file_name();
    let target = keys.path().join(&name);
    if keys.has(&name)? {
        tracing::warn!(
            path = ?target,
            "the {circuit} key is derived already, and is only checked for damage: to compare it with \
             the stock key, move it away and derive again"
        );
        return audit(circuit, keys, &hardware.cache_dir, progress);
    }

    let reference = reference_witness(circuit)?;
    let label = format!("checking the {circuit} key");
    let source = step(progress, &label, |_| keys.checked_params(circuit))?;
    let preparing = progress.start(&format!("preparing the {circuit} circuit"));
    let (backends, pce) = rayon::join(|| hardware.open(), || circuit.load_pce(&hardware.cache_dir));
    let (devices, pce) = (hardware.with_budgets(backends?)?, pce?);
    let derivation = Derivation::new(&source, &target, &pce, &reference, &devices)?;
    drop(preparing);

    for (backend, _) in &devices {
        tracing::info!("deriving the {circuit} key on the {backend}");
        if matches!(backend, Backend::Cpu) {
            tracing::warn!("without a GPU, even the smallest key takes hours of CPU time");
        }
    }
    let (start, deriving) = (Instant::now(), progress.start("deriving the key"));
    derivation.compute(&|done, total| deriving.items(100 * done / total, 100))?;
    drop(deriving);
    let digest = step(progress, "checking the derived key", |hashed| {
        derivation.finish(hashed)
    })?;
    tracing::info!(path = ?target, "derived and checked the key in {:.1?}", start.elapsed());
    let pin = Pin::new(circuit, digest);
    pin.published().remember(&target);
    // This compares it with the digest that it is pinned to, if any.
    keys.checked_proving_file(circuit)?;
    Ok(pin)
}

/// Reads all of a circuit's derived key, and returns its digest.
///
/// The key must be the circuit's, have every point on the curve, and pass [`KeyDir::audit_derived`].
pub fn audit(
    circuit: CircuitSpec,
    keys: &KeyDir,
    cache_dir: &Path,
    progress: &dyn Progress,
) -> Result<Pin> {
    let _step = progress.start(&format!("checking the derived {circuit} key"));
    let pin = keys.audit_derived(circuit)?;
    let path = keys.path().join(circuit.derived_file_name());
    audit_derived_key(&path, &circuit.load_pce(cache_dir)?)?;
    Ok(pin)
}
