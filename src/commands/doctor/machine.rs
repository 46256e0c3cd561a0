//! The checks of the driver, the cards, memory, the disk and the keys.

use std::path::Path;

use bytesize::ByteSize;
use tenfold_circuit::{CircuitSpec, KeyDir};
use tenfold_common::download::free_space;
use tenfold_engine::keys::proving_key;
use tenfold_engine::{Hardware, Machine};
use tenfold_groth16::{Backend, Device, Placement, driver_version, host_memory};

use super::keys::key_file;
use super::{Findings, speed};
use crate::flags::ProverFlags;
use crate::progress::{self, Stderr};

const CACHE_REMEDY: &str = "name a folder that can be written with --cache-dir";

pub(super) fn check(
    findings: &mut Findings,
    circuits: &[CircuitSpec],
    keys: &KeyDir,
    prover: &ProverFlags,
) {
    let cache = prover
        .cache
        .dir()
        .and_then(|folder| Ok(is_writable(&folder).map(|()| folder)?));
    let cache = findings.require("cache", cache, CACHE_REMEDY);
    let hardware = cache.as_ref().and_then(|cache| {
        findings.pass("cache", cache.display());
        hardware(findings, prover)
    });
    let machine = hardware.and_then(|hardware| {
        let remedy =
            "end other processes, raise --gpu-memory or --host-memory, lower --batch, or rent a larger machine";
        findings.require(
            "memory",
            Machine::plan(&hardware, circuits, keys, &Stderr),
            remedy,
        )
    });
    if let Some(machine) = &machine {
        memory(findings, machine, circuits, prover);
        locking(findings, machine);
        speed::check(findings, machine, circuits, keys.path());
    }
    let mut missing = Vec::new();
    for (index, &circuit) in circuits.iter().enumerate() {
        // If planning failed, load the circuit here, so that the keys and the disk are still checked.
        let key = match &machine {
            Some(machine) => Some(machine.keys()[index].clone()),
            None => cache.as_ref().and_then(|cache| {
                let label = format!("preparing the {circuit} circuit");
                let key = progress::step(&label, || proving_key(circuit, keys, cache));
                findings.require(format!("{circuit} circuit"), key, CACHE_REMEDY)
            }),
        };
        if !key_file(findings, circuit, keys, key.as_deref()) {
            missing.push(key.map(|key| key.bytes()));
        }
    }
    disk(findings, keys.path(), missing.into_iter().sum());
}

fn is_writable(folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    tempfile::tempfile_in(folder).map(drop)
}

/// Checks the driver and the devices. Returns the hardware if every device can be opened.
fn hardware(findings: &mut Findings, prover: &ProverFlags) -> Option<Hardware> {
    if !prover.cpu {
        let remedy = "install NVIDIA's driver 525 or later (in a container, pass `--gpus all` to Docker), or pass --cpu";
        let Some((major, minor)) = findings.require("driver", driver_version(), remedy)? else {
            findings.fail("driver", "there is no libcuda.so", remedy);
            return None;
        };
        findings.pass("driver", format!("it supports CUDA {major}.{minor}"));
    }
    let remedy = "compare --gpus and CUDA_VISIBLE_DEVICES with what `nvidia-smi -L` lists";
    let hardware = findings.require("cards", prover.worker_hardware(), remedy)?;
    let (devices, cache) = (&hardware.devices, &hardware.cache_dir);
    let remedy = "use a release with its lib/ folder, or leave this card out with --gpus";
    let open = |&device: &Device| findings.require(device, Backend::open(device, cache), remedy);
    let opened = devices.iter().filter_map(open).count();
    (opened == devices.len()).then_some(hardware)
}

fn memory(
    findings: &mut Findings,
    machine: &Machine,
    circuits: &[CircuitSpec],
    prover: &ProverFlags,
) {
    let describe = |(circuit, placement): (&CircuitSpec, &Placement)| {
        let [card, host, disk] = [placement.on_device, placement.on_host, placement.on_disk]
            .map(|it| ByteSize(it as u64));
        match (placement.on_host, placement.on_disk) {
            _ if placement.keeps_multiples => {
                format!("holds the whole {circuit} key with its precomputed multiples")
            }
            _ if !placement.streams => format!("holds the whole {circuit} key"),
            (0, 0) => format!("holds the {circuit} key, but has room to sum it only in chunks"),
            (_, 0) => {
                format!("holds {card} of the {circuit} key and streams {host} from the host")
            }
            _ => format!(
                "holds {card} of the {circuit} key and streams {host} from the host and {disk} from the disk"
            ),
        }
    };
    for device in machine.devices() {
        let plans: Vec<_> = circuits
            .iter()
            .zip(&device.placements)
            .map(describe)
            .collect();
        findings.pass(
            "device",
            format!("{} {}", device.name, plans.join(", and ")),
        );
    }
    let available = host_memory().map_or("an unknown amount".to_owned(), |bytes| {
        ByteSize(bytes as u64).to_string()
    });
    let limit = prover
        .host_memory
        .map(|size| format!(", of which {size} may be used"));
    let needed = machine
        .host_bytes()
        .map(|bytes| format!(", and a worker takes {}", ByteSize(bytes as u64)));
    findings.pass(
        "memory",
        format!(
            "the host has {available} available{}{}",
            limit.unwrap_or_default(),
            needed.unwrap_or_default()
        ),
    );
}

/// Checks that the system lets the keys that stream be page-locked.
fn locking(findings: &mut Findings, machine: &Machine) {
    let mut placements = machine.devices().iter().flat_map(|it| &it.placements);
    if placements.all(|it| it.on_host == 0) {
        return;
    }
    let locked = progress::step("page-locking memory", || machine.try_locking());
    let remedy =
        "lower --host-memory, or use a system with no limit on page-locked memory (WSL2 has one)";
    if let Some(bytes) = findings.require("locking", locked, remedy) {
        let detail = format!(
            "{} of host memory can be page-locked",
            ByteSize(bytes as u64)
        );
        findings.pass("locking", detail);
    }
}

/// Checks that the missing keys fit on the disk. `needed` is their size, or `None` if it is unknown
/// because a circuit could not be loaded.
fn disk(findings: &mut Findings, folder: &Path, needed: Option<usize>) {
    let remedy = "free some space, or name a folder on a larger disk with --keys";
    let Some(free) = findings.require("disk", free_space(folder), remedy) else {
        return;
    };
    let detail = format!("{} has {} free", folder.display(), ByteSize(free));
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
            format!(
                "{detail}, and the missing keys take {}",
                ByteSize(needed as u64)
            ),
            remedy,
        ),
    }
}
