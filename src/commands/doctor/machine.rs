//! The checks of the driver, the cards, memory, the disk and the keys.

use std::path::Path;

use tenfold_circuit::SectorSize;
use tenfold_common::download::free_space;
use tenfold_groth16::{Backend, Bytes, Device, ProvingKey, driver_version, host_memory};

use super::Findings;
use crate::machine::{Machine, proving_key};
use crate::options::{KeyOptions, ProverOptions};
use crate::output;

const CACHE_REMEDY: &str = "name a folder that can be written with --cache-dir";

pub(super) fn check(
    findings: &mut Findings,
    sizes: &[SectorSize],
    keys: &KeyOptions,
    prover: &ProverOptions,
) {
    let cache = prover
        .cache_dir()
        .and_then(|folder| Ok(is_writable(&folder).map(|()| folder)?));
    let cache = findings.require("cache", cache, CACHE_REMEDY);
    let devices = cache.as_ref().and_then(|cache| {
        findings.pass("cache", cache.display());
        devices(findings, prover, cache)
    });
    let machine = devices.and_then(|devices| {
        let remedy =
            "end other processes, raise --gpu-memory, lower --batch, or rent a larger machine";
        findings.require(
            "memory",
            Machine::plan(&devices, sizes, keys, prover),
            remedy,
        )
    });
    if let Some(machine) = &machine {
        memory(findings, machine);
    }
    let mut missing = Vec::new();
    for (index, &size) in sizes.iter().enumerate() {
        // A fault of the cards must not hide one of the keys or the disk.
        let key = match &machine {
            Some(machine) => Some(machine.keys[index].clone()),
            None => cache.as_ref().and_then(|cache| {
                let key = output::with_spinner(format!("preparing the {size} circuit"), || {
                    proving_key(size, keys, cache)
                });
                findings.require(format!("{size} circuit"), key, CACHE_REMEDY)
            }),
        };
        if !key_file(findings, size, keys, key.as_deref()) {
            missing.push(key.map(|key| key.bytes()));
        }
    }
    disk(findings, &keys.folder(), missing.into_iter().sum());
}

/// Whether the file is there, sound or not.
fn key_file(
    findings: &mut Findings,
    size: SectorSize,
    keys: &KeyOptions,
    key: Option<&ProvingKey>,
) -> bool {
    let check = format!("{size} key");
    let fetch = format!("run `tenfold keys fetch --sector-size {size}`");
    let found = output::with_spinner(format!("checking the {check}"), || {
        keys.key_dir().params(size)
    });
    if found.as_ref().is_err_and(|error| error.is_missing()) {
        let detail = format!("it is not in {}", keys.folder().display());
        findings.fail(check, detail, fetch + ", or pass --keys");
        return false;
    }
    let usable = found.map_err(anyhow::Error::from).and_then(|_| {
        key.map(ProvingKey::check_file).transpose()?;
        Ok(keys.key_dir().verifier(size)?)
    });
    let remedy = format!("move the file away, and {fetch}");
    if let Some(verifier) = findings.require(&check, usable, remedy) {
        let origin = if verifier.is_test_key() {
            "a test key, whose proofs the chain rejects"
        } else {
            "the ceremony's"
        };
        findings.pass(check, origin);
    }
    true
}

fn is_writable(folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    tempfile::tempfile_in(folder).map(drop)
}

/// The devices, if they can all be opened.
fn devices(findings: &mut Findings, prover: &ProverOptions, cache: &Path) -> Option<Vec<Device>> {
    if !prover.cpu {
        let remedy = "install NVIDIA's driver 525 or later (in a container, pass `--gpus all` to Docker), or pass --cpu";
        let Some((major, minor)) = findings.require("driver", driver_version(), remedy)? else {
            findings.fail("driver", "there is no libcuda.so", remedy);
            return None;
        };
        findings.pass("driver", format!("it supports CUDA {major}.{minor}"));
    }
    let remedy = "compare --gpus and CUDA_VISIBLE_DEVICES with what `nvidia-smi -L` lists";
    let devices = findings.require("cards", prover.worker_devices(), remedy)?;
    let remedy = "use a release with its lib/ folder, or leave this card out with --gpus";
    let open = |&device: &Device| findings.require(device, Backend::open(device, cache), remedy);
    let opened = devices.iter().filter_map(open).count();
    (opened == devices.len()).then_some(devices)
}

fn memory(findings: &mut Findings, machine: &Machine) {
    for card in &machine.cards {
        let how = |(index, size)| match card.shelf.streams(index) {
            true => format!("streams the {size} key from the host"),
            false => format!("holds the whole {size} key"),
        };
        let how: Vec<_> = machine.sizes.iter().enumerate().map(how).collect();
        findings.pass("device", format!("{} {}", card.name, how.join(", and ")));
    }
    let available = host_memory().map_or("an unknown amount".to_owned(), |bytes| {
        Bytes(bytes).to_string()
    });
    let needed = machine
        .host_bytes()
        .map(|bytes| format!(", and {} are needed", Bytes(bytes)));
    findings.pass(
        "memory",
        format!(
            "the host has {available} available{}",
            needed.unwrap_or_default()
        ),
    );
}

/// `needed` is for the missing keys, and unknown if the circuit of one could not be loaded.
fn disk(findings: &mut Findings, folder: &Path, needed: Option<usize>) {
    let remedy = "free some space, or name a folder on a larger disk with --keys";
    let Some(free) = findings.require("disk", free_space(folder), remedy) else {
        return;
    };
    let detail = format!("{} has {} free", folder.display(), Bytes(free as usize));
    match needed {
        None => findings.fail(
            "disk",
            format!("{detail}, and the size of the missing keys is unknown without their circuits"),
            CACHE_REMEDY,
        ),
        Some(0) => findings.pass("disk", detail),
        Some(needed) if needed as u64 <= free => {
            findings.pass("disk", format!("{detail}, enough for the missing keys"))
        }
        Some(needed) => findings.fail(
            "disk",
            format!("{detail}, and the missing keys take {}", Bytes(needed)),
            remedy,
        ),
    }
}
