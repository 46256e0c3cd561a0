//! The check of a circuit's key files.

use tenfold_circuit::{CircuitSpec, KeyDir, KeyError};
use tenfold_groth16::ProvingKey;

use super::Findings;
use crate::flags::flags_naming;
use crate::progress;

/// Checks a circuit's key. Returns whether its file takes no further room on the disk.
pub(super) fn key_file(
    findings: &mut Findings,
    circuit: CircuitSpec,
    keys: &KeyDir,
    key: Option<&ProvingKey>,
) -> bool {
    let check = format!("{circuit} key");
    let flags = flags_naming(&[circuit]).join(" ");
    let is_derived = keys.proving_file(circuit).is_ok_and(|file| file.is_derived);
    let fetch = match is_derived && keys.pin(circuit).is_none() {
        true => format!("run `tenfold keys derive {flags}`, or fetch it with --derived-digest"),
        false => format!("run `tenfold keys fetch {flags}`"),
    };
    let found = progress::step(&format!("checking the {check}"), || {
        keys.checked_proving_file(circuit)
    });
    let remedy = match &found {
        Err(error) if error.is_missing() => {
            let detail = format!("it is not in {}", keys.path().display());
            findings.fail(check, detail, fetch + ", or pass --keys");
            return false;
        }
        Err(KeyError::Folder { .. } | KeyError::Io { .. }) => {
            "make the keys readable for this user, or name another folder with --keys".to_owned()
        }
        Err(KeyError::NotCeremony(_)) => {
            "name the folder of the ceremony's keys with --keys, or pass --test-keys".to_owned()
        }
        _ => format!("move the file away, and {fetch}"),
    };
    let usable = found.map_err(anyhow::Error::from).and_then(|_| {
        key.map(ProvingKey::check_file).transpose()?;
        Ok(keys.load_verifier(circuit)?)
    });
    if let Some(verifier) = findings.require(&check, usable, remedy) {
        let origin = if verifier.is_test_key() {
            "a test key, whose proofs the chain rejects"
        } else {
            "the ceremony's"
        };
        match is_derived {
            true => findings.pass(check, format!("derived from {origin}")),
            false => findings.pass(check, origin),
        }
    }
    true
}
